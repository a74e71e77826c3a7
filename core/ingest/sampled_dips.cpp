#include "core/ingest/sampled_dips.h"

#include "core/base/statistics.h"
#include "core/run/steps.h"
#include "core/trace/gpu_idle.h"

namespace stepscope {
namespace {

/// NVML reports utilisation over the period that ends at the reading.
SpanSet dipsOf(const Run& run, int device, Span training) {
    std::vector<Nanos> times;
    std::vector<double> levels;
    for (const GpuSample& sample : run.gpuSamples) {
        if (sample.device == device && sample.utilisationPercent && sample.time > training.start &&
            sample.time <= training.end) {
            times.push_back(sample.time);
            levels.push_back(*sample.utilisationPercent);
        }
    }
    const double threshold = 0.6 * quantileOf(levels, 0.9);
    std::vector<Span> dips;
    for (std::size_t index = 1; index < times.size(); ++index) {
        if (levels[index] < threshold) {
            dips.push_back({times[index - 1], times[index]});
        }
    }
    return unite(std::move(dips));
}

} // namespace

void addSampledDips(Run& run, const PhaseLine& phases) {
    const Device* device = run.mainDevice();
    const std::span<const Step> steps = firstRankSteps(run);
    if (device == nullptr || device->kind != "cuda" || steps.empty()) {
        return;
    }
    std::vector<Span> captured;
    for (const Step& step : steps) {
        if (step.gpu) {
            captured.push_back({step.start, step.end()});
        }
    }
    SpanSet dips =
        dipsOf(run, static_cast<int>(device - run.devices.data()), {steps.front().start, steps.back().end()});
    const SpanSet profiled = profiledStretches(steps);
    std::erase_if(dips, [&](Span dip) { return lengthWithin(profiled, dip) > 0; });
    for (const Span dip : subtract(dips, unite(std::move(captured)))) {
        EnumArray<IdleCause, Nanos> times;
        forEachPhaseIn(phases, dip, [&](Span piece, Phase phase) {
            if (const auto cause = idleCauseOf(phase)) {
                times[*cause] += piece.length();
            }
        });
        const auto* most = std::ranges::max_element(times.values);
        const auto cause = *most >= dip.length() / 5 ? static_cast<IdleCause>(most - times.values.begin())
                                                     : IdleCause::Other;
        run.gpuGaps.push_back({steps.front().rank, device->index.value_or(0), dip.start,
                               std::min(dip.length(), durationLimit), cause});
    }
    std::ranges::stable_sort(run.gpuGaps, {},
                             [](const GpuGap& gap) { return std::tuple(gap.rank, gap.device, gap.start); });
}

} // namespace stepscope
