#include "core/base/byte_stream.h"
#include "core/base/json_scanner.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/import/logs/trainer_records.h"
#include "core/import/training_logs.h"

#include <cmath>

namespace stepscope {
namespace {

constexpr std::size_t maxTrainerStateBytes = std::size_t{256} << 20U;

struct TrainerState {
    std::vector<logs::TrainerRecord> history;
    logs::TrainerRecord top; ///< all_results.json and train_results.json have a summary there.
    double maxSteps = 0;
    double batch = 0;
    std::int64_t nonFiniteLosses = 0; ///< In a row, at the end.
};

void readHistory(JsonScanner& json, TrainerState& state) {
    json.forEachElement([&] {
        logs::TrainerRecord record;
        json.forEachMember([&](std::string_view key) {
            const std::string_view text = json.value();
            if (const auto number = parseNumber(text)) {
                record.set(key, *number);
            }
            if (key == "loss") {
                state.nonFiniteLosses =
                    containsAny(text, {"NaN", "Infinity"}) ? state.nonFiniteLosses + 1 : 0;
            }
        });
        // A summary that is cut in two would be misread.
        if (!json.failed() && (record.step || record.runtime)) {
            state.history.push_back(record);
        }
    });
}

/// A pasted state may come after a comment or a Markdown fence.
std::string_view fromFirstBrace(std::string_view text) {
    const std::size_t brace = text.substr(0, 300).find("\n{");
    const bool pasted = JsonScanner(text).peek() != '{' && brace != std::string_view::npos &&
                        contains(text.substr(0, 4096), "\"log_history\"");
    return text.substr(pasted ? brace : 0);
}

TrainerState readState(JsonScanner& json) {
    TrainerState state;
    json.forEachMember([&](std::string_view key) {
        if (key == "log_history") {
            readHistory(json, state);
        } else if (const auto number = parseNumber(json.value()); number && *number >= 0 && *number < 1e15) {
            state.maxSteps = key == "max_steps" ? *number : state.maxSteps;
            state.batch = key == "train_batch_size" ? *number : state.batch;
            // W&B's summary file has the same figures under "train/".
            state.top.set(key.starts_with("train/") ? key.substr(6) : key, *number);
        }
    });
    return state;
}

} // namespace

bool looksLikeTrainerState(std::string_view start) {
    JsonScanner json(fromFirstBrace(start));
    if (json.peek() != '{' || contains(start, "\"traceEvents\"")) {
        return false;
    }
    bool found = false;
    json.forEachMember([&](std::string_view key) {
        found = found || key == "log_history" || key == "train_runtime" || key == "train/train_runtime";
        json.value();
    });
    return found;
}

Capture readTrainerState(const std::filesystem::path& path) {
    const std::string text = readTextStart(path, maxTrainerStateBytes);
    if (text.size() >= maxTrainerStateBytes) {
        failOn(path, "is larger than " + formatBytes(maxTrainerStateBytes) + ", which no trainer state is");
    }
    JsonScanner json(fromFirstBrace(text));
    TrainerState state = readState(json);
    if (state.top.runtime) {
        state.top.loss.reset();
        state.history.push_back(state.top);
    }
    const double lastStep =
        state.top.step.value_or(state.history.empty() ? 0 : state.history.back().step.value_or(0));
    if (lastStep == 0 && !state.top.stepsPerSecond) {
        failOn(path, json.failed() ? "is cut short or malformed before its first step"
                                   : "is a trainer state with no steps in it");
    }
    Run run = logs::runOfRecords(std::move(state.history), lastStep, state.maxSteps);
    if (state.nonFiniteLosses > 0) {
        run.setFact(FactKey::NonFiniteLossSteps, state.nonFiniteLosses);
    }
    if (state.batch >= 1) {
        run.observeIfUnknown(SettingKey::BatchSize, std::int64_t{std::llround(state.batch)});
    }
    if (json.failed()) {
        run.addNote("cut_short",
                    path.filename().string() + " is cut short or malformed. What came before was read.");
    }
    return {std::move(run)};
}

} // namespace stepscope
