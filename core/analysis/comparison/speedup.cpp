#include "core/analysis/comparison/speedup.h"

#include "core/base/statistics.h"
#include "core/base/student_t.h"

// docs/figures.md gives the method, and docs/performance.md its error rate.
namespace stepscope {
namespace {

/// Two runs of one script differ by about this much in ways that no step within either shows.
constexpr double spreadBetweenRuns = 0.007;
/// A few steps that happen to agree do not show that steps never vary. One step is taken to be uncertain by
/// this much, and the allowance shrinks with each further one.
constexpr double singleStepSpread = 0.16;
/// For a variance that follows from a rule rather than from a few values.
constexpr double ampleFreedom = 30;

double squared(double value) {
    return value * value;
}

/// One source of doubt about a mean.
struct Doubt {
    double variance = 0;
    double degreesOfFreedom = ampleFreedom;
};

/// Welch's rule.
Doubt combined(Doubt one, Doubt other) {
    const double variance = one.variance + other.variance;
    const double weight =
        squared(one.variance) / one.degreesOfFreedom + squared(other.variance) / other.degreesOfFreedom;
    return {variance, weight > 0 ? squared(variance) / weight : ampleFreedom};
}

double criticalValueOf(Doubt doubt) {
    return studentT975(std::max(doubt.degreesOfFreedom, 2.0));
}

/// Single steps that take far longer than both of their neighbours.
struct LoneStalls {
    std::vector<double> positions;
    std::vector<double> excesses;
};

/// Lowers each stall to its neighbours' level. Residuals are shares of the mean step.
LoneStalls takeOutStalls(std::vector<double>& residuals) {
    constexpr std::size_t minSteps = 8;
    LoneStalls stalls;
    if (residuals.size() < minSteps) {
        return stalls;
    }
    const double usual = medianOf(residuals);
    std::vector<double> deviations = residuals;
    std::ranges::transform(deviations, deviations.begin(),
                           [&](double value) { return std::abs(value - usual); });
    const double threshold = std::max((1 + usual) / 2, 6 * medianOf(std::move(deviations)));
    for (std::size_t index = 0; index < residuals.size(); ++index) {
        const double level = std::max(index > 0 ? residuals[index - 1] : usual,
                                      index + 1 < residuals.size() ? residuals[index + 1] : usual);
        if (residuals[index] - level > threshold) {
            stalls.positions.push_back(static_cast<double>(index));
            stalls.excesses.push_back(residuals[index] - level);
            residuals[index] = level;
        }
    }
    return stalls;
}

/// Stalls that come by chance vary in number as a Poisson count does. Those on a schedule vary only by where
/// the recording was cut, which two of them hardly show.
double varianceOfCount(const std::vector<double>& positions, double steps) {
    const auto count = static_cast<double>(positions.size());
    if (count < 2) {
        return count;
    }
    std::vector<double> gaps(positions.size());
    std::adjacent_difference(positions.begin(), positions.end(), gaps.begin());
    const auto [shortest, longest] = std::ranges::minmax(std::span(gaps).subspan(1));
    const bool scheduled =
        longest - shortest <= 1 && std::max(positions.front() + 1, steps - positions.back()) <= longest + 1;
    if (!scheduled) {
        return count;
    }
    return count > 2 ? 1.0 / 6 : 1;
}

Doubt doubtFromStalls(const LoneStalls& stalls, double steps) {
    const double usual = meanOf(stalls.excesses);
    double variance = squared(usual) * varianceOfCount(stalls.positions, steps);
    for (const double excess : stalls.excesses) {
        variance += squared(excess - usual);
    }
    return {variance / squared(steps)};
}

/// The lag-one estimate runs low and is loose in short series, and too low a value makes noise look like a
/// difference. So this adds its known bias and most of a standard error.
double cautiousAutocorrelation(std::span<const double> residuals, double sumOfSquares) {
    const auto count = static_cast<double>(residuals.size());
    const double lagged = std::inner_product(residuals.begin() + 1, residuals.end(), residuals.begin(), 0.0);
    const double estimate = sumOfSquares > 0 ? lagged / sumOfSquares : 0;
    return std::clamp(estimate + (1 + 3 * estimate) / count +
                          0.9 * std::sqrt(std::max(0.0, 1 - squared(estimate)) / count),
                      0.0, 0.999);
}

Doubt doubtFromScatter(std::vector<double> residuals) {
    const auto count = static_cast<double>(residuals.size());
    const double assumed = squared(spreadBetweenRuns) + squared(singleStepSpread / count);
    if (count < 2) {
        return {assumed};
    }
    const double centre = meanOf(residuals);
    std::ranges::transform(residuals, residuals.begin(), [&](double value) { return value - centre; });
    const double sumOfSquares =
        std::inner_product(residuals.begin(), residuals.end(), residuals.begin(), 0.0);
    const double correlation = cautiousAutocorrelation(residuals, sumOfSquares);
    // A level that shifts once looks like one long correlation. But a run that has shown its levels does not
    // leave its mean in more doubt than they differ, so a longer run counts for a few values at least.
    const double independent =
        std::clamp(count * (1 - correlation) / (1 + correlation), std::clamp(count / 8, 1.5, 3.0), count);
    return {sumOfSquares / count / (independent - 1) + assumed,
            std::max(independent - 1, std::clamp(count / 5, 2.0, 6.0))};
}

} // namespace

CostEstimate estimateCost(std::span<const double> seconds, std::span<const double> work) {
    const double mean = meanOf(seconds);
    const double cost = mean / meanOf(work);
    std::vector<double> residuals;
    for (std::size_t index = 0; index < seconds.size(); ++index) {
        residuals.push_back((seconds[index] - cost * work[index]) / mean);
    }
    const Doubt fromStalls = doubtFromStalls(takeOutStalls(residuals), static_cast<double>(seconds.size()));
    const Doubt doubt = combined(fromStalls, doubtFromScatter(std::move(residuals)));
    return {cost, squared(cost) * doubt.variance, doubt.degreesOfFreedom};
}

double marginOfDifference(const CostEstimate& one, const CostEstimate& other) {
    const Doubt doubt =
        combined({one.variance, one.degreesOfFreedom}, {other.variance, other.degreesOfFreedom});
    return criticalValueOf(doubt) * std::sqrt(doubt.variance);
}

Range speedupInterval(const CostEstimate& baseline, const CostEstimate& run) {
    const double ratio = baseline.cost / run.cost;
    const double above = baseline.variance / squared(baseline.cost);
    const double below = run.variance / squared(run.cost);
    const double tSquared =
        squared(criticalValueOf(combined({above, baseline.degreesOfFreedom}, {below, run.degreesOfFreedom})));
    // Fieller's interval for a ratio. It is unbounded where either cost could be zero, and a time cannot be.
    if (tSquared * std::max(above, below) > 0.8) {
        const double spread = std::exp(std::sqrt(tSquared * (above + below)));
        return {ratio / spread, ratio * spread};
    }
    const double half = std::sqrt(tSquared * (above + below - tSquared * above * below));
    return {ratio * (1 - half) / (1 - tSquared * below), ratio * (1 + half) / (1 - tSquared * below)};
}

} // namespace stepscope
