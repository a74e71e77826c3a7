#pragma once

#include "core/run/timeline_source.h"

#include <deque>

namespace stepscope {

/// The GPU work that starts within a step, or any other span, and the host's operators and calls over that
/// span. The host's part is widened to take in that work's launches, since the host runs ahead of the GPU.
class StepGraph {
public:
    /// Copies and sets count as kernels. A call is any runtime or driver call but a sync.
    enum class Kind { Operator, Call, Sync, Kernel };

    struct Node : Interval {
        Kind kind = Kind::Operator;
        std::size_t track = 0;
        const Node* parent = nullptr;   ///< On the host: the innermost operator around it on its thread.
        const Node* launch = nullptr;   ///< Of a kernel: the call that launched it, if that was recorded.
        const Node* previous = nullptr; ///< Of a kernel: the one before it on its stream, within the graph.
    };

    StepGraph(TimelineSource& source, int rank, Span span);
    StepGraph(const StepGraph&) = delete;
    StepGraph& operator=(const StepGraph&) = delete;

    /// Each track's nodes lie together, by start.
    [[nodiscard]] const std::deque<Node>& nodes() const { return nodes_; }

private:
    std::deque<Node> nodes_;
};

} // namespace stepscope
