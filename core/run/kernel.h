#pragma once

#include "core/base/enum_names.h"

#include <string>

namespace stepscope {

enum class KernelCategory {
    Gemm,
    Conv,
    Attention,
    Norm,
    Reduction,
    Elementwise,
    Optimizer,
    Foreach,
    Layout,
    Collective,
    Memcpy,
    Memset,
    Other
};

template <>
inline constexpr std::array<EnumName, 13> enumNames<KernelCategory>{{
    {"gemm", "Matrix multiply"},
    {"conv", "Convolution"},
    {"attention", "Attention"},
    {"norm", "Normalisation"},
    {"reduction", "Reduction"},
    {"elementwise", "Elementwise"},
    {"optimizer", "Optimizer"},
    {"foreach", "Multi-tensor"},
    {"layout", "Layout conversion"},
    {"collective", "Collective"},
    {"memcpy", "Memory copy"},
    {"memset", "Memory set"},
    {"other", "Other"},
}};

/// The work that a faster precision speeds up.
constexpr bool isMatrixWork(KernelCategory category) {
    return category == KernelCategory::Gemm || category == KernelCategory::Conv ||
           category == KernelCategory::Attention;
}

constexpr bool isCopy(KernelCategory category) {
    return category == KernelCategory::Memcpy || category == KernelCategory::Memset;
}

/// A named piece of work: a GPU kernel or copy, or an operator where a run has no GPU events.
struct Kernel {
    std::string name;
    KernelCategory category = KernelCategory::Other;
    bool isOperator = false;
    std::string precision; ///< Empty where neither the name nor the operator's inputs say.
    std::optional<bool> tensorCores;

    bool operator==(const Kernel&) const = default;
};

} // namespace stepscope
