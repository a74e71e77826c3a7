#pragma once

#include "core/analysis/findings/code_evidence.h"

namespace stepscope::findings {

enum class WasteKind { TinyCalls, Python, Copies, WrongDevice, UnusedGradients, SlowOperator, Elementwise };

/// Time in the passes that no arithmetic accounts for, in one function or module.
struct Waste {
    WasteKind kind = WasteKind::Python; ///< Of most of it.
    PlaceTotals places;
    double calls = 0;
    std::map<std::size_t, double> needed; ///< The share of each of its costs that is no waste, by index.
    const CodeCost* longest = nullptr;    ///< In the run.
    std::string module;                   ///< For unused gradients: the outermost that has them.
};

/// The largest that is far beyond what healthy code has, if any.
std::optional<Waste> largestWaste(const Evidence& evidence);

} // namespace stepscope::findings
