#include "core/import/gpu_log_csv.h"

#include "core/base/text.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace stepscope {
namespace {

constexpr double mebibyte = 1 << 20;

std::optional<std::int64_t> bitMask(std::string_view cell) {
    std::int64_t mask = 0;
    const bool valid =
        cell.starts_with("0x") &&
        std::from_chars(cell.data() + 2, cell.data() + cell.size(), mask, 16).ec == std::errc();
    return valid ? std::optional(mask) : std::nullopt;
}

bool hasDigit(std::string_view text) {
    return std::ranges::any_of(text, [](char letter) { return letter >= '0' && letter <= '9'; });
}

/// One GPU's cells in a line.
struct CsvRowView {
    const GpuLogLayout& layout;
    const LogCells& cells;
    std::optional<int> gpu;

    [[nodiscard]] std::string_view text(GpuLogField field) const {
        const GpuLogColumn* column = layout.find(field, gpu);
        return column != nullptr ? cells[static_cast<std::size_t>(column - layout.columns.data())] : "";
    }

    /// Empty for "[N/A]" and its like.
    [[nodiscard]] std::string_view label(GpuLogField field) const {
        const std::string_view cell = text(field);
        return cell.starts_with('[') || cell == "N/A" ? "" : cell;
    }

    /// In the cell's unit, else the header's, else nvidia-smi's, which is `usualSize`. Empty where the
    /// cell's unit is another quantity's.
    [[nodiscard]] std::optional<double> figure(GpuLogField field, Quantity quantity,
                                               double usualSize = 1) const {
        const auto number = CellNumber::of(text(field));
        if (!number) {
            return std::nullopt;
        }
        const GpuLogColumn& column = *layout.find(field, gpu);
        const LogUnit own = logUnitNamed(number->unit);
        if (own.quantity != quantity && own.quantity != Quantity::None) {
            return std::nullopt;
        }
        const LogUnit stated = own.quantity == quantity ? own : column.unit;
        const double size = stated.quantity == quantity ? stated.size : usualSize;
        const bool isWhole =
            !column.hasDecimals && ((quantity == Quantity::Bytes && size <= mebibyte) ||
                                    (quantity == Quantity::Megahertz && size == 1) || size < 1);
        const auto value = number->value(isWhole);
        // Without a unit, 29.3 is more likely gigabytes or a percentage than MiB.
        const bool unitUnknown =
            quantity == Quantity::Bytes && stated.quantity != quantity && column.hasDecimals && value < 200;
        return value && !unitUnknown ? std::optional(*value * size) : std::nullopt;
    }
};

} // namespace

GpuCsvReader::GpuCsvReader(GpuLogLayout layout, GpuLogRows& rows) : rows_(rows) {
    useLayout(std::move(layout));
}

void GpuCsvReader::useLayout(GpuLogLayout layout) {
    layout_ = std::move(layout);
    gpus_.clear();
    for (const GpuLogColumn& column : layout_.columns) {
        if (column.field == GpuLogField::Utilisation && std::ranges::count(gpus_, column.gpu) == 0) {
            gpus_.push_back(column.gpu);
        }
    }
}

/// A header, a comment, a rule or a date between samples.
bool GpuCsvReader::addHeading(std::string_view line) {
    const bool isWords = (!hasDigit(line) && !contains(line, "N/A")) || trimmed(line).starts_with('#');
    if (const std::string_view time = loneTimestamp(line); !time.empty()) {
        loneTime_ = time;
        return true;
    }
    auto layout = isWords || containsAny(lowercase(line), {"util", "usage", "load", "gpu0"})
                      ? layoutFromHeader(line)
                      : std::nullopt;
    if (!layout) {
        return isWords;
    }
    const bool isKnown =
        std::ranges::equal(layout->columns, layout_.columns, [](const auto& one, const auto& other) {
            return one.name == other.name || one.field == other.field;
        });
    if (!isKnown) {
        useLayout(std::move(*layout));
    }
    return true;
}

void GpuCsvReader::add(std::string_view line, bool isWhole) {
    if (line.find_first_not_of(" \t,;\"") == std::string_view::npos) {
        return;
    }
    if (addHeading(line)) {
        // Where rows have times of their own, those tell better which belong together.
        afterHeading_ = !layout_.has(GpuLogField::Time) && !layout_.has(GpuLogField::Elapsed);
        return;
    }
    const LogCells cells = layout_.cellsOf(line);
    // Without a line break, a last cell that is shorter than any before it was cut.
    if (cells.size() < layout_.columns.size() ||
        (!isWhole && cells.back().size() < shortestLastCell_.value_or(1))) {
        rows_.skip();
        return;
    }
    shortestLastCell_ = std::min(shortestLastCell_.value_or(line.size()), cells.back().size());
    for (const std::optional<int> gpu : gpus_) {
        if (!addRow(cells, gpu)) {
            rows_.skip();
        }
    }
}

bool GpuCsvReader::addRow(const LogCells& cells, std::optional<int> gpu) {
    using enum GpuLogField;
    const CsvRowView view{layout_, cells, gpu};
    const auto utilisation = view.figure(Utilisation, Quantity::Percent);
    if (!utilisation && hasDigit(view.text(Utilisation))) {
        return false;
    }
    const std::string dated = std::string(view.text(Date)).append(" ").append(view.text(Time));
    const bool hasOwnTime = layout_.has(Time) || (layout_.has(Date) && !layout_.has(Elapsed));
    const auto index = gpu ? gpu : gpuNumberIn(view.text(Index));
    // A column "gpu" may hold the name or the UUID.
    const std::string_view other = index ? "" : view.label(Index);
    const bool otherIsId = other.starts_with("GPU-") || looksLikeBusId(other);
    rows_.add({.time = hasOwnTime ? trimmed(dated) : loneTime_,
               .elapsedSeconds = hasOwnTime ? std::nullopt : view.figure(Elapsed, Quantity::Seconds),
               .index = index,
               .uuid = view.label(Uuid),
               .busId = otherIsId ? other : view.label(BusId),
               .serial = view.label(Serial),
               .host = view.label(Host),
               .name = layout_.has(Name) || otherIsId ? view.label(Name) : other,
               .utilisationPercent = utilisation,
               .memoryBytes = view.figure(Memory, Quantity::Bytes, mebibyte),
               .totalBytes = view.figure(MemoryTotal, Quantity::Bytes, mebibyte),
               .powerWatts = view.figure(Power, Quantity::Watts),
               .smClockMhz = view.figure(SmClock, Quantity::Megahertz),
               .memoryClockMhz = view.figure(MemoryClock, Quantity::Megahertz),
               .throttleReasons = bitMask(view.text(Throttle)),
               .followsHeading = std::exchange(afterHeading_, false)});
    return true;
}

} // namespace stepscope
