#include "core/import/gpu_log_screen.h"

#include "core/base/text.h"
#include "core/import/gpu_log_table.h"

#include <utility>

namespace stepscope {
namespace {

/// What follows the last of a terminal's escape sequences, such as `clear` writes before the date.
std::string_view afterEscapes(std::string_view line) {
    const std::size_t escape = line.rfind("\x1b[");
    if (escape == std::string_view::npos) {
        return line;
    }
    return line.substr(std::min(line.find_first_not_of("0123456789;?", escape + 2), line.size() - 1) + 1);
}

/// Empty for "N/A", "ERR!" or another quantity.
std::optional<double> screenFigure(std::string_view text, Quantity quantity) {
    const auto number = CellNumber::of(trimmed(text));
    const LogUnit unit = number ? logUnitNamed(number->unit) : LogUnit();
    const auto value = number && unit.quantity == quantity ? number->value() : std::nullopt;
    return value ? std::optional(*value * unit.size) : std::nullopt;
}

/// "55C  P0  60W / 72W" gives 60. Either figure may be "N/A".
std::optional<double> powerIn(std::string_view cell) {
    const LogCells words = splitCells(cell, ' ');
    const auto slash = std::ranges::find(words, "/");
    return slash != words.begin() && slash != words.end() ? screenFigure(*(slash - 1), Quantity::Watts)
                                                          : std::nullopt;
}

} // namespace

void GpuScreenReader::addIdentity(std::string_view card, std::string_view bus) {
    // The name is followed by the persistence mode, or by the driver model on Windows.
    const std::size_t afterIndex = std::min(card.find(' '), card.size());
    index_ = gpuNumberIn(card.substr(0, afterIndex));
    name_ = trimmed(card.substr(afterIndex, std::max(card.rfind(' '), afterIndex) - afterIndex));
    busId_ = bus;
    identityIsNew_ = true;
}

std::optional<GpuLogRow> GpuScreenReader::add(std::string_view line) {
    const bool identified = std::exchange(identityIsNew_, false);
    const std::size_t bar = line.find('|');
    if (bar == std::string_view::npos) {
        if (const std::string_view time = loneTimestamp(afterEscapes(line)); !time.empty()) {
            time_ = time;
            timeIsNew_ = true;
            afterHeading_ = true;
        }
        // A copy from a web page may have an empty line after each.
        identityIsNew_ = identified && trimmed(line).empty();
        return std::nullopt;
    }
    if (contains(line, "NVIDIA-SMI")) {
        time_.resize(std::exchange(timeIsNew_, false) ? time_.size() : 0);
        afterHeading_ = true;
        return std::nullopt;
    }
    // The tables of processes and of MIG devices have other numbers of cells.
    const LogCells cells = splitCells(line.substr(bar + 1), '|');
    if (cells.size() != 4) {
        return std::nullopt;
    }
    if (const std::string_view bus = cells[1].substr(0, cells[1].find(' ')); looksLikeBusId(bus)) {
        addIdentity(cells[0], bus);
        return std::nullopt;
    }
    if (!identified &&
        !(contains(cells[0], " / ") && containsAny(cells[2], {"Default", "E. ", "Prohibited"}))) {
        return std::nullopt;
    }
    const std::size_t slash = cells[1].find(" /");
    return GpuLogRow{.time = time_,
                     .index = identified ? index_ : std::nullopt,
                     .busId = identified ? busId_ : std::string_view(),
                     .name = identified ? name_ : std::string_view(),
                     .utilisationPercent = screenFigure(cells[2], Quantity::Percent),
                     .memoryBytes = screenFigure(cells[1], Quantity::Bytes),
                     .totalBytes = screenFigure(
                         slash != std::string_view::npos ? cells[1].substr(slash + 2) : "", Quantity::Bytes),
                     .powerWatts = powerIn(cells[0]),
                     .followsHeading = std::exchange(afterHeading_, false)};
}

} // namespace stepscope
