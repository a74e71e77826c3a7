#include "core/import/logs/console_lines.h"

#include "core/base/byte_stream.h"
#include "core/base/text.h"
#include "core/import/logs/step_line.h"
#include "core/import/logs/text_cursor.h"

namespace stepscope::logs {
namespace {

constexpr std::size_t maxLogLineBytes = std::size_t{64} << 20U;
constexpr std::size_t maxHeadingBytes = 100;

/// Without a terminal's colours and cursor moves. Pasting often drops the escape from tqdm's move up.
std::string withoutEscapes(std::string_view line) {
    std::string plain;
    TextCursor cursor(line);
    while (!cursor.rest().empty()) {
        plain += cursor.takeWhile([](char letter) { return letter != '\x1b' && letter != '\b'; });
        if (cursor.take("\x1b[")) {
            cursor.skip("0123456789;?");
        }
        cursor.take(cursor.rest().substr(0, 1));
    }
    while (plain.ends_with("[A")) {
        plain.resize(plain.size() - 2);
    }
    return plain;
}

/// Every `'name': 1.5`, `name=1.5` and `name = 0:02:50` of a line that Trainer has a name for.
std::optional<TrainerRecord> recordIn(std::string_view line) {
    const auto isNameLetter = [](char letter) {
        return isLetter(letter) || isDigit(letter) || letter == '_';
    };
    TrainerRecord record;
    bool found = false;
    TextCursor cursor(line);
    while (!cursor.rest().empty()) {
        cursor.takeWhile([&](char letter) { return !isNameLetter(letter); });
        const std::string_view name = cursor.takeWhile(isNameLetter);
        cursor.skip("'\": =\t");
        const double sign = cursor.take("-") ? -1 : 1;
        if (const auto value = cursor.seconds()) {
            found = record.set(name, sign * *value) || found;
        }
    }
    return found ? std::optional(record) : std::nullopt;
}

class LineReader {
public:
    void add(std::string_view line) {
        std::string plain;
        if (line.find('\x1b') != std::string_view::npos || contains(line, "\b") || line.ends_with("[A")) {
            plain = withoutEscapes(line);
            line = plain;
        }
        ++line_;
        bool drawn = false;
        forEachDrawing(line, [&](const BarDrawing& bar) {
            const std::size_t pass = bars_.add(bar, line_, heading_);
            // Trainer's bar is the one still open, beneath any evaluation that has ended.
            if (bar.done < bar.total || !openPass_ || bars_.passes[*openPass_].finished()) {
                openPass_ = pass;
            }
            heading_.clear();
            countEpochs(bar.label);
            drawn = true;
        });
        addRecord(line);
        if (!drawn && !trimmed(line).empty()) {
            heading_ = line.size() <= maxHeadingBytes ? line : "";
            countEpochs(heading_);
            epochs_.stoppedEarly = epochs_.stoppedEarly || containsAny(heading_, {"arly stop", "arly Stop"});
            addStepLine(line);
        }
    }

    ConsoleLines finish() {
        return {std::move(bars_.passes), std::move(records_), epochs_, std::move(stepLines_)};
    }

private:
    void countEpochs(std::string_view text) {
        const std::size_t at = text.find("poch");
        if (at == std::string_view::npos) {
            return;
        }
        TextCursor cursor(text.substr(at + 4));
        cursor.skip(" :[");
        const auto epoch = cursor.number();
        cursor.skip();
        const bool hasTotal = cursor.take("/") || cursor.take("of");
        cursor.skip();
        if (const auto epochs = cursor.number(); epoch && hasTotal && epoch <= epochs) {
            epochs_ = {*epoch, *epochs, epochs_.fromZero || *epoch == 0};
        }
    }

    void addStepLine(std::string_view line) {
        const auto found = stepLineIn(line);
        if (found && openPass_ && !bars_.passes[*openPass_].finished()) {
            bars_.passes[*openPass_].showsTraining = true;
        }
        if (!found || !found->timeOfDay) {
            return;
        }
        // Dates come in too many forms. A clock that goes back by more than ranks differ has passed midnight.
        constexpr double day = 86'400;
        midnight_ += midnight_ + *found->timeOfDay < latestTime_ - 60 ? day : 0;
        latestTime_ = midnight_ + *found->timeOfDay;
        stepLines_.add("loss by " + std::string(found->counter),
                       {static_cast<std::int64_t>(found->step), latestTime_, found->loss,
                        static_cast<std::int64_t>(found->total)});
    }

    void addRecord(std::string_view line) {
        const bool isLoss = contains(line, "{'loss'") && contains(line, "'epoch'");
        if (!isLoss && !containsAny(line, {"_runtime", "_per_second", "train_loss"})) {
            return;
        }
        auto record = recordIn(line);
        if (!record) {
            return;
        }
        record->line = line_;
        if (isLoss && openPass_) {
            bars_.passes[*openPass_].byTrainer = true;
        }
        if (isLoss || (contains(line, "{") && (record->runtime || record->evalSeconds))) {
            addWhole(*record);
        } else {
            addTableRow(*record);
        }
    }

    /// A notebook shows the summary twice, and every rank may print it.
    void addWhole(const TrainerRecord& record) {
        if (record.endsRun() && summary_ && repeatsSummary(record)) {
            TrainerRecord& summary = records_[*summary_];
            summary.step = summary.step ? summary.step : record.step;
            return;
        }
        summary_ = record.endsRun() ? std::optional(records_.size()) : summary_;
        records_.push_back(record);
    }

    /// The closing table has a figure a line, and mostly repeats the summary. Its evaluation came afterwards.
    void addTableRow(const TrainerRecord& row) {
        if (row.runtime) {
            addWhole({.runtime = row.runtime, .trainLoss = tableLoss_, .line = row.line});
        }
        tableLoss_ = row.trainLoss && !row.epoch ? row.trainLoss : std::nullopt;
        if (summary_) {
            TrainerRecord& summary = records_[*summary_];
            for (const auto field : {&TrainerRecord::stepsPerSecond, &TrainerRecord::samplesPerSecond}) {
                summary.*field = summary.*field ? summary.*field : row.*field;
            }
        }
    }

    [[nodiscard]] bool repeatsSummary(const TrainerRecord& record) const {
        const TrainerRecord& summary = records_[*summary_];
        const bool trainedSince = (records_.back().loss && records_.back().line > summary.line) ||
                                  (openPass_ && bars_.passes[*openPass_].firstLine > summary.line &&
                                   bars_.passes[*openPass_].last.elapsed > *record.runtime / 2);
        return !trainedSince && std::abs(*record.runtime - *summary.runtime) <= 1 + 0.02 * *summary.runtime;
    }

    BarFollower bars_;
    std::vector<TrainerRecord> records_;
    EpochCount epochs_;
    ScalarLog stepLines_;
    double midnight_ = 86'400;
    double latestTime_ = 0;
    std::size_t line_ = 0;
    std::string heading_;
    std::optional<std::size_t> openPass_;
    std::optional<std::size_t> summary_;
    std::optional<double> tableLoss_;
};

/// Visits the lines within each string of a line of JSON.
void addStrings(std::string_view json, LineReader& reader) {
    for (std::size_t quote = json.find('"'); quote != std::string_view::npos; quote = json.find('"')) {
        JsonScanner scanner(json.substr(quote));
        std::string text = unescaped(scanner.value());
        json.remove_prefix(static_cast<std::size_t>(scanner.position() - json.data()));
        std::ranges::replace(text, '\r', '\n');
        const bool isOutput = contains(text, " ");
        for (const std::string_view line : splitAt(text, '\n')) {
            if (isOutput && !line.empty()) {
                reader.add(line);
            }
        }
    }
}

} // namespace

ConsoleLines readConsoleLines(const std::filesystem::path& path) {
    const std::string start = readTextStart(path, 1);
    const char first = JsonScanner(start).peek();
    const bool inJson = (first == '{' || first == '[') &&
                        containsAny(start, {"\"cell_type\"", "\"nbformat\"", "\"stream_name\""});
    LineReader reader;
    forEachLine(path, maxLogLineBytes,
                [&](std::string_view line, bool) { inJson ? addStrings(line, reader) : reader.add(line); });
    ConsoleLines lines = reader.finish();
    lines.stepLines.path = path;
    return lines;
}

} // namespace stepscope::logs
