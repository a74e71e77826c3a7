#pragma once

#include "core/run/run.h"

// A run's figures. Times are seconds; docs/figures.md defines each.
namespace stepscope {

struct Range {
    double low = 0;
    double high = 0;
};

struct StepFigures {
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
    double busyShare = 0; ///< busy over span, a device.
    int devices = 0;
    std::optional<double> busyPerStep;
    std::optional<double> exposedCommunicationPerStep;
    std::optional<EnumArray<IdleCause, double>> idlePerStep;
};

struct KernelRow {
    Kernel kernel;
    std::string shortName;
    std::int64_t count = 0; ///< Over the whole window and all ranks, like time.
    double time = 0;
    double callsPerStep = 0; ///< A rank. Without steps, over the whole window.
    double timePerStep = 0;
};

struct Summary {
    StepFigures steps;
    std::optional<double> samplesPerStep; ///< Over all ranks, like the next four.
    std::optional<double> tokensPerStep;
    std::optional<double> paddedTokensPerStep;
    std::optional<double> samplesPerSecond;
    std::optional<double> tokensPerSecond;
    std::optional<double> startup; ///< Until the first step began.
    std::optional<PhaseSeconds> phases;
    std::optional<PhaseSeconds> devicePhases;
    std::optional<GpuFigures> gpu;
    std::optional<double> sampledGpuShare; ///< NVML's utilisation during steps, from 0 to 1.
    std::optional<double> cpuShare;        ///< Of the usable cores, during steps.
    std::optional<std::int64_t> peakMemoryBytes;
    bool kernelsAreOperators = false;
    int capturedSteps = 0;          ///< Steps with kernels; 0 where "per step" means the whole window.
    std::vector<KernelRow> kernels; ///< Longest first, copies included.
    EnumArray<KernelCategory, double> categoryTimePerStep;
};

Summary summarise(const Run& run);

} // namespace stepscope
