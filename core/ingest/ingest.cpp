#include "core/ingest/ingest.h"

#include "core/base/byte_stream.h"
#include "core/base/error.h"
#include "core/base/statistics.h"
#include "core/ingest/changed_heap.h"
#include "core/ingest/code_details.h"
#include "core/ingest/device_clock.h"
#include "core/ingest/devices.h"
#include "core/ingest/host_clocks.h"
#include "core/ingest/process_trace.h"
#include "core/ingest/sampled_dips.h"
#include "core/ingest/uploads.h"
#include "core/run/steps.h"
#include "core/trace/capture_builder.h"
#include "core/trace/step_roles.h"

namespace stepscope {
namespace {

void moveToRunClock(Journal& journal, Nanos offset) {
    for (Step& step : journal.steps) {
        step.start += offset;
    }
    for (auto& [index, reading] : journal.deviceReadings) {
        reading.end += offset;
    }
    for (PhaseSpan& entry : journal.phases) {
        entry.span = {entry.span.start + offset, entry.span.end + offset};
    }
    for (GpuSample& sample : journal.gpuSamples) {
        sample.time += offset;
    }
    for (CpuSample& sample : journal.cpuSamples) {
        sample.time += offset;
    }
}

/// A process that began training after another had finished continues that rank, as after a restart.
std::map<int, std::vector<Journal*>> trainersByRank(std::vector<Journal>& journals) {
    std::vector<Journal*> trainers;
    for (Journal& journal : journals) {
        if (!journal.steps.empty()) {
            trainers.push_back(&journal);
        }
    }
    std::ranges::stable_sort(trainers, {}, [](const Journal* journal) { return !journal->rank; });
    std::map<int, std::vector<Journal*>> ranks;
    for (Journal* journal : trainers) {
        int rank = journal->rank.value_or(0);
        while (ranks.contains(rank) &&
               ranks[rank].back()->steps.back().end() > journal->steps.front().start) {
            ++rank;
        }
        ranks[rank].push_back(journal);
    }
    return ranks;
}

Journal::Ending endingOf(const std::vector<Journal>& journals) {
    const bool launched = std::ranges::count(journals, "launcher", &Journal::producer) > 0;
    const auto gravity = [](RunStatus status) {
        constexpr std::array order{RunStatus::Complete, RunStatus::Interrupted, RunStatus::Cancelled,
                                   RunStatus::Failed};
        return std::ranges::find(order, status) - order.begin();
    };
    std::optional<Journal::Ending> worst;
    const Journal::Ending cut{RunStatus::Interrupted,
                              "Recording stopped without warning. These are the steps until then."};
    for (const Journal& journal : journals) {
        if (launched ? journal.producer == "launcher" : journal.ending || !journal.steps.empty()) {
            const Journal::Ending ending = journal.ending.value_or(cut);
            worst = !worst || gravity(ending.status) > gravity(worst->status) ? ending : worst;
        }
    }
    return worst.value_or(cut);
}

RunInfo describeRun(const std::vector<Journal>& journals) {
    const auto named =
        std::ranges::find_if(journals, [](const Journal& journal) { return journal.run.has_value(); });
    RunInfo info =
        (named != journals.end() ? named->run : std::nullopt).value_or(RunInfo{.kind = RunKind::Record});
    const Journal::Ending ending = endingOf(journals);
    info.status = ending.status;
    info.statusMessage = ending.message;
    info.startedUnix = journals.front().startedUnix;
    return info;
}

void addDescription(Run& run, const Journal& journal) {
    for (const auto& [key, setting] : journal.settings) {
        run.settings[key].overrideWith(setting);
    }
    for (const auto& [key, value] : journal.facts) {
        run.facts[key] = value;
    }
}

void addNotes(Run& run, const Journal& journal) {
    for (const Note& note : journal.notes) {
        // A launcher such as torchrun sees no step of its own.
        if (note.code != heapChangedNote && (note.code != "no_steps" || run.steps.empty())) {
            run.addNote(note.code, note.text, note.count);
        }
    }
    if (journal.malformedLines > 0) {
        run.addNote("malformed_records", "Malformed journal lines were skipped.", journal.malformedLines);
    }
}

void addSourceSamples(Run& run, int rank, const std::vector<Journal*>& processes) {
    std::map<std::tuple<Phase, std::string, int, std::string, bool>, SourceSample> places;
    for (const Journal* journal : processes) {
        for (SourceSample site : journal->sourceSamples) {
            SourceSample& known = places[{site.phase, site.file, site.line, site.callee, site.preparesInput}];
            site.rank = rank;
            site.time = std::min(site.time + known.time, timeLimit);
            known = std::move(site);
        }
    }
    for (auto& [place, site] : places) {
        run.sourceSamples.push_back(std::move(site));
    }
}

PhaseLine takeSteps(Run& run, int rank, const std::vector<Journal*>& processes) {
    PhaseLine phases;
    std::int32_t index = 0;
    for (Journal* journal : processes) {
        for (Step& step : journal->steps) {
            step.rank = rank;
            step.index = index++;
            run.steps.push_back(std::move(step));
        }
        journal->steps = {};
        const Nanos taken = phases.empty() ? -timeLimit : phases.back().span.end;
        std::ranges::copy_if(journal->phases, std::back_inserter(phases),
                             [&](const PhaseSpan& entry) { return entry.span.start >= taken; });
    }
    return phases;
}

void observePaddedLength(Run& run) {
    std::vector<double> lengths;
    for (const Step& step : firstRankSteps(run)) {
        if (step.paddedTokens && step.samples && *step.samples > 0) {
            lengths.push_back(static_cast<double>(*step.paddedTokens) / static_cast<double>(*step.samples));
        }
    }
    if (!lengths.empty()) {
        const double mean = meanOf(lengths);
        const std::int64_t whole = std::llround(mean);
        run.settings[std::string(keyOf(SettingKey::PaddedLength))].observed =
            static_cast<double>(whole) == mean ? Value(whole) : Value(mean);
    }
}

/// Work after the last step, such as a final save, belongs to no step.
void addWorkAfterSteps(Run& run, const PhaseLine& phases) {
    forEachPhaseIn(phases, {firstRankSteps(run).back().hostSpan().end, timeLimit},
                   [&](Span piece, Phase phase) {
                       if (phase != Phase::Other) {
                           const FactName name(FactKey::AfterSteps, std::string(keyOf(phase)) + "_s");
                           run.setFact(name, run.factNumber(name).value_or(0) + toSeconds(piece.length()));
                       }
                   });
}

} // namespace

std::vector<Journal> readJournals(const std::vector<std::filesystem::path>& files) {
    std::vector<Journal> journals;
    std::vector<std::string> problems;
    for (const std::filesystem::path& file : files) {
        try {
            if (looksLikeJournal(readTextStart(file, 1000))) {
                journals.push_back(readJournal(file));
            }
        } catch (const Error& error) {
            problems.emplace_back(error.what());
        }
    }
    if (journals.empty() && !problems.empty()) {
        throw Error(problems.front());
    }
    std::ranges::stable_sort(journals, {}, &Journal::startedUnix);
    // A folder and its zip side by side hold each journal twice.
    const auto copies = std::ranges::unique(journals, {}, [](const Journal& journal) {
        return std::tie(journal.startedUnix, journal.host, journal.pid, journal.producer);
    });
    journals.erase(copies.begin(), copies.end());
    for (const std::string& problem : problems) {
        journals.front().notes.push_back({"unreadable_journal", problem});
    }
    return journals;
}

Capture ingest(std::vector<Journal> journals) {
    alignHostClocks(journals);
    Run run;
    run.info = describeRun(journals);
    for (Journal& journal : journals) {
        moveToRunClock(journal, journal.startedUnix - run.info.startedUnix - journal.started);
        putStepsOnDeviceClock(journal);
    }
    const auto ranks = trainersByRank(journals);
    const std::string firstHost = ranks.empty() ? journals.front().host : ranks.begin()->second.front()->host;
    // Later ones override earlier ones, so the first rank and its machine come last.
    for (const bool onFirstHost : {false, true}) {
        for (const Journal& journal : journals) {
            if (journal.steps.empty() && (journal.host == firstHost) == onFirstHost) {
                addDescription(run, journal);
            }
        }
    }
    std::for_each(ranks.rbegin(), ranks.rend(), [&](const auto& rank) {
        for (const Journal* journal : rank.second) {
            addDescription(run, *journal);
        }
    });
    addDevicesAndSamples(run, journals, firstHost);

    std::map<int, std::optional<Trace>> traces;
    std::map<int, PhaseLine> phases;
    for (const auto& [rank, processes] : ranks) {
        traces[rank] = readProcessTraces(run, processes);
        addSourceSamples(run, rank, processes);
        phases[rank] = takeSteps(run, rank, processes);
    }
    for (const Journal& journal : journals) {
        addNotes(run, journal);
    }
    run.info.ranks = std::max(1, static_cast<int>(ranks.size()));
    if (ranks.size() > 1) {
        run.setFact(FactKey::LocalRanks, std::int64_t{std::ranges::count_if(ranks, [&](const auto& rank) {
                        return rank.second.front()->host == firstHost;
                    })});
    }
    observePaddedLength(run);
    assignStepRoles(run);
    if (std::ranges::any_of(journals, [](const Journal& journal) {
            return std::ranges::count(journal.notes, heapChangedNote, &Note::code) > 0;
        })) {
        setApartStepsOnChangedHeap(run);
    }
    for (auto& [rank, trace] : traces) {
        separateUploads(run, rank, phases[rank], trace);
    }

    CaptureBuilder builder(std::move(run));
    for (auto& [rank, trace] : traces) {
        builder.addRank(rank, phases[rank], std::move(trace));
    }
    Capture capture = std::move(builder).finish();
    addCodeDetails(capture.run, journals);
    if (!phases.empty()) {
        addWorkAfterSteps(capture.run, phases.begin()->second);
        addSampledDips(capture.run, phases.begin()->second);
    }
    return capture;
}

} // namespace stepscope
