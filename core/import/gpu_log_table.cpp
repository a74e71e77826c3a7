#include "core/import/gpu_log_table.h"

#include "core/base/json_scanner.h"
#include "core/base/text.h"
#include "core/import/timestamps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace stepscope {
namespace {

using Column = GpuLogColumn;
using Cells = std::vector<std::string>;

Column dmonColumn(std::string_view name) {
    constexpr std::array<std::pair<std::string_view, Column>, 8> known{{{"date", Column::Date},
                                                                        {"time", Column::Time},
                                                                        {"gpu", Column::Index},
                                                                        {"pwr", Column::Power},
                                                                        {"sm", Column::Utilisation},
                                                                        {"fb", Column::Memory},
                                                                        {"pclk", Column::SmClock},
                                                                        {"mclk", Column::MemoryClock}}};
    const auto* found = std::ranges::find(known, name, &std::pair<std::string_view, Column>::first);
    return found != known.end() ? found->second : Column::Ignored;
}

Column memoryColumn(std::string_view name) {
    if (containsAny(name, {"util", "%", "percent", "free", "reserved", "temp"})) {
        return Column::Ignored;
    }
    if (contains(name, "clock")) {
        return containsAny(name, {"max", "app"}) ? Column::Ignored : Column::MemoryClock;
    }
    return contains(name, "total") ? Column::MemoryTotal : Column::Memory;
}

/// For nvidia-smi's own names and those that scripts give them.
Column csvColumn(std::string_view name) {
    if (containsAny(name, {"throttle", "event_reasons"})) {
        return name.ends_with("active") ? Column::Throttle : Column::Ignored;
    }
    if (contains(name, "mem")) {
        return memoryColumn(name);
    }
    if (containsAny(name, {"util", "gpu_load", "gpu_usage", "gpu [%]"})) {
        return containsAny(name, {"enc", "dec", "jpeg", "ofa", "cpu"}) ? Column::Ignored
                                                                       : Column::Utilisation;
    }
    if (contains(name, "power")) {
        return containsAny(name, {"limit", "management", "cap"}) ? Column::Ignored : Column::Power;
    }
    if (contains(name, "clock")) {
        return containsAny(name, {"max", "app", "video"}) ? Column::Ignored : Column::SmClock;
    }
    if (contains(name, "time") || name == "ts") {
        return Column::Time;
    }
    if (contains(name, "uuid")) {
        return Column::Uuid;
    }
    if (name == "name" || name == "gpu_name") {
        return Column::Name;
    }
    const bool isIndex =
        contains(name, "index") || name == "gpu" || name == "gpu_id" || name == "idx" || name == "id";
    return isIndex ? Column::Index : (name == "date" ? Column::Date : Column::Ignored);
}

char separatorOf(std::string_view line) {
    for (const char separator : {'\t', ';', ','}) {
        if (splitCells(line, separator).size() > 1) {
            return separator;
        }
    }
    return ' ';
}

void keepFirstOfEach(GpuLogLayout& layout) {
    std::set<Column> seen;
    for (Column& column : layout.columns) {
        column = seen.insert(column).second ? column : Column::Ignored;
    }
}

/// 0, 1, 2, 0, 1, 2, ...
bool countsRoundAndRound(const std::vector<double>& values) {
    const double period = std::ranges::max(values) + 1;
    for (std::size_t row = 1; row < values.size(); ++row) {
        if (values[row] != std::fmod(values[row - 1] + 1, period)) {
            return false;
        }
    }
    return true;
}

Column columnByUnit(std::string_view cell) {
    if (cell.ends_with('%')) {
        return Column::Utilisation;
    }
    if (cell.ends_with("MiB")) {
        return Column::Memory;
    }
    if (cell.ends_with("MHz")) {
        return Column::SmClock;
    }
    if (cell.starts_with("GPU-")) {
        return Column::Uuid;
    }
    if (containsAny(cell, {"NVIDIA", "Tesla", "GeForce", "Quadro"})) {
        return Column::Name;
    }
    return cell.ends_with('W') && cellNumber(cell) ? Column::Power
                                                   : (parseTimestamp(cell) ? Column::Time : Column::Ignored);
}

std::vector<double> numbersIn(const std::vector<Cells>& rows, std::size_t column) {
    std::vector<double> values;
    for (const Cells& row : rows) {
        if (const auto value = cellNumber(row[column])) {
            values.push_back(*value);
        }
    }
    return values;
}

/// Without units, only the values tell: an index counts, power has decimals, and a temperature is never near
/// 0 or 100 and moves slowly.
Column columnByValues(const std::vector<double>& values, bool utilisationFound, bool indexFound) {
    if (values.empty()) {
        return Column::Ignored;
    }
    const auto [lowest, highest] = std::ranges::minmax(values);
    if (!indexFound && !utilisationFound && highest < 64 && countsRoundAndRound(values)) {
        return Column::Index;
    }
    if (std::ranges::any_of(values, [](double value) { return value != std::floor(value); })) {
        return Column::Power;
    }
    if (highest > 100) {
        return highest > 3000 ? Column::Memory : Column::Ignored;
    }
    return lowest < 15 || highest > 94 ? Column::Utilisation : Column::Ignored;
}

GpuLogLayout guessLayout(const std::vector<Cells>& rows, char separator) {
    GpuLogLayout layout{.separator = separator, .guessed = true};
    for (std::size_t column = 0; column < rows.front().size(); ++column) {
        const auto filled =
            std::ranges::find_if(rows, [&](const Cells& row) { return !contains(row[column], "N/A"); });
        layout.columns.push_back(filled != rows.end() ? columnByUnit((*filled)[column]) : Column::Ignored);
    }
    const bool hasUnits = layout.has(Column::Utilisation);
    std::optional<std::size_t> memory;
    for (std::size_t column = 0; column < layout.columns.size(); ++column) {
        const std::vector<double> values = numbersIn(rows, column);
        Column& kind = layout.columns[column];
        if (kind == Column::Ignored && parseNumber(rows.front()[column]).has_value()) {
            const Column guess = columnByValues(values, !hasUnits && layout.has(Column::Utilisation),
                                                layout.has(Column::Index));
            kind = !hasUnits || guess == Column::Index ? guess : kind;
        }
        // Of two sizes, the one that is never the smaller is the total.
        if (kind == Column::Memory && memory && !values.empty() && !numbersIn(rows, *memory).empty()) {
            const std::vector<double> earlier = numbersIn(rows, *memory);
            if (std::ranges::min(values) == std::ranges::max(values) &&
                values[0] >= std::ranges::max(earlier)) {
                kind = Column::MemoryTotal;
            } else if (std::ranges::min(earlier) == std::ranges::max(earlier) &&
                       earlier[0] >= std::ranges::max(values)) {
                layout.columns[*memory] = Column::MemoryTotal;
            }
        }
        memory = kind == Column::Memory ? column : memory;
    }
    keepFirstOfEach(layout);
    return layout;
}

/// dmon's default columns: gpu, pwr, gtemp, mtemp, sm, mem, enc, dec, then jpg and ofa if new, mclk, pclk.
std::optional<GpuLogLayout> bareDmonLayout(const Cells& row) {
    GpuLogLayout layout{.separator = ' ', .guessed = true};
    if (row.size() > 2 && parseTimestamp(row[0] + " " + row[1])) {
        layout.columns = {Column::Date, Column::Time};
    } else if (parseTimestamp(row[0])) {
        layout.columns = {Column::Time};
    }
    const std::size_t first = layout.columns.size();
    const bool numeric =
        std::all_of(row.begin() + static_cast<long>(first), row.end(),
                    [](const std::string& cell) { return cell == "-" || parseInteger(cell); });
    if (!numeric || (row.size() - first != 10 && row.size() - first != 12)) {
        return std::nullopt;
    }
    layout.columns.resize(row.size(), Column::Ignored);
    layout.columns[first] = Column::Index;
    layout.columns[first + 1] = Column::Power;
    layout.columns[first + 4] = Column::Utilisation;
    layout.columns[row.size() - 2] = Column::MemoryClock;
    layout.columns.back() = Column::SmClock;
    return layout;
}

} // namespace

bool GpuLogLayout::has(GpuLogColumn column) const {
    return std::ranges::find(columns, column) != columns.end();
}

std::vector<std::string> splitCells(std::string_view line, char separator) {
    std::vector<std::string> cells(1);
    bool quoted = false;
    for (const char letter : line) {
        if (letter == '"') {
            quoted = !quoted;
        } else if (letter == separator && !quoted) {
            cells.emplace_back();
        } else {
            cells.back() += letter;
        }
    }
    for (std::string& cell : cells) {
        cell = std::string(trimmed(cell));
    }
    if (separator == ' ') {
        std::erase(cells, "");
    }
    return cells;
}

std::optional<double> cellNumber(std::string_view cell) {
    std::string digits(cell.substr(0, cell.find_first_not_of("0123456789.,")));
    const std::size_t comma = digits.find(',');
    // nvidia-smi prints at most two decimals, so three digits after a comma are thousands.
    if (comma != std::string::npos && (contains(digits, ".") || digits.size() - comma == 4)) {
        std::erase(digits, ',');
    }
    std::ranges::replace(digits, ',', '.');
    const auto number = parseNumber(digits);
    return number && *number < 1e9 ? number : std::nullopt;
}

std::optional<GpuLogLayout> layoutFromHeader(std::string_view line) {
    const std::string lower = lowercase(trimmed(line.substr(0, 4096)));
    const std::string_view text =
        std::string_view(lower).substr(std::min(lower.find_first_not_of("# "), lower.size()));
    GpuLogLayout layout{.separator = separatorOf(text)};
    Cells names = splitCells(text, layout.separator);
    const bool isDmon = std::ranges::count(names, "sm") > 0;
    if (!isDmon && layout.separator == ' ') {
        layout.separator = ',';
        names = {std::string(text)};
    }
    for (const std::string& name : names) {
        const bool isSentence =
            std::ranges::count(name, ' ') > 2 || (names.size() == 1 && !name.starts_with("utilization.gpu"));
        layout.columns.push_back(isSentence ? Column::Ignored
                                            : (isDmon ? dmonColumn(name) : csvColumn(name)));
    }
    keepFirstOfEach(layout);
    const bool isPlausible = names.size() == 1 ||
                             std::ranges::count(layout.columns, Column::Ignored) + 1 < std::ssize(names) ||
                             contains(text, "utilization.gpu");
    return layout.has(Column::Utilisation) && isPlausible ? std::optional(layout) : std::nullopt;
}

std::optional<GpuLogLayout> findGpuLogLayout(std::string_view start) {
    std::string text(start);
    std::ranges::replace(text, '\r', '\n');
    std::vector<std::string_view> lines = splitAt(text, '\n');
    std::erase_if(lines, [](std::string_view line) {
        return line.find_first_not_of(" \t,;\"") == std::string_view::npos;
    });
    for (std::size_t index = 0; index < std::min<std::size_t>(lines.size(), 50); ++index) {
        if (auto layout = layoutFromHeader(lines[index])) {
            return layout;
        }
    }
    if (lines.empty()) {
        return std::nullopt;
    }
    const std::string_view typical = lines[(lines.size() - 1) / 2];
    const char separator = separatorOf(typical);
    const Cells example = splitCells(typical, separator);
    if (separator == ' ' && !typical.ends_with(" %")) {
        return example.empty() ? std::nullopt : bareDmonLayout(example);
    }
    std::vector<Cells> rows;
    for (const std::string_view line : lines) {
        Cells cells = splitCells(line, separator == ' ' ? ',' : separator);
        if (cells.size() == (separator == ' ' ? 1 : example.size()) &&
            std::ranges::any_of(cells, [](const auto& cell) { return cellNumber(cell).has_value(); })) {
            rows.push_back(std::move(cells));
        }
    }
    if (2 * rows.size() <= lines.size() || example.size() > 200) {
        return std::nullopt;
    }
    const GpuLogLayout layout = guessLayout(rows, separator == ' ' ? ',' : separator);
    const bool isRecognisable = layout.has(Column::Time) || contains(typical, " %");
    return layout.has(Column::Utilisation) && isRecognisable ? std::optional(layout) : std::nullopt;
}

} // namespace stepscope
