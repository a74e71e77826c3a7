#include "app/cli/progress_line.h"
#include "app/cli/spec_options.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/jobs/finetune/spec_file.h"
#include "core/jobs/sweep.h"
#include "core/report/json.h"
#include "core/report/text_layout.h"

#include <fmt/format.h>
#include <set>

namespace stepscope::cli {
namespace {

struct SweepOptions {
    SpecOptions spec;
    std::vector<std::string> axes;
    std::int64_t repeats = SweepPlan().repeats;
    std::string name;
    std::string folder;
    bool json = false;
};

Json sweepJson(const SweepResults& results) {
    Json rows = Json::array();
    for (const SweepRow& row : results.rows) {
        rows.push_back({{"label", row.variant.label},
                        {"status", keyOf(row.status)},
                        {"message", row.message},
                        {"baseline", row.isBaseline},
                        {"mean_s", orNull(row.secondsPerStep)},
                        {"rate_per_s", orNull(row.rate)},
                        {"rates_per_s", row.rates},
                        {"peak_memory_bytes", orNull(row.peakMemoryBytes)},
                        {"speedup", orNull(row.speedup)},
                        {"speedup_ci95", rangeJson(row.speedupCi)},
                        {"verdict", row.rate && !row.isBaseline ? Json(keyOf(row.verdict)) : Json()},
                        {"loss_tracks", orNull(row.lossTracks)},
                        {"runs", row.runs},
                        {"spec", Json::parse(validUtf8(specToText(row.variant.spec)))}});
    }
    return {{"name", results.name},
            {"basis", keyOf(results.basis)},
            {"summary", results.summary},
            {"variants", rows}};
}

TextRow describeSweepRow(const SweepRow& row, double bestRate) {
    constexpr double maxBarLength = 20;
    if (!row.rate) {
        return {row.variant.label, "", "", "", "", std::string(labelOf(row.status))};
    }
    std::string verdict = row.isBaseline ? "Baseline" : formatSpeedup(*row.speedup);
    if (row.speedupCi) {
        verdict += " (" + formatSpeedup(*row.speedupCi) + ")";
        verdict += row.verdict == Verdict::NoClearDifference ? ", no clear difference" : "";
    }
    verdict += row.lossTracks == false ? "; the loss differs" : "";
    if (row.variant.largestBatch) {
        verdict += fmt::format("; batch {}", row.variant.spec.batch);
    }
    if (row.status != VariantStatus::Complete) {
        verdict += "; " + lowercase(labelOf(row.status));
    }
    return {row.variant.label,
            formatDuration(*row.secondsPerStep),
            row.peakMemoryBytes ? formatBytes(static_cast<double>(*row.peakMemoryBytes)) : "",
            formatNumber(*row.rate),
            std::string(std::lround(maxBarLength * *row.rate / bestRate), '#'),
            verdict};
}

std::string describeSweep(const SweepResults& results) {
    std::vector<TextRow> rows{{"Variant", "Step", "Memory",
                               capitalised(fmt::format("{}s/s", labelOf(results.basis))), "",
                               "Speed-up (95% interval)"}};
    for (const SweepRow& row : results.rows) {
        rows.push_back(describeSweepRow(row, results.rows.front().rate.value_or(1)));
    }
    return wrapped("", results.summary) + "\n" + tabulated(rows, "lrrrll");
}

SweepPlan planFrom(const SweepOptions& options) {
    SweepPlan plan{.base = options.spec.spec(), .repeats = options.repeats, .name = options.name};
    for (const std::string& text : options.axes) {
        const SweepAxis& axis = plan.axes.emplace_back(parseSweepAxis(text));
        if (options.spec.given(axis.flag)) {
            throw UsageError(axis.flag + " is both set and varied. Leave one of them out.");
        }
    }
    if (options.spec.wantsLargestBatch()) {
        plan.axes.push_back({"--batch", {"max"}});
    }
    return plan;
}

int runSweepCommand(const SweepOptions& options) {
    const Library library = options.folder.empty() ? Library::standard() : Library(options.folder);
    SweepPlan plan = planFrom(options);
    std::set<std::string> warnings;
    for (const SweepVariant& variant : sweepVariants(plan)) {
        for (const std::string& warning : finetuneWarnings(variant.spec)) {
            if (warnings.insert(warning).second) {
                fmt::print(stderr, "Warning: {}\n", warning);
            }
        }
    }
    if (plan.name.empty()) {
        plan.name = defaultSweepName(plan, library);
    }
    ProgressLine line;
    const auto report = [&line](const std::string& text) {
        line.clear();
        fmt::print(stderr, "{}\n", printable(text));
    };
    const SweepOutcome outcome =
        runSweep(plan, library, report, [&line](const Progress& progress) { line.show(progress); });
    line.clear();
    if (options.json) {
        printJson(sweepJson(outcome.results));
    } else {
        printText(describeSweep(outcome.results));
    }
    if (outcome.cancelled) {
        report("Cancelled. The same command resumes this sweep.");
        return cancelledExitStatus;
    }
    return std::ranges::count(outcome.results.rows, VariantStatus::Failed, &SweepRow::status) > 0 ? Failed
                                                                                                  : Done;
}

} // namespace

Command sweepCommand() {
    const auto state = std::make_shared<SweepOptions>();
    std::vector<Option> options = state->spec.options();
    options.insert(
        options.begin(),
        {{"--vary", "An option and its values, such as batch=8,32; may be repeated", &state->axes, true},
         {"--repeats", "Runs of each combination (default: 3)", &state->repeats}});
    options.push_back({"--name", "The start of the runs' names", &state->name});
    options.push_back(
        {"-o,--output", "Write the runs into this folder instead of the library", &state->folder});
    options.push_back({"--json", "Print JSON", &state->json});
    return {.name = "sweep",
            .help = "Run every combination of some options, interleaved, and rank them",
            .options = options,
            .run = [state] { return runSweepCommand(*state); }};
}

} // namespace stepscope::cli
