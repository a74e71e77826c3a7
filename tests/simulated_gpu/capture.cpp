// The rules are those of the programming guide's "Creating a Graph Using Stream Capture" and of the comments
// in cuda_runtime_api.h. NVIDIA does not list the "potentially unsafe" calls, so all waits and queries count.
#include "capture.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>

namespace simgpu::capture {
namespace {

struct Sequence {
    CUgraph_st graph;
    const CUstream_st* origin;
    cudaStreamCaptureMode mode;
    std::thread::id thread = std::this_thread::get_id();
    std::map<const CUstream_st*, CapturedWork>
        streams; ///< With the work that each one's next node would follow.
    bool invalidated = false;

    cudaError_t invalidate(cudaError_t cause) {
        invalidated = true;
        return cause;
    }
};

/// Holds the lock on the captures in progress.
class Sequences {
public:
    template <typename Test>
    Sequence* find(const Test& test) {
        const auto found = std::ranges::find_if(shared_.all, test);
        return found != shared_.all.end() ? &*found : nullptr;
    }

    Sequence* of(const CUstream_st& stream) {
        return find([&](const Sequence& sequence) { return sequence.streams.contains(&stream); });
    }

    Sequence* of(const CUevent_st& event) {
        return find([&](const Sequence& sequence) { return sequence.graph.id == event.capture; });
    }

    /// The legacy stream waits for every blocking stream of its device.
    Sequence* implicitlyAwaitedBy(const CUstream_st& stream) {
        const auto isAwaited = [&](const auto& entry) {
            return entry.first->blocking && entry.first->device == stream.device;
        };
        return find([&](const Sequence& sequence) {
            return stream.legacy && std::ranges::any_of(sequence.streams, isAwaited);
        });
    }

    /// Invalidates all that pass the test.
    template <typename Test>
    cudaError_t refuseDuring(const Test& test) {
        cudaError_t result = cudaSuccess;
        for (Sequence& sequence : shared_.all) {
            result = test(sequence) ? sequence.invalidate(cudaErrorStreamCaptureUnsupported) : result;
        }
        return result;
    }

    std::optional<cudaError_t> refuseImplicitWait(const CUstream_st& stream) {
        Sequence* awaited = implicitlyAwaitedBy(stream);
        return awaited != nullptr ? std::optional(awaited->invalidate(cudaErrorStreamCaptureImplicit))
                                  : std::nullopt;
    }

    void add(const CUstream_st& origin, cudaStreamCaptureMode mode) {
        shared_.all.push_back({.graph = {++shared_.lastId}, .origin = &origin, .mode = mode});
        shared_.all.back().streams[&origin] = {};
    }

    void remove(const Sequence& sequence) {
        shared_.all.remove_if([&](const Sequence& other) { return &other == &sequence; });
    }

private:
    struct Shared {
        std::mutex mutex;
        std::list<Sequence> all;
        unsigned lastId = 0;
    };

    Shared& shared_ = the<Shared>();
    const std::lock_guard<std::mutex> lock_{shared_.mutex};
};

thread_local cudaStreamCaptureMode threadsMode = cudaStreamCaptureModeGlobal;

bool isJoined(Sequence& sequence) {
    CapturedWork& followed = sequence.streams[sequence.origin];
    return std::ranges::all_of(
        sequence.streams, [&](auto& entry) { return followed[entry.first] >= entry.second[entry.first]; });
}

} // namespace

cudaError_t begin(CUstream_st& stream, cudaStreamCaptureMode mode) {
    Sequences sequences;
    if (stream.legacy || sequences.of(stream) != nullptr) {
        return stream.legacy ? cudaErrorStreamCaptureUnsupported : cudaErrorIllegalState;
    }
    sequences.add(stream, mode);
    return cudaSuccess;
}

cudaError_t end(CUstream_st& stream, cudaGraph_t* graph) {
    *graph = nullptr;
    Sequences sequences;
    Sequence* sequence = sequences.of(stream);
    if (sequence == nullptr) {
        return cudaErrorIllegalState;
    }
    if (sequence->origin != &stream) {
        return sequence->invalidate(cudaErrorStreamCaptureUnmatched);
    }
    cudaError_t result = cudaSuccess;
    if (sequence->mode != cudaStreamCaptureModeRelaxed && sequence->thread != std::this_thread::get_id()) {
        result = cudaErrorStreamCaptureWrongThread;
    } else if (sequence->invalidated) {
        result = cudaErrorStreamCaptureInvalidated;
    } else if (!isJoined(*sequence)) {
        result = cudaErrorStreamCaptureUnjoined;
    } else {
        *graph = new CUgraph_st(std::move(sequence->graph));
    }
    sequences.remove(*sequence);
    return result;
}

cudaError_t describe(const CUstream_st& stream, cudaStreamCaptureStatus* status, cudaGraph_t* graph) {
    Sequences sequences;
    Sequence* sequence = sequences.of(stream);
    *graph = sequence != nullptr ? &sequence->graph : nullptr;
    *status = sequence == nullptr     ? cudaStreamCaptureStatusNone
              : sequence->invalidated ? cudaStreamCaptureStatusInvalidated
                                      : cudaStreamCaptureStatusActive;
    return sequences.implicitlyAwaitedBy(stream) != nullptr ? cudaErrorStreamCaptureImplicit : cudaSuccess;
}

void exchangeThreadsMode(cudaStreamCaptureMode* mode) {
    std::swap(*mode, threadsMode);
}

std::optional<cudaError_t> addWork(CUstream_st& stream, const Work& work) {
    Sequences sequences;
    Sequence* sequence = sequences.of(stream);
    if (sequence == nullptr) {
        return sequences.refuseImplicitWait(stream);
    }
    sequence->graph.nodes.push_back(work);
    ++sequence->streams[&stream][&stream];
    return sequence->invalidated ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

std::optional<cudaError_t> record(CUstream_st& stream, CUevent_st& event) {
    Sequences sequences;
    Sequence* sequence = sequences.of(stream);
    event.capture = sequence != nullptr ? sequence->graph.id : 0;
    if (sequence == nullptr) {
        return sequences.refuseImplicitWait(stream);
    }
    event.follows = sequence->streams[&stream];
    return sequence->invalidated ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

std::optional<cudaError_t> waitForEvent(CUstream_st& stream, const CUevent_st& event) {
    Sequences sequences;
    Sequence* own = sequences.of(stream);
    Sequence* events = sequences.of(event);
    if (events == nullptr && own == nullptr) {
        return sequences.refuseImplicitWait(stream);
    }
    if (events == nullptr) {
        return event.time != 0 ? own->invalidate(cudaErrorStreamCaptureIsolation) : cudaSuccess;
    }
    if (own != nullptr && own != events) {
        return own->invalidate(events->invalidate(cudaErrorStreamCaptureMerge));
    }
    if (stream.legacy) {
        return events->invalidate(cudaErrorStreamCaptureImplicit);
    }
    CapturedWork& followed = events->streams[&stream];
    for (const auto& [source, count] : event.follows) {
        followed[source] = std::max(followed[source], count);
    }
    return cudaSuccess;
}

cudaError_t allowUnsafeCall() {
    return Sequences().refuseDuring([](const Sequence& sequence) {
        if (sequence.thread == std::this_thread::get_id()) {
            return threadsMode != cudaStreamCaptureModeRelaxed &&
                   sequence.mode != cudaStreamCaptureModeRelaxed;
        }
        return threadsMode == cudaStreamCaptureModeGlobal && sequence.mode == cudaStreamCaptureModeGlobal;
    });
}

cudaError_t allowDirectUse(const CUstream_st& stream) {
    Sequences sequences;
    Sequence* sequence = sequences.of(stream);
    return sequence != nullptr ? sequence->invalidate(cudaErrorStreamCaptureUnsupported)
                               : sequences.refuseImplicitWait(stream).value_or(cudaSuccess);
}

cudaError_t allowWaitFor(const CUstream_st& stream) {
    const cudaError_t result = allowDirectUse(stream);
    return result != cudaSuccess ? result : allowUnsafeCall();
}

cudaError_t allowWaitFor(const CUevent_st& event) {
    if (event.capture == 0) {
        return allowUnsafeCall();
    }
    Sequences().refuseDuring([&](const Sequence& sequence) { return sequence.graph.id == event.capture; });
    return cudaErrorCapturedEvent;
}

cudaError_t allowWaitForDevice(int device) {
    const cudaError_t result =
        Sequences().refuseDuring([&](const Sequence& sequence) { return sequence.origin->device == device; });
    return result != cudaSuccess ? result : allowUnsafeCall();
}

} // namespace simgpu::capture
