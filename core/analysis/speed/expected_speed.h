#pragma once

#include "core/analysis/summary.h"
#include "core/spec/finetune_spec.h"

namespace stepscope {

/// What PyTorch itself takes of a device's memory: its context, kernels and workspaces.
inline constexpr double runtimeMemoryBytes = 0.5e9;

/// A run's step against the expected range. At the limit, it is near the floor, whatever the range.
enum class Pace { Impossible, AtLimit, Better, Within, Slower };

template <>
inline constexpr std::array<EnumName, 5> enumNames<Pace>{{
    {"impossible", "faster than possible"},
    {"at_limit", "at the limit"},
    {"better", "better than"},
    {"within", "within"},
    {"slower", "slower than"},
}};

/// The same work at another precision or on another device.
struct SpeedAlternative {
    std::string device;
    std::string precision;
    double floor = 0;
    Range expected;                 ///< If nothing but the arithmetic held the step back.
    std::optional<Range> predicted; ///< This run's step, replayed with only that change.
};

/// What one rank's step should take. Times are seconds a step.
struct ExpectedSpeed {
    std::string device;
    std::string precision;
    std::optional<std::int64_t> parameters;
    double flopsPerStep = 0;
    double peakFlops = 0;
    bool peakConfirmed = true;
    bool peakIsMeasured = false; ///< By a short matrix multiply, for a device that the table lacks.
    double floor = 0;
    Range expected;
    std::string basis; ///< Where the realistic range comes from.
    /// Runs only. This is MFU, or HFU where recomputation is counted. Above 1, an assumption is wrong.
    std::optional<double> flopsUtilisation;
    std::optional<Pace> pace; ///< Runs only.
    /// The most that the arithmetic which checkpointing repeats should take.
    std::optional<double> maxRecomputation;
    std::optional<double> memoryBytes;
    std::optional<bool> fits;
    std::vector<std::string> arithmetic; ///< The calculation, one line for each stage.
    std::vector<SpeedAlternative> alternatives;
    std::string verdict; ///< A sentence or two.
};

struct SpeedJudgement {
    std::optional<ExpectedSpeed> speed;
    std::string whyUnknown; ///< Set where speed is not.
};

SpeedJudgement judgeSpeed(const Run& run, const Summary& summary);

/// Sets the verdict of a run's speed. `isSound` says that the run has no fault besides its precision.
void wordSpeedVerdict(ExpectedSpeed& speed, const Run& run, double mean, bool isSound);

/// "410 TFLOP".
std::string formatFlops(double flops);

/// "2.51 s to 5.02 s".
std::string formatTimeRange(Range seconds, double times = 1);

/// The devices that estimateSpeed knows.
std::vector<std::string> knownDeviceNames();

/// Whether the run's CPU has instructions for it.
bool isFastOnCpu(const Run& run, Precision precision);

/// A device's dense peak in FLOP/s, by the name that its driver gives. Empty for an unknown device or a
/// precision that it has no fast path for.
std::optional<double> peakFlops(const std::string& deviceName, Precision precision);

} // namespace stepscope
