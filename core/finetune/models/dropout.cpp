#include "core/finetune/models/dropout.h"

#include <ATen/TensorIterator.h>

#include <array>
#include <cmath>

namespace stepscope::finetune {
namespace {

/// Value `index` of the SplitMix64 sequence, so that the mask does not depend on the number of threads.
std::uint64_t splitMix(std::uint64_t seed, std::uint64_t index) {
    std::uint64_t bits = seed + index * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

Tensor dropoutMask(at::IntArrayRef shape, double rate) {
    RECORD_FUNCTION("stepscope::dropout_mask", c10::ArrayRef<const c10::IValue>());
    const auto seed = static_cast<std::uint64_t>(at::empty({}, at::kLong).random_().item<std::int64_t>());
    const auto threshold = static_cast<std::uint64_t>(std::ldexp(rate, 64));
    const std::array<float, 2> factors{0, static_cast<float>(1 / (1 - rate))};
    Tensor mask = at::empty(shape, at::kFloat);
    const float* first = mask.const_data_ptr<float>();
    // The iterator spreads the work over LibTorch's threads.
    at::TensorIterator::borrowing_nullary_op(mask).for_each([=](char** data, const std::int64_t* /*strides*/,
                                                                std::int64_t count) {
        auto* values = reinterpret_cast<float*>(data[0]);
        const std::int64_t offset = values - first;
        for (std::int64_t index = 0; index < count; ++index) {
            values[index] = factors[static_cast<std::size_t>(splitMix(seed, offset + index) >= threshold)];
        }
    });
    return mask;
}

} // namespace

Tensor dropOut(const Tensor& input, double rate) {
    if (!input.is_cpu() || rate >= 1) {
        return at::dropout(input, rate, true);
    }
    return input * dropoutMask(input.sizes(), rate).to(input.scalar_type());
}

} // namespace stepscope::finetune
