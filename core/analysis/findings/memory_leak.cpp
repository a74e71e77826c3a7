#include "core/analysis/findings/code_evidence.h"
#include "core/analysis/findings/memory_headroom.h"
#include "core/analysis/step_means.h"
#include "core/base/statistics.h"
#include "core/base/units.h"

#include <fmt/format.h>

namespace stepscope::findings {
namespace {

struct MemoryTrend {
    double bytesPerStep = 0;
    double latest = 0;
    bool isSteady = false; ///< Every quarter adds its share, at equal input.
};

MemoryTrend trendOf(const StepList& all) {
    std::array<double, 4> levels{};
    std::array<double, 4> inputs{};
    const std::size_t size = all.size() / levels.size();
    const auto steps = std::span(all).last(size * levels.size());
    for (std::size_t quarter = 0; quarter < levels.size(); ++quarter) {
        for (const Step* step : steps.subspan(quarter * size, size)) {
            levels.at(quarter) =
                std::max(levels.at(quarter), static_cast<double>(step->memoryBytes.value_or(0)));
            inputs.at(quarter) = std::max(inputs.at(quarter), largestInput(*step));
        }
    }
    const double rise = (levels[3] - levels[0]) / 3;
    const auto span = static_cast<double>(steps[4 * size - 1]->index - steps[size - 1]->index);
    return {3 * rise / std::max(span, 1.0), levels[3],
            inputs[3] <= inputs[0] &&
                std::min({levels[1] - levels[0], levels[2] - levels[1], levels[3] - levels[2]}) > rise / 2};
}

/// What the leak can still take.
std::optional<double> roomForLeak(const Evidence& evidence, double latest) {
    const MemoryFigures& memory = evidence.summary.memory;
    if (evidence.onGpu && memory.capacity && memory.outside && memory.reserved && memory.atPeak) {
        const double inFreeBlocks = *memory.reserved - memory.atPeak->sum();
        return std::min(*memory.capacity - *memory.outside, memory.allowed.value_or(HUGE_VAL)) -
               inFreeBlocks - latest;
    }
    const auto room = memoryRoom(evidence);
    return room ? std::optional(room->capacity - room->taken) : std::nullopt;
}

} // namespace

RuleResult memoryLeak(const Evidence& evidence) {
    constexpr std::size_t minSteps = 8;
    constexpr double longJob = 100'000;
    const Run& run = evidence.run;
    const StepList steps = stepsWhere(
        evidence.all, [](const Step& step) { return step.memoryBytes && step.role != StepRole::Warmup; });
    if (steps.size() < minSteps) {
        return evidence.watched() ? NotMeasured{fmt::format("A leak needs {} steps past warm-up.", minSteps),
                                                "Record a longer run."}
                                  : needsRecording("its memory from step to step");
    }
    const MemoryTrend trend = trendOf(steps);
    PlaceTotals places;
    for (const MemoryHolder& holder : run.memory.growth) {
        places.add({holder.module, holder.line}, holder.bytes);
    }
    // Tensors that outlive a few steps may be a bounded history, and resident memory drifts by itself.
    const bool isPlaced = places.total() > 0 && trend.bytesPerStep > places.total() / 3 &&
                          (evidence.onCpu || trend.bytesPerStep < 3 * places.total());
    const double grown = trend.bytesPerStep * static_cast<double>(steps.size());
    const bool isClear = trend.isSteady && steps.size() >= 3 * minSteps &&
                         grown > (evidence.onGpu ? 0.02 : 0.2) * trend.latest;
    const double rate = isPlaced ? places.total() : trend.bytesPerStep;
    const auto room = roomForLeak(evidence, trend.latest);
    const bool hasDied = run.factOn(FactKey::OutOfMemory);
    const double lastStep =
        static_cast<double>(evidence.all.size()) + (hasDied ? 0 : std::max(0.0, room.value_or(0)) / rate);
    if ((!isPlaced && !isClear) || !room || lastStep > 10 * longJob) {
        return NothingFound();
    }
    const bool isInJob = lastStep <= run.factNumber(FactKey::PlannedSteps).value_or(longJob);
    const std::vector<CodePlace> where = isPlaced ? places.longest() : std::vector<CodePlace>();
    return Finding{.severity = hasDied ? Severity::Critical : (isInJob ? Severity::Warning : Severity::Hint),
                   .summary = fmt::format(
                       "{} by {} a step, {} step {}.",
                       isPlaced ? "Tensors made" + atFirstOf(where) + " pile up" : "Memory grows",
                       formatBytes(rate), hasDied ? "and memory ran out at" : "so memory will run out near",
                       formatCount(std::llround(lastStep))),
                   .evidence = fmt::format(
                       "Memory in use rose to {} over {}{}.{}", formatBytes(trend.latest),
                       formatCount(std::ssize(steps), "step"),
                       hasDied ? "" : ", and " + formatBytes(std::max(0.0, *room)) + " is left",
                       isPlaced ? " The profiled steps allocated those tensors, and did not free them."
                                : " No line of the profiled steps accounts for it; look at evaluation, "
                                  "logging and the loader."),
                   .fix = {.advice = "Keep values, not tensors: store .item() or .detach().cpu(), clear "
                                     "lists of outputs, and evaluate under torch.no_grad()."},
                   .where = where,
                   .focus = {Focus::View::Memory}};
}

} // namespace stepscope::findings
