#include "core/analysis/operator_attribution.h"

#include "core/run/steps.h"
#include "core/trace/step_graph.h"

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

/// Name 0 is the empty one.
constexpr std::uint32_t noOperator = 0;

struct LaunchedWork {
    double count = 0;
    double time = 0;
};

/// By operator name.
using Launchers = std::map<std::uint32_t, LaunchedWork>;

/// As `slice` chooses them: by their steps, or where it has none by their own time.
bool isInSlice(const Interval& kernel, std::span<const Step> steps, Span slice, bool byStep) {
    if (!byStep) {
        return kernel.start < slice.end && kernel.end() > slice.start;
    }
    if (kernel.step < 0 || kernel.step >= std::ssize(steps)) {
        return false;
    }
    const Step& step = steps[static_cast<std::size_t>(kernel.step)];
    const Nanos middle = step.start + step.duration / 2;
    return middle >= slice.start && middle <= slice.end;
}

/// Cuts each rank's time into spans with a limited number of intervals on average. Steps would not do: a
/// trace may have none, and a long run has too many to read one by one.
std::vector<std::pair<int, Span>> spansToRead(const TimelineSource& source) {
    struct Extent {
        Span span{timeLimit, -timeLimit};
        std::int64_t count = 0;
    };
    std::map<int, Extent> ranks;
    for (const TrackInfo& track : source.tracks()) {
        if (track.kind != TrackKind::Phases && track.count > 0) {
            auto& [span, count] = ranks[track.rank];
            span = {std::min(span.start, track.first), std::max(span.end, track.last + 1)};
            count += track.count;
        }
    }
    std::vector<std::pair<int, Span>> spans;
    for (const auto& [rank, whole] : ranks) {
        constexpr std::int64_t intervalsAtOnce = 100'000;
        const Nanos length = whole.span.length() / (whole.count / intervalsAtOnce + 1) + 1;
        for (Nanos start = whole.span.start; start < whole.span.end; start += length) {
            spans.emplace_back(rank, Span{start, start + length});
        }
    }
    return spans;
}

/// By kernel name. Holds one graph at a time, so that memory does not grow with the run.
std::map<std::uint32_t, Launchers> tallyLaunchers(TimelineSource& source, const Run& run,
                                                  std::optional<Span> slice, bool byStep,
                                                  const std::function<void(double)>& progress) {
    std::map<std::uint32_t, Launchers> work;
    const auto spans = spansToRead(source);
    double done = 0;
    for (const auto& [rank, span] : spans) {
        progress(done++ / static_cast<double>(spans.size()));
        const std::span<const Step> steps = stepsOfRank(run, rank);
        const StepGraph graph(source, rank, span);
        for (const StepGraph::Node& node : graph.nodes()) {
            if (node.kind == StepGraph::Kind::Kernel && (!slice || isInSlice(node, steps, *slice, byStep))) {
                const bool known = node.launch != nullptr && node.launch->parent != nullptr;
                LaunchedWork& total = work[node.name][known ? node.launch->parent->name : noOperator];
                total = {total.count + 1, total.time + static_cast<double>(node.duration)};
            }
        }
    }
    return work;
}

void appendShares(std::vector<KernelRow>& rows, const KernelRow& kernel, const Launchers& launchers,
                  const std::vector<std::string>& names) {
    LaunchedWork whole;
    for (const auto& [name, work] : launchers) {
        whole = {whole.count + work.count, whole.time + work.time};
    }
    for (const auto& [name, work] : launchers) {
        KernelRow& row = rows.emplace_back(kernel);
        row.kernel.name = row.shortName = name == noOperator ? std::string(unknownOperator) : names[name];
        const double calls = work.count / whole.count;
        const double time = whole.time > 0 ? work.time / whole.time : calls;
        row.count = std::llround(static_cast<double>(kernel.count) * calls);
        row.callsPerStep *= calls;
        row.time *= time;
        row.timePerStep *= time;
    }
}

} // namespace

std::optional<TrackInterval> findLauncher(TimelineSource& reader, const TrackInterval& kernel) {
    const Nanos start = kernel.interval.start;
    const StepGraph graph(reader, reader.tracks()[kernel.track].rank, {start, start + 1});
    for (const StepGraph::Node& node : graph.nodes()) {
        if (node.track == kernel.track && node == kernel.interval && node.launch != nullptr) {
            const StepGraph::Node& launcher =
                node.launch->parent != nullptr ? *node.launch->parent : *node.launch;
            return TrackInterval{launcher.track, static_cast<const Interval&>(launcher)};
        }
    }
    return std::nullopt;
}

std::vector<KernelRow> kernelsByOperator(const Summary& summary, const Run& run, std::optional<Span> slice,
                                         TimelineSource& reader,
                                         const std::function<void(double)>& progress) {
    if (summary.kernelsAreOperators) {
        return summary.kernels;
    }
    std::map<std::string_view, Launchers> byKernel;
    // The collector records millions of kernels and no operators, which leaves nothing to look up.
    if (std::ranges::count(reader.tracks(), TrackKind::Operators, &TrackInfo::kind) > 0) {
        for (auto& [name, launchers] :
             tallyLaunchers(reader, run, slice, summary.capturedSteps > 0, progress)) {
            byKernel[reader.names()[name]] = std::move(launchers);
        }
    }
    std::vector<KernelRow> rows;
    for (const KernelRow& kernel : summary.kernels) {
        auto& launchers = byKernel[kernel.kernel.name];
        if (launchers.empty()) {
            launchers[noOperator] = {1, 1};
        }
        appendShares(rows, kernel, launchers, reader.names());
    }
    return rows;
}

} // namespace stepscope
