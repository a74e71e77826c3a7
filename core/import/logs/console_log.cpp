#include "core/base/text.h"
#include "core/base/units.h"
#include "core/import/logs/console_lines.h"
#include "core/import/logs/training_bar.h"
#include "core/import/training_logs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace logs {
namespace {

using Summaries = std::map<const BarPass*, const TrainerRecord*>;

bool isSummaryOf(const TrainerRecord& summary, const BarPass& pass) {
    const double runtime = *summary.runtime;
    if (pass.advances == 0 || pass.last.elapsed > 1.01 * runtime + 5) {
        return false;
    }
    // Old Trainers give no count of steps to check against.
    return summary.stepsPerSecond ? summary.fitsPlan(pass.total)
                                  : pass.last.elapsed > 0.9 * runtime && !wordingOf(pass.label).epoch;
}

/// Each summary goes with the longest bar since the one before that agrees with it. Standard output is
/// buffered apart from the bars, so that bar may also come later.
Summaries summariesOf(const ConsoleLines& log) {
    Summaries summaries;
    auto pass = log.passes.begin();
    const auto last =
        std::find_if(log.records.rbegin(), log.records.rend(), std::mem_fn(&TrainerRecord::endsRun));
    for (const TrainerRecord& record : log.records) {
        if (!record.endsRun()) {
            continue;
        }
        const BarPass* best = nullptr;
        for (; pass != log.passes.end() &&
               (pass->firstLine <= record.line || (&record == &*last && best == nullptr));
             ++pass) {
            if (isSummaryOf(record, *pass) && (best == nullptr || pass->finished() || !best->finished())) {
                best = &*pass;
            }
        }
        if (best != nullptr) {
            summaries[best] = &record;
        }
    }
    return summaries;
}

/// The step at which a summed-up run ended. Its bar's last drawings may be missing from the log.
double endOf(const BarPass& pass, const TrainerRecord& summary) {
    const double rest = (pass.total - pass.last.done) * pass.seconds() / pass.steps();
    return summary.step.value_or(*summary.runtime - pass.last.elapsed > 0.7 * rest ? pass.total
                                                                                   : pass.last.done);
}

double evalSecondsBetween(const std::vector<TrainerRecord>& records, std::size_t from, std::size_t to) {
    double total = 0;
    for (auto record = std::ranges::upper_bound(records, from, {}, &TrainerRecord::line);
         record != records.end() && record->line < to; ++record) {
        total += record->evalSeconds.value_or(0);
    }
    return total;
}

/// Says how far an unfinished run got, and how long it was to be.
void addEnding(LoggedWork& work, const BarPass& pass, const EpochCount& epochs, bool barPerEpoch) {
    const double epochsLeft = barPerEpoch ? epochs.left() : 0;
    if (!pass.finished()) {
        work.unfinished = fmt::format("step {} of {}", formatCount(std::llround(pass.last.done)),
                                      formatCount(std::llround(pass.total)));
    } else if (epochsLeft > 0) {
        work.unfinished = fmt::format("epoch {:g} of {:g}", epochs.epoch, epochs.epochs);
    }
    work.plannedSteps =
        work.steps + (pass.finished() ? 0 : pass.total - pass.last.done) + epochsLeft * pass.total;
}

LoggedWork workOf(const BarSeries& series, const ConsoleLines& log, const Summaries& summaries, Run& run) {
    LoggedWork work;
    double repeated = 0;
    double reached = 0;
    double resumedAt = 0;
    for (const BarPass* pass : series.passes) {
        const auto found = summaries.find(pass);
        const TrainerRecord* summary = found != summaries.end() ? found->second : nullptr;
        const double resume = pass->resumedAt();
        // The runtime is finer than the bar's clock, but after a resume it can hold a long wait for data.
        const bool startsAtOnce = pass->first.elapsed <= 1 + pass->seconds() / std::max(1.0, pass->steps());
        const bool byRuntime = summary != nullptr && (resume == 0 || startsAtOnce);
        work.steps += byRuntime ? std::max(1.0, endOf(*pass, *summary) - resume) : pass->steps();
        work.seconds += byRuntime ? *summary->runtime : pass->seconds();
        work.evalSeconds +=
            evalSecondsBetween(log.records, pass->firstLine, byRuntime ? summary->line : pass->last.line);
        if (summary != nullptr && summary->stepsPerSecond) {
            work.samplesPerStep = summary->samplesPerSecond.value_or(0) * *summary->runtime / pass->total;
        }
        if (byRuntime) {
            work.tokens += summary->tokensSeen.value_or(0);
        }
        repeated += resume > 0 ? std::clamp(reached - resume, 0.0, pass->steps()) : 0;
        reached = pass->finished() ? 0 : pass->last.done;
        resumedAt = resume > 0 ? resume : resumedAt;
    }
    // Steps that were done again after a resume are timed twice, but counted once.
    const double kept = work.steps > 0 ? (work.steps - repeated) / work.steps : 0;
    work.steps = std::round(work.steps * kept);
    work.seconds *= kept;
    work.evalSeconds *= kept;
    work.tokens = series.passes.size() == summaries.size() && resumedAt == 0 ? work.tokens : 0;
    if (resumedAt > 0) {
        run.addNote("resumed", fmt::format("The bar was resumed at step {}. Only the steps that this log "
                                           "shows are counted and timed.",
                                           formatCount(std::llround(resumedAt))));
    }
    const BarPass& last = series.lastPass();
    if (summaries.contains(&last)) {
        work.plannedSteps = work.steps;
    } else {
        addEnding(work, last, log.epochs, !last.byTrainer && (series.passes.size() > 1 || last.finished()));
    }
    return work;
}

std::string caveatOn(const BarSeries& series, bool byTrainer) {
    const BarPass& pass = series.lastPass();
    if (countsData(pass.unit)) {
        return "It counts in " + inQuotes(pass.unit) +
               ", so a step here is one of those and no optimizer step.";
    }
    const std::string label = lowercase(pass.label);
    const bool ofEpochs = series.encloses || pass.unit.starts_with("ep") ||
                          (series.wording.epoch && series.passes.size() == 1 &&
                           label.find_first_of("0123456789") == std::string::npos);
    if (ofEpochs) {
        return "It seems to count epochs, so a step here is a whole epoch.";
    }
    return byTrainer ? "" : "It may count micro-batches instead of optimizer steps.";
}

Run runOfBar(const std::vector<BarSeries>& all, const BarSeries& series, const ConsoleLines& log,
             const Summaries& summaries) {
    Run run;
    const bool byTrainer = series.lastPass().byTrainer || summaries.contains(&series.lastPass());
    if (byTrainer) {
        run.setFact(FactKey::Framework, std::string("trainer"));
    }
    const std::string passes =
        series.passes.size() > 1 ? ", over its " + formatCount(std::ssize(series.passes)) + " passes" : "";
    run.addNote(
        "reported_speed",
        std::string(trimmed(fmt::format("s/it comes from {}{}. It includes warm-up, and any evaluation "
                                        "and saves while that bar ran. {}",
                                        series.name(), passes, caveatOn(series, byTrainer)))));
    if (const std::string others = otherCandidates(all, series);
        !others.empty() && !summaries.contains(&series.lastPass())) {
        run.addNote("other_bars", "If another bar is the one that you want, give " + others + ".");
    }
    report(workOf(series, log, summaries, run), run);
    return run;
}

/// The records of the last run, for a log of several.
std::vector<TrainerRecord> lastRunOf(std::vector<TrainerRecord> records) {
    const auto ends = std::mem_fn(&TrainerRecord::endsRun);
    const auto last = std::find_if(records.rbegin(), records.rend(), ends);
    const auto before = std::find_if(last + 1, records.rend(), ends);
    return {before.base(), last.base()};
}

} // namespace
} // namespace logs

std::optional<Capture> readConsoleLog(const std::filesystem::path& path, std::string_view bar) {
    const logs::ConsoleLines log = logs::readConsoleLines(path);
    const logs::Summaries summaries = logs::summariesOf(log);
    std::set<const logs::BarPass*> confirmed;
    for (const auto& [pass, summary] : summaries) {
        confirmed.insert(pass);
    }
    const std::vector<logs::BarSeries> series = logs::seriesOf(log.passes, confirmed);
    const auto runs = std::ranges::count_if(log.records, &logs::TrainerRecord::endsRun);
    // Trainer's own figures outrank bars that disagree with them.
    if (runs > 0 && (series.empty() || (summaries.empty() && bar.empty()))) {
        Run run = logs::runOfRecords(logs::lastRunOf(log.records), 0, 0);
        if (runs > 1) {
            run.addNote("several_runs", fmt::format("The log sums up {} runs, and this is the last.", runs));
        }
        return Capture{std::move(run)};
    }
    // Lines with a loss outrank bars that have nothing to say for themselves.
    const bool hasLines = std::ranges::any_of(log.stepLines.scalars, [](const auto& entry) {
        const std::vector<logs::Scalar>& lines = entry.second;
        return lines.size() > 2 && lines[0].step != lines[2].step;
    });
    if (hasLines && bar.empty() &&
        std::ranges::none_of(series, [](const auto& one) { return one.evidence > 0; })) {
        Run run = logs::runOfScalars({log.stepLines});
        run.info.startedUnix = 0;
        return Capture{std::move(run)};
    }
    if (series.empty()) {
        return std::nullopt;
    }
    return Capture{logs::runOfBar(series, logs::trainingBar(series, bar, path), log, summaries)};
}

} // namespace stepscope
