#pragma once

#include "core/run/phase_line.h"
#include "core/run/run.h"

#include <filesystem>

namespace stepscope {

/// One process's journal. Times are still the machine's monotonic ones.
struct Journal {
    struct Ending {
        RunStatus status = RunStatus::Complete;
        std::string message;
    };
    /// A step's times as measured by CUDA events.
    struct DeviceReading {
        Nanos end = 0;
        PhaseTimes spans;
    };
    struct TraceFile {
        std::filesystem::path path;
        std::int64_t firstStep = 0;
    };

    std::filesystem::path path;
    std::string producer;
    std::string host;
    std::int64_t pid = 0;
    Nanos started = 0;
    Nanos startedUnix = 0;
    Nanos clockCorrection = 0; ///< What was added to startedUnix, to put it on another host's clock.
    std::optional<RunInfo> run;
    std::optional<int> rank;
    std::optional<Ending> ending;
    std::vector<Step> steps;                              ///< With the producer's own indexes, which rise.
    std::map<std::int32_t, DeviceReading> deviceReadings; ///< By step index.
    PhaseLine phases;
    std::map<std::string, Setting> settings;
    std::map<std::string, Value> facts;
    std::vector<Device> devices;
    std::vector<GpuSample> gpuSamples; ///< `device` indexes this journal's devices.
    std::vector<CpuSample> cpuSamples;
    std::vector<SourceSample> sourceSamples;
    CodeTrack code; ///< On the Unix clock, like a trace.
    std::vector<HeldTensors> heldTensors;
    std::vector<GraphBreak> graphBreaks;
    SourceText source;
    std::vector<TraceFile> traces;
    std::vector<Note> notes;
    std::int64_t malformedLines = 0;
};

/// From the start of a file's text.
bool looksLikeJournal(std::string_view start);

/// Skips and counts malformed lines. Throws Error for a file that is not a journal, or has a newer version.
Journal readJournal(const std::filesystem::path& path);

} // namespace stepscope
