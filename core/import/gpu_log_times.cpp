#include "core/import/gpu_log_times.h"

#include "core/base/text.h"
#include "core/import/timestamps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace stepscope {
namespace {

constexpr Nanos oneHour = 3600 * second;
constexpr Nanos oneDay = 24 * oneHour;

/// How far a clock was put back between two readings that came in this order.
Nanos clockSetback(Nanos before, Nanos after, bool elapsed) {
    const Nanos fall = before - after;
    if (elapsed) {
        // A second job's log was appended.
        return fall > second ? fall + second : 0;
    }
    if (before < oneDay) {
        // A time without a date starts again at midnight, and one that a spreadsheet cut to minutes each
        // hour.
        return fall <= oneHour / 2 ? 0 : (before < oneHour ? oneHour : oneDay);
    }
    const bool summerTimeEnds = fall > oneHour * 3 / 4 && fall <= oneHour && before % oneDay >= oneHour &&
                                before % oneDay < 4 * oneHour && before / oneHour == after / oneHour;
    return summerTimeEnds ? oneHour : 0;
}

} // namespace

void LogTimes::add(int series, std::string_view text) {
    if (text != lastText_) {
        lastText_ = text;
        if (dependsOnDateOrder(text)) {
            lastTimes_ = {parseTimestamp(text, DateOrder::MonthFirst),
                          parseTimestamp(text, DateOrder::DayFirst),
                          parseTimestamp(text, DateOrder::YearFirst)};
            firstAmbiguous_ = firstAmbiguous_.empty() ? lastText_ : firstAmbiguous_;
        } else {
            lastTimes_.fill(parseTimestamp(text));
        }
        if (firstUnread_.empty() && !std::ranges::max(lastTimes_)) {
            firstUnread_ = text;
        }
    }
    rows_.push_back({lastTimes_, series});
}

void LogTimes::addElapsed(int series, double seconds) {
    Row& row = rows_.emplace_back(Row{.series = series, .elapsed = true});
    // From a spreadsheet's days since 1900, which reach past the limit on times.
    constexpr double days1900To1970 = 25'569;
    seconds -= seconds > 3e9 ? days1900To1970 * 86'400 : 0;
    if (seconds < 4e9) {
        row.times.fill(std::llround(seconds * 1e3) * millisecond);
    }
}

/// The rows that it cannot read, then how far time jumps about: a wrong order makes a night a month.
std::pair<std::int64_t, double> LogTimes::misfitOf(std::size_t order) const {
    std::pair<std::int64_t, double> misfit;
    std::optional<Nanos> last;
    for (const Row& row : rows_) {
        if (const auto time = row.times[order]) {
            misfit.second += std::abs(toSeconds(*time - last.value_or(*time)));
            last = time;
        } else {
            ++misfit.first;
        }
    }
    return misfit;
}

std::vector<std::optional<Nanos>> LogTimes::unwrapped(std::size_t order) const {
    struct Clock {
        Nanos last = 0;
        Nanos added = 0;
    };
    std::map<int, Clock> clocks;
    std::vector<std::optional<Nanos>> times;
    times.reserve(rows_.size());
    for (const Row& row : rows_) {
        auto& time = times.emplace_back(row.times[order]);
        if (time) {
            Clock& clock = clocks.try_emplace(row.series, Clock{*time}).first->second;
            clock.added = std::min(clock.added + clockSetback(clock.last, *time, row.elapsed), durationLimit);
            clock.last = *time;
            *time += clock.added;
        }
    }
    return times;
}

LogTimes::Resolved LogTimes::resolve() const {
    const std::array misfits{misfitOf(0), misfitOf(1), misfitOf(2)};
    const bool slashes = contains(firstAmbiguous_, "/");
    const std::array<std::size_t, orders> likeliest{slashes ? 0U : 1U, slashes ? 1U : 0U, 2};
    const std::size_t best =
        std::ranges::min(likeliest, {}, [&](std::size_t order) { return misfits[order]; });
    const auto first =
        std::ranges::find_if(rows_, [&](const Row& row) { return row.times[best].has_value(); });
    if (first == rows_.end() || 2 * misfits[best].first > std::ssize(rows_)) {
        return {};
    }
    Resolved resolved{.rows = unwrapped(best), .shifts = {0}};
    for (const std::size_t other : likeliest) {
        const Nanos time = first->times[best].value_or(0);
        const Nanos shift = first->times[other].value_or(time) - time;
        if (misfits[other] == misfits[best] && shift != 0) {
            resolved.shifts.push_back(shift);
            if (other != 2) {
                resolved.doubt =
                    fmt::format("Dates such as \"{}\" are read {} first, though the log would allow either. "
                                "No duration depends on it.",
                                validUtf8(firstAmbiguous_), best == 0 ? "month" : "day");
            }
        }
    }
    return resolved;
}

} // namespace stepscope
