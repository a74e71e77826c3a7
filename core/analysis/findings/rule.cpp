#include "core/analysis/findings/rule.h"

#include "core/analysis/replay/prediction.h"
#include "core/base/json_scanner.h"

#include <algorithm>
#include <set>

namespace stepscope::findings {
namespace {

/// The host's time in the phases during which the GPU idles for this cause.
double hostTimeBehind(const PhaseSeconds& phases, IdleCause cause) {
    switch (cause) {
    case IdleCause::Data: return phases[Phase::Data];
    case IdleCause::Eval: return phases[Phase::Eval];
    case IdleCause::Checkpoint: return phases[Phase::Checkpoint];
    case IdleCause::Compile: return phases[Phase::Compile];
    default: return 0;
    }
}

/// "rank 5", "ranks 1 and 3", "ranks 8 to 15" or "ranks 1, 4, 6 and 5 more".
std::string describeRanks(const std::vector<int>& ranks) {
    constexpr std::size_t maxListed = 4;
    if (ranks.size() > 2 && ranks.back() - ranks.front() + 1 == std::ssize(ranks)) {
        return fmt::format("ranks {} to {}", ranks.front(), ranks.back());
    }
    const std::size_t shown = ranks.size() > maxListed ? maxListed - 1 : ranks.size();
    std::vector<std::string> names;
    for (const int rank : std::span(ranks).first(shown)) {
        names.push_back(std::to_string(rank));
    }
    if (shown < ranks.size()) {
        names.push_back(fmt::format("{} more", ranks.size() - shown));
    }
    return (ranks.size() > 1 ? "ranks " : "rank ") + listed(names);
}

Span around(Span span) {
    return {span.start - span.length(), span.end + span.length()};
}

} // namespace

Evidence::Evidence(const Run& recorded, const Summary& figures, const SpeedJudgement& judgement,
                   const CodeTimes& times, const FittedModel& model, std::optional<int> rank)
    : run(recorded), summary(figures), expected(judgement), code(times), fitted(model),
      all(rank ? stepsOfRank(recorded, *rank) : firstRankSteps(recorded)),
      captured(capturedSteps(rank ? all : std::span(recorded.steps))), steps(steadySteps(all)),
      phases(meanExposedPhases(steps).value_or(PhaseSeconds())),
      mean(steps.empty() ? figures.steps.mean.value_or(0) : phases.sum()),
      onGpu(recorded.deviceKind() == DeviceKind::Cuda), onCpu(recorded.deviceKind() == DeviceKind::Cpu),
      framework(recorded.framework()) {}

std::optional<double> Evidence::gpuIdle() const {
    if (summary.onDeviceClock && summary.gpu && summary.gpu->idlePerStep) {
        return summary.gpu->idlePerStep->sum();
    }
    // The profiler slows the host but not the kernels, so busy time carries over to the other steps.
    if (summary.gpu && summary.gpu->busyPerStep) {
        return std::max(0.0, mean - *summary.gpu->busyPerStep);
    }
    return summary.sampledGpuShare && onGpu ? std::optional(mean * (1 - *summary.sampledGpuShare))
                                            : std::nullopt;
}

std::optional<double> Evidence::gpuIdleFor(IdleCause cause) const {
    if (!summary.gpu || !summary.gpu->idlePerStep) {
        return std::nullopt;
    }
    const IdleSeconds& idle = *summary.gpu->idlePerStep;
    const auto isInflated = [](IdleCause other) {
        return other == IdleCause::Launch || other == IdleCause::Sync || other == IdleCause::Other;
    };
    double inflated = 0;
    for (const IdleCause other : allOf<IdleCause>()) {
        inflated += isInflated(other) ? idle[other] : 0;
    }
    const double room = std::max(0.0, gpuIdle().value_or(0) - (idle.sum() - inflated));
    return isInflated(cause) && inflated > room ? idle[cause] * room / inflated : idle[cause];
}

double Evidence::exposed(double hostTime, IdleCause cause) const {
    const auto idle = onCpu ? std::nullopt : gpuIdle();
    const double bounded = std::min(hostTime, idle.value_or(hostTime));
    if (summary.onDeviceClock) {
        // Times on the GPU's clock already leave out hidden host work. NVML's samples are too coarse to
        // shorten a wait for data, so only kernels may do that.
        return cause == IdleCause::Data ? std::min(hostTime, gpuIdleFor(cause).value_or(hostTime)) : bounded;
    }
    const double inWindow = hostTimeBehind(meanHostPhases(captured).value_or(PhaseSeconds()), cause);
    // If the profiled steps had a similar wait, they show how much of it the GPU's queued work hides.
    if (summary.gpu && summary.gpu->idlePerStep && inWindow > hostTime / 2) {
        return std::min(bounded, hostTime * (*summary.gpu->idlePerStep)[cause] / inWindow);
    }
    return bounded;
}

double Evidence::computeTime() const {
    const PhaseSeconds& times = !onCpu && summary.devicePhases ? *summary.devicePhases : phases;
    const double passes = times[Phase::Forward] + times[Phase::Backward];
    const double busy = mean - gpuIdle().value_or(0);
    return onCpu || (passes > 0 && summary.devicePhases)
               ? std::min(passes, busy)
               : std::min(busy, mean - phases[Phase::Data] - phases[Phase::Compile]);
}

double Evidence::floorShare() const {
    return expected.speed && computeTime() > 0 ? std::min(1.0, expected.speed->floor / computeTime()) : 0;
}

Range Evidence::savingOf(const Edit& edit) const {
    try {
        const Range saving = edit ? predict({run, summary, code, expected, fitted}, edit).saving() : Range();
        // Rounding leaves a trace of a saving where there is none.
        const auto orNothing = [this](double time) { return shareOf(time) > 1e-6 ? time : 0; };
        return {orNothing(saving.low), orNothing(saving.high)};
    } catch (const Unpredictable&) {
        return {};
    }
}

double Evidence::deviceLeverage() const {
    return onCpu ? 1 : 1 - shareOf(gpuIdle().value_or(0));
}

std::vector<std::pair<const SourceSample*, double>>
Evidence::samplesInPhases(std::initializer_list<Phase> wanted, Waits waits) const {
    const auto sampled = std::ranges::count_if(all, isStackSampled);
    std::vector<std::pair<const SourceSample*, double>> sites;
    for (const SourceSample& site : run.sourceSamples) {
        if (sampled > 0 && site.rank == all.front().rank && std::ranges::count(wanted, site.phase) > 0 &&
            (waits == Waits::Included || onCpu || !site.waitsForDevice())) {
            sites.emplace_back(&site, toSeconds(site.time) / static_cast<double>(sampled));
        }
    }
    std::ranges::stable_sort(sites, std::greater<>(), &std::pair<const SourceSample*, double>::second);
    return sites;
}

double Evidence::manualDataLoading() const {
    double total = 0;
    double making = 0;
    for (const auto& [site, time] :
         samplesInPhases({Phase::Other}, summary.onDeviceClock ? Waits::LeftOut : Waits::Included)) {
        total += time;
        making += site->preparesInput ? time : 0;
    }
    return total > 0 ? phases[Phase::Other] * making / total : 0;
}

std::string Evidence::whereIn(std::initializer_list<Phase> wanted, Waits waits) const {
    const auto sites = samplesInPhases(wanted, waits);
    double total = 0;
    for (const auto& [site, time] : sites) {
        total += time;
    }
    if (total <= 0) {
        return "";
    }
    return fmt::format(" {:.0f}% of its stack samples are at {}.", 100 * sites.front().second / total,
                       describeSample(*sites.front().first));
}

Focus Evidence::focusOn(Phase phase) const {
    if (steps.empty()) {
        return {};
    }
    const Step* worst =
        std::ranges::max(steps, {}, [phase](const Step* step) { return step->exposed()[phase]; });
    return {Focus::View::Steps, around({worst->start, worst->end()})};
}

std::optional<Focus> Evidence::focusOn(IdleCause cause) const {
    const auto worst = std::ranges::max_element(
        run.gpuGaps, {}, [cause](const GpuGap& gap) { return gap.cause == cause ? gap.duration : -1; });
    if (worst == run.gpuGaps.end() || worst->cause != cause) {
        return std::nullopt;
    }
    const Nanos margin = std::max<Nanos>(worst->duration, static_cast<Nanos>(std::min(mean, 1e6) * 1e9));
    return Focus{Focus::View::Utilisation,
                 Span{worst->start - margin, worst->start + worst->duration + margin}};
}

std::string Evidence::pick(const Advice& advice) const {
    const std::string& chosen = framework == Framework::Trainer      ? advice.trainer
                                : framework == Framework::Lightning  ? advice.lightning
                                : framework == Framework::Accelerate ? advice.accelerate
                                : framework == Framework::BuiltIn    ? advice.builtIn
                                                                     : advice.otherwise;
    return chosen.empty() ? advice.otherwise : chosen;
}

bool Evidence::hasVersion(const std::string& library, int major, int minor) const {
    const std::string version = run.factText({FactKey::Version, library});
    const std::vector<std::string_view> parts = splitAt(version, '.');
    return parts.size() < 2 ||
           std::pair(parseInteger(parts[0]).value_or(major), parseInteger(parts[1]).value_or(minor)) >=
               std::pair<std::int64_t, std::int64_t>(major, minor);
}

std::string describeSample(const SourceSample& site) {
    return describePlace(
        {.line = {site.file, site.line, site.function}, .library = {.function = site.callee}});
}

Severity severityOfShare(double share) {
    return share >= criticalShare ? Severity::Critical
                                  : (share >= warningShare ? Severity::Warning : Severity::Hint);
}

Finding onRanks(Finding finding, std::vector<int> ranks, const Run& run) {
    std::ranges::sort(ranks);
    ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
    if (!ranks.empty() && ranks.size() < ranksOf(run).size()) {
        finding.summary = "On " + describeRanks(ranks) + ", " + asClause(std::move(finding.summary));
        finding.ranks = std::move(ranks);
    }
    return finding;
}

std::vector<int> ranksOnDevices(const Run& run, const std::vector<int>& devices) {
    const std::set<double> wanted(devices.begin(), devices.end());
    std::vector<int> ranks = ranksOf(run);
    std::erase_if(ranks, [&](int rank) {
        return !wanted.contains(factOfRank(run, FactKey::DeviceOfRank, rank).value_or(-1));
    });
    return ranks;
}

std::optional<double> factOfRank(const Run& run, FactKey::Id key, int rank) {
    return run.factNumber({key, std::to_string(rank)});
}

NotMeasured needsRecording(const std::string& what) {
    return {"This run does not show " + what + ".", "Record the script with stepscope record."};
}

NotMeasured needsKernels() {
    return {"No GPU kernels were captured during steps.", "Record with --kernels window."};
}

NotMeasured needsOperators() {
    return {"No operators were captured during steps.", "Record with --kernels window."};
}

std::vector<Change> halvedBatch(const Run& run) {
    const std::int64_t batch = std::llround(run.observedNumber(SettingKey::BatchSize).value_or(1));
    const std::int64_t accumulation = std::llround(run.observedNumber(SettingKey::GradAccum).value_or(1));
    if (batch % 2 != 0) {
        return {};
    }
    return {{SettingKey::BatchSize, batch / 2}, {SettingKey::GradAccum, 2 * accumulation}};
}

RuleResult recurringStall(const Evidence& evidence, SettingKey interval, IdleCause cause,
                          const std::string& activity, const std::string& caution) {
    const Phase phase = infoOf(interval).phase.value_or(Phase::Other);
    const std::span<const Step> all = evidence.all;
    // A trace's host phases include the wait for work that was queued before them.
    const bool includesWaits = !evidence.summary.onDeviceClock && evidence.summary.gpu && !evidence.watched();
    const double ownWork = evidence.summary.devicePhases.value_or(PhaseSeconds())[phase];
    const double time = includesWaits ? std::min(evidence.phases[phase],
                                                 evidence.exposed(evidence.phases[phase], cause) + ownWork)
                                      : evidence.phases[phase];
    const auto hasStall = [phase](const Step& step) { return step.host[phase] + step.exposed()[phase] > 0; };
    if (evidence.shareOf(time) < hintShare) {
        return evidence.watched() || std::ranges::any_of(all, hasStall) ? RuleResult(NothingFound())
                                                                        : needsRecording(lowercase(activity));
    }
    const auto stalls = std::ranges::count_if(all, hasStall);
    const auto steadyStalls =
        std::ranges::count_if(evidence.steps, [&](const Step* step) { return hasStall(*step); });
    const double each = time * static_cast<double>(evidence.steps.size()) / static_cast<double>(steadyStalls);
    // One stall in a short recording says nothing about how often they come.
    const bool recurs = stalls > 1;
    const auto planned =
        static_cast<std::int64_t>(evidence.run.factNumber(FactKey::PlannedSteps).value_or(1e9));
    const std::int64_t rarer = std::min(stallIntervalGrowth * std::ssize(all) / stalls, planned);
    return Finding{
        .severity = recurs ? severityOfShare(evidence.shareOf(time)) : Severity::Hint,
        .summary = recurs
                       ? fmt::format("{} takes {:.0f}% of the run.", activity, 100 * evidence.shareOf(time))
                       : fmt::format("{} happened once and took {}.", activity, formatDuration(each)),
        .evidence = fmt::format("It happened in {} of {} and took {} each time, which is {} a step.{}",
                                formatCount(stalls), formatCount(std::ssize(all), "step"),
                                formatDuration(each), formatDuration(time), evidence.whereIn({phase})),
        .fix = {{{interval, rarer}}},
        .caution = caution,
        .edit = editOf(std::vector<Change>{{interval, rarer}}),
        .focus = evidence.focusOn(cause).value_or(evidence.focusOn(phase))};
}

} // namespace stepscope::findings
