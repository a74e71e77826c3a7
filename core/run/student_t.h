#pragma once

#include <algorithm>
#include <array>
#include <cmath>

namespace stepscope {

/// The factor for a two-sided 95% interval. Few degrees of freedom are rounded down, which only widens it.
inline double studentT975(double freedom) {
    constexpr std::array exact{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
    if (freedom < exact.size() + 1) {
        return exact.at(static_cast<std::size_t>(std::max(freedom, 1.0)) - 1);
    }
    // The Cornish-Fisher expansion about the normal quantile.
    return 1.95996 + 2.37227 / freedom + 2.8225 / std::pow(freedom, 2) + 2.556 / std::pow(freedom, 3);
}

} // namespace stepscope
