#pragma once

#include <cstdint>

// What a test does in place of a CUDA program and its driver. Times are on the stand-in's own clock.
extern "C" {

/// As cuInit does: loads $CUDA_INJECTION64_PATH and calls it.
void standinInitDriver();
std::int64_t standinNow();

void standinCall(bool driver, unsigned function, std::int64_t start, std::int64_t end, unsigned thread,
                 unsigned id);
/// `name` must stay valid.
void standinKernel(const char* name, std::int64_t start, std::int64_t end, unsigned device, unsigned stream,
                   unsigned id);
/// `direction` is a CUpti_ActivityMemcpyKind, or 0 for a memset.
void standinMemory(unsigned direction, std::int64_t start, std::int64_t end, unsigned device, unsigned stream,
                   unsigned id);
/// A record of a kind that the collector never enabled; or, with 0, one that cannot be read past.
void standinOtherRecord(unsigned kind);

void standinDropRecords(unsigned count);
void standinShiftClock(std::int64_t change);
void standinFailFatally();
void standinResume();
/// As a newer Kineto does: takes the buffers away without any error.
void standinTakeOver();
/// Whether a profiler could start now.
bool standinIsFree();
}
