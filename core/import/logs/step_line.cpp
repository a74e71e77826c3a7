#include "core/import/logs/step_line.h"

#include "core/base/text.h"
#include "core/import/logs/text_cursor.h"
#include "core/import/logs/wording.h"

#include <array>
#include <cmath>

namespace stepscope::logs {
namespace {

constexpr std::size_t maxStepLineBytes = 1000, maxStampEnd = 80;

/// The names of counters, in the order of preference, and what each counts. "Epoch: [2][50/7330]" has none.
constexpr auto counters = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"global_step", "step"},
    {"global step", "step"},
    {"num_updates", "step"},
    {"step", "step"},
    {"iteration", "iteration"},
    {"iter(train)", "iteration"},
    {"iter", "iteration"},
    {"batch", "batch"},
    {"][", "batch"},
    {"] [", "batch"},
});

/// The first "HH:MM:SS", unless it is a duration.
std::optional<double> stampIn(std::string_view start) {
    for (std::size_t at = start.find(':', 2); at != std::string_view::npos; at = start.find(':', at + 1)) {
        const std::string_view clock = start.substr(at - 2, 8);
        if (clock.size() == 8 && clock[5] == ':' && std::ranges::count_if(clock, isDigit) == 6) {
            TextCursor cursor(start.substr(at - 2));
            const auto time = cursor.seconds();
            const bool hasMilliseconds =
                cursor.take(",") && cursor.rest().find_first_not_of("0123456789") == 3;
            const bool isDuration = containsAny(start.substr(0, at), {"eta", "remain", "left", "<"});
            return time && *time < 86'400 && !isDuration
                       ? std::optional(*time + (hasMilliseconds ? cursor.number().value_or(0) / 1000 : 0))
                       : std::nullopt;
        }
    }
    return std::nullopt;
}

/// "100", "1,200/5,000" or "[ 100 / 500]", but not the "0.5" or "35ms" of a time a step.
bool readCount(std::string_view text, StepLine& found) {
    TextCursor cursor(text);
    const auto whole = [&]() -> std::optional<double> {
        auto value = cursor.number();
        while (value && *value < 1e10 && cursor.rest().starts_with(',') &&
               std::min(cursor.rest().find_first_not_of("0123456789", 1), cursor.rest().size()) == 4) {
            cursor.take(",");
            value = *value * 1000 + cursor.number().value_or(0);
        }
        return value && *value == std::floor(*value) && cursor.word().empty() ? value : std::nullopt;
    };
    cursor.skip("'\": =[#\t");
    const auto step = whole();
    cursor.skip();
    const bool hasTotal = cursor.take("/") || cursor.take("of ");
    cursor.skip();
    found.step = step.value_or(0);
    found.total = hasTotal ? whole().value_or(0) : 0;
    return step.has_value();
}

} // namespace

std::optional<StepLine> stepLineIn(std::string_view line) {
    line = line.substr(0, maxStepLineBytes);
    if (!containsAny(line, {"loss", "Loss", "LOSS"})) {
        return std::nullopt;
    }
    const std::string text = lowercase(line);
    for (const auto& [name, counter] : counters) {
        for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + 1)) {
            StepLine found{.counter = counter};
            const bool isWord =
                !isLetter(name[0]) || at == 0 || !(isLetter(text[at - 1]) || text[at - 1] == '_');
            if (!isWord || !readCount(std::string_view(text).substr(at + name.size()), found) ||
                (!isLetter(name[0]) && found.total == 0)) {
                continue;
            }
            if (wordingOf(line).evaluation) {
                return std::nullopt;
            }
            found.timeOfDay = stampIn(std::string_view(text).substr(0, std::min(at, maxStampEnd)));
            TextCursor loss(std::string_view(text).substr(text.find("loss") + 4));
            loss.skip("'\": =\t");
            found.loss = loss.number();
            return found;
        }
    }
    return std::nullopt;
}

} // namespace stepscope::logs
