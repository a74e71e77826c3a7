#include "core/jobs/sweep_results.h"

#include "core/base/statistics.h"
#include "core/jobs/finetune_job.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

/// Fills in the row's status and returns its complete runs.
std::vector<Analysis> readVariant(SweepRow& row, std::size_t index, const SweepPlan& plan,
                                  const Library& library) {
    std::vector<Analysis> complete;
    for (const TrialSlot& slot : trialSchedule(sweepTrial(plan))) {
        std::optional<Run> run = slot.arm == index ? savedRun(library, slot) : std::nullopt;
        if (!run) {
            continue;
        }
        Analysis analysis = analyse(std::move(*run));
        const RunInfo& info = analysis.run.info;
        row.runs.push_back(slot.runName);
        if (info.status == RunStatus::Failed) {
            row.status = analysis.run.factOn(FactKey::OutOfMemory) ? VariantStatus::OutOfMemory
                                                                   : VariantStatus::Failed;
            row.message = info.statusMessage;
        } else if (info.status == RunStatus::Complete && analysis.summary.steps.mean) {
            row.variant.spec = specOfRun(analysis.run).value_or(row.variant.spec);
            complete.push_back(std::move(analysis));
        }
    }
    if (std::ssize(complete) == plan.repeats) {
        row.status = VariantStatus::Complete;
    }
    return complete;
}

std::optional<double> workRateOf(const Summary& summary, Basis basis) {
    if (basis == Basis::Step) {
        return 1 / summary.steps.mean.value();
    }
    return basis == Basis::Token ? summary.tokensPerSecond : summary.samplesPerSecond;
}

Basis sharedBasis(const std::vector<std::vector<Analysis>>& runs) {
    for (const Basis basis : {Basis::Token, Basis::Sample}) {
        const auto knows = [basis](const Analysis& run) {
            return workRateOf(run.summary, basis).value_or(0) > 0;
        };
        if (std::ranges::all_of(runs,
                                [&](const auto& repeats) { return std::ranges::all_of(repeats, knows); })) {
            return basis;
        }
    }
    return Basis::Step;
}

void measureVariant(SweepRow& row, const std::vector<Analysis>& runs, Basis basis) {
    std::vector<double> durations;
    for (const Analysis& run : runs) {
        row.rates.push_back(workRateOf(run.summary, basis).value());
        durations.push_back(run.summary.steps.mean.value());
        row.peakMemoryBytes = std::max(row.peakMemoryBytes, run.summary.peakMemoryBytes);
    }
    row.rate = geometricMeanOf(row.rates);
    row.secondsPerStep = geometricMeanOf(durations);
}

/// Repeats can agree by luck, so the interval is never narrower than the runs' own steps allow.
void judgeVariant(SweepRow& row, const SweepRow& baseline, const Comparison& firstRuns) {
    row.speedup = *row.rate / *baseline.rate;
    row.speedupCi = speedupBetweenRepeats(baseline.rates, row.rates);
    if (firstRuns.speedupCi && firstRuns.speedupCi->low > 0) {
        const auto pairs = static_cast<double>(std::min(row.rates.size(), baseline.rates.size()));
        const double factor =
            std::pow(firstRuns.speedupCi->high / firstRuns.speedupCi->low, 0.5 / std::sqrt(pairs));
        if (!row.speedupCi || *row.speedup * factor > row.speedupCi->high) {
            row.speedupCi = Range{*row.speedup / factor, *row.speedup * factor};
        }
    }
    row.verdict = verdictOfInterval(row.speedupCi.value_or(Range{1, 1}));
}

/// Sets the row's typical run to the one nearest to `rate`, and returns that run's rate.
double chooseTypicalRun(SweepRow& row, const std::vector<Analysis>& runs, double rate) {
    const auto nearest = std::ranges::min_element(
        row.rates, {}, [rate](double own) { return std::abs(std::log(own / rate)); });
    row.typicalRun = runs[static_cast<std::size_t>(nearest - row.rates.begin())].run.info.name;
    return *nearest;
}

std::string sweepSummary(const SweepResults& results, std::int64_t repeats) {
    const auto baseline = std::ranges::find_if(results.rows, &SweepRow::isBaseline);
    if (baseline == results.rows.end()) {
        return "No variant has finished a run.";
    }
    const std::string& first = baseline->variant.label;
    const auto winner = std::ranges::find(results.rows, Verdict::Faster, &SweepRow::verdict);
    std::string text = fmt::format("No variant is clearly faster than {}.", first);
    if (winner != results.rows.end()) {
        text = fmt::format("{} is {} than {} for each {} (95% interval {}).", winner->variant.label,
                           formatSpeedup(*winner->speedup), first, labelOf(results.basis),
                           formatSpeedup(*winner->speedupCi));
    }
    return repeats > 1 ? text : text + " With one repeat, the noise between runs is not known.";
}

} // namespace

SweepResults rankSweep(const SweepPlan& plan, const Library& library, const Refusals& refusals) {
    SweepResults results{.name = plan.name};
    std::vector<std::vector<Analysis>> runs;
    for (const SweepVariant& variant : sweepVariants(plan)) {
        SweepRow& row = results.rows.emplace_back(SweepRow{.variant = variant});
        runs.push_back(readVariant(row, runs.size(), plan, library));
        if (const auto refusal = refusals.find(runs.size() - 1); refusal != refusals.end()) {
            row.message = refusal->second.message;
            row.status = refusal->second.outOfMemory ? VariantStatus::OutOfMemory : VariantStatus::Failed;
        }
    }
    results.basis = sharedBasis(runs);
    std::optional<std::size_t> baseline;
    double baselineRate = 0;
    for (std::size_t index = 0; index < runs.size(); ++index) {
        if (runs[index].empty()) {
            continue;
        }
        SweepRow& row = results.rows[index];
        measureVariant(row, runs[index], results.basis);
        if (baseline) {
            judgeVariant(row, results.rows[*baseline], compare(runs[*baseline].front(), runs[index].front()));
            chooseTypicalRun(row, runs[index], baselineRate * *row.speedup);
            const auto loss = checkLoss(runs[*baseline].front().run, runs[index].front().run);
            row.lossTracks = loss ? std::optional(loss->tracks) : std::nullopt;
        } else {
            baseline = index;
            row.isBaseline = true;
            row.speedup = 1;
            baselineRate = chooseTypicalRun(row, runs[index], *row.rate);
        }
    }
    std::ranges::stable_sort(results.rows, std::greater{}, &SweepRow::rate);
    results.summary = sweepSummary(results, plan.repeats);
    return results;
}

} // namespace stepscope
