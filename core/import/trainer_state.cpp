#include "core/base/byte_stream.h"
#include "core/base/json_scanner.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/import/trainer_logs.h"

#include <cmath>

namespace stepscope {
namespace {

constexpr std::size_t maxTrainerStateBytes = std::size_t{256} << 20U;

double figureOr(const TrainerFigures& figures, std::string_view key, double fallback = 0) {
    const auto found = figures.find(key);
    return found != figures.end() && found->second > 0 && found->second < 1e15 ? found->second : fallback;
}

/// Later records override earlier ones, but evaluation times add up.
void addFigure(TrainerFigures& figures, std::string_view key, std::string_view text) {
    if (const auto number = parseNumber(text); number && (figures.size() < 1000 || figures.contains(key))) {
        if (key.starts_with("eval") && key.ends_with("_runtime")) {
            figures["eval_runtime"] += *number;
        } else {
            figures[std::string(key)] = *number;
        }
    }
}

} // namespace

bool looksLikeTrainerState(std::string_view start) {
    return JsonScanner(start).peek() == '{' && !contains(start, "\"traceEvents\"") &&
           (contains(start, "\"log_history\"") ||
            (contains(start, "\"train_runtime\"") && trimmed(start).ends_with('}')));
}

Run runOfTrainerFigures(const TrainerFigures& figures) {
    Run run;
    run.setFact(FactKey::Framework, std::string("trainer"));
    const double runtime = figureOr(figures, "train_runtime");
    const double steps = figureOr(
        figures, "global_step",
        figureOr(figures, "step", std::round(runtime * figureOr(figures, "train_steps_per_second"))));
    run.setFact(FactKey::ReportedSteps, std::int64_t{std::llround(steps)});
    if (const double planned = figureOr(figures, "max_steps"); planned > 0) {
        run.setFact(FactKey::PlannedSteps, std::int64_t{std::llround(planned)});
    }
    if (const double batch = figureOr(figures, "train_batch_size"); batch > 0) {
        run.observeIfUnknown(SettingKey::BatchSize, std::int64_t{std::llround(batch)});
    }
    if (const double evaluation = figureOr(figures, "eval_runtime"); evaluation > 0) {
        run.setFact(FactKey::ReportedEvalSeconds, evaluation);
    }
    if (runtime > 0 && steps > 0) {
        run.setFact(FactKey::ReportedStepSeconds, runtime / steps);
        if (const double rate = figureOr(figures, "train_samples_per_second"); rate > 0) {
            run.setFact(FactKey::ReportedSamplesPerSecond, rate);
        }
        if (const double tokens = figureOr(figures, "num_input_tokens_seen"); tokens > 0) {
            // Trainer may count padding here, so these are not compared as real tokens.
            run.setFact(FactKey::ReportedInputTokensPerSecond, tokens / runtime);
        }
        run.addNote("reported_speed",
                    "s/it is train_runtime over the steps, so it includes warm-up, evaluation and "
                    "saves, and is too low if the run was resumed from a checkpoint.");
    }
    run.addNote("log_limits",
                "Trainer's logs hold no single step's time, and no phases, device, precision or kernels. "
                "stepscope record --steps 30 -- python YOUR_SCRIPT measures them.");
    return run;
}

Capture readTrainerState(const std::filesystem::path& path) {
    const std::string text = readTextStart(path, maxTrainerStateBytes);
    if (text.size() >= maxTrainerStateBytes) {
        failOn(path, "is larger than " + formatBytes(maxTrainerStateBytes) + ", which no trainer state is");
    }
    TrainerFigures figures;
    JsonScanner json(text);
    json.forEachMember([&](std::string_view key) {
        if (key != "log_history") {
            addFigure(figures, key, json.value());
            return;
        }
        json.forEachElement([&] {
            json.forEachMember([&](std::string_view field) { addFigure(figures, field, json.value()); });
        });
    });
    if (!figures.contains("global_step") && !figures.contains("step") &&
        !figures.contains("train_steps_per_second")) {
        failOn(path, json.failed() ? "is cut short or malformed before its first step"
                                   : "is a trainer state with no steps in it");
    }
    Run run = runOfTrainerFigures(figures);
    if (json.failed()) {
        run.addNote("cut_short",
                    path.filename().string() + " is cut short or malformed. What came before was read.");
    }
    if (!run.factNumber(FactKey::ReportedStepSeconds)) {
        run.addNote("no_runtime",
                    "This state has no train_runtime, as a checkpoint's never has, so its speed is "
                    "unknown. The console log's progress bar shows it.");
    }
    return {std::move(run)};
}

} // namespace stepscope
