#include "core/import/gpu_log_turns.h"

#include "core/base/statistics.h"

#include <algorithm>

namespace stepscope {
namespace {

using TurnRows = std::vector<GpuSample*>;

constexpr std::size_t mostGpusInTurn = 16;

/// Rows in groups, each of which may be one sample of all GPUs.
struct RowGroups {
    std::vector<std::size_t> sizes;
    std::size_t usualSize = 0;
    double regularShare = 0;

    template <typename StartsGroup>
    RowGroups(std::size_t rows, const StartsGroup& startsGroup) {
        for (std::size_t row = 0; row < rows; ++row) {
            if (row == 0 || startsGroup(row)) {
                sizes.push_back(0);
            }
            ++sizes.back();
        }
        // The first and the last may be cut.
        const std::size_t margin = sizes.size() > 3 ? 1 : 0;
        std::array<std::size_t, mostGpusInTurn + 2> counts{};
        for (std::size_t group = margin; group + margin < sizes.size(); ++group) {
            ++counts[std::min(sizes[group], mostGpusInTurn + 1)];
        }
        usualSize = static_cast<std::size_t>(std::ranges::max_element(counts) - counts.begin());
        if (sizes.size() > 1 && usualSize <= mostGpusInTurn) {
            regularShare =
                static_cast<double>(counts[usualSize]) / static_cast<double>(sizes.size() - 2 * margin);
        }
    }

    [[nodiscard]] bool regular() const { return regularShare >= 0.8; }

    [[nodiscard]] GpuTurns turns() const {
        GpuTurns result{.gpus = static_cast<int>(usualSize)};
        for (const std::size_t size : sizes) {
            const std::size_t cut = result.places.empty() && size < usualSize ? usualSize - size : 0;
            for (std::size_t place = cut; place < cut + size; ++place) {
                result.places.push_back(static_cast<int>(place % usualSize));
            }
        }
        return result;
    }
};

Nanos gapBefore(const TurnRows& rows, std::size_t row) {
    return std::abs(rows[row]->time - rows[row - 1]->time);
}

/// Bursts of equally many rows, with clearly more time between bursts than within them.
std::optional<RowGroups> burstsOf(const TurnRows& rows) {
    std::optional<RowGroups> best;
    Nanos bestLimit = 0;
    for (Nanos limit = millisecond / 2; limit < second * 3 / 4; limit += limit / 2) {
        RowGroups groups(rows.size(), [&](std::size_t row) { return gapBefore(rows, row) > limit; });
        if (groups.usualSize > 1 && groups.regular() &&
            (!best || groups.regularShare >= best->regularShare)) {
            best = std::move(groups);
            bestLimit = limit;
        }
    }
    std::vector<double> within;
    std::vector<double> between;
    for (std::size_t row = 1; best && row < rows.size(); ++row) {
        (gapBefore(rows, row) > bestLimit ? between : within).push_back(toSeconds(gapBefore(rows, row)));
    }
    // Rounding alone makes one gap twice another.
    return medianOf(between) > 2.05 * medianOf(within) ? best : std::nullopt;
}

/// Whether rows share a time merely because the clock's digits cannot tell them apart.
bool clockIsTooCoarse(const TurnRows& rows) {
    Nanos shortest = timeLimit;
    std::size_t equal = 0;
    for (std::size_t row = 1; row < rows.size(); ++row) {
        const Nanos gap = gapBefore(rows, row);
        equal += gap == 0 ? 1 : 0;
        shortest = gap > 0 ? std::min(shortest, gap) : shortest;
    }
    const bool isTick = shortest == second / 10 || shortest == second || shortest == 60 * second;
    return 4 * equal >= rows.size() &&
           (shortest == timeLimit || (isTick && rows.front()->time % shortest == 0));
}

/// The mean difference between a row's figure and that of the row `lag` earlier.
template <typename Number>
double changeOver(const TurnRows& rows, std::optional<Number> GpuSample::*figure, std::size_t lag) {
    double sum = 0;
    for (std::size_t row = lag; row < rows.size(); ++row) {
        const auto& now = rows[row]->*figure;
        const auto& earlier = rows[row - lag]->*figure;
        sum += now && earlier ? std::abs(static_cast<double>(*now - *earlier)) : 0;
    }
    return sum / static_cast<double>(rows.size() - lag);
}

template <typename Number>
bool repeatsEvery(const TurnRows& rows, std::optional<Number> GpuSample::*figure, std::size_t lag) {
    return rows.size() >= 4 * lag && changeOver(rows, figure, lag) < 0.3 * changeOver(rows, figure, 1);
}

/// A GPU's memory hardly changes from sample to sample, but differs from its neighbour's.
std::size_t cycleOfMemory(const TurnRows& rows) {
    std::size_t best = 1;
    for (std::size_t lag = 2; lag <= mostGpusInTurn; ++lag) {
        if (repeatsEvery(rows, &GpuSample::memoryBytes, lag) &&
            changeOver(rows, &GpuSample::memoryBytes, lag) <
                0.5 * changeOver(rows, &GpuSample::memoryBytes, best)) {
            best = lag;
        }
    }
    return best;
}

} // namespace

GpuTurns findTurns(const TurnRows& rows, bool timed, const std::vector<bool>& followsHeading) {
    if (!followsHeading.empty()) {
        const RowGroups groups(rows.size(), [&](std::size_t row) { return followsHeading[row]; });
        if (groups.regular() && groups.sizes.size() > 2) {
            return groups.turns();
        }
    }
    const auto bursts = timed ? burstsOf(rows) : std::nullopt;
    if (timed && !clockIsTooCoarse(rows)) {
        return bursts ? bursts->turns() : GpuTurns();
    }
    std::size_t gpus = cycleOfMemory(rows);
    // No real sawtooth keeps in step with the clock's ticks, or swings with every sample.
    if (const std::size_t lag = bursts ? bursts->usualSize : 2;
        gpus == 1 && repeatsEvery(rows, &GpuSample::utilisationPercent, lag)) {
        gpus = lag;
    }
    if (bursts && bursts->usualSize == gpus) {
        return bursts->turns();
    }
    GpuTurns turns{.gpus = static_cast<int>(gpus), .certain = false};
    for (std::size_t row = 0; row < rows.size(); ++row) {
        turns.places.push_back(static_cast<int>(row % gpus));
    }
    return turns;
}

} // namespace stepscope
