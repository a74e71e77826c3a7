#pragma once

#include <optional>
#include <string_view>
#include <vector>

// The cells of a GPU log, with the numbers and units in them.
namespace stepscope {

using LogCells = std::vector<std::string_view>;

/// Trimmed, and without their quotes. A blank separator stands for any number of blanks.
LogCells splitCells(std::string_view line, char separator);

struct CellNumber {
    std::string_view digits; ///< With their points, commas and spaces.
    std::string_view unit;   ///< The word after them, or "%".

    /// Empty for "[N/A]" or "-".
    static std::optional<CellNumber> of(std::string_view cell);

    /// Whether a lone point or comma has three digits after it, and so may part thousands.
    [[nodiscard]] bool mayBeThousands() const;
    /// `whole` is for a figure that is written without decimals, so that 30.000 is thirty thousand.
    [[nodiscard]] std::optional<double> value(bool whole = false) const;
};

/// The number that starts a cell such as "117,12 W".
std::optional<double> cellNumber(std::string_view cell);

enum class Quantity { None, Bytes, Watts, Megahertz, Seconds, Percent };

struct LogUnit {
    Quantity quantity = Quantity::None;
    double size = 1;
};

/// In any case. MB and GB count as MiB and GiB, which is what scripts mean by them.
LogUnit logUnitNamed(std::string_view word);

/// A GPU's number from "3", "GPU 3" or "cuda:3".
std::optional<int> gpuNumberIn(std::string_view cell);

/// As in "00000000:3B:00.0".
bool looksLikeBusId(std::string_view cell);

} // namespace stepscope
