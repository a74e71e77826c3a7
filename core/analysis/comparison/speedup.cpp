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

double squared(double value) {
    return value * value;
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

} // namespace

CostEstimate estimateCost(std::span<const double> seconds, std::span<const double> work) {
    const auto count = static_cast<double>(seconds.size());
    const double mean = meanOf(seconds);
    const double cost = mean / meanOf(work);
    std::vector<double> residuals;
    for (std::size_t index = 0; index < seconds.size(); ++index) {
        residuals.push_back((seconds[index] - cost * work[index]) / mean);
    }
    const double sumOfSquares =
        std::inner_product(residuals.begin(), residuals.end(), residuals.begin(), 0.0);
    const double assumed = squared(spreadBetweenRuns) + squared(singleStepSpread / count);
    if (count < 2) {
        return {cost, squared(cost) * assumed, 30};
    }
    const double correlation = cautiousAutocorrelation(residuals, sumOfSquares);
    const double independent = std::clamp(count * (1 - correlation) / (1 + correlation), 1.5, count);
    const double measured = sumOfSquares / count / (independent - 1);
    return {cost, squared(cost) * (measured + assumed), std::max(independent - 1, 2.0)};
}

double marginOfDifference(const CostEstimate& one, const CostEstimate& other) {
    const double variance = one.variance + other.variance;
    if (variance <= 0) {
        return 0;
    }
    const double freedom = squared(variance) / (squared(one.variance) / one.degreesOfFreedom +
                                                squared(other.variance) / other.degreesOfFreedom);
    return studentT975(std::max(freedom, 2.0)) * std::sqrt(variance);
}

Range speedupInterval(const CostEstimate& baseline, const CostEstimate& run) {
    const double ratio = baseline.cost / run.cost;
    const double above = baseline.variance / squared(baseline.cost);
    const double below = run.variance / squared(run.cost);
    const double freedom = squared(above + below) / (squared(above) / baseline.degreesOfFreedom +
                                                     squared(below) / run.degreesOfFreedom);
    const double tSquared = squared(studentT975(std::max(freedom, 2.0)));
    // Fieller's interval for a ratio. It is unbounded where either cost could be zero, and a time cannot be.
    if (tSquared * std::max(above, below) > 0.8) {
        const double spread = std::exp(std::sqrt(tSquared * (above + below)));
        return {ratio / spread, ratio * spread};
    }
    const double half = std::sqrt(tSquared * (above + below - tSquared * above * below));
    return {ratio * (1 - half) / (1 - tSquared * below), ratio * (1 + half) / (1 - tSquared * below)};
}

} // namespace stepscope
