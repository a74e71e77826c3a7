#include "app/cli/progress_line.h"
#include "app/cli/spec_options.h"
#include "core/launch/finetune/spec_file.h"
#include "core/launch/finetune/sweep.h"
#include "core/run/error.h"
#include "core/run/text.h"
#include "core/run/units.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <set>

namespace stepscope::cli {
namespace {

struct SweepOptions {
    SpecOptions spec;
    std::vector<std::string> axes;
    std::int64_t repeats = SweepPlan().repeats;
    std::string name;
    bool json = false;
};

std::string sweepJson(const SweepResults& results) {
    using Json = nlohmann::ordered_json;
    const auto optional = [](const auto& value) { return value ? Json(*value) : Json(); };
    Json rows = Json::array();
    for (const SweepRow& row : results.rows) {
        rows.push_back({{"label", row.variant.label},
                        {"status", keyOf(row.status)},
                        {"message", row.message},
                        {"baseline", row.isBaseline},
                        {"mean_s", optional(row.secondsPerStep)},
                        {"rate_per_s", optional(row.rate)},
                        {"rates_per_s", row.rates},
                        {"peak_memory_bytes", optional(row.peakMemoryBytes)},
                        {"speedup", optional(row.speedup)},
                        {"speedup_ci95",
                         row.speedupCi ? Json::array({row.speedupCi->low, row.speedupCi->high}) : Json()},
                        {"verdict", row.rate && !row.isBaseline ? Json(keyOf(row.verdict)) : Json()},
                        {"runs", row.runs},
                        {"spec", Json::parse(validUtf8(specToText(row.variant.spec)))}});
    }
    const Json json{{"name", results.name},
                    {"basis", keyOf(results.basis)},
                    {"summary", results.summary},
                    {"variants", rows}};
    return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string describeSweepRow(const SweepRow& row, double bestRate) {
    constexpr double longestBar = 20;
    if (!row.rate) {
        return row.status == VariantStatus::Failed ? "Failed: " + row.message
                                                   : std::string(labelOf(row.status));
    }
    std::string verdict = row.isBaseline ? "Baseline" : fmt::format("{:.2f}x", *row.speedup);
    if (row.speedupCi) {
        verdict += fmt::format(" ({:.2f} to {:.2f}), {}", row.speedupCi->low, row.speedupCi->high,
                               lowercase(labelOf(row.verdict)));
    }
    if (row.variant.largestBatch) {
        verdict += fmt::format("; batch {}", row.variant.spec.batch);
    }
    if (row.status != VariantStatus::Complete) {
        verdict += "; " + lowercase(labelOf(row.status));
    }
    return fmt::format("{:>9} {:>9} {:>14} {:<20} {}", formatDuration(*row.secondsPerStep),
                       row.peakMemoryBytes ? formatBytes(static_cast<double>(*row.peakMemoryBytes)) : "",
                       formatNumber(*row.rate),
                       std::string(std::lround(longestBar * *row.rate / bestRate), '#'), verdict);
}

std::string describeSweep(const SweepResults& results) {
    std::size_t width = std::string_view("Variant").size();
    for (const SweepRow& row : results.rows) {
        width = std::max(width, row.variant.label.size());
    }
    std::string text = fmt::format("{}\n\n{:<{}} {:>9} {:>9} {:>14}\n", results.summary, "Variant", width,
                                   "Step", "Memory", fmt::format("{}s/s", labelOf(results.basis)));
    for (const SweepRow& row : results.rows) {
        text += fmt::format("{:<{}} {}\n", row.variant.label, width,
                            describeSweepRow(row, results.rows.front().rate.value_or(1)));
    }
    return printable(text);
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
    const Library library = Library::standard();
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
    fmt::print("{}", options.json ? sweepJson(outcome.results) : describeSweep(outcome.results));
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
    options.push_back({"--json", "Print JSON", &state->json});
    return {.name = "sweep",
            .help = "Run every combination of some options, interleaved, and rank them",
            .options = options,
            .run = [state] { return runSweepCommand(*state); }};
}

} // namespace stepscope::cli
