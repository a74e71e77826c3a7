#pragma once

#include "core/finetune/training/device.h"

namespace stepscope::finetune {

at::ScalarType scalarTypeOf(const std::string& precision);

/// Switches TF32 on or off for every float32 matrix multiply.
void allowTf32(bool allowed);

/// Runs `forward` under autocast where the precision has 16 bits.
Tensor withAutocast(const TrainingDevice& device, const std::string& precision,
                    const std::function<Tensor()>& forward);

/// Drops the 16-bit copies of weights that autocast has kept, and says whether to keep the next ones.
void restartAutocastCache(bool enabled);

struct ObservedOperators {
    std::string precision; ///< What most of the matrix multiplies' work ran in.
    std::string device;
    bool fusedAttention = false;
};

/// Watches the operators that `work` really dispatches on this thread.
ObservedOperators observeOperators(const TrainingDevice& device, const std::function<void()>& work);

/// The best FLOP/s of a few square matrix multiplies. It takes about a tenth of a second.
double measureMatmul(const TrainingDevice& device, const std::string& precision);

} // namespace stepscope::finetune
