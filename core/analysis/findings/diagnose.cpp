#include "core/analysis/findings/diagnose.h"

#include "core/analysis/findings/code_evidence.h"
#include "core/analysis/findings/fix_wording.h"

#include <algorithm>

namespace stepscope::findings {
namespace {

struct Rule {
    std::string_view id;
    RuleResult (*judge)(const Evidence&);
    std::vector<std::string_view> symptoms; ///< The findings that this one explains when it is a warning.
    std::vector<Phase> phases;              ///< Where the cause shows, if one rank alone can have it.
    bool isInPasses = false;                ///< Whether it costs the passes' longest lines most.
};

/// A cause must be listed before its symptoms, because demoteSymptoms goes through them once, in order.
const std::vector<Rule>& rules() {
    static const std::vector<Rule> all{
        {"out_of_memory", outOfMemory, {"memory_pressure", "grad_checkpointing"}},
        {"memory_leak", memoryLeak, {"memory_pressure"}},
        {"setting_not_applied", settingNotApplied},
        {"debug_mode", debugMode, {"launch_bound", "host_sync", "hot_spot"}},
        {"recompilation",
         recompilation,
         {"slowdown_over_time", "launch_bound", "padding_waste"},
         {Phase::Compile}},
        {"memory_pressure", memoryPressure, {"slowdown_over_time", "launch_bound"}},
        {"throttling", throttling, {"slowdown_over_time", "straggler_rank"}},
        {"thread_oversubscription",
         threadOversubscription,
         {"launch_bound", "straggler_rank", "communication_bound", "hot_spot"}},
        {"busy_machine",
         busyMachine,
         {"launch_bound", "slowdown_over_time", "communication_bound", "hot_spot"}},
        {"checkpoint_stall", checkpointStall, {}, {Phase::Checkpoint}},
        {"eval_stall", evalStall, {}, {Phase::Eval}},
        {"straggler_rank", stragglerRank, {"communication_bound", "input_bound", "housekeeping"}},
        {"slowdown_over_time", slowdownOverTime, {"housekeeping"}},
        {"idle_accelerator", idleAccelerator},
        {"slow_precision", slowPrecision, {}, {}, true},
        {"input_bound", inputBound, {}, {Phase::Data, Phase::Transfer, Phase::Other}},
        {"padding_waste", paddingWaste, {}, {}, true},
        {"grad_checkpointing", gradCheckpointing, {}, {}, true},
        {"communication_bound", communicationBound},
        {"housekeeping", housekeeping, {"host_sync"}, {Phase::Other, Phase::Gc}},
        {"hot_spot", hotSpot, {"launch_bound", "host_sync", "graph_break"}},
        {"unfused_attention", unfusedAttention, {"hot_spot"}},
        {"slow_optimizer", slowOptimizer, {"launch_bound"}},
        {"graph_break", graphBreak, {"launch_bound"}},
        {"host_sync", hostSync},
        {"launch_bound", launchBound, {}, {}, true},
    };
    return all;
}

double middleOf(const Range& range) {
    return (range.low + range.high) / 2;
}

double savingOf(const RuleResult& outcome) {
    const auto* finding = std::get_if<Finding>(&outcome);
    return finding != nullptr ? middleOf(finding->savingPerStep) : -1;
}

/// Where ranks differ in one of the rule's phases, the rule also judges the rank that spends most there.
RuleResult judgeEveryRank(const Rule& rule, const Evidence& evidence) {
    const std::vector<RankFigures>& ranks = evidence.summary.ranks;
    const auto judge = [&](const Evidence& seen) {
        RuleResult result = rule.judge(seen);
        if (auto* finding = std::get_if<Finding>(&result)) {
            finding->savingPerStep = evidence.savingOf(finding->edit);
        }
        return result;
    };
    RuleResult outcome = judge(evidence);
    if (ranks.size() < 2) {
        return outcome;
    }
    for (const Phase phase : rule.phases) {
        const auto timeOf = [phase](const RankFigures& rank) { return rank.exposedPhases[phase]; };
        const RankFigures& worst = *std::ranges::max_element(ranks, {}, timeOf);
        const double excess = timeOf(worst) - timeOf(*std::ranges::min_element(ranks, {}, timeOf));
        if (excess < timeOf(worst) / 2 || evidence.shareOf(excess) < hintShare) {
            continue;
        }
        const Summary summary = seenFromRank(evidence.summary, evidence.run, worst.rank);
        RuleResult own = judge(
            Evidence(evidence.run, summary, evidence.expected, evidence.code, evidence.fitted, worst.rank));
        const auto* known = std::get_if<Finding>(&outcome);
        const bool isPlaced = known != nullptr && !known->ranks.empty();
        // The phase must account for the finding, or the ranks would be named for another phase's time.
        if (savingOf(own) < 0 || savingOf(own) > 2 * timeOf(worst) ||
            savingOf(own) <= savingOf(outcome) * (isPlaced ? 1 : 0.5)) {
            continue;
        }
        std::vector<int> affected;
        for (const RankFigures& rank : ranks) {
            if (timeOf(rank) > timeOf(worst) / 2) {
                affected.push_back(rank.rank);
            }
        }
        outcome = onRanks(std::get<Finding>(std::move(own)), std::move(affected), evidence.run);
    }
    return outcome;
}

/// Lines are known for the first rank only. Another rank has its own samples.
std::vector<CodePlace> placesOf(const Rule& rule, const Finding& finding, const Evidence& evidence) {
    const Run& run = evidence.run;
    if (!finding.ranks.empty() && !run.steps.empty() && finding.ranks.front() != run.steps.front().rank) {
        PlaceTotals sampled;
        for (const SourceSample& site : run.sourceSamples) {
            const bool counts =
                site.rank == finding.ranks.front() && std::ranges::count(rule.phases, site.phase) > 0;
            sampled.add({.line = {site.file, site.line, site.function}}, counts ? toSeconds(site.time) : 0);
        }
        return sampled.longest();
    }
    if (!finding.where.empty()) {
        return finding.where;
    }
    return evidence.code.longestIn(rule.isInPasses ? std::vector{Phase::Forward, Phase::Backward}
                                                   : rule.phases);
}

/// These matter whatever they cost.
constexpr std::array faults{"out_of_memory",   "memory_leak",      "setting_not_applied",    "debug_mode",
                            "memory_pressure", "throttling",       "busy_machine",           "recompilation",
                            "graph_break",     "idle_accelerator", "thread_oversubscription"};

/// Such as a wait that the GPU hides. Of a GPU's step, only kernels show what hides what.
bool gainsNothing(const Rule& rule, const Finding& finding, const Evidence& evidence) {
    const Detail detail = evidence.fitted.model.detail;
    return (detail == Detail::Kernels || detail == Detail::Operators) &&
           std::ranges::count(faults, rule.id) == 0 &&
           evidence.shareOf(finding.savingPerStep.high) < minWorthwhileShare;
}

/// What holds up some ranks makes the others wait, in whichever way they next meet.
bool explainsWaiting(const Finding& cause, const Finding& symptom) {
    const bool isWaiting = symptom.id == "straggler_rank" || symptom.id == "communication_bound" ||
                           (symptom.id == "housekeeping" && symptom.ranks != cause.ranks);
    const bool isStraggling =
        cause.id == "straggler_rank" || cause.id == "input_bound" || cause.id == "housekeeping";
    return isWaiting && !isStraggling && !cause.ranks.empty() && &cause != &symptom;
}

/// The wait for data on the straggler's own rank is why it is late, and has the fix.
bool isWhyItStraggles(const Finding& straggler, const Finding& other) {
    return straggler.id == "straggler_rank" && other.id == "input_bound" &&
           std::ranges::includes(other.ranks, straggler.ranks);
}

void demoteSymptoms(std::vector<Finding>& findings, const Run& run) {
    const auto isUnapplied = [&](const Change& change) { return wasNotApplied(run, change.key); };
    for (Finding& cause : findings) {
        const bool isSetting = cause.id == "setting_not_applied";
        const auto& symptoms = std::ranges::find(rules(), cause.id, &Rule::id)->symptoms;
        for (Finding& symptom : findings) {
            if (cause.severity != Severity::Hint && isWhyItStraggles(cause, symptom)) {
                continue;
            }
            // A setting that did not apply explains the findings whose fix is to apply it.
            const bool explains =
                isSetting ? &symptom != &cause && std::ranges::any_of(symptom.fix.changes, isUnapplied)
                          : std::ranges::count(symptoms, symptom.id) > 0 || explainsWaiting(cause, symptom);
            // A cause too small for a symptom does not explain it.
            const bool largeEnough =
                !cause.edit || cause.savingPerStep.high >= 0.5 * middleOf(symptom.savingPerStep);
            if (cause.severity == Severity::Hint || !explains || !largeEnough ||
                !symptom.explainedBy.empty()) {
                continue;
            }
            symptom.severity = Severity::Hint;
            symptom.explainedBy = cause.id;
            if (isSetting && middleOf(symptom.savingPerStep) > middleOf(cause.savingPerStep)) {
                cause.savingPerStep = symptom.savingPerStep;
            }
        }
    }
}

} // namespace

void diagnose(Analysis& analysis) {
    const Evidence evidence(analysis.run, analysis.summary, analysis.expected, analysis.code,
                            *analysis.fitted);
    for (const Rule& rule : rules()) {
        RuleResult outcome = judgeEveryRank(rule, evidence);
        if (auto* finding = std::get_if<Finding>(&outcome);
            finding != nullptr && !gainsNothing(rule, *finding, evidence)) {
            finding->id = rule.id;
            finding->where = placesOf(rule, *finding, evidence);
            finding->fixText = describeFix(finding->fix, evidence);
            analysis.findings.push_back(std::move(*finding));
        } else if (auto* missing = std::get_if<NotMeasured>(&outcome)) {
            analysis.abstentions.push_back(
                {std::string(rule.id), std::move(missing->reason), std::move(missing->remedy)});
        }
    }
    demoteSymptoms(analysis.findings, analysis.run);
    const double planned = analysis.run.factNumber(FactKey::PlannedSteps).value_or(0);
    for (Finding& finding : analysis.findings) {
        if (planned > 0 && finding.savingPerStep.high > 0) {
            finding.savingHours = Range{finding.savingPerStep.low * planned / 3600,
                                        finding.savingPerStep.high * planned / 3600};
        }
    }
    std::ranges::stable_sort(analysis.findings, {}, [](const Finding& finding) {
        return std::tuple(finding.id != "out_of_memory", finding.id != "setting_not_applied",
                          finding.severity == Severity::Hint, -middleOf(finding.savingPerStep));
    });
}

} // namespace stepscope::findings
