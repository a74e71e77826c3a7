#include "core/analysis/comparison/gap.h"

#include "core/analysis/replay/changes.h"
#include "core/analysis/settings.h"
#include "core/base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

// Settings multiply the time of the passes, so their shares are worked out in logarithms and then scaled to
// add up to the measured difference.
namespace stepscope {
namespace {

/// The logarithm of the factor by which a setting's change multiplies the passes' time for equal work.
struct Effect {
    double known = 0;
    Range further; ///< What it can account for beyond that.
};

Range upTo(double logFactor) {
    return {std::min(logFactor, 0.0), std::max(logFactor, 0.0)};
}

Range eitherWay(double factor) {
    return {-std::log(factor), std::log(factor)};
}

/// Phases on the host's clock are inexact on a GPU, because the host waits in whichever phase next needs a
/// value. A CUDA graph's replay has no phases at all.
bool hasExactPhases(const Analysis& analysis) {
    return analysis.run.deviceKind() == DeviceKind::Cpu ||
           (analysis.summary.onDeviceClock && !analysis.run.factOn(FactKey::GraphReplays));
}

class GapSplitter {
public:
    using Key = SettingKey;

    GapSplitter(Comparison& comparison, const Analysis& baseline, const Analysis& run, double scale)
        : comparison_(comparison), baseline_(baseline), run_(run), scale_(scale),
          before_(baseline.summary.exposedPhases.value_or(PhaseSeconds())),
          after_(run.summary.exposedPhases.value_or(PhaseSeconds())) {}

    void split() {
        const bool hasPhases = baseline_.summary.exposedPhases && run_.summary.exposedPhases;
        double passesBefore = baseline_.summary.steps.mean.value_or(0);
        double passesAfter = run_.summary.steps.mean.value_or(0) * scale_;
        const auto takeOut = [&](const std::vector<Phase>& phases, const std::string& label,
                                 std::optional<SettingKey> cause = {}) {
            const auto [before, after] = timesIn(phases);
            passesBefore -= before;
            passesAfter -= after;
            addPhasePart(label, before, after, cause ? cause : firstChangedIn(*phases.begin()));
        };
        const auto isUnmatched = [&](Phase phase) {
            return std::ranges::count(comparison_.unmatchedPhases, phase) > 0;
        };
        // Without the passes in both runs, no other phase can be told apart from them either.
        if (hasPhases && !isUnmatched(Phase::Forward) && !isUnmatched(Phase::Backward)) {
            const bool exact = hasExactPhases(baseline_) && hasExactPhases(run_);
            // What a run does not mark lies between its phases, so the other run's is counted there too.
            std::vector between{Phase::Other, Phase::Gc};
            const auto takeOutIfMatched = [&](Phase phase, const std::string& label,
                                              std::optional<Key> cause = {}) {
                if (isUnmatched(phase)) {
                    between.push_back(phase);
                } else {
                    takeOut({phase}, label, cause);
                }
            };
            takeOutIfMatched(Phase::Data, "waiting for data");
            takeOutIfMatched(Phase::Eval, "evaluation");
            takeOutIfMatched(Phase::Checkpoint, "saving");
            takeOutIfMatched(Phase::Compile, "compiling");
            takeOutIfMatched(Phase::Generate, "generation");
            if (exact) {
                takeOutIfMatched(Phase::Transfer, "copying to the device", firstChanged({Key::PinMemory}));
                const auto cause =
                    firstChanged({Key::TrainableParameters, Key::Optimizer, Key::FusedOptimizer,
                                  Key::GradClipping, Key::GradAccum, Key::BatchSize, Key::Engine});
                optimizerIsApart_ = cause && !changed(Key::Device);
                if (optimizerIsApart_) {
                    takeOutIfMatched(Phase::Optimizer, "the optimizer", cause);
                }
            }
            if (between.size() > 2) {
                takeOut(between, "time outside the passes");
            } else if (exact) {
                takeOut(between, "work between phases");
            }
        }
        if (passesBefore > 0 && passesAfter > 0) {
            splitPasses(passesBefore, passesAfter);
        }
    }

private:
    [[nodiscard]] bool changed(Key key) const {
        return std::ranges::count(comparison_.settingsChanged, keyOf(key)) > 0;
    }

    [[nodiscard]] std::optional<Key> firstChanged(std::initializer_list<Key> keys) const {
        const auto* found = std::ranges::find_if(keys, [this](Key key) { return changed(key); });
        return found != keys.end() ? std::optional(*found) : std::nullopt;
    }

    [[nodiscard]] std::optional<Key> firstChangedIn(Phase phase) const {
        for (const Key key : allOf<Key>()) {
            if (infoOf(key).phase == phase && changed(key)) {
                return key;
            }
        }
        return std::nullopt;
    }

    [[nodiscard]] std::pair<double, double> timesIn(const std::vector<Phase>& phases) const {
        std::pair<double, double> times;
        for (const Phase phase : phases) {
            times = {times.first + before_[phase], times.second + after_[phase] * scale_};
        }
        return times;
    }

    [[nodiscard]] double logRatioOf(Key key) const {
        const double before = baseline_.run.observedNumber(key).value_or(0);
        const double after = run_.run.observedNumber(key).value_or(0);
        return before > 0 && after > 0 ? std::log(after / before) : 0;
    }

    void addPhasePart(const std::string& label, double before, double after, std::optional<Key> cause) {
        if (std::abs(after - before) < 0.01 * baseline_.summary.steps.mean.value_or(0)) {
            return;
        }
        const double ownStep = after / scale_;
        // A cost that each step pays alike is spread over more work by a larger step.
        const bool amortised = std::abs(ownStep - before) < std::abs(after - before) / 2;
        cause = amortised ? firstChanged({Key::BatchSize, Key::GradAccum, Key::WorldSize}) : cause;
        const std::string setting(cause ? keyOf(*cause) : "");
        const std::string movement =
            amortised ? fmt::format("{} is spread over {} work", label, scale_ < 1 ? "more" : "less")
                      : fmt::format("{} {} from {} a step to {}", label, ownStep < before ? "fell" : "rose",
                                    formatDuration(before), formatDuration(ownStep));
        comparison_.parts.push_back(
            {.setting = setting,
             .text =
                 cause ? movement + ", with " + describeChange(setting, baseline_.run, run_.run) : movement,
             .seconds = after - before});
    }

    /// Padded tokens for equal work.
    [[nodiscard]] double logPadding() const {
        const double before = baseline_.summary.paddedTokensPerStep.value_or(0);
        const double after = run_.summary.paddedTokensPerStep.value_or(0);
        return before > 0 && after > 0 ? std::log(after * scale_ / before) : logRatioOf(Key::PaddedLength);
    }

    /// Freezing and checkpointing change only the backward pass, so its ratio to the forward pass measures
    /// their effect.
    [[nodiscard]] double logBackwardShare(double maxLog) const {
        const auto share = [](const Analysis& analysis) {
            const PhaseSeconds times = analysis.summary.devicePhases.value_or(
                analysis.summary.exposedPhases.value_or(PhaseSeconds()));
            return times[Phase::Forward] > 0 ? 1 + times[Phase::Backward] / times[Phase::Forward] : 3;
        };
        return std::clamp(std::log(share(run_) / share(baseline_)), upTo(maxLog).low, upTo(maxLog).high);
    }

    /// A precision acts on matrix work and, less, on the memory traffic of the rest.
    [[nodiscard]] Range precisionRange() const {
        const auto isSlow = [](const Run& run) {
            const auto precision = run.precision();
            return run.deviceKind() == DeviceKind::Cpu
                       ? precision && !isFastOnCpu(run, *precision)
                       : precision == Precision::Fp32 || precision == Precision::Fp64;
        };
        if (isSlow(baseline_.run) == isSlow(run_.run)) {
            return eitherWay(3);
        }
        const Run& slow = isSlow(run_.run) ? run_.run : baseline_.run;
        const double maxLog = std::log(slow.deviceKind() == DeviceKind::Cpu ? 100 : 8);
        return upTo(&slow == &run_.run ? maxLog : -maxLog);
    }

    [[nodiscard]] double direction(Key key) const { return run_.run.observedOn(key) ? 1 : -1; }

    [[nodiscard]] Effect effectOfTrainable() const {
        const double growth = logRatioOf(Key::TrainableParameters) - logRatioOf(Key::Parameters);
        const double sign = growth > 0 ? 1 : -1;
        return std::abs(growth) > 0.05
                   ? Effect{logBackwardShare(sign * std::log(3.5)), upTo(sign * std::log(1.15))}
                   : Effect();
    }

    [[nodiscard]] Range deviceRange() const {
        const bool fromCpu = baseline_.run.deviceKind() == DeviceKind::Cpu;
        return fromCpu == (run_.run.deviceKind() == DeviceKind::Cpu)
                   ? eitherWay(20)
                   : upTo((fromCpu ? -1 : 1) * std::log(300));
    }

    [[nodiscard]] Effect effectOf(Key key) const {
        const double ratio = logRatioOf(key);
        switch (key) {
        case Key::PaddedLength: return {logPadding(), upTo(ratio / 4)}; // Attention grows with the square.
        case Key::Parameters: return std::abs(ratio) > 0.05 ? Effect{ratio, upTo(ratio / 2)} : Effect();
        case Key::TrainableParameters: return effectOfTrainable();
        case Key::GradCheckpointing:
            return {logBackwardShare(direction(key) * std::log(1.6)), upTo(direction(key) * std::log(1.15))};
        case Key::Device: return {0, deviceRange()};
        case Key::Precision: return {0, precisionRange()};
        case Key::BatchSize:
        case Key::WorldSize:
        case Key::DevicesUsed:
        case Key::GradAccum: {
            // At best, more work a step takes no more time.
            const Range amortised = upTo(comparison_.basis == Basis::Step ? ratio : -ratio);
            return {0, {amortised.low - 0.1, amortised.high + 0.1}};
        }
        case Key::Threads: {
            const double maxLog = run_.run.deviceKind() == DeviceKind::Cpu ? 1.5 * std::abs(ratio) : 0;
            return {0, {-maxLog, maxLog}};
        }
        case Key::AnomalyDetection:
        case Key::LaunchBlocking: return {0, upTo(direction(key) * std::log(6))};
        case Key::Optimizer:
        case Key::FusedOptimizer: return {0, eitherWay(optimizerIsApart_ ? 1 : 1.3)};
        case Key::Compiled:
        case Key::Engine: return {0, eitherWay(3)};
        case Key::Attention:
        case Key::DataParallel:
        case Key::CudnnBenchmark: return {0, eitherWay(2)};
        case Key::Model: return {0, eitherWay(1.5)};
        default: return {};
        }
    }

    /// What the replay predicts for a change that acts on the kernels, from whichever run it can be made to.
    [[nodiscard]] std::optional<Effect> replayedEffect(Key key, double before, double after) const {
        for (const auto& [from, to, passes, sign] :
             {std::tuple(&baseline_, &run_, before, 1), std::tuple(&run_, &baseline_, after / scale_, -1)}) {
            const Device* card = to->run.mainDevice();
            const std::string change = key == Key::Device
                                           ? "gpu=" + (card != nullptr ? card->name : "")
                                           : fmt::format("{}={}", keyOf(key), to->run.observedText(key));
            const bool slowsDown = key != Key::Attention && (after > before) == (sign > 0);
            try {
                if (from->fitted->model.detail == Detail::Kernels && !slowsDown) {
                    const Range saving = predict(from->baseline(), editOf(std::vector{change})).saving();
                    const double most = sign * std::log(std::max(1 - saving.high / passes, 0.01));
                    return Effect{0, upTo(most)};
                }
            } catch (const Error&) {
                continue;
            }
        }
        return std::nullopt;
    }

    void splitPasses(double before, double after) {
        const double total = std::log(after / before);
        std::map<Key, Effect> effects;
        double known = 0;
        for (const Key key : allOf<Key>()) {
            if (changed(key)) {
                const bool isReplayed = key == Key::Precision || key == Key::Attention || key == Key::Device;
                const auto replayed = isReplayed ? replayedEffect(key, before, after) : std::nullopt;
                known += (effects[key] = replayed.value_or(effectOf(key))).known;
            }
        }
        const auto room = [&](const Effect& effect) {
            return total > known ? effect.further.high : effect.further.low;
        };
        double capacity = 0;
        for (const auto& [key, effect] : effects) {
            capacity += room(effect);
        }
        const double used = capacity != 0 ? std::min(1.0, (total - known) / capacity) : 0;
        // Fixed costs keep a change in the amount of work from showing in full.
        const double reached = known + used * capacity;
        const double shrink = known != 0 && reached / known > 0 && total / reached < 1
                                  ? std::max(0.0, 1 - (reached - total) / known)
                                  : 1;
        const double secondsPerLog = std::abs(total) > 1e-9 ? (after - before) / total : before;
        for (const auto& [key, effect] : effects) {
            const double assigned = effect.known * shrink + used * room(effect);
            if (std::abs(assigned) > 0.01) {
                const std::string setting(keyOf(key));
                comparison_.parts.push_back({setting, describeChange(setting, baseline_.run, run_.run),
                                             std::exp(assigned), assigned * secondsPerLog});
            }
        }
    }

    Comparison& comparison_;
    const Analysis& baseline_;
    const Analysis& run_;
    double scale_;
    PhaseSeconds before_;
    PhaseSeconds after_;
    bool optimizerIsApart_ = false;
};

/// A host that no longer waits for data may wait for the GPU instead, so the gain is at most the time for
/// which the GPU was idle.
void limitToGpuIdleTime(Comparison& comparison, const Analysis& baseline, const Analysis& run) {
    if (!baseline.summary.gpu || !run.summary.gpu || (hasExactPhases(baseline) && hasExactPhases(run))) {
        return;
    }
    double explained = 0;
    for (const GapPart& part : comparison.parts) {
        explained += part.seconds;
    }
    const auto largest = std::ranges::max_element(
        comparison.parts, {}, [](const GapPart& part) { return part.factor ? 0 : std::abs(part.seconds); });
    const double rest = comparison.gap - explained;
    if (largest != comparison.parts.end() && !largest->factor && rest * largest->seconds < 0 &&
        std::abs(rest) < std::abs(largest->seconds)) {
        const Analysis& faster = rest > 0 ? run : baseline;
        const bool isGpuBound =
            faster.summary.gpu->busyShare > busyEnough && findingWithId(faster, "launch_bound") == nullptr;
        const char* onceBound = rest > 0 ? "the GPU became the limit, and the host waits for it instead"
                                         : "the GPU's backlog hides part of that";
        comparison.parts.push_back(
            {.text = isGpuBound ? onceBound
                                : fmt::format("the other phases {} by {}", rest > 0 ? "grew" : "shrank",
                                              formatDuration(std::abs(rest))),
             .seconds = rest});
    }
}

} // namespace

std::string describeChange(const std::string& key, const Run& baseline, const Run& run) {
    const auto valueIn = [&](const Run& of) {
        const bool sameKind = key == keyOf(SettingKey::Device) && baseline.deviceType() == run.deviceType() &&
                              of.mainDevice() != nullptr;
        return sameKind ? of.mainDevice()->name : observedText(of, key);
    };
    return fmt::format("{} ({} to {})", settingNoun(key), valueIn(baseline), valueIn(run));
}

void splitGap(Comparison& comparison, const Analysis& baseline, const Analysis& run, double scale) {
    comparison.gap = run.summary.steps.mean.value_or(0) * scale - baseline.summary.steps.mean.value_or(0);
    if (comparison.comparable() && comparison.verdict != Verdict::NoClearDifference &&
        !(comparison.settingsChanged.empty() && phasesScaledAlike(baseline, run))) {
        GapSplitter(comparison, baseline, run, scale).split();
        limitToGpuIdleTime(comparison, baseline, run);
    }
    std::ranges::stable_sort(comparison.parts, std::greater<>(),
                             [&](const GapPart& part) { return part.seconds * comparison.gap; });
    comparison.unexplained = comparison.gap;
    for (const GapPart& part : comparison.parts) {
        comparison.unexplained -= part.seconds;
    }
    comparison.unexplained =
        std::abs(comparison.unexplained) < 1e-9 * std::abs(comparison.gap) ? 0 : comparison.unexplained;
}

bool phasesScaledAlike(const Analysis& baseline, const Analysis& run) {
    if (!baseline.summary.exposedPhases || !run.summary.exposedPhases) {
        return false;
    }
    const PhaseSeconds& before = *baseline.summary.exposedPhases;
    const PhaseSeconds& after = *run.summary.exposedPhases;
    double misfit = 0;
    int sizeable = 0;
    for (const Phase phase : allOf<Phase>()) {
        misfit += std::abs(after[phase] - before[phase] * after.sum() / before.sum());
        sizeable += before[phase] > 0.05 * before.sum() ? 1 : 0;
    }
    return sizeable >= 2 &&
           misfit < 0.4 * std::abs(after.sum() - before.sum()) * std::min(1.0, after.sum() / before.sum());
}

} // namespace stepscope
