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

using Field = GpuLogField;

Field dmonColumn(std::string_view name) {
    constexpr std::array<std::pair<std::string_view, Field>, 9> known{{{"date", Field::Date},
                                                                       {"time", Field::Time},
                                                                       {"gpu", Field::Index},
                                                                       {"pid", Field::Process},
                                                                       {"pwr", Field::Power},
                                                                       {"sm", Field::Utilisation},
                                                                       {"fb", Field::Memory},
                                                                       {"pclk", Field::SmClock},
                                                                       {"mclk", Field::MemoryClock}}};
    const auto* found = std::ranges::find(known, name, &std::pair<std::string_view, Field>::first);
    return found != known.end() ? found->second : Field::Ignored;
}

bool isOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
}

/// "memory_used_gb" has three.
std::vector<std::string> wordsOfName(std::string_view name) {
    std::vector<std::string> words(1);
    for (const char letter : name) {
        if (letter >= 'a' && letter <= 'z') {
            words.back() += letter;
        } else if (letter == '%') {
            words.insert(words.end(), {"%", ""});
        } else {
            words.emplace_back();
        }
    }
    std::erase(words, "");
    return words;
}

bool hasWord(std::string_view name, std::initializer_list<std::string_view> wanted) {
    return std::ranges::any_of(wordsOfName(name),
                               [&](const std::string& word) { return isOneOf(word, wanted); });
}

Field memoryColumn(std::string_view name) {
    if (containsAny(name, {"util", "%", "percent", "pct", "free", "avail", "reserved", "temp", "bar1"})) {
        return Field::Ignored;
    }
    if (containsAny(name, {"clock", "clk"})) {
        return containsAny(name, {"max", "app"}) ? Field::Ignored : Field::MemoryClock;
    }
    if (containsAny(name, {"alloc", "peak"}) || (contains(name, "max") && contains(name, "used"))) {
        return Field::Ignored;
    }
    return containsAny(name, {"total", "max", "capacity"}) ? Field::MemoryTotal : Field::Memory;
}

Field identityColumn(std::string_view name) {
    if (contains(name, "uuid")) {
        return Field::Uuid;
    }
    if (containsAny(name, {"bus_id", "busid", "bus-id", "bus id"}) || name == "pci.bus") {
        return Field::BusId;
    }
    if (contains(name, "serial")) {
        return Field::Serial;
    }
    const std::string words = joined(wordsOfName(name), " ");
    if (isOneOf(words, {"host", "hostname", "host name", "node", "node name", "machine", "server"})) {
        return Field::Host;
    }
    if (isOneOf(words, {"name", "gpu name", "device name", "gpu model"})) {
        return Field::Name;
    }
    return contains(name, "index") ||
                   isOneOf(words, {"gpu", "gpu id", "gpuid", "gpu idx", "gpu no", "gpu num", "gpu number",
                                   "idx", "id", "device", "device id", "card", "minor number"})
               ? Field::Index
               : Field::Ignored;
}

/// For nvidia-smi's own names and those that scripts give them.
Field csvColumn(std::string_view name) {
    if (containsAny(name, {"throttle", "event_reasons"})) {
        return name.ends_with("active") ? Field::Throttle : Field::Ignored;
    }
    const bool measuresHost = contains(name, "cpu") ||
                              hasWord(name, {"host", "sys", "system", "disk", "swap"}) ||
                              (hasWord(name, {"ram"}) && !contains(name, "gpu"));
    if (containsAny(name, {"mem", "vram"})) {
        return measuresHost ? Field::Ignored : memoryColumn(name);
    }
    if (containsAny(name, {"util", "gpu_load", "gpu load", "gpu_usage", "gpu usage"}) ||
        isOneOf(joined(wordsOfName(name), " "), {"gpu %", "gpu percent", "gpu pct"})) {
        return measuresHost || containsAny(name, {"enc", "dec", "jpeg", "ofa", "power"}) ? Field::Ignored
                                                                                         : Field::Utilisation;
    }
    if (contains(name, "power")) {
        return measuresHost || containsAny(name, {"limit", "management", "cap", "max", "%"}) ? Field::Ignored
                                                                                             : Field::Power;
    }
    if (contains(name, "clock") && !contains(name, "wall")) {
        return measuresHost || containsAny(name, {"max", "app", "video"}) ? Field::Ignored : Field::SmClock;
    }
    if (containsAny(name, {"time", "elapsed", "wall"}) || hasWord(name, {"ts", "t", "unix"}) ||
        isOneOf(name, {"s", "sec", "secs", "second", "seconds", "minutes"}) || parseTimestamp(name)) {
        return Field::Time;
    }
    return name == "date" ? Field::Date : identityColumn(name);
}

GpuLogColumn namedColumn(std::string_view name, bool isDmon) {
    GpuLogColumn column{.field = isDmon ? dmonColumn(name) : csvColumn(name), .name = std::string(name)};
    for (const std::string& word : wordsOfName(name)) {
        const LogUnit unit = logUnitNamed(word);
        column.unit = unit.quantity != Quantity::None ? unit : column.unit;
    }
    return column;
}

/// Where the header has "gpu0_util, gpu1_util", gives each column the number in its name.
void numberColumns(GpuLogLayout& layout) {
    const auto numberOf = [](const GpuLogColumn& column) {
        const std::string_view name = column.name;
        const std::string_view rest = name.substr(std::min(name.find_first_of("0123456789"), name.size()));
        return gpuNumberIn(rest.substr(0, rest.find_first_not_of("0123456789")));
    };
    std::set<int> gpus;
    for (const GpuLogColumn& column : layout.columns) {
        if (const auto gpu = numberOf(column); gpu && column.field == Field::Utilisation) {
            gpus.insert(*gpu);
        }
    }
    for (GpuLogColumn& column : layout.columns) {
        if (gpus.size() > 1 && column.field != Field::Time && column.field != Field::Date &&
            column.field != Field::Host) {
            column.gpu = numberOf(column);
            column.field = column.gpu ? column.field : Field::Ignored;
        }
    }
}

char separatorOf(std::string_view line) {
    for (const char separator : {'\t', ';', ','}) {
        if (splitCells(line, separator).size() > 1) {
            return separator;
        }
    }
    return ' ';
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

Field columnByUnit(std::string_view cell) {
    const auto number = CellNumber::of(cell);
    switch (number ? logUnitNamed(number->unit).quantity : Quantity::None) {
    case Quantity::Percent: return Field::Utilisation;
    case Quantity::Bytes: return Field::Memory;
    case Quantity::Megahertz: return Field::SmClock;
    case Quantity::Watts: return Field::Power;
    case Quantity::Seconds:
    case Quantity::None: break;
    }
    if (cell.starts_with("GPU-")) {
        return Field::Uuid;
    }
    if (looksLikeBusId(cell)) {
        return Field::BusId;
    }
    if (containsAny(cell, {"NVIDIA", "Tesla", "GeForce", "Quadro"})) {
        return Field::Name;
    }
    return parseTimestamp(cell) ? Field::Time : Field::Ignored;
}

std::vector<double> numbersIn(const std::vector<LogCells>& rows, std::size_t column) {
    std::vector<double> values;
    for (const LogCells& row : rows) {
        if (const auto value = cellNumber(row[column])) {
            values.push_back(*value);
        }
    }
    return values;
}

/// Without units, only the values tell: an index counts, power has decimals, and a temperature is never near
/// 0 or 100 and moves slowly.
Field columnByValues(const std::vector<double>& values, bool utilisationFound, bool indexFound) {
    if (values.empty()) {
        return Field::Ignored;
    }
    const auto [lowest, highest] = std::ranges::minmax(values);
    if (!indexFound && !utilisationFound && highest < 64 && countsRoundAndRound(values)) {
        return Field::Index;
    }
    if (std::ranges::any_of(values, [](double value) { return value != std::floor(value); })) {
        return Field::Power;
    }
    if (highest > 100) {
        return highest > 3000 ? Field::Memory : Field::Ignored;
    }
    return lowest < 15 || highest > 94 ? Field::Utilisation : Field::Ignored;
}

GpuLogLayout guessLayout(const std::vector<LogCells>& rows, char separator) {
    GpuLogLayout layout{.separator = separator, .guessed = true};
    for (std::size_t column = 0; column < rows.front().size(); ++column) {
        const auto filled =
            std::ranges::find_if(rows, [&](const LogCells& row) { return !contains(row[column], "N/A"); });
        layout.columns.push_back({filled != rows.end() ? columnByUnit((*filled)[column]) : Field::Ignored});
    }
    const bool hasUnits = layout.has(Field::Utilisation);
    std::optional<std::size_t> memory;
    for (std::size_t column = 0; column < layout.columns.size(); ++column) {
        const std::vector<double> values = numbersIn(rows, column);
        Field& kind = layout.columns[column].field;
        if (kind == Field::Ignored && parseNumber(rows.front()[column]).has_value()) {
            const Field guess =
                columnByValues(values, !hasUnits && layout.has(Field::Utilisation), layout.has(Field::Index));
            kind = !hasUnits || guess == Field::Index ? guess : kind;
        }
        // Of two sizes, the one that is never the smaller is the total.
        if (kind == Field::Memory && memory && !values.empty() && !numbersIn(rows, *memory).empty()) {
            const std::vector<double> earlier = numbersIn(rows, *memory);
            if (std::ranges::min(values) == std::ranges::max(values) &&
                values[0] >= std::ranges::max(earlier)) {
                kind = Field::MemoryTotal;
            } else if (std::ranges::min(earlier) == std::ranges::max(earlier) &&
                       earlier[0] >= std::ranges::max(values)) {
                layout.columns[*memory].field = Field::MemoryTotal;
            }
        }
        memory = kind == Field::Memory ? column : memory;
    }
    return layout;
}

/// dmon's default columns: gpu, pwr, gtemp, mtemp, sm, mem, enc, dec, then jpg and ofa if new, mclk, pclk.
std::optional<GpuLogLayout> bareDmonLayout(const LogCells& row) {
    GpuLogLayout layout{.separator = ' ', .guessed = true};
    if (row.size() > 2 && parseTimestamp(std::string(row[0]).append(" ").append(row[1]))) {
        layout.columns = {{Field::Date}, {Field::Time}};
    } else if (parseTimestamp(row[0])) {
        layout.columns = {{Field::Time}};
    }
    const std::size_t first = layout.columns.size();
    const bool numeric = std::all_of(row.begin() + static_cast<long>(first), row.end(),
                                     [](std::string_view cell) { return cell == "-" || parseInteger(cell); });
    if (!numeric || (row.size() - first != 10 && row.size() - first != 12)) {
        return std::nullopt;
    }
    layout.columns.resize(row.size());
    layout.columns[first].field = Field::Index;
    layout.columns[first + 1].field = Field::Power;
    layout.columns[first + 4].field = Field::Utilisation;
    layout.columns[row.size() - 2].field = Field::MemoryClock;
    layout.columns.back().field = Field::SmClock;
    return layout;
}

bool hasNoDigits(std::string_view line) {
    return line.find_first_of("0123456789") == std::string_view::npos;
}

std::optional<GpuLogLayout> layoutFromRows(std::vector<std::string_view> lines) {
    const std::string_view firstLine = lines.front();
    const bool stamped = std::erase_if(lines, [](auto line) { return !loneTimestamp(line).empty(); }) > 1;
    std::erase_if(lines, [](std::string_view line) { return line.find_first_not_of("-=* ") == line.npos; });
    if (lines.empty()) {
        return std::nullopt;
    }
    const std::string_view typical = lines[(lines.size() - 1) / 2];
    if (separatorOf(typical) == ' ' && !typical.ends_with(" %")) {
        const LogCells words = splitCells(typical, ' ');
        return words.empty() ? std::nullopt : bareDmonLayout(words);
    }
    const char separator = separatorOf(typical) == ' ' ? ',' : separatorOf(typical);
    const std::size_t width = splitCells(typical, separator).size();
    std::vector<LogCells> rows;
    for (const std::string_view line : lines) {
        LogCells cells = splitCells(line, separator);
        if (cells.size() == width &&
            std::ranges::any_of(cells, [](std::string_view cell) { return cellNumber(cell).has_value(); })) {
            rows.push_back(std::move(cells));
        }
    }
    // A header that names no GPU utilisation is some other table's.
    const bool hasOtherHeader = hasNoDigits(firstLine) &&
                                std::ranges::count_if(splitCells(firstLine, separator),
                                                      [](std::string_view cell) { return !cell.empty(); }) ==
                                    static_cast<long>(width);
    if (2 * rows.size() <= lines.size() || width > 200 || (hasOtherHeader && !contains(typical, " %"))) {
        return std::nullopt;
    }
    const GpuLogLayout layout = guessLayout(rows, separator);
    const bool isRecognisable = layout.has(Field::Time) || contains(typical, " %") ||
                                (stamped && (layout.has(Field::Name) || layout.has(Field::Memory)));
    return layout.has(Field::Utilisation) && isRecognisable ? std::optional(layout) : std::nullopt;
}

/// Whether nearly every value is at least the one before, or `strictly` above it.
bool keepsRising(const std::vector<double>& values, bool strictly) {
    std::size_t falls = 0;
    for (std::size_t row = 1; row < values.size(); ++row) {
        falls += values[row] < values[row - 1] || (strictly && values[row] == values[row - 1]) ? 1 : 0;
    }
    return !values.empty() && falls <= (strictly ? 0 : values.size() / 10) &&
           std::ranges::max(values) > values.front();
}

/// A spreadsheet's date that has lost its format: days since 1900, minutes apart at most.
bool countsDays(const std::vector<double>& values) {
    return values.front() > 36'526 && values.front() < 73'050 &&
           std::ranges::adjacent_find(values, [](double one, double next) { return next - one > 0.009; }) ==
               values.end();
}

/// What a header leaves open: "time" may hold dates, elapsed seconds or a step's length, and "index" may
/// count the rows.
void learnFromCells(GpuLogColumn& column, const std::vector<LogCells>& rows, std::size_t place) {
    std::size_t numbers = 0;
    for (const LogCells& row : rows) {
        if (const auto number = CellNumber::of(row[place])) {
            column.hasDecimals =
                column.hasDecimals ||
                (std::ranges::count_if(number->digits,
                                       [](char letter) { return letter == '.' || letter == ','; }) == 1 &&
                 !number->mayBeThousands());
            const bool isPlain =
                number->unit.empty() || logUnitNamed(number->unit).quantity == Quantity::Seconds;
            numbers += column.field == Field::Time && isPlain && !containsAny(row[place], {":", "/"}) &&
                               !parseTimestamp(row[place])
                           ? 1
                           : 0;
        }
    }
    if (column.field == Field::Time && 2 * numbers > rows.size()) {
        const std::vector<double> values = numbersIn(rows, place);
        column.field = keepsRising(values, false) ? Field::Elapsed : Field::Ignored;
        if (column.field == Field::Elapsed && column.unit.quantity != Quantity::Seconds &&
            countsDays(values)) {
            column.unit = {Quantity::Seconds, 86'400};
        }
    } else if (column.field == Field::Index && rows.size() > 16 &&
               keepsRising(numbersIn(rows, place), true)) {
        column.field = Field::Ignored;
    }
}

void learnFromRows(GpuLogLayout& layout, const std::vector<std::string_view>& lines) {
    std::vector<LogCells> rows;
    for (const std::string_view line : lines) {
        if (LogCells cells = layout.cellsOf(line);
            cells.size() >= layout.columns.size() && !hasNoDigits(line)) {
            rows.push_back(std::move(cells));
        }
    }
    for (std::size_t place = 0; place < layout.columns.size(); ++place) {
        learnFromCells(layout.columns[place], rows, place);
    }
}

} // namespace

const GpuLogColumn* GpuLogLayout::find(GpuLogField field, std::optional<int> gpu) const {
    const auto found = std::ranges::find_if(columns, [&](const GpuLogColumn& column) {
        return column.field == field && (!gpu || !column.gpu || column.gpu == gpu);
    });
    return found != columns.end() ? &*found : nullptr;
}

bool GpuLogLayout::has(GpuLogField field) const {
    return find(field) != nullptr;
}

LogCells GpuLogLayout::cellsOf(std::string_view line) const {
    LogCells cells = splitCells(line, separator);
    for (std::size_t place = 0; place < columns.size() && cells.size() > columns.size(); ++place) {
        const std::string_view cell = cells[place];
        const std::string_view next = cells[place + 1];
        if (cell.empty() || next.empty() || separator != ',') {
            continue;
        }
        // "23:08:03,936" and "Tue, 21 Apr 2026 23:08:03", or "30,000 MiB".
        const bool touches = cell.data() + cell.size() + 1 == next.data();
        const std::size_t digits = std::min(next.find_first_not_of("0123456789"), next.size());
        const Field field = columns[place].field;
        const bool isSize = field == Field::Memory || field == Field::MemoryTotal;
        if ((field == Field::Time && (contains(cell, ":") ? touches && digits >= 3 : contains(next, ":"))) ||
            (isSize && touches && digits == 3 && cell.size() <= 3 && parseInteger(cell))) {
            cells[place] = {cell.data(), next.data() + next.size()};
            cells.erase(cells.begin() + static_cast<long>(place) + 1);
        }
    }
    return cells;
}

std::optional<GpuLogLayout> layoutFromHeader(std::string_view line) {
    const std::string lower = lowercase(trimmed(line.substr(0, 4096)));
    const std::string_view text =
        std::string_view(lower).substr(std::min(lower.find_first_not_of("# "), lower.size()));
    if (!containsAny(text, {"util", "gpu", "sm"})) {
        return std::nullopt;
    }
    GpuLogLayout layout{.separator = separatorOf(text)};
    LogCells names = splitCells(text, layout.separator);
    const bool isDmon = std::ranges::count(names, "sm") > 0;
    if (!isDmon && layout.separator == ' ') {
        layout.separator = ',';
        names = {text};
    }
    std::set<Field> fields;
    for (const std::string_view name : names) {
        // "GPU 0 util: 95" is a value with its label.
        const bool isSentence = (!parseTimestamp(name) &&
                                 (std::ranges::count(name, ' ') > 3 || containsAny(name, {": ", "="}))) ||
                                (names.size() == 1 && !name.starts_with("utilization.gpu"));
        layout.columns.push_back(isSentence ? GpuLogColumn() : namedColumn(name, isDmon));
        fields.insert(layout.columns.back().field);
    }
    numberColumns(layout);
    fields.erase(Field::Ignored);
    const GpuLogColumn* utilisation = layout.find(Field::Utilisation);
    return utilisation != nullptr && (names.size() == 1 || fields.size() > 1 || utilisation->gpu ||
                                      contains(text, "utilization.gpu"))
               ? std::optional(layout)
               : std::nullopt;
}

std::optional<GpuLogLayout> findGpuLogLayout(std::vector<std::string_view> lines) {
    std::erase_if(lines, [](std::string_view line) {
        return line.find_first_not_of(" \t,;\"") == std::string_view::npos;
    });
    std::optional<GpuLogLayout> layout;
    for (std::size_t index = 0; !layout && index < std::min<std::size_t>(lines.size(), 50); ++index) {
        layout = layoutFromHeader(lines[index]);
    }
    if (!layout && !lines.empty()) {
        layout = layoutFromRows(lines);
    }
    if (layout) {
        learnFromRows(*layout, lines);
    }
    return layout;
}

std::string_view loneTimestamp(std::string_view line) {
    constexpr std::string_view decoration = " \t-=#*[]\"";
    line.remove_prefix(std::min(line.find_first_not_of(decoration), line.size()));
    line = line.substr(0, line.find_last_not_of(decoration) + 1);
    // A comma may follow a weekday, and otherwise parts the cells of a row.
    return line.find_first_of(",;\t%|", 4) == std::string_view::npos && parseTimestamp(line) ? line : "";
}

} // namespace stepscope
