#pragma once

#include "core/base/time.h"

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace stepscope {

/// The times of a log's rows. Only all of them together tell whether 04/03 is in March or in April.
class LogTimes {
public:
    struct Resolved {
        std::vector<std::optional<Nanos>> rows; ///< Empty unless most rows have a time.
        /// 0, then how far each other reading of the dates that fits as well would move the log.
        std::vector<Nanos> shifts;
        std::string doubt; ///< A sentence, where the day and the month could be swapped.

        [[nodiscard]] bool timed() const { return !rows.empty(); }
    };

    /// Each adds a row. Within one series, such as a GPU's rows, time is taken to run forward.
    void add(int series, std::string_view text);
    void addElapsed(int series, double seconds);

    [[nodiscard]] Resolved resolve() const;
    /// The first text that was no time.
    [[nodiscard]] const std::string& firstUnread() const { return firstUnread_; }

private:
    static constexpr std::size_t orders = 3;

    struct Row {
        std::array<std::optional<Nanos>, orders> times; ///< Month, day or year first.
        int series = 0;
        bool elapsed = false;
    };

    [[nodiscard]] std::pair<std::int64_t, double> misfitOf(std::size_t order) const;
    [[nodiscard]] std::vector<std::optional<Nanos>> unwrapped(std::size_t order) const;

    std::vector<Row> rows_;
    std::string firstUnread_;
    std::string firstAmbiguous_;
    std::string lastText_;
    std::array<std::optional<Nanos>, orders> lastTimes_;
};

} // namespace stepscope
