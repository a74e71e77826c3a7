#include "core/import/logs/scalar_log.h"

#include "core/base/files.h"
#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/import/logs/trainer_records.h"
#include "core/import/logs/wording.h"

#include <fmt/format.h>

namespace stepscope::logs {
namespace {

/// Steps are made up from the entries, so their number must stay in proportion to the file.
constexpr double maxMadeSteps = 500'000, maxStepsPerEntry = 1000;
/// Entries closer than this were written together, after the steps that they describe.
constexpr double burstSeconds = 0.001;

/// The steps between two entries.
struct Stretch {
    std::int64_t lastStep = 0;
    std::int64_t steps = 0;
    double start = 0;
    double seconds = 0;
    std::optional<double> value;
    bool timed = true; ///< The steps before a file's first entry share their time with start-up.
};

/// Keras and others keep evaluation in a folder of its own, under the same tags.
void dropEvaluationFolders(std::vector<ScalarLog>& logs) {
    const auto isEvaluation = [](const ScalarLog& log) {
        const Wording wording = wordingOfTag(log.path.parent_path().filename().string());
        return wording.evaluation && !wording.training;
    };
    if (!std::ranges::all_of(logs, isEvaluation)) {
        std::erase_if(logs, isEvaluation);
    }
}

/// The metric that was logged at the most steps. A loss is preferred to one that is hardly more frequent, and
/// an axis of steps to one of samples or tokens.
std::string clockTagOf(const std::vector<ScalarLog>& logs) {
    std::map<std::string_view, std::pair<double, std::int64_t>> entriesAndEnd;
    for (const ScalarLog& log : logs) {
        for (const auto& [tag, scalars] : log.scalars) {
            auto& [entries, end] = entriesAndEnd[tag];
            for (std::size_t index = 1; index < scalars.size(); ++index) {
                entries += scalars[index].step > scalars[index - 1].step ? 1 : 0;
                end = std::max(end, scalars[index].step);
            }
        }
    }
    std::string best;
    std::tuple<bool, double, std::int64_t> bestRank;
    for (const auto& [tag, figures] : entriesAndEnd) {
        const Wording wording = wordingOfTag(tag);
        const double weight = (wording.loss ? 3 : 1) * (wording.training ? 1.1 : 1);
        const std::tuple rank(wording.loss || wording.training || !contains(lowercase(tag), "system"),
                              weight * figures.first, -figures.second);
        if (!wording.evaluation && figures.first > 0 && (best.empty() || rank > bestRank)) {
            best = tag;
            bestRank = rank;
        }
    }
    return best;
}

std::span<const Scalar> scalarsOf(const ScalarLog& log, std::string_view tag) {
    const auto found = log.scalars.find(tag);
    return found != log.scalars.end() ? std::span(found->second) : std::span<const Scalar>();
}

std::optional<TrainerRecord> summaryIn(const ScalarLog& log) {
    TrainerRecord summary;
    for (const std::string key : {"train_runtime", "train_steps_per_second", "train_samples_per_second"}) {
        for (const std::string& tag : {"train/" + key, key}) {
            if (const auto scalars = scalarsOf(log, tag); !scalars.empty()) {
                summary.set(key, scalars.back().value.value_or(-1));
                summary.step = static_cast<double>(scalars.back().step);
            }
        }
    }
    return summary.runtime && summary.samplesPerSecond ? std::optional(summary) : std::nullopt;
}

/// One for each step and moment. Trainer's summary adds the steps after the last entry.
std::vector<Scalar> entriesOf(const ScalarLog& log, const std::string& tag) {
    std::vector<Scalar> entries;
    for (const Scalar& scalar : scalarsOf(log, tag)) {
        while (!entries.empty() &&
               (scalar.step == entries.back().step || scalar.time < entries.back().time + burstSeconds)) {
            entries.pop_back();
        }
        entries.push_back(scalar);
    }
    const auto end = scalarsOf(log, "train/train_samples_per_second");
    if (!entries.empty() && !end.empty() && end.back().step > entries.back().step &&
        end.back().time > entries.back().time) {
        entries.push_back({end.back().step, end.back().time});
    }
    return entries;
}

struct Session {
    const ScalarLog* log = nullptr;
    std::vector<Scalar> entries;
};

/// The files in which the run started and was resumed, in order.
std::vector<Session> sessionsOf(const std::vector<ScalarLog>& logs, const std::string& tag, Run& run) {
    std::vector<Session> found;
    for (const ScalarLog& log : logs) {
        if (std::vector<Scalar> entries = entriesOf(log, tag); entries.size() > 1) {
            found.push_back({&log, std::move(entries)});
        }
    }
    std::ranges::stable_sort(found, {}, [](const Session& session) { return session.entries.front().time; });
    std::vector<Session> sessions;
    for (Session& session : found) {
        const Session* before = sessions.empty() ? nullptr : &sessions.back();
        const bool later = before == nullptr || session.entries.front().time > before->entries.back().time;
        const bool resumes = before == nullptr ||
                             (later && session.entries.front().step > sessions.front().entries.front().step);
        const std::filesystem::path folder = session.log->path.parent_path();
        if (!resumes && folder != before->log->path.parent_path()) {
            failOn(folder, "is another run than " + before->log->path.parent_path().string() +
                               ". A folder is one run; name one of these.");
        }
        if (!later) {
            run.addNote("parallel_files", "Files that were written at the same time, as by other ranks, were "
                                          "left out.");
            continue;
        }
        if (!resumes) {
            run.addNote("several_runs", "Training started over in this folder, and only its last start was "
                                        "read. Name an earlier file to read that one.");
            sessions.clear();
        }
        sessions.push_back(std::move(session));
    }
    return sessions;
}

/// The usual number of steps between entries.
std::int64_t strideOf(const std::vector<Scalar>& entries) {
    std::vector<double> strides;
    for (std::size_t index = 1; index < entries.size(); ++index) {
        strides.push_back(static_cast<double>(std::abs(entries[index].step - entries[index - 1].step)));
    }
    return std::max(1LL, std::llround(quantileOf(std::move(strides), 0.5)));
}

/// The steps up to a file's first entry.
Stretch leadIn(const Session& session, std::int64_t stride) {
    const Scalar& first = session.entries.front();
    const bool fromZero = first.step == 0 || first.step + 1 == stride;
    const double start = std::min(session.log->opened.value_or(first.time), first.time - burstSeconds);
    return {first.step,  std::min(stride, first.step + (fromZero ? 1 : 0)),
            start,       first.time - start,
            first.value, false};
}

std::vector<Stretch> stretchesOf(const std::vector<Session>& sessions, Run& run) {
    std::vector<Stretch> stretches;
    // Steps that were done again after a resume count once.
    const auto rewindTo = [&](std::int64_t step) {
        while (!stretches.empty() && stretches.back().lastStep > step) {
            stretches.pop_back();
        }
        run.addNote("resumed", "The run was resumed. The time between its parts is left out.");
    };
    for (const Session& session : sessions) {
        const std::int64_t stride = strideOf(session.entries);
        Stretch lead = leadIn(session, stride);
        if (!stretches.empty()) {
            rewindTo(lead.lastStep - lead.steps);
        }
        const double earliest = stretches.empty() ? 0 : stretches.back().start + stretches.back().seconds;
        lead.start = std::max(lead.start, earliest);
        lead.seconds = session.entries.front().time - lead.start;
        stretches.push_back(lead);
        for (std::size_t index = 1; index < session.entries.size(); ++index) {
            const Scalar& from = session.entries[index - 1];
            const Scalar& to = session.entries[index];
            // A count that goes back to its start is one that begins anew in each epoch.
            const bool newEpoch = to.step < from.step && to.step <= std::max(lead.lastStep, stride);
            if (to.step < from.step && !newEpoch) {
                rewindTo(to.step - stride);
            }
            if (to.time > from.time && to.step != from.step) {
                const bool timed = to.step > from.step;
                const bool nearEnd =
                    newEpoch && from.stepsInEpoch >= from.step && from.stepsInEpoch <= from.step + stride;
                const std::int64_t untimed = nearEnd ? from.stepsInEpoch - from.step + to.step : stride;
                stretches.push_back({to.step,
                                     timed ? to.step - from.step : std::max<std::int64_t>(untimed, 1),
                                     from.time, to.time - from.time, to.value, timed});
            }
        }
    }
    return stretches;
}

/// A few long gaps are a machine's sleep or a wait for the next job. Those that recur are part of the loop.
void leaveOutPauses(std::vector<Stretch>& stretches, Run& run) {
    std::vector<double> paces;
    paces.reserve(stretches.size());
    for (const Stretch& stretch : stretches) {
        paces.push_back(stretch.seconds / static_cast<double>(stretch.steps));
    }
    const double usual = medianOf(std::move(paces));
    const auto isPause = [&](const Stretch& stretch) {
        return stretch.timed &&
               stretch.seconds > std::max(3600.0, 50 * usual * static_cast<double>(stretch.steps));
    };
    const bool few = std::ranges::count_if(stretches, isPause) <= 3;
    for (Stretch& stretch : stretches) {
        if (few && isPause(stretch)) {
            stretch.timed = false;
            run.addNote("pause", fmt::format("A pause of {} before step {} is left out of s/it.",
                                             formatDuration(stretch.seconds), formatCount(stretch.lastStep)));
        }
    }
}

void addSteps(const std::vector<Stretch>& stretches, bool isLoss, Run& run) {
    const double origin = std::ranges::min(stretches, {}, &Stretch::start).start;
    run.info.startedUnix = std::llround(origin * 1e6) * microsecond;
    Nanos reached = 0;
    std::int64_t diverged = 0;
    for (const Stretch& stretch : stretches) {
        const Nanos duration =
            std::clamp<Nanos>(std::llround(stretch.seconds * 1e9) / stretch.steps, 1, durationLimit);
        reached = std::max<Nanos>(reached, std::llround((stretch.start - origin) * 1e9));
        for (std::int64_t count = 0; count < stretch.steps; ++count) {
            Step step{.index = static_cast<std::int32_t>(run.steps.size()),
                      .role = stretch.timed ? StepRole::Clean : StepRole::Warmup,
                      .start = std::min(reached, timeLimit - durationLimit),
                      .duration = duration};
            step.host[Phase::Other] = duration;
            reached = step.end();
            run.steps.push_back(std::move(step));
        }
        if (isLoss && stretch.value) {
            const bool finite = std::isfinite(*stretch.value);
            run.steps.back().loss = finite ? stretch.value : std::nullopt;
            diverged = finite ? 0 : diverged + stretch.steps;
        }
    }
    if (diverged > 0) {
        run.setFact(FactKey::NonFiniteLossSteps, diverged);
    }
}

/// The evaluations that ended within timed steps.
double evalSecondsIn(const std::vector<Session>& sessions, const std::vector<Stretch>& stretches) {
    double total = 0;
    for (const Session& session : sessions) {
        for (const auto& [tag, scalars] : session.log->scalars) {
            for (const Scalar& scalar : tag.starts_with("eval") && tag.ends_with("runtime")
                                            ? std::span(scalars)
                                            : std::span<const Scalar>()) {
                const auto within = std::ranges::partition_point(stretches, [&](const Stretch& stretch) {
                    return stretch.start + stretch.seconds < scalar.time;
                });
                const bool counts = within != stretches.end() && within->timed &&
                                    within->start < scalar.time && scalar.value > 0 &&
                                    scalar.value < within->seconds;
                total += counts ? *scalar.value : 0;
            }
        }
    }
    return total;
}

LoggedWork workIn(const std::vector<Session>& sessions, const std::vector<Stretch>& stretches) {
    LoggedWork work;
    double timedSteps = 0;
    for (const Stretch& stretch : stretches) {
        work.steps += static_cast<double>(stretch.steps);
        timedSteps += stretch.timed ? static_cast<double>(stretch.steps) : 0;
        work.seconds += stretch.timed ? stretch.seconds : 0;
    }
    const double scale = timedSteps > 0 ? work.steps / timedSteps : 0;
    work.seconds *= scale;
    work.evalSeconds = evalSecondsIn(sessions, stretches) * scale;
    const ScalarLog& last = *sessions.back().log;
    if (const auto summary = summaryIn(last)) {
        // The rate of steps has three decimals, so the count is the finer figure where it is the plan.
        const double planned = summary->fitsPlan(*summary->step)
                                   ? *summary->step
                                   : summary->stepsPerSecond.value_or(0) * *summary->runtime;
        work.samplesPerStep = planned >= 1 ? *summary->samplesPerSecond * *summary->runtime / planned : 0;
        work.plannedSteps = work.steps;
    } else if (last.byTrainer) {
        work.unfinished = "step " + formatCount(sessions.back().entries.back().step);
    }
    return work;
}

Run runWithoutEntries(const std::vector<ScalarLog>& logs, const std::string& tag) {
    for (const ScalarLog& log : logs) {
        if (const auto summary = summaryIn(log)) {
            return runOfRecords({*summary}, 0, 0);
        }
    }
    if (!tag.empty()) {
        failOn(logs.front().path, "has its entries for " + inQuotes(tag) +
                                      " all written at once, so their times say nothing about the speed");
    }
    failOn(logs.front().path, std::string(logs.front().damaged ? "is cut short or damaged, and " : "") +
                                  "has no training metric at two different steps, which a speed needs");
}

} // namespace

void ScalarLog::add(std::string_view tag, const Scalar& scalar) {
    if (scalar.step >= 0 && scalar.step < std::int64_t{1} << 48U && scalar.time > 0 && scalar.time < 4e9) {
        const auto found = scalars.find(tag);
        (found != scalars.end() ? found->second : scalars[std::string(tag)]).push_back(scalar);
    }
}

Run runOfScalars(std::vector<ScalarLog> logs) {
    dropEvaluationFolders(logs);
    Run run;
    const std::string tag = clockTagOf(logs);
    const std::vector<Session> sessions = tag.empty() ? std::vector<Session>() : sessionsOf(logs, tag, run);
    std::vector<Stretch> stretches = stretchesOf(sessions, run);
    leaveOutPauses(stretches, run);
    if (std::ranges::none_of(stretches, &Stretch::timed)) {
        return runWithoutEntries(logs, tag);
    }
    const LoggedWork work = workIn(sessions, stretches);
    const auto entries = static_cast<double>(stretches.size());
    if (work.steps <= std::min(maxMadeSteps, maxStepsPerEntry * entries)) {
        addSteps(stretches, wordingOfTag(tag).loss, run);
        run.setFact(FactKey::StepsInferredFrom, std::string("logged metrics"));
    }
    const bool ofEpochs = wordingOfTag(tag).epoch && work.steps == entries;
    run.addNote(
        "reported_speed",
        fmt::format("s/it comes from the times of {} entries for {}. The steps between two entries "
                    "share their time equally, with any evaluation and saves. {}",
                    formatCount(std::ssize(stretches)), inQuotes(tag),
                    ofEpochs ? "It seems to count epochs, so a step here is a whole epoch."
                             : "A step is what the script counted, which may be a micro-batch or an epoch."));
    if (sessions.back().log->byTrainer) {
        run.setFact(FactKey::Framework, std::string("trainer"));
    }
    if (const auto damaged = std::ranges::count_if(logs, &ScalarLog::damaged); damaged > 0) {
        run.addNote("cut_short", "A file is cut short or damaged. What came before was read.", damaged);
    }
    report(work, run);
    return run;
}

} // namespace stepscope::logs
