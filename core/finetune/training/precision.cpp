#include "core/finetune/training/precision.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <map>

namespace stepscope::finetune {
namespace {

struct OperatorTally {
    std::map<at::ScalarType, double> work;
    ObservedOperators observed;
};

// LibTorch takes a plain function as the callback.
thread_local OperatorTally operatorTally;

std::unique_ptr<at::ObserverContext> tallyOperator(const at::RecordFunction& call) {
    const std::string_view name = call.name();
    if (name == "aten::scaled_dot_product_attention") {
        operatorTally.observed.fusedAttention = true;
    } else if (name == "aten::mm" || name == "aten::bmm" || name == "aten::addmm") {
        const std::size_t first = name == "aten::addmm" ? 1 : 0;
        const Tensor& left = call.inputs()[first].toTensor();
        const Tensor& right = call.inputs()[first + 1].toTensor();
        operatorTally.work[left.scalar_type()] += static_cast<double>(left.numel() * right.size(-1));
        operatorTally.observed.device = left.device().str();
    }
    return nullptr;
}

} // namespace

at::ScalarType scalarTypeOf(const std::string& precision) {
    if (precision == "fp16") {
        return at::kHalf;
    }
    return precision == "bf16" ? at::kBFloat16 : at::kFloat;
}

void allowTf32(bool allowed) {
    at::globalContext().setAllowTF32CuBLAS(allowed);
}

Tensor withAutocast(const TrainingDevice& device, const std::string& precision,
                    const std::function<Tensor()>& forward) {
    if (scalarTypeOf(precision) == at::kFloat) {
        return forward();
    }
    const at::DeviceType type = device.device().type();
    at::autocast::set_autocast_dtype(type, scalarTypeOf(precision));
    at::autocast::set_autocast_enabled(type, true);
    const auto restore = c10::make_scope_exit([type] { at::autocast::set_autocast_enabled(type, false); });
    return forward();
}

void restartAutocastCache(bool enabled) {
    at::autocast::clear_cache();
    at::autocast::set_autocast_cache_enabled(enabled);
}

ObservedOperators observeOperators(const TrainingDevice& device, const std::function<void()>& work) {
    operatorTally = {};
    const at::CallbackHandle callback =
        at::addThreadLocalCallback(at::RecordFunctionCallback(tallyOperator).needsInputs(true));
    const auto remove = c10::make_scope_exit([callback] { at::removeCallback(callback); });
    work();
    const bool tf32 = device.supports("tf32") && at::globalContext().allowTF32CuBLAS();
    const std::array<std::string, 3> precisions{tf32 ? "tf32" : "fp32", "fp16", "bf16"};
    operatorTally.observed.precision = std::ranges::max(precisions, {}, [](const std::string& precision) {
        return operatorTally.work[scalarTypeOf(precision)];
    });
    return operatorTally.observed;
}

double measureMatmul(const TrainingDevice& device, const std::string& precision) {
    constexpr Nanos minDuration = 5 * millisecond;
    constexpr Nanos budget = 100 * millisecond;
    constexpr std::int64_t maxSize = 4096;
    const bool tf32Before = at::globalContext().allowTF32CuBLAS();
    allowTf32(precision == "tf32");
    const auto restore = c10::make_scope_exit([tf32Before] { allowTf32(tf32Before); });

    double best = 0;
    Nanos spent = 0;
    for (std::int64_t size = 128; spent < budget;) {
        // No random numbers are drawn, so that measuring cannot change the training.
        const Tensor matrix = at::arange(size * size, at::TensorOptions(device.device()).dtype(at::kFloat))
                                  .sin_()
                                  .view({size, size})
                                  .to(scalarTypeOf(precision));
        Tensor product = at::empty(matrix.sizes(), matrix.options());
        Nanos fastest = budget * 1000;
        for (int attempt = 0; attempt < 3; ++attempt) {
            device.synchronize();
            const Nanos start = monotonicNow();
            at::mm_out(product, matrix, matrix.t());
            device.synchronize();
            fastest = std::min(fastest, monotonicNow() - start);
        }
        best = std::max(best, 2 * static_cast<double>(size * size * size) / toSeconds(fastest));
        spent += 3 * fastest;
        size *= fastest < minDuration && size < maxSize ? 2 : 1;
    }
    return best;
}

} // namespace stepscope::finetune
