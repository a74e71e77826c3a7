#pragma once

#include "core/base/statistics.h"

#include <algorithm>
#include <optional>
#include <vector>

// These drop the highest sample, so that one outlier cannot cause a finding. They need two samples.
namespace stepscope::findings {

inline std::vector<double> withoutHighest(std::vector<double> samples) {
    if (!samples.empty()) {
        samples.erase(std::ranges::max_element(samples));
    }
    return samples;
}

inline std::optional<double> sustainedPeak(const std::vector<double>& samples) {
    return samples.size() > 1 ? std::optional(std::ranges::max(withoutHighest(samples))) : std::nullopt;
}

inline std::optional<double> sustainedMean(const std::vector<double>& samples) {
    return samples.size() > 1 ? std::optional(meanOf(withoutHighest(samples))) : std::nullopt;
}

} // namespace stepscope::findings
