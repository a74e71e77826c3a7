// Stream capture, and what CUDA forbids during one. A call that breaks a rule invalidates the capture.
#pragma once

#include "timeline.h"

namespace simgpu::capture {

cudaError_t begin(CUstream_st& stream, cudaStreamCaptureMode mode);
cudaError_t end(CUstream_st& stream, cudaGraph_t* graph);
cudaError_t describe(const CUstream_st& stream, cudaStreamCaptureStatus* status, cudaGraph_t* graph);
void exchangeThreadsMode(cudaStreamCaptureMode* mode);

// Each of these returns nothing if no capture is concerned, so that the call goes to the timeline.
std::optional<cudaError_t> addWork(CUstream_st& stream, const Work& work);
std::optional<cudaError_t> record(CUstream_st& stream, CUevent_st& event);
std::optional<cudaError_t> waitForEvent(CUstream_st& stream, const CUevent_st& event);

/// For allocations, waits and queries, which the modes of the thread and of the captures may prohibit.
cudaError_t allowUnsafeCall();
/// For what cannot be captured, such as a graph's launch.
cudaError_t allowDirectUse(const CUstream_st& stream);
// Waiting or querying. What is being captured has no state to tell, in any mode.
cudaError_t allowWaitFor(const CUstream_st& stream);
cudaError_t allowWaitFor(const CUevent_st& event);
cudaError_t allowWaitForDevice(int device);

} // namespace simgpu::capture
