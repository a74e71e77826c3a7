#include "core/import/gpu_log_cells.h"

#include "core/base/json_scanner.h"
#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace stepscope {
namespace {

bool isDigitAt(std::string_view text, std::size_t at) {
    return at < text.size() && text[at] >= '0' && text[at] <= '9';
}

/// The length of the space or apostrophe that starts the text, as spreadsheets put between thousands.
std::size_t spacerLength(std::string_view text) {
    for (const std::string_view spacer : {" ", "'", "\u00A0", "\u202F", "\u2019"}) {
        if (text.starts_with(spacer)) {
            return spacer.size();
        }
    }
    return 0;
}

std::string_view withoutQuotes(std::string_view cell) {
    cell = trimmed(cell);
    return cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"')
               ? trimmed(cell.substr(1, cell.size() - 2))
               : cell;
}

} // namespace

LogCells splitCells(std::string_view line, char separator) {
    LogCells cells;
    cells.reserve(16);
    bool quoted = false;
    std::size_t start = 0;
    for (std::size_t at = 0; at <= line.size(); ++at) {
        if (at == line.size() || (line[at] == separator && !quoted)) {
            const std::string_view cell = withoutQuotes(line.substr(start, at - start));
            if (separator != ' ' || !cell.empty()) {
                cells.push_back(cell);
            }
            start = at + 1;
        } else if (line[at] == '"') {
            quoted = !quoted;
        }
    }
    return cells;
}

std::optional<CellNumber> CellNumber::of(std::string_view cell) {
    std::size_t end = 0;
    while (end < cell.size()) {
        const std::size_t next = end + spacerLength(cell.substr(end));
        if (isDigitAt(cell, end) || cell[end] == '.' || cell[end] == ',') {
            ++end;
        } else if (next > end && isDigitAt(cell, next) && isDigitAt(cell, next + 1) &&
                   isDigitAt(cell, next + 2) && !isDigitAt(cell, next + 3)) {
            end = next;
        } else {
            break;
        }
    }
    // A spreadsheet writes a large number of bytes as 3.1E+10.
    if (end > 0 && cell.find_first_of("eE", end) == end && parseNumber(cell)) {
        end = cell.size();
    }
    std::string_view unit = trimmed(cell.substr(end + spacerLength(cell.substr(end))));
    unit = unit.substr(0, unit.find_first_of(" /"));
    return end > 0 ? std::optional(CellNumber{cell.substr(0, end), unit}) : std::nullopt;
}

bool CellNumber::mayBeThousands() const {
    const std::size_t mark = digits.find_first_of(".,");
    return mark >= 1 && mark <= 3 && digits.size() == mark + 4 && digits[0] != '0' &&
           digits.find_first_not_of("0123456789", mark + 1) == std::string_view::npos;
}

std::optional<double> CellNumber::value(bool whole) const {
    // Of a point and a comma the later is the decimal one, and a mark that repeats is none.
    std::size_t decimal = digits.find_last_of(".,");
    if (decimal != std::string_view::npos &&
        ((whole && mayBeThousands()) || digits.find(digits[decimal]) != decimal)) {
        decimal = std::string_view::npos;
    }
    std::string plain;
    for (std::size_t at = 0; at < digits.size(); ++at) {
        if (at == decimal || isDigitAt(digits, at) || contains("eE+-", digits.substr(at, 1))) {
            plain += at == decimal ? '.' : digits[at];
        }
    }
    return parseNumber(plain);
}

std::optional<double> cellNumber(std::string_view cell) {
    const auto number = CellNumber::of(cell);
    return number ? number->value() : std::nullopt;
}

LogUnit logUnitNamed(std::string_view word) {
    using enum Quantity;
    constexpr double kibi = 1024;
    static constexpr auto units = std::to_array<std::pair<std::string_view, LogUnit>>({
        {"%", {Percent, 1}},
        {"mib", {Bytes, kibi * kibi}},
        {"w", {Watts, 1}},
        {"mhz", {Megahertz, 1}},
        {"b", {Bytes, 1}},
        {"bytes", {Bytes, 1}},
        {"kb", {Bytes, kibi}},
        {"kib", {Bytes, kibi}},
        {"mb", {Bytes, kibi * kibi}},
        {"gb", {Bytes, kibi * kibi * kibi}},
        {"g", {Bytes, kibi * kibi * kibi}},
        {"gib", {Bytes, kibi * kibi * kibi}},
        {"mw", {Watts, 1e-3}},
        {"milliwatts", {Watts, 1e-3}},
        {"kw", {Watts, 1e3}},
        {"ghz", {Megahertz, 1e3}},
        {"ns", {Seconds, 1e-9}},
        {"us", {Seconds, 1e-6}},
        {"ms", {Seconds, 1e-3}},
        {"millis", {Seconds, 1e-3}},
        {"milliseconds", {Seconds, 1e-3}},
        {"s", {Seconds, 1}},
        {"sec", {Seconds, 1}},
        {"seconds", {Seconds, 1}},
        {"min", {Seconds, 60}},
        {"mins", {Seconds, 60}},
        {"minutes", {Seconds, 60}},
        {"h", {Seconds, 3600}},
        {"hours", {Seconds, 3600}},
        {"pct", {Percent, 1}},
        {"percent", {Percent, 1}},
    });
    if (word.empty()) {
        return {};
    }
    const std::string lower = lowercase(word);
    const auto* found = std::ranges::find(units, lower, &std::pair<std::string_view, LogUnit>::first);
    return found != units.end() ? found->second : LogUnit();
}

std::optional<int> gpuNumberIn(std::string_view cell) {
    const std::size_t start = std::min(cell.find_first_of("0123456789"), cell.size());
    std::string prefix = lowercase(cell.substr(0, start));
    prefix.erase(prefix.find_last_not_of(" :_#") + 1);
    const auto number = cell.ends_with(",0") ? parseInteger(cell.substr(start, cell.size() - start - 2))
                                             : parseInteger(cell.substr(start));
    return number && *number < 1'000'000'000 &&
                   (start == 0 || prefix == "gpu" || prefix == "gpu-" || prefix == "cuda" ||
                    prefix == "nvidia")
               ? std::optional(static_cast<int>(*number))
               : std::nullopt;
}

bool looksLikeBusId(std::string_view cell) {
    return cell.size() >= 12 && cell.size() <= 16 && cell[cell.size() - 2] == '.' &&
           cell[cell.size() - 5] == ':' && cell[cell.size() - 8] == ':' &&
           std::ranges::count_if(cell, [](unsigned char letter) { return std::isxdigit(letter) == 0; }) == 3;
}

} // namespace stepscope
