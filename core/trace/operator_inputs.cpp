#include "core/trace/operator_inputs.h"

#include "core/base/json_scanner.h"
#include "core/base/text.h"

#include <map>
#include <numeric>

namespace stepscope {
namespace {

std::string readableType(std::string_view type) {
    static const std::map<std::string_view, std::string_view> known{
        {"float", "fp32"},     {"c10::Half", "fp16"}, {"c10::BFloat16", "bf16"}, {"double", "fp64"},
        {"long int", "int64"}, {"long", "int64"},     {"int", "int32"},          {"unsigned char", "uint8"}};
    const auto found = known.find(type);
    return found != known.end() ? std::string(found->second)
                                : (contains(type, "Float8") ? "fp8" : unescaped(type));
}

/// Two multiplies forward and four backward, of batch x heads x queries x keys x head width.
double attentionFlops(std::string_view name, const std::vector<TensorInput>& inputs) {
    const std::size_t query = name.ends_with("_backward") ? 1 : 0;
    if (inputs.size() < query + 2 || inputs[query + 1].shape.size() != 4) {
        return 0;
    }
    return (query == 1 ? 8 : 4) * inputs[query].elements() * inputs[query + 1].shape[2];
}

} // namespace

double TensorInput::elements() const {
    return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>());
}

std::string describeInputs(std::string_view shapesJson, std::string_view typesJson) {
    std::vector<std::string_view> types;
    JsonScanner typeList(typesJson);
    typeList.forEachElement([&] { types.push_back(typeList.value()); });

    std::vector<std::string> tensors;
    std::size_t position = 0;
    JsonScanner shapes(shapesJson);
    shapes.forEachElement([&] {
        std::vector<std::string> sizes;
        shapes.forEachElement([&] {
            if (const auto size = parseInteger(shapes.value())) {
                sizes.push_back(std::to_string(*size));
            }
        });
        if (!sizes.empty()) {
            tensors.push_back((position < types.size() ? readableType(types[position]) : "") + "[" +
                              joined(sizes, ",") + "]");
        }
        ++position;
    });
    return joined(tensors, ", ");
}

std::vector<TensorInput> parseInputs(std::string_view description) {
    std::vector<TensorInput> inputs;
    for (std::string_view tensor : splitAt(description, ']')) {
        tensor.remove_prefix(tensor.starts_with(", ") ? 2 : 0);
        const std::size_t open = tensor.find('[');
        if (open != std::string_view::npos) {
            TensorInput& input = inputs.emplace_back(TensorInput{std::string(tensor.substr(0, open))});
            for (const std::string_view size : splitAt(tensor.substr(open + 1), ',')) {
                input.shape.push_back(parseNumber(size).value_or(0));
            }
        }
    }
    return inputs;
}

double operatorFlops(std::string_view name, const std::vector<TensorInput>& inputs) {
    if (inputs.size() < 2) {
        return 0;
    }
    if (name == "aten::mm" || name == "aten::bmm" || name == "aten::_scaled_mm") {
        return 2 * inputs[0].elements() * inputs[1].shape.back();
    }
    if (name == "aten::addmm" || name == "aten::baddbmm") {
        return 2 * inputs[inputs.size() - 2].elements() * inputs.back().shape.back();
    }
    // A forward convolution's cost needs its stride, which traces lack. The backward one shows the output's
    // shape, so it stands for the forward pass and both gradients.
    const bool old = name == "aten::cudnn_convolution_backward";
    if ((old || name == "aten::convolution_backward") && inputs.size() >= 3 && inputs[2].shape[0] > 0) {
        return 6 * inputs[old ? 1 : 0].elements() * inputs[2].elements() / inputs[2].shape[0];
    }
    const bool fusedAttention = name.starts_with("aten::_scaled_dot_product_") && !contains(name, "_math");
    return fusedAttention ? attentionFlops(name, inputs) : 0;
}

} // namespace stepscope
