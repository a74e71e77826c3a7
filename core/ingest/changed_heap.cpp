#include "core/ingest/changed_heap.h"

#include "core/base/statistics.h"
#include "core/base/units.h"
#include "core/run/steps.h"

#include <algorithm>
#include <cmath>

namespace stepscope {

void setApartStepsOnChangedHeap(Run& run) {
    constexpr std::ptrdiff_t comparedSteps = 12;
    constexpr double negligibleChange = 0.03;
    const auto steps = firstRankSteps(run);
    const auto lastProfiled =
        std::ranges::find(steps.rbegin(), steps.rend(), StepRole::Profiled, &Step::role);
    std::vector<double> before;
    std::vector<double> after;
    for (auto step = steps.begin(); step != steps.end(); ++step) {
        if (step->role == StepRole::Clean) {
            (step < lastProfiled.base() ? before : after).push_back(toSeconds(step->duration));
        }
    }
    if (before.empty() || after.empty()) {
        return;
    }
    const std::ptrdiff_t count = std::min(comparedSteps, std::ssize(after));
    const double next = medianOf({after.begin(), after.begin() + count});
    const double last = medianOf({after.end() - std::max(count, std::ssize(after) / 4), after.end()});
    const double change = next / medianOf(before) - 1;
    const bool standsOut = change < 0 ? next < quantileOf(before, 0.25) : next > quantileOf(before, 0.75);
    // The heap changes once. Steps that go on growing have a cause of their own, which must not be hidden.
    if (!standsOut || std::abs(change) <= negligibleChange || last > slowdownRatio * next) {
        return;
    }
    const std::int32_t lastIndex = lastProfiled->index;
    for (Step& step : run.steps) {
        step.role =
            step.role == StepRole::Clean && step.index > lastIndex ? StepRole::AfterWindow : step.role;
    }
    run.addNote(std::string(heapChangedNote),
                "The profiler's window changed how the process gets memory, and steps stayed " +
                    formatPercent(std::abs(change)) + (change < 0 ? " shorter" : " longer") +
                    ", so the later ones are left out of the headline figures. --kernels off avoids this.");
}

} // namespace stepscope
