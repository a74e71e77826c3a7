#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace stepscope {

/// 0 for no values, like the next two.
inline double meanOf(std::span<const double> values) {
    return values.empty()
               ? 0
               : std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// Interpolates between neighbours, as NumPy does.
inline double quantileOf(std::vector<double> values, double share) {
    if (values.empty()) {
        return 0;
    }
    const double position = share * static_cast<double>(values.size() - 1);
    const auto below = values.begin() + static_cast<std::ptrdiff_t>(position);
    std::nth_element(values.begin(), below, values.end());
    const double above = below + 1 == values.end() ? *below : *std::min_element(below + 1, values.end());
    return *below + (above - *below) * (position - std::floor(position));
}

inline double medianOf(std::vector<double> values) {
    return quantileOf(std::move(values), 0.5);
}

inline std::vector<double> logarithmsOf(std::vector<double> values) {
    std::ranges::transform(values, values.begin(), [](double value) { return std::log(value); });
    return values;
}

inline double geometricMeanOf(const std::vector<double>& values) {
    return std::exp(meanOf(logarithmsOf(values)));
}

} // namespace stepscope
