#pragma once

#include "core/analysis/speed/device_table.h"
#include "core/analysis/speed/expected_speed.h"
#include "core/analysis/speed/workload.h"

// What runs and estimates share: from a count of work and a device to times and sentences.
namespace stepscope {

struct StepWork {
    double flops = 0;
    double width = 0; ///< 0 where the architecture is not known, like the next three.
    double recomputedFlops = 0;
    double layerPasses = 0;
    double trainableParameters = 0;
    std::vector<std::string> arithmetic; ///< How the FLOPs were counted.
};

StepWork stepWorkOf(const Workload& work, const WorkCount& count);

/// The precision that matrix multiplies asked for in `precision` really get; empty where no rate is known.
std::string effectivePrecision(const DeviceRates& device, const std::string& precision);

/// Everything but the parameters, memory and verdict. `precision` must be one of the device's.
ExpectedSpeed expectedSpeedOn(const StepWork& work, const DeviceRates& device, const std::string& precision);

/// What a much faster precision on the same device would give, against steps that take `now`. Empty where
/// there is none.
std::string fasterPrecisionAdvice(const ExpectedSpeed& speed, Range now, std::optional<double> plannedSteps);

/// For a fine-tune that has not run. `givesTotal` adds the time of all its steps. Throws Error.
ExpectedSpeed estimateSpeed(const FinetuneSpec& spec, const Architecture& model, const DeviceRates& device,
                            bool givesTotal);

} // namespace stepscope
