#include "core/import/logs/bar_drawing.h"

#include "core/base/text.h"
#include "core/import/logs/text_cursor.h"

namespace stepscope::logs {
namespace {

/// How far a bar reaches to either side of its count.
constexpr std::size_t reach = 1000;

/// With tqdm's unit_scale, 1200 is "1.20k".
std::optional<double> scaledNumber(TextCursor& cursor) {
    auto value = cursor.number();
    double scale = 1;
    for (const std::string_view prefix : {"k", "M", "G"}) {
        scale *= 1000;
        if (value && cursor.take(prefix)) {
            return *value * scale;
        }
    }
    return value;
}

std::optional<double> clockTime(TextCursor& cursor) {
    TextCursor ahead = cursor;
    const bool isClock = ahead.number() && (ahead.take(":") || ahead.take(" day"));
    return isClock ? cursor.seconds() : std::nullopt;
}

/// "2.94it/s", "2.00 s/iter", "?it/s" or "200ms/step".
bool readRate(TextCursor& cursor, BarDrawing& bar) {
    TextCursor ahead = cursor;
    ahead.skip();
    const auto value = scaledNumber(ahead);
    if (!value && !ahead.take("?")) {
        return false;
    }
    ahead.skip();
    const std::string_view above = ahead.word();
    if (!ahead.take("/")) {
        return false;
    }
    ahead.skip();
    const std::string_view below = ahead.word();
    const bool perSecond = below == "s";
    if (!perSecond && above != "s" && above != "ms" && above != "us") {
        return false;
    }
    bar.unit = perSecond ? above : below;
    if (value > 1e-9) {
        bar.pace = perSecond ? 1 / *value : *value / (above == "s" ? 1 : (above == "ms" ? 1e3 : 1e6));
    }
    cursor = ahead;
    return true;
}

/// tqdm's "[00:17<02:33, 2.94it/s", a notebook's "00:17 < 02:33, 2.94 it/s" or "16:40, Epoch 1/1", and rich's
/// "0:00:17 • 0:02:33 2.94it/s". The time alone would not tell a bar from a date.
bool readClockFirst(TextCursor& cursor, BarDrawing& bar) {
    const bool bracket = cursor.take("[");
    cursor.skip();
    const auto elapsed = clockTime(cursor);
    if (!elapsed || (bar.total == 0 && !bracket)) {
        return false;
    }
    bar.elapsed = *elapsed;
    cursor.skip();
    const bool remaining = cursor.take("<") || cursor.take("&lt;") || cursor.take("•");
    if (remaining) {
        cursor.skip();
        clockTime(cursor);
        cursor.skip("?-: ");
        cursor.take("•");
    }
    cursor.skip(", ");
    return readRate(cursor, bar) || remaining || cursor.rest().starts_with("Epoch ");
}

/// Ultralytics' "2.1it/s 3.8s" or "1.2s/it 2:05<1:10".
bool readRateFirst(TextCursor& cursor, BarDrawing& bar) {
    if (!readRate(cursor, bar)) {
        return false;
    }
    cursor.skip();
    const auto clock = clockTime(cursor);
    const auto elapsed = clock ? clock : cursor.number();
    bar.elapsed = elapsed.value_or(0);
    return clock || (elapsed && cursor.take("s"));
}

/// "[=====] - 20s 200ms/step", "━━━━ 20s 200ms/step" or "- 20s - 200ms/step". Until the end, the time drawn
/// is the time left.
bool readKeras(TextCursor& cursor, BarDrawing& bar) {
    const std::string_view graphic =
        cursor.takeWhile([](char letter) { return !isDigit(letter) && !isLetter(letter); });
    if (!containsAny(graphic, {"] - ", "━"}) && graphic != "- ") {
        return false;
    }
    const bool estimate = cursor.take("ETA: ");
    const auto clock = clockTime(cursor);
    const auto time = clock ? clock : cursor.number();
    if (!time || !(clock || cursor.take("s"))) {
        return false;
    }
    cursor.skip("- ");
    const bool rated = readRate(cursor, bar);
    // Downloads and predictions draw the same bar, but with no loss.
    if (!contains(cursor.rest(), "loss")) {
        return false;
    }
    if (bar.done == bar.total) {
        bar.elapsed = bar.pace ? std::max(0.0, *time - 0.5) : *time; // Keras rounds, where others cut.
        return true;
    }
    bar.elapsed = bar.done * bar.pace.value_or(*time / (bar.total - bar.done));
    bar.timed = false;
    return rated || estimate;
}

std::optional<BarDrawing> readFromCount(TextCursor& cursor) {
    BarDrawing bar{.done = scaledNumber(cursor).value_or(-1)};
    if (bar.done < 0 || bar.done > 1e13) {
        return std::nullopt;
    }
    if (!cursor.take("/")) {
        cursor.skip();
        const bool hasUnit = !cursor.word().empty() && cursor.take(" ");
        return hasUnit && readClockFirst(cursor, bar) ? std::optional(bar) : std::nullopt;
    }
    if (!cursor.take("?")) {
        bar.total = scaledNumber(cursor).value_or(-1);
        if (bar.done > bar.total || bar.total > 1e13) {
            return std::nullopt;
        }
    }
    cursor.skip();
    for (const auto read : {readClockFirst, readRateFirst, readKeras}) {
        TextCursor ahead = cursor;
        if (BarDrawing found = bar; (bar.total > 0 || read == readClockFirst) && read(ahead, found)) {
            cursor = ahead;
            return found;
        }
    }
    return std::nullopt;
}

/// What stands before the percentage and the graphic.
std::string_view labelIn(std::string_view before) {
    const std::size_t percent = before.rfind('%');
    if (percent != std::string_view::npos && (before.substr(percent).starts_with("%|") ||
                                              std::ranges::none_of(before.substr(percent), isLetter))) {
        before = before.substr(0, percent);
        before = before.substr(0, before.find_last_not_of("0123456789.") + 1);
    }
    for (const std::string_view graphic : {"━", "╺", "╸", "█"}) {
        before = before.substr(0, before.find(graphic));
    }
    return trimmed(before.substr(0, before.find_last_not_of(" :|[") + 1));
}

} // namespace

void forEachDrawing(std::string_view line, const std::function<void(const BarDrawing&)>& visit) {
    std::size_t labelStart = 0;
    for (std::size_t at = 0; at < line.size(); ++at) {
        const char before = at == 0 ? ' ' : line[at - 1];
        if (!isDigit(line[at]) || isDigit(before) || isLetter(before) || before == '.' || before == '/') {
            continue;
        }
        TextCursor cursor(line.substr(at, reach));
        auto bar = readFromCount(cursor);
        if (!bar || bar->elapsed > 1e9) {
            continue;
        }
        labelStart = std::max(labelStart, at - std::min(at, reach));
        bar->label = labelIn(line.substr(labelStart, at - labelStart));
        bar->postfix = cursor.takeWhile([](char letter) { return letter != ']' && letter != '|'; });
        cursor.take("]");
        visit(*bar);
        labelStart = static_cast<std::size_t>(cursor.rest().data() - line.data());
        at = labelStart - 1;
    }
}

} // namespace stepscope::logs
