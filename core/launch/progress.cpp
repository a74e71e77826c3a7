#include "core/launch/progress.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/journal/journal_writer.h"

#include <cmath>
#include <deque>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

namespace stepscope {
namespace {

constexpr std::size_t maxReadings = 20;

/// Avoids parsing: most lines are steps, of which only the last matters, and training needs the CPU.
std::string_view journalLineType(std::string_view line) {
    constexpr std::string_view key = "\"type\"";
    const std::size_t at = line.find(key);
    const std::size_t start = at == std::string_view::npos ? at : line.find('"', at + key.size());
    return start == std::string_view::npos ? ""
                                           : line.substr(start + 1, line.find('"', start + 1) - start - 1);
}

std::optional<double> numberIn(const nlohmann::json& value) {
    return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

std::optional<std::int64_t> wholeCountIn(const nlohmann::json& value) {
    const auto number = numberIn(value);
    return number && *number >= 0 && *number < 1e15 ? std::optional(std::llround(*number)) : std::nullopt;
}

} // namespace

std::string describe(const Progress& progress) {
    if (!progress.stage.empty() || progress.stepsDone == 0) {
        return progress.stage.empty() ? "Starting" : progress.stage;
    }
    std::string text = "Step " + formatCount(progress.stepsDone);
    if (progress.totalSteps) {
        text += " of " + formatCount(*progress.totalSteps);
    }
    if (progress.secondsPerStep) {
        text += ", " + formatDuration(*progress.secondsPerStep) + " a step";
    }
    if (progress.secondsLeft.value_or(0) > 0) {
        text += ", " + formatDuration(*progress.secondsLeft) + " left";
    }
    return text;
}

struct ProgressReader::State {
    struct Reading {
        std::int64_t steps;
        double time;
    };

    std::filesystem::path folder;
    std::map<std::filesystem::path, std::streamoff> offsets;
    Progress progress;
    double latestTime = 0; ///< Of a stage or a step: several journals have them, and are read in any order.
    std::deque<Reading> readings;
    bool onDeviceClock = false;
    std::map<std::string, std::int64_t> limits;
    std::set<std::string> factKeys;
    std::map<std::string, std::string> notes;
    std::string failure;

    /// The host can run ahead of the GPU, so its step ends are ignored once the GPU's arrive.
    void takeStep(nlohmann::json& step) {
        const std::int64_t done = wholeCountIn(step["index"]).value_or(-1) + 1;
        const auto deviceEnd = numberIn(step["device_end"]);
        if (deviceEnd && !std::exchange(onDeviceClock, true)) {
            readings.clear();
            progress.stepsDone = 0;
        }
        if (done <= progress.stepsDone || (onDeviceClock && !deviceEnd)) {
            return;
        }
        const double end = deviceEnd.value_or(step.value("end", 0.0));
        progress.stepsDone = done;
        takeStage("", end);
        if (!readings.empty() || !deviceEnd) {
            const Reading from =
                readings.empty() ? Reading{done - 1, step.value("start", 0.0)} : readings.front();
            progress.secondsPerStep = (end - from.time) / 1e9 / static_cast<double>(done - from.steps);
        } else {
            progress.secondsPerStep.reset();
        }
        readings.push_back({done, end});
        if (readings.size() > maxReadings) {
            readings.pop_front();
        }
    }

    void takeStage(const std::string& text, double time) {
        if (time >= latestTime) {
            latestTime = time;
            progress.stage = text;
        }
    }

    void takeFact(const std::string& key, const nlohmann::json& value) {
        factKeys.insert(key);
        if ((key == "planned_steps" || key == "step_limit") && wholeCountIn(value).value_or(0) > 0) {
            limits[key] = *wholeCountIn(value);
            progress.totalSteps = std::min(limits.begin()->second, limits.rbegin()->second);
        }
    }

    void takeRecord(nlohmann::json record) {
        const std::string type = record.value("type", "");
        if (type == "step" || type == "step_update") {
            takeStep(record);
            progress.loss = record["loss"].is_number() ? numberIn(record["loss"]) : progress.loss;
        } else if (type == "stage") {
            takeStage(record.value("text", ""), numberIn(record["time"]).value_or(latestTime));
        } else if (type == "fact") {
            takeFact(record.value("key", ""), record["value"]);
        } else if (type == "note") {
            notes[record.value("code", "")] = record.value("text", "");
        } else if (type == "end" && record["status"] == "failed" && failure.empty()) {
            failure = record.value("message", "");
        }
    }

    void takeLine(std::string_view line) {
        try {
            takeRecord(nlohmann::json::parse(validUtf8(line)));
        } catch (const nlohmann::json::exception&) {
            return; // Ingest counts and reports malformed lines.
        }
    }

    void readNewLines(const std::filesystem::path& journal) {
        std::streamoff& offset = offsets[journal];
        std::ifstream file(journal, std::ios::binary);
        file.seekg(offset);
        std::map<std::string, std::string, std::less<>> latest{{"step", ""}, {"step_update", ""}};
        for (std::string line; std::getline(file, line) && !file.eof();) {
            offset += static_cast<std::streamoff>(line.size()) + 1;
            if (const auto kept = latest.find(journalLineType(line)); kept != latest.end()) {
                kept->second.swap(line);
            } else {
                takeLine(line);
            }
        }
        for (const auto& [type, line] : latest) {
            if (!line.empty()) {
                takeLine(line);
            }
        }
    }
};

ProgressReader::ProgressReader(std::filesystem::path journalFolder) : state_(std::make_unique<State>()) {
    state_->folder = std::move(journalFolder);
}

ProgressReader::~ProgressReader() = default;

Progress ProgressReader::poll() {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(state_->folder, error), end; !error && entry != end;
         entry.increment(error)) {
        const std::string name = entry->path().filename();
        if (name.ends_with(journalExtension) && !name.starts_with("sampler-")) {
            state_->readNewLines(entry->path());
        }
    }
    Progress& progress = state_->progress;
    if (progress.totalSteps && progress.secondsPerStep) {
        const std::int64_t stepsLeft = std::max<std::int64_t>(0, *progress.totalSteps - progress.stepsDone);
        progress.secondsLeft = static_cast<double>(stepsLeft) * *progress.secondsPerStep;
    }
    return progress;
}

const std::string& ProgressReader::failureMessage() const {
    return state_->failure;
}

bool ProgressReader::sawFact(const FactName& name) const {
    return state_->factKeys.contains(name.text);
}

std::string ProgressReader::note(const std::string& code) const {
    const auto found = state_->notes.find(code);
    return found != state_->notes.end() ? found->second : "";
}

} // namespace stepscope
