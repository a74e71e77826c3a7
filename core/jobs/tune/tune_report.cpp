#include "core/jobs/tune/tune_report.h"
#include "core/base/secrets.h"
#include "core/base/shell_words.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

Json triedJson(const std::optional<TriedChanges>& tried) {
    if (!tried) {
        return nullptr;
    }
    Json changes = Json::object();
    for (const ChangeText& change : parseChanges(tried->changes)) {
        const Json typed = Json::parse(change.value, nullptr, false);
        changes[change.key] = typed.is_discarded() ? Json(change.value) : typed;
    }
    return {{"changes", changes},
            {"speedup", orNull(tried->speedup)},
            {"speedup_ci95", rangeJson(tried->interval)},
            {"predicted_speedup", rangeJson(tried->predicted)},
            {"learning", tried->verdict ? Json(keyOf(tried->verdict->learning)) : Json()},
            {"learning_proven", tried->verdict && tried->verdict->isProven},
            {"learning_reason", tried->verdict ? Json(tried->verdict->reason) : Json()},
            {"kept", tried->isKept},
            {"confirmed", tried->isConfirmed},
            {"compile_repaid_after_steps", orNull(tried->repaidAfter)},
            {"problem", textOrNull(tried->problem)}};
}

std::string describeGain(const TriedChanges& tried) {
    return fmt::format("{} (95% interval {}{})", formatSpeedup(tried.speedup.value_or(1)),
                       formatSpeedup(tried.interval.value_or(Range{1, 1})),
                       tried.predicted ? "; predicted " + formatSpeedup(*tried.predicted) : "");
}

std::string describeLearning(const TriedChanges& tried) {
    const LearningVerdict verdict = tried.verdict.value_or(LearningVerdict());
    return verdict.isProven
               ? fmt::format("{}. {}", labelOf(verdict.learning), verdict.reason)
               : fmt::format("Learning is not proven. {} Such changes are usually of the class {}.",
                             verdict.reason, keyOf(verdict.learning));
}

std::string summaryOf(const TuneResult& result) {
    const std::string step = formatDuration(result.baselineSeconds);
    if (!result.best) {
        const bool isCut = result.isCancelled || !result.untried.empty();
        const auto drawing = std::ranges::find_if(result.trials, [](const TriedChanges& tried) {
            return !tried.isKept && tried.verdict && tried.verdict->learning == Learning::Draws &&
                   tried.speedup > 1.1;
        });
        if (drawing != result.trials.end()) {
            return fmt::format(
                "No gain is proven over {} a step. {} was {} in one trial, but draws other random numbers.",
                step, joined(drawing->changes, " "), formatSpeedup(drawing->speedup.value_or(1)));
        }
        if (result.isTooNoisy) {
            return "No gain is proven over " + step +
                   " a step, but the machine's speed varied enough to hide one.";
        }
        const bool hadWinner = std::ranges::any_of(result.trials, &TriedChanges::isKept);
        return isCut ? "The search ended before it proved a gain over " + step + " a step."
                     : fmt::format("Nothing to gain: a step takes {}, and {}.", step,
                                   hadWinner ? "what looked faster was not clearly so on fresh runs"
                                   : result.trials.empty()
                                       ? "no change from outside promises a faster one"
                                       : "no change that was tried is faster with learning unchanged");
    }
    const TriedChanges& best = *result.best;
    return sentences(
        {fmt::format("{} is {}: from {} a step to {}.", joined(best.changes, " "), describeGain(best), step,
                     formatDuration(result.baselineSeconds / best.speedup.value_or(1))),
         best.isConfirmed ? "" : "The search ended before fresh runs could confirm that.",
         describeLearning(best),
         best.repaidAfter
             ? "The compile repays itself after " + formatCount(std::llround(*best.repaidAfter), "step") + "."
             : ""});
}

TextTable trialTable(const TuneResult& result) {
    TextTable table{.header = {"Added to those kept", "Over the baseline", "Learning", "Outcome"},
                    .numeric = false};
    std::vector<std::string> kept;
    for (const TriedChanges& tried : result.trials) {
        std::vector<std::string> added = tried.changes;
        std::erase_if(added, [&](const std::string& change) { return std::ranges::count(kept, change) > 0; });
        kept = tried.isKept ? tried.changes : kept;
        table.rows.push_back({joined(added, " "), tried.speedup ? formatSpeedup(*tried.speedup) : "",
                              tried.verdict ? std::string(keyOf(tried.verdict->learning)) : "",
                              !tried.problem.empty() ? "failed" : (tried.isKept ? "kept" : "not kept")});
    }
    return table;
}

Paragraph tuneParagraph(std::string text) {
    return {{{std::move(text)}}};
}

} // namespace

std::string applyCommandLine(const RecordRequest& script, const std::vector<std::string>& changes) {
    std::vector<std::string> words{"stepscope", "record"};
    for (const std::string& change : changes) {
        words.insert(words.end(), {"--apply", change});
    }
    if (!script.host.empty()) {
        words.insert(words.end(), {"--on", script.host});
    }
    return shellJoin(words) + " -- " + maskedCommandLine(script.command);
}

Document tuneDocument(const TuneRequest& request, const TuneResult& result) {
    Section lead{"", {tuneParagraph(summaryOf(result))}};
    if (result.bestExact && result.best && result.bestExact->changes != result.best->changes) {
        lead.blocks.emplace_back(tuneParagraph(fmt::format(
            "With nothing changed beyond rounding, {} is {}{}.", joined(result.bestExact->changes, " "),
            describeGain(*result.bestExact), result.bestExact->isConfirmed ? "" : ", in one trial")));
    }
    if (!result.leadingFinding.empty()) {
        lead.blocks.emplace_back(tuneParagraph("Still to mend in the script: " + result.leadingFinding));
    }
    Section trials{"Trials", {trialTable(result)}};
    for (const TriedChanges& tried : result.trials) {
        const bool isRejected = tried.verdict && tried.verdict->learning > request.allowed;
        if (!tried.problem.empty() || isRejected) {
            const bool onlyDraws = isRejected && tried.verdict->learning == Learning::Draws;
            trials.blocks.emplace_back(tuneParagraph(sentences(
                {tried.changes.back() + ":", isRejected ? tried.verdict->reason : tried.problem,
                 onlyDraws ? "If another seed would do as well for you, add --allow draws." : ""})));
        }
    }
    if (!result.untried.empty()) {
        trials.blocks.emplace_back(
            tuneParagraph("Not tried, for lack of time: " + listed(result.untried) + "."));
    }
    Document document{std::move(lead)};
    if (!result.trials.empty() || !result.untried.empty()) {
        document.push_back(std::move(trials));
    }
    return document;
}

Json tuneJson(const TuneRequest& request, const TuneResult& result) {
    Json trials = Json::array();
    std::ranges::transform(result.trials, std::back_inserter(trials), triedJson);
    Json saved = Json::array();
    for (const Destination& run : result.saved) {
        saved.push_back({{"name", run.name}, {"path", run.path.string()}});
    }
    return {{"summary", summaryOf(result)},
            {"baseline_s", result.baselineSeconds},
            {"trials", trials},
            {"best", triedJson(result.best)},
            {"best_exact", triedJson(result.bestExact)},
            {"paste", result.linesToPaste},
            {"command", result.best ? Json(applyCommandLine(request.script, result.best->changes)) : Json()},
            {"untried", result.untried},
            {"saved", saved},
            {"containment", result.containment},
            {"runs", result.runs},
            {"cancelled", result.isCancelled}};
}

} // namespace stepscope
