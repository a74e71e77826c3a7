#pragma once

#include "core/run/run.h"

namespace stepscope {

/// The rates that bound one operator on one of a run's devices.
struct Roofline {
    std::map<std::string, double, std::less<>> flops; ///< A second, by the type of an operator's inputs.
    std::optional<double> bytesPerSecond;

    /// The time of one call at the slower of the two rates. Empty where a rate that it needs is unknown.
    [[nodiscard]] std::optional<double> floorOf(const CodeCost& cost) const;
};

Roofline rooflineOf(const Run& run);

} // namespace stepscope
