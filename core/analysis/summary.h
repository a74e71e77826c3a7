#pragma once

#include "core/analysis/memory_figures.h"
#include "core/run/run.h"

// A run's figures. Times are seconds; docs/figures.md defines each.
namespace stepscope {

struct Range {
    double low = 0;
    double high = 0;
};

struct StepFigures {
    std::int64_t count = 0;        ///< Also for a log that times no single step.
    std::vector<double> durations; ///< Every step of the first rank.
    std::vector<double> headline;  ///< Those that the figures below rest on.
    std::optional<double> mean;
    std::optional<double> median;
    std::optional<double> p95;
    std::string basis; ///< Such as "24 of 30 steps; 3 warm-up and 3 profiled are left out".
};

struct GpuFigures {
    std::int64_t kernelCount = 0;
    double kernelTime = 0;
    double busy = 0;
    double span = 0;
    double busyShare = 0; ///< Of a recording's headline steps; of a trace's captured time.
    std::optional<double> busyPerStep;
    std::optional<double> exposedCommunicationPerStep;
    std::optional<IdleSeconds> idlePerStep;
};

struct KernelRow {
    Kernel kernel;
    std::string shortName;
    std::int64_t count = 0; ///< Over the whole window and all ranks, like time.
    double time = 0;
    double callsPerStep = 0; ///< A rank. Without steps, over the whole window.
    double timePerStep = 0;
};

/// One rank's figures, a step.
struct RankFigures {
    int rank = 0;
    double mean = 0;
    PhaseSeconds phases;
    PhaseSeconds exposedPhases;
    std::optional<double> gpuBusy;
    std::optional<double> exposedCommunication;
};

struct DeviceFigures {
    std::string label; ///< "GPU 3".
    std::string name;
    bool used = false;
    std::optional<double> busyShare;    ///< From kernels.
    std::optional<double> sampledShare; ///< From NVML.
};

/// Sampled GPU utilisation over the active stretch. Levels are shares of 1.
struct Sawtooth {
    Span active;
    double mean = 0;
    double peak = 0;
    double trough = 0;
    std::int64_t dips = 0;
    std::optional<double> period; ///< Empty unless there are three or more dips, evenly spaced.
    double sampleInterval = 0;
    bool timed = true; ///< False for a log without times, whose seconds are made up.

    [[nodiscard]] double depth() const { return peak - trough; }
};

struct Summary {
    StepFigures steps;
    std::optional<double> samplesPerStep; ///< Over all ranks, like the next four.
    std::optional<double> tokensPerStep;
    std::optional<double> paddedTokensPerStep;
    std::optional<double> samplesPerSecond;
    std::optional<double> tokensPerSecond;
    bool samplesAreDerived = false; ///< From the batch size, since no step counted its samples.
    std::optional<double> startup;  ///< Until the first step began.
    std::optional<PhaseSeconds> phases;
    std::optional<PhaseSeconds> devicePhases;
    /// What each phase adds to the step. The same as `phases` unless the steps are on the device's clock.
    std::optional<PhaseSeconds> exposedPhases;
    /// Phases of which an imported file shows no sign. Any time that they took lies in other phases.
    std::vector<Phase> unmeasuredPhases;
    bool onDeviceClock = false;
    std::optional<GpuFigures> gpu;
    std::optional<double> sampledGpuShare; ///< NVML's utilisation during steps, from 0 to 1.
    std::optional<double> cpuShare;        ///< Of the usable cores, during steps.
    std::optional<std::int64_t> peakMemoryBytes;
    /// The fullest training GPU's highest sample, whichever processes held that memory.
    std::optional<std::int64_t> sampledPeakMemoryBytes;
    MemoryFigures memory;
    bool kernelsAreOperators = false;
    int capturedSteps = 0;          ///< Steps with kernels; 0 where "per step" means the whole window.
    std::vector<KernelRow> kernels; ///< Longest first, copies included.
    EnumArray<KernelCategory, double> categoryTimePerStep;
    std::vector<RankFigures> ranks;
    std::vector<DeviceFigures> devices; ///< Accelerators only.
    std::optional<Sawtooth> sawtooth;

    [[nodiscard]] bool measures(Phase phase) const {
        return phases && std::ranges::count(unmeasuredPhases, phase) == 0;
    }
};

Summary summarise(const Run& run);

/// The run's summary, with the figures of the GPU as one rank has them.
Summary seenFromRank(Summary summary, const Run& run, int rank);

} // namespace stepscope
