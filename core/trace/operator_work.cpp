#include "core/trace/operator_work.h"

#include "core/base/json_scanner.h"
#include "core/base/text.h"
#include "core/trace/kernel_names.h"

#include <cmath>
#include <set>

namespace stepscope {
namespace {

/// Not a number where the type is unknown.
double bytesPerElement(std::string_view type) {
    const std::size_t digits = std::min(type.find_first_of("0123456789"), type.size());
    return type == "bool" ? 1 : parseNumber(type.substr(digits)).value_or(NAN) / 8;
}

double bytesOf(const TensorInput& input) {
    return input.elements() * bytesPerElement(input.type);
}

double convolutionFlops(const TensorInput& input, const TensorInput& weight, const TensorInput& output) {
    const bool isTransposed = output.shape.size() > 1 && output.shape[1] != weight.shape[0];
    return 2 * (isTransposed ? input : output).elements() * weight.elements() / weight.shape[0];
}

std::optional<double> ifPossible(double value) {
    return value >= 0 && value < 1e24 ? std::optional(value) : std::nullopt;
}

} // namespace

WorkFormulas::WorkFormulas(const Trace& trace) : names_(trace.names) {
    std::set<std::uint32_t> seen;
    for (const Interval* call : trace.intervalsNamed({TrackKind::Operators}, [](std::string_view name) {
             return name == "aten::convolution_backward" || name == "aten::cudnn_convolution_backward";
         })) {
        std::vector<TensorInput> inputs =
            seen.insert(call->detail).second ? parseInputs(names_[call->detail]) : std::vector<TensorInput>();
        if (inputs.size() >= 3) {
            const std::size_t input = contains(names_[call->name], "cudnn") ? 0 : 1;
            convolutionOutputs_[{inputs[input].shape, inputs[2].shape}] = inputs[1 - input];
        }
    }
}

const OperatorWork* WorkFormulas::of(const Interval& call) {
    if (call.detail == 0) {
        return nullptr;
    }
    const auto [entry, isNew] = known_.try_emplace(std::uint64_t{call.name} << 32U | call.detail);
    std::optional<OperatorWork>& work = entry->second;
    if (isNew) {
        work = workOf(names_[call.name], parseInputs(names_[call.detail]));
    }
    return work ? &*work : nullptr;
}

std::optional<OperatorWork> WorkFormulas::workOf(const std::string& name,
                                                 const std::vector<TensorInput>& inputs) const {
    if (inputs.empty()) {
        return std::nullopt;
    }
    double read = 0;
    for (const TensorInput& input : inputs) {
        read += bytesOf(input);
    }
    const TensorInput& largest = *std::ranges::max_element(inputs, {}, &TensorInput::elements);
    const auto work = [](double flops, double bytes) {
        return OperatorWork{ifPossible(flops), ifPossible(bytes)};
    };
    const KernelCategory category = classifyOperator(name).category;
    if (name == "aten::convolution" && inputs.size() >= 2) {
        const auto output = convolutionOutputs_.find({inputs[0].shape, inputs[1].shape});
        return output == convolutionOutputs_.end()
                   ? std::nullopt
                   : std::optional(work(convolutionFlops(inputs[0], inputs[1], output->second),
                                        read + bytesOf(output->second)));
    }
    if (const double flops = operatorFlops(name, inputs); flops > 0) {
        switch (category) {
        case KernelCategory::Gemm: {
            const TensorInput& right = inputs[name == "aten::_scaled_mm" ? 1 : inputs.size() - 1];
            const double depth = right.shape.size() > 1 ? right.shape[right.shape.size() - 2] : NAN;
            return work(flops, read + flops / 2 / depth * bytesPerElement(right.type));
        }
        case KernelCategory::Conv: {
            const std::size_t input = contains(name, "cudnn") ? 0 : 1;
            return work(2 * convolutionFlops(inputs[input], inputs[2], inputs[1 - input]),
                        read + bytesOf(inputs[input]) + bytesOf(inputs[2]));
        }
        default: return work(flops, read + bytesOf(inputs[0]));
        }
    }
    // These read their inputs once. A reduction writes little, and the others' result is among their inputs.
    if (category == KernelCategory::Reduction || name == "aten::copy_" || name == "aten::fill_" ||
        name == "aten::zero_") {
        return work(NAN, contains(name, "softmax") ? read + bytesOf(largest) : read);
    }
    // Without a rate, dropout does nothing, so only the operators within it count.
    const bool streams = (category == KernelCategory::Elementwise && name != "aten::dropout") ||
                         category == KernelCategory::Norm;
    return streams ? std::optional(work(NAN, read + bytesOf(largest))) : std::nullopt;
}

} // namespace stepscope
