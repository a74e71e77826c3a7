#include "core/base/files.h"
#include "core/base/statistics.h"
#include "core/base/units.h"
#include "core/run/steps.h"
#include "core/trace/capture_builder.h"
#include "core/trace/trace_steps.h"

#include <fmt/format.h>

#include <set>

namespace stepscope {
namespace {

bool overlapInTime(Span one, Span other) {
    return one.start <= other.end && other.start <= one.end;
}

/// Files of one process, as a repeating profiler schedule leaves them, become one rank. Files that state no
/// rank are ranks only if they ran at the same time.
std::map<int, Trace> tracesByRank(std::vector<Trace> traces) {
    std::map<int, Trace> ranks;
    std::map<int, Span> extents;
    std::map<std::pair<std::optional<int>, std::string>, std::vector<int>> ranksOfProcess;
    for (Trace& trace : traces) {
        const Span extent = trace.extent().value_or(Span{});
        std::vector<int>& alike = ranksOfProcess[{trace.rank, trace.processId}];
        const auto same =
            std::ranges::find_if(alike, [&](int rank) { return !overlapInTime(extents[rank], extent); });
        if (same != alike.end()) {
            Span& whole = extents[*same];
            whole = {std::min(whole.start, extent.start), std::max(whole.end, extent.end)};
            ranks.at(*same).absorb(std::move(trace));
            continue;
        }
        const int rank = trace.rank.value_or(ranks.empty() ? 0 : ranks.rbegin()->first + 1);
        if (ranks.contains(rank) ||
            (!ranks.empty() && !trace.rank && !overlapInTime(extents.begin()->second, extent))) {
            const Trace& other = ranks.contains(rank) ? ranks.at(rank) : ranks.begin()->second;
            failOn(trace.source,
                   "is not of the same run as " + std::filesystem::path(other.source).filename().string() +
                       ". A folder is one run with a trace a rank; import other runs by their files.");
        }
        alike.push_back(rank);
        extents[rank] = extent;
        ranks.emplace(rank, std::move(trace));
    }
    return ranks;
}

/// ROCm numbers its events' devices differently from its list, so an unlisted one takes the list's one name.
Device usedDevice(const Trace& trace, int index) {
    Device device{.kind = trace.deviceKind};
    if (trace.listedDevices.contains(index)) {
        device = trace.listedDevices.at(index);
    } else if (!trace.listedDevices.empty()) {
        const Device& first = trace.listedDevices.begin()->second;
        if (std::ranges::all_of(trace.listedDevices,
                                [&](const auto& entry) { return entry.second.name == first.name; })) {
            device = first;
        }
    }
    device.index = index;
    device.used = true;
    return device;
}

void describeDevices(Run& run, const std::map<int, Trace>& ranks) {
    std::size_t listed = 0;
    std::size_t mostOnOneRank = 0;
    bool launches = false;
    int worldSize = run.info.ranks;
    for (const auto& [rank, trace] : ranks) {
        std::set<int> used;
        for (const Track* track : trace.tracksOf(TrackKind::GpuStream)) {
            used.insert(track->device.value_or(0));
        }
        for (const int index : used) {
            run.devices.push_back(usedDevice(trace, index));
        }
        listed = std::max(listed, trace.listedDevices.size());
        mostOnOneRank = std::max(mostOnOneRank, used.size());
        launches = launches || !trace.tracksOf(TrackKind::Launches).empty() ||
                   !trace
                        .spansNamed({TrackKind::Operators, TrackKind::Annotations},
                                    [](std::string_view name) { return name.starts_with("nccl:"); })
                        .empty();
        worldSize = std::max(worldSize, trace.worldSize.value_or(0));
    }
    if (!run.devices.empty() || launches) {
        run.observeIfUnknown(SettingKey::Device, ranks.begin()->second.deviceKind);
    } else if (listed == 0) {
        run.observeIfUnknown(SettingKey::Device, std::string("cpu"));
    }
    if (mostOnOneRank > 0) {
        run.observeIfUnknown(SettingKey::DevicesUsed, static_cast<std::int64_t>(mostOnOneRank));
    }
    if (listed > 0) {
        run.setFact(FactKey::AcceleratorsVisible, static_cast<std::int64_t>(listed));
    }
    const Trace& first = ranks.begin()->second;
    if (first.worldSize || ranks.size() > 1 || !first.rank) {
        run.observeIfUnknown(SettingKey::WorldSize, std::int64_t{worldSize});
    }
    if (worldSize > run.info.ranks) {
        run.addNote("missing_ranks",
                    fmt::format("This holds {} of the job's {} ranks. Import a folder with a trace "
                                "for each to see which one the others wait for.",
                                run.info.ranks, worldSize));
    }
}

/// Inferred steps may include the job's very first, which a profiler's schedule would have skipped.
void markSlowStart(std::span<Step> steps) {
    std::vector<double> durations;
    for (const Step& step : steps) {
        durations.push_back(toSeconds(step.duration));
    }
    const double typical = quantileOf(durations, 0.4);
    for (std::size_t index = 0; index < 3 && index + 1 < steps.size() && durations[index] > 1.5 * typical;
         ++index) {
        steps[index].role = StepRole::Warmup;
    }
}

PhaseLine addSteps(Run& run, int rank, Trace& trace) {
    std::vector<Span> spans = markedSteps(trace);
    const bool marked = !spans.empty();
    std::string method;
    if (!marked) {
        InferredSteps inferred = inferSteps(trace);
        spans = std::move(inferred.steps);
        method = inferred.method;
    }
    PhaseLine phases = findPhases(trace, spans);
    for (std::size_t index = 0; index < spans.size(); ++index) {
        Step step{.rank = rank,
                  .index = static_cast<std::int32_t>(index),
                  .role = marked && isStubStep(spans, index) ? StepRole::Stub : StepRole::Profiled,
                  .start = spans[index].start,
                  .duration = spans[index].length()};
        forEachPhaseIn(phases, spans[index],
                       [&](Span piece, Phase phase) { step.host[phase] += piece.length(); });
        run.steps.push_back(std::move(step));
    }
    if (!marked && !spans.empty()) {
        markSlowStart(stepsOfRank(run, rank));
        run.setFactIfUnknown(FactKey::StepsInferredFrom, method);
    }
    trace.covered = unite(std::move(spans));
    return phases;
}

void noteWhatTracesCannotKnow(Run& run) {
    if (run.steps.empty()) {
        run.addNote("no_steps",
                    "No steps could be found: there are no ProfilerStep ranges or optimizer calls, and "
                    "the kernels do not repeat. Figures are for the whole recording.");
    } else if (const std::string method = run.factText(FactKey::StepsInferredFrom); !method.empty()) {
        run.addNote("steps_inferred",
                    "No ProfilerStep ranges mark the steps, so they are inferred from " + method + ".");
    }
    run.addNote("trace_limits",
                "A trace does not hold requested settings, samples or tokens, and its step "
                "times include the profiler's own cost. stepscope record measures all of these.");
}

/// In a short trace the host can queue more work than the GPU finishes, and its steps then look too quick.
void noteHostRunningAhead(Run& run) {
    double launched = 0;
    double wall = 0;
    const std::span<const Step> steps = firstRankSteps(run);
    for (const Step& step : steps) {
        launched += toSeconds(step.device.value_or(PhaseTimes()).sum());
        wall += toSeconds(step.duration);
    }
    if (run.gpuActivity.empty() || steps.empty()) {
        return;
    }
    const GpuActivity& activity = run.gpuActivity.front();
    const double backlog = toSeconds(activity.last - steps.back().end());
    const double needed = std::min(launched, toSeconds(activity.busy));
    if (backlog > 0.1 * wall && needed > 1.1 * wall && run.observedNumber(SettingKey::DevicesUsed) == 1) {
        run.addNote("host_ahead",
                    fmt::format("The host ran ahead of the GPU, which needs about {} for a step's kernels. "
                                "A longer run would settle nearer that than the s/it shown.",
                                formatDuration(needed / static_cast<double>(steps.size()))));
    }
}

} // namespace

Capture captureOfTraces(std::vector<Trace> traces) {
    std::map<int, Trace> ranks = tracesByRank(std::move(traces));
    Nanos origin = timeLimit;
    for (const auto& [rank, trace] : ranks) {
        origin = std::min(origin, trace.extent().value_or(Span{}).start);
    }
    constexpr Nanos year2001 = 1'000'000'000 * second;
    Run run;
    run.info.ranks = static_cast<int>(ranks.size());
    run.info.startedUnix = origin > year2001 ? origin : 0;
    std::map<int, PhaseLine> phases;
    for (auto& [rank, trace] : ranks) {
        trace.shift(-origin);
        phases[rank] = addSteps(run, rank, trace);
    }
    describeDevices(run, ranks);
    noteWhatTracesCannotKnow(run);
    CaptureBuilder builder(std::move(run));
    for (auto& [rank, trace] : ranks) {
        builder.addRank(rank, phases[rank], std::move(trace));
    }
    Capture capture = std::move(builder).finish();
    noteHostRunningAhead(capture.run);
    return capture;
}

} // namespace stepscope
