#include "core/trace/capture_builder.h"

#include "core/run/steps.h"
#include "core/trace/attribution.h"
#include "core/trace/code_costs.h"
#include "core/trace/gpu_idle.h"
#include "core/trace/kernel_names.h"
#include "core/trace/observations.h"
#include "core/trace/step_memory.h"
#include "core/trace/task_graph_builder.h"

namespace stepscope {

void CaptureBuilder::addRank(int rank, const PhaseLine& phases, std::optional<Trace> trace) {
    addPhaseTrack(rank, phases);
    if (!trace) {
        return;
    }
    std::vector<Step*> captured = trace->capturedAmong(stepsOfRank(run_, rank));
    addKernels(rank, *trace, attributeToSteps(*trace, phases, captured));
    std::vector<Step*> undisturbed = captured;
    std::erase_if(undisturbed, [&](const Step* step) { return holdsMiddle(trace->disturbed, *step); });
    const std::vector<Step*>& measured = undisturbed.empty() ? captured : undisturbed;
    std::vector<CostStretch> costs;
    if (!run_.steps.empty() && run_.steps.front().rank == rank) {
        costs = measureCodeCosts(run_.code, *trace, phases, measured);
        measureMemory(run_, *trace, phases, measured, costs);
    }
    if (trace->hasDeviceWork()) {
        measureGpuTime(run_, rank, *trace, phases, undisturbed);
        addTaskGraph(run_, *trace, phases, measured, costs);
    } else if (!trace->tracksOf(TrackKind::Launches).empty() || run_.deviceKind() == DeviceKind::Cuda) {
        run_.addNote("no_gpu_events",
                     "The profiler recorded no GPU work, so the host's operators stand in for "
                     "kernels. CUDA activity was off, or another tool held CUPTI.");
    }
    observeTrace(run_, *trace, captured.size());
    for (Note& note : trace->notes) {
        run_.addNote(std::move(note.code), std::move(note.text), note.count);
    }
    addTracks(rank, *trace);
}

Capture CaptureBuilder::finish() && {
    return {std::move(run_), {names_.texts(), std::move(tracks_)}};
}

void CaptureBuilder::addPhaseTrack(int rank, const PhaseLine& phases) {
    if (phases.empty()) {
        return;
    }
    EnumArray<Phase, std::uint32_t> phaseNames;
    for (const Phase phase : allOf<Phase>()) {
        phaseNames[phase] = names_.intern(keyOf(phase));
    }
    const std::span<const Step> steps = stepsOfRank(run_, rank);
    Track& track = tracks_.emplace_back(Track{.kind = TrackKind::Phases, .rank = rank, .lane = "Phases"});
    track.intervals.reserve(phases.size());
    auto step = steps.begin();
    for (const auto& [span, phase] : phases) {
        while (step != steps.end() && step->hostSpan().end <= span.start) {
            ++step;
        }
        track.intervals.push_back(
            {.start = span.start,
             .duration = span.length(),
             .name = phaseNames[phase],
             .step = step != steps.end() && step->hostSpan().start <= span.start ? step->index : noStep});
    }
}

void CaptureBuilder::addKernels(int rank, const Trace& trace,
                                const std::vector<std::optional<bool>>& onlyInOptimizer) {
    const bool operators = !trace.hasDeviceWork();
    const std::vector<std::string> precisions =
        operators ? operatorPrecisions(trace) : std::vector<std::string>();
    const auto indexOf = [&](std::uint32_t name) {
        const auto [entry, isNew] = kernelIndexes_.try_emplace(
            {trace.names[name], operators}, static_cast<std::uint32_t>(run_.kernels.size()));
        if (isNew) {
            Kernel kernel = operators ? classifyOperator(trace.names[name]) : trace.kernelNamed(name);
            if (operators) {
                kernel.precision = precisions[name];
            } else if (kernel.category == KernelCategory::Foreach && onlyInOptimizer[name].value_or(false)) {
                kernel.category = KernelCategory::Optimizer;
            }
            run_.kernels.push_back(std::move(kernel));
        }
        return entry->second;
    };
    std::vector<std::optional<std::uint32_t>> indexes(trace.names.size());
    for (KernelTotal total : totalsByStep(trace)) {
        std::optional<std::uint32_t>& index = indexes[total.kernel];
        total.kernel = index ? *index : index.emplace(indexOf(total.kernel));
        total.rank = rank;
        run_.kernelTotals.push_back(total);
    }
}

void CaptureBuilder::addTracks(int rank, Trace& trace) {
    const auto renamed = trace.names.map([this](std::string_view text) { return names_.intern(text); });
    const auto first = std::ssize(tracks_);
    for (Track& track : trace.tracks) {
        for (Interval& interval : track.intervals) {
            interval.name = renamed[interval.name];
            interval.detail = renamed[interval.detail];
        }
        track.rank = rank;
        if (!track.intervals.empty()) {
            tracks_.push_back(std::move(track));
        }
    }
    std::stable_sort(tracks_.begin() + first, tracks_.end(), [](const Track& one, const Track& other) {
        return std::tuple(one.kind, one.device, one.intervals.front().start) <
               std::tuple(other.kind, other.device, other.intervals.front().start);
    });
}

} // namespace stepscope
