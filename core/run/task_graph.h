#pragma once

#include "core/base/time.h"
#include "core/run/kernel.h"
#include "core/run/phase.h"
#include "core/run/platform.h"

#include <vector>

namespace stepscope {

/// Copies and sets count as kernels.
enum class TaskKind { Work, Wait, Kernel };

/// Work and waits are the host's. A kernel stands where the host launches it.
struct StepTask {
    TaskKind kind = TaskKind::Work;
    Phase phase = Phase::Other;
    KernelCategory category = KernelCategory::Other;
    std::optional<Precision> precision;
    std::int32_t cost = -1;  ///< Index into CodeProfile::costs.
    std::int32_t stream = 0; ///< Numbered from 0 within the graph.
    /// The earlier kernel that a wait, or a kernel on another stream, is for. A wait without one is for all.
    std::int32_t after = -1;
    Nanos time = 0;    ///< Of a wait: what the call takes once the GPU is done.
    Nanos latency = 0; ///< From a kernel's launch to its start on an idle stream.
    Nanos gap = 0;     ///< From the end of the kernel before it.

    bool operator==(const StepTask&) const = default;
};

/// A few consecutive steps of one rank, in the host's order and with all waiting taken out, so that they can
/// be replayed with changes. docs/what-if.md has the method.
struct TaskGraph {
    static constexpr std::int32_t maxStreams = 4096;
    static constexpr std::int32_t usualQueueDepth = 1024;

    int rank = 0;
    std::int32_t firstStep = 0;
    std::int32_t steps = 0;
    std::int32_t queueDepth = usualQueueDepth; ///< How many kernels the host can be ahead on a stream.
    Nanos backlog = 0; ///< For how long after the first step began the GPU had earlier work.
    std::vector<StepTask> tasks;

    bool operator==(const TaskGraph&) const = default;
};

} // namespace stepscope
