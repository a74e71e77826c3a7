#include "core/base/byte_stream.h"
#include "core/base/json_scanner.h"
#include "core/base/text.h"
#include "core/import/trainer_logs.h"

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

constexpr std::size_t maxLogLineBytes = std::size_t{64} << 20U;

/// One drawing of tqdm's " 50/500 [00:17<02:33,  2.94it/s]" or a notebook's "[ 50/500 00:17 < 02:33, 2.94
/// it/s".
struct BarReading {
    double done = 0;
    double total = 0;
    double elapsed = 0;
    std::optional<double> secondsPerStep;
};

class LineCursor {
public:
    explicit LineCursor(std::string_view text) : rest_(text) {}

    std::optional<double> number() {
        skip(" ");
        const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789.eE+"));
        rest_.remove_prefix(digits.size());
        return parseNumber(digits);
    }
    /// "17", "02:33" or "1:02:33".
    std::optional<double> clock() {
        auto total = number();
        while (total && rest_.starts_with(':')) {
            rest_.remove_prefix(1);
            total = *total * 60 + number().value_or(0);
        }
        return total;
    }
    void skip(std::string_view letters) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(letters), rest_.size()));
    }
    bool skipPast(char letter) {
        const std::size_t at = rest_.substr(0, 40).find(letter);
        rest_.remove_prefix(at == std::string_view::npos ? 0 : at + 1);
        return at != std::string_view::npos;
    }
    [[nodiscard]] std::string_view rest() const { return rest_; }

private:
    std::string_view rest_;
};

std::optional<BarReading> readBar(std::string_view line, std::size_t slash) {
    const std::size_t start = slash == 0 ? 0 : line.find_last_not_of("0123456789", slash - 1) + 1;
    const auto done = parseNumber(line.substr(start, slash - start));
    LineCursor cursor(line.substr(slash + 1, 120));
    const auto total = cursor.number();
    cursor.skip(" [");
    const bool timed = contains(cursor.rest().substr(0, 5), ":");
    const auto elapsed = cursor.clock();
    if (!done || !total || !elapsed || !timed || *done > *total || !cursor.skipPast(',')) {
        return std::nullopt;
    }
    BarReading bar{*done, *total, *elapsed};
    const double rate = cursor.number().value_or(0);
    cursor.skip(" ");
    const std::string_view unit = cursor.rest().substr(0, cursor.rest().find_first_of(",] "));
    if (unit == "it/s" || unit == "step/s" || unit == "steps/s" || unit == "batch/s") {
        bar.secondsPerStep = rate > 0 ? std::optional(1 / rate) : std::nullopt;
    } else if (unit == "s/it" || unit == "s/step" || unit == "s/batch") {
        bar.secondsPerStep = rate;
    } else if (unit != "Epoch") {
        return std::nullopt;
    }
    return bar;
}

class ConsoleLog {
public:
    void add(std::string_view line) {
        for (const char* key :
             {"train_runtime", "train_samples_per_second", "train_steps_per_second", "eval_runtime"}) {
            if (const std::size_t at = line.rfind(key); at != std::string_view::npos) {
                addFigure(key, line.substr(at + std::string_view(key).size()));
            }
        }
        if (const std::size_t at = line.find("global_step="); at != std::string_view::npos) {
            addFigure("global_step", line.substr(line.find('=', at)));
        }
        const std::string label =
            lowercase(line.substr(0, std::min<std::size_t>(line.find_first_of("|%"), 200)));
        if (containsAny(label, {"load", "map", "fetch", "token", "eval", "valid", "test", "predict",
                                "generating", "writing"}) &&
            contains(line, "|")) {
            return;
        }
        for (std::size_t slash = line.find('/'); slash != std::string_view::npos;
             slash = line.find('/', slash + 1)) {
            if (const auto bar = readBar(line, slash); bar && bar->done > 0 && bars_.size() < 10'000) {
                BarReading& latest = bars_[bar->total];
                latest = bar->elapsed >= latest.elapsed ? *bar : latest;
            }
        }
    }

    std::optional<Run> run() {
        // Evaluation draws bars too, but inside the training bar, which therefore ran longest.
        const auto training =
            std::ranges::max_element(bars_, {}, [](const auto& entry) { return entry.second.elapsed; });
        const bool finished = figures_.contains("train_runtime");
        if (training == bars_.end()) {
            return finished ? std::optional(runOfTrainerFigures(figures_)) : std::nullopt;
        }
        const BarReading& bar = training->second;
        const double reportedSteps = figures_["train_runtime"] * figures_["train_steps_per_second"];
        const bool barIsOfRun =
            !finished || reportedSteps == 0 ||
            std::abs(bar.total - reportedSteps) <= 0.05 * bar.total + 0.001 * figures_["train_runtime"];
        if (barIsOfRun) {
            figures_.try_emplace("global_step", finished && reportedSteps > 0 ? bar.total : bar.done);
            figures_["max_steps"] = bar.total;
        }
        Run run = runOfTrainerFigures(figures_);
        if (!finished) {
            run.facts.erase(FactName(FactKey::Framework).text);
            // The bar's clock counts whole seconds, which is too coarse early on.
            const double mean = bar.elapsed >= 20 ? bar.elapsed / bar.done
                                                  : bar.secondsPerStep.value_or(bar.elapsed / bar.done);
            if (mean > 0) {
                run.setFact(FactKey::ReportedStepSeconds, mean);
            }
            run.addNote("reported_speed",
                        "s/it comes from the last progress bar, so it includes warm-up, evaluation "
                        "and saves. The bar may count micro-batches instead of optimizer steps.");
            run.info.status = bar.done < bar.total ? RunStatus::Interrupted : RunStatus::Complete;
            run.info.statusMessage = bar.done < bar.total ? "The log ends before the run did." : "";
        }
        return run;
    }

private:
    void addFigure(const std::string& key, std::string_view after) {
        LineCursor cursor(after);
        cursor.skip("'\": =\t");
        const auto value = cursor.clock();
        // The table of metrics at the end repeats the last evaluation, as "eval_runtime = 0:00:03.10".
        if (value && key == "eval_runtime") {
            figures_[key] += after.starts_with('\'') && !figures_.contains("train_runtime") ? *value : 0;
        } else if (value && !(after.starts_with(' ') && figures_.contains(key))) {
            figures_[key] = *value;
        }
    }

    TrainerFigures figures_;
    std::map<double, BarReading> bars_; ///< The furthest reading for each total.
};

} // namespace

std::optional<Capture> readConsoleLog(const std::filesystem::path& path) {
    ConsoleLog log;
    forEachLine(path, maxLogLineBytes, [&](std::string_view line, bool) { log.add(line); });
    auto run = log.run();
    return run ? std::optional(Capture{std::move(*run)}) : std::nullopt;
}

} // namespace stepscope
