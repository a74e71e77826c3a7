#pragma once

// All that libstepscope-collector.so exports. None of them throws.
extern "C" {

/// The CUDA driver calls this from cuInit, when $CUDA_INJECTION64_PATH names the library.
int InitializeInjection(); // NOLINT(readability-identifier-naming)

int stepscopeCollectorIsCapturing();

/// Ends the capture for good, or keeps it from starting. Synchronise the devices first, or the kernels in
/// flight are lost. `reason` is null for a planned end. Returns 0 if CUPTI hangs, and no profiler may follow.
int stepscopeCollectorStop(const char* reason);
}
