#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stepscope {

struct TensorInput {
    std::string type; ///< "fp32", "bf16", "int64"; empty in older traces.
    std::vector<double> shape;

    [[nodiscard]] double elements() const;
};

/// An operator's tensor inputs as people read them, from a trace's two JSON arrays: "bf16[8,128],
/// bf16[128,64]".
std::string describeInputs(std::string_view shapesJson, std::string_view typesJson);
std::vector<TensorInput> parseInputs(std::string_view description);

/// Counts only the innermost matrix operators (addmm, not linear), so that none counts twice; 0 for others.
double operatorFlops(std::string_view name, const std::vector<TensorInput>& inputs);

} // namespace stepscope
