#include "core/trace/step_graph.h"

#include "core/trace/correlation_index.h"
#include "core/trace/kernel_names.h"

#include <map>

namespace stepscope {
namespace {

/// Widens the span to the launches of the kernels that started in it, searching back in growing strides.
Span widenToLaunches(TimelineSource& source, int rank, const Span span,
                     std::vector<const Interval*> kernels) {
    std::erase_if(kernels, [](const Interval* kernel) { return kernel->correlation == 0; });
    Span searched = span;
    for (const Interval* kernel : kernels) {
        // The host's clock and the GPU's differ a little, so a kernel can seem to precede its launch.
        searched.end = std::max(searched.end, kernel->end() + millisecond);
    }
    Span widened = span;
    // A launch may be missing from the trace, so the search is limited in both time and calls.
    std::ptrdiff_t callsLeft = 200'000;
    for (Nanos stride = 4 * millisecond; !kernels.empty() && stride < 120 * second && callsLeft > 0;
         stride *= 2) {
        std::deque<Interval> calls;
        std::vector<const Interval*> pointers;
        for (const std::size_t track : source.tracksOf(rank, TrackKind::Launches)) {
            for (const Interval& call : source.intervals(track, searched.start, searched.end)) {
                pointers.push_back(&calls.emplace_back(call));
                callsLeft -= call.start < span.start ? 1 : 0;
            }
        }
        const CorrelationIndex launches(std::move(pointers));
        std::erase_if(kernels, [&](const Interval* kernel) {
            const Interval* call = launches.find(*kernel);
            if (call != nullptr) {
                widened = {std::min(widened.start, call->start), std::max(widened.end, call->start + 1)};
            }
            return call != nullptr;
        });
        searched = {searched.start - stride, searched.start};
    }
    return widened;
}

/// Gives each of a thread's nodes its parent. Operators come before calls, so that they enclose on a tie.
void nestInOperators(std::vector<StepGraph::Node*>& thread) {
    std::ranges::stable_sort(thread, {}, &Interval::start);
    const StepGraph::Node* open = nullptr;
    for (StepGraph::Node* node : thread) {
        // Rounded times can put an end just past its parent's, so the middle decides.
        while (open != nullptr && open->end() < node->start + (node->duration + 1) / 2) {
            open = open->parent;
        }
        node->parent = open;
        open = node->kind == StepGraph::Kind::Operator ? node : open;
    }
}

} // namespace

StepGraph::StepGraph(TimelineSource& source, int rank, Span span) {
    std::vector<const Interval*> kernels;
    for (const std::size_t track : source.tracksOf(rank, TrackKind::GpuStream)) {
        const Node* previous = nullptr;
        for (const Interval& kernel : source.intervals(track, span.start, span.end - 1)) {
            if (kernel.start >= span.start) {
                previous =
                    &nodes_.emplace_back(Node{kernel, Kind::Kernel, track, nullptr, nullptr, previous});
                kernels.push_back(previous);
            }
        }
    }
    const Span onHost = widenToLaunches(source, rank, span, kernels);
    std::map<std::string_view, std::vector<Node*>> threads;
    std::vector<const Interval*> calls;
    for (const TrackKind kind : {TrackKind::Operators, TrackKind::Launches}) {
        for (const std::size_t track : source.tracksOf(rank, kind)) {
            std::vector<Node*>& thread = threads[source.tracks()[track].lane];
            for (const Interval& interval : source.intervals(track, onHost.start, onHost.end - 1)) {
                Node* node = thread.emplace_back(&nodes_.emplace_back(Node{interval, Kind::Operator, track}));
                if (kind == TrackKind::Launches) {
                    node->kind = isSync(source.names()[interval.name]) ? Kind::Sync : Kind::Call;
                    calls.push_back(node);
                }
            }
        }
    }
    for (auto& [lane, thread] : threads) {
        nestInOperators(thread);
    }
    const CorrelationIndex launches(std::move(calls));
    for (std::size_t index = 0; index < kernels.size(); ++index) {
        nodes_[index].launch = static_cast<const Node*>(launches.find(nodes_[index]));
    }
}

} // namespace stepscope
