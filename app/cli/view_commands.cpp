#include "app/cli/commands.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/library/open_run.h"
#include "core/report/json.h"
#include "core/report/plain_text.h"
#include "core/report/text_layout.h"

#include <fmt/chrono.h>

#include <future>

namespace stepscope::cli {
namespace {

std::tm localTimeOf(Nanos unixTime) {
    const std::time_t seconds = unixTime / second;
    std::tm local{};
    localtime_r(&seconds, &local);
    return local;
}

struct ViewOptions {
    static constexpr double noGate = -std::numeric_limits<double>::max();

    std::string run;
    std::vector<std::string> runs;
    std::string bar;
    double gatePercent = noGate;
    bool json = false;
};

Analysis analyseReference(const std::string& reference, std::string_view bar) {
    return analyse(openRun(Library::standard(), reference, {}, bar));
}

Json entryJson(const LibraryEntry& entry) {
    const bool opens = entry.problem.empty();
    const auto ifOpens = [opens](const auto& value) { return opens ? Json(value) : Json(); };
    return {{"name", entry.info.name},
            {"path", entry.path.string()},
            {"status", ifOpens(keyOf(entry.info.status))},
            {"kind", ifOpens(keyOf(entry.info.kind))},
            {"started_unix_s", entry.info.startedUnix > 0 ? Json(toSeconds(entry.info.startedUnix)) : Json()},
            {"steps", ifOpens(entry.stepCount)},
            {"mean_s", orNull(entry.meanStepSeconds)},
            {"device", textOrNull(entry.device)},
            {"notes", entry.labels.notes},
            {"tags", entry.labels.tags},
            {"problem", textOrNull(entry.problem)}};
}

int listRuns(bool asJson) {
    const Library library = Library::standard();
    Json json = Json::array();
    std::vector<TextRow> rows{{"Name", "Status", "Steps", "s/it", "Device", "Started"}};
    std::string problems;
    for (const LibraryEntry& entry : library.list()) {
        json.push_back(entryJson(entry));
        if (!entry.problem.empty()) {
            problems += "stepscope: " + entry.problem + "\n";
            continue;
        }
        const Nanos started = entry.info.startedUnix;
        rows.push_back({entry.info.name, std::string(keyOf(entry.info.status)), formatCount(entry.stepCount),
                        entry.meanStepSeconds ? formatNumber(*entry.meanStepSeconds) : "-",
                        shortened(entry.device, 32),
                        started > 0 ? fmt::format("{:%Y-%m-%d %H:%M}", localTimeOf(started)) : "-"});
    }
    if (asJson) {
        printJson(json);
    } else if (rows.size() > 1) {
        printText(tabulated(rows, "llrrll", ""));
    } else {
        printText("No runs in " + library.folder().string() +
                      " yet. Make one with stepscope finetune, record or import.\n",
                  stderr);
    }
    printText(problems, stderr);
    return Done;
}

int showRun(const ViewOptions& options) {
    Analysis analysis = analyseReference(options.run, options.bar);
    if (options.json) {
        printJson(toJson(analysis));
    } else {
        printText(plainText(buildDocument(RunSet::of(std::move(analysis)), runOutline)));
    }
    return Done;
}

/// Noise must not fail a build, so the slowdown has to be clear as well as large enough.
int gateStatus(const std::vector<Comparison>& comparisons, double percent) {
    int status = Done;
    for (const Comparison& comparison : comparisons) {
        if (!comparison.speedup) {
            throw Error("--fail-if-slower cannot judge " + comparison.name + ". " + comparison.headline);
        }
        const double slowdown = 1 / *comparison.speedup - 1;
        if (comparison.verdict == Verdict::Slower && 100 * slowdown > percent) {
            printText(
                fmt::format("stepscope: {} takes {} longer than the baseline, past the limit of {:g}%.\n",
                            comparison.name, formatPercent(slowdown), percent),
                stderr);
            status = GateTripped;
        }
    }
    return status;
}

int compareRuns(const ViewOptions& options) {
    const bool gated = options.gatePercent != ViewOptions::noGate;
    if (gated && !(options.gatePercent >= 0)) {
        throw UsageError("--fail-if-slower takes a percentage of 0 or more.");
    }
    std::vector<std::string_view> bars = splitAt(options.bar, ',');
    if (bars.size() != 1 && bars.size() != options.runs.size() + 1) {
        throw UsageError("--bar takes one bar for all runs, or one for each with commas between.");
    }
    bars.resize(options.runs.size() + 1, std::string_view(bars.front()));
    auto opening = std::async(std::launch::async, analyseReference, options.run, bars.front());
    std::vector<Analysis> runs(1);
    for (const std::string& reference : options.runs) {
        runs.push_back(analyseReference(reference, bars[runs.size()]));
    }
    runs.front() = opening.get();
    const RunSet set = RunSet::of(std::move(runs));
    if (options.json) {
        Json json = Json::array();
        for (const Comparison& comparison : set.comparisons) {
            json.push_back(toJson(comparison));
        }
        printJson({{"baseline", set.runs.front().name()}, {"runs", json}});
    } else {
        printText(plainText(buildDocument(set, comparisonOutline)));
    }
    return gated ? gateStatus(set.comparisons, options.gatePercent) : Done;
}

} // namespace

Command listCommand() {
    const auto options = std::make_shared<ViewOptions>();
    return {"list", "List the library's runs", {{"--json", "Print JSON", &options->json}}, [options] {
                return listRuns(options->json);
            }};
}

Command showCommand() {
    const auto options = std::make_shared<ViewOptions>();
    return {"show",
            "Say why a run is slow, and give its figures",
            {{"RUN", "A run's name or file, or anything that import reads", &options->run, true},
             {"--bar", "In a console log, the training bar's number or a part of its label", &options->bar},
             {"--json", "Print JSON", &options->json}},
            [options] { return showRun(*options); }};
}

Command compareCommand() {
    const auto options = std::make_shared<ViewOptions>();
    return {
        "compare",
        "Say whether runs differ from a baseline, and why",
        {{"BASELINE", "A run's name or file, or anything that import reads", &options->run, true},
         {"RUN", "The runs to compare with it", &options->runs, true},
         {"--fail-if-slower", "Exit with status 3 if a run is clearly slower by more than this percentage",
          &options->gatePercent},
         {"--bar", "In console logs, the training bar: one for all runs, or one for each as in 2,1",
          &options->bar},
         {"--json", "Print JSON", &options->json}},
        [options] { return compareRuns(*options); }};
}

} // namespace stepscope::cli
