#pragma once

#include "core/analysis/code_times.h"
#include "core/analysis/finding.h"
#include "core/analysis/findings/edits.h"
#include "core/analysis/speed/expected_speed.h"
#include "core/analysis/step_means.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

#include <variant>

// What every rule reads, and the arithmetic that they share. Times are seconds a step.
namespace stepscope::findings {

inline constexpr double hintShare = 0.03;
inline constexpr double warningShare = 0.10;
inline constexpr double criticalShare = 0.40;
/// How much less often the fix for a stall evaluates or saves.
inline constexpr int stallIntervalGrowth = 10;

struct Evidence {
    /// Without a rank, the steps are the first rank's and the kernels are those of all.
    Evidence(const Run& recorded, const Summary& figures, const SpeedJudgement& judgement,
             const CodeTimes& times, const FittedModel& model, std::optional<int> rank = {});

    const Run& run;
    const Summary& summary;
    const SpeedJudgement& expected;
    const CodeTimes& code; ///< The first rank's.
    const FittedModel& fitted;
    std::span<const Step> all; ///< The rank's steps.
    StepList captured;         ///< Steps with kernels.
    StepList steps;            ///< The rank's, without warm-up and profiled ones unless there are no others.
    PhaseSeconds phases;       ///< What each adds to the step; see Step::exposed.
    double mean = 0;
    bool onGpu = false;
    bool onCpu = false;
    Framework framework = Framework::Loop;

    /// Whether Stepscope itself watched the training process, and so would have seen any setting.
    [[nodiscard]] bool watched() const { return run.info.kind != RunKind::Import; }
    [[nodiscard]] double shareOf(double seconds) const { return mean > 0 ? seconds / mean : 0; }
    /// Empty where neither kernels nor samples show it.
    [[nodiscard]] std::optional<double> gpuIdle() const;
    /// The GPU's idle time for one cause, scaled from the window to the unprofiled steps.
    [[nodiscard]] std::optional<double> gpuIdleFor(IdleCause cause) const;
    /// How much of some host time the step really pays for. On a GPU, no more than the device stood idle.
    [[nodiscard]] double exposed(double hostTime, IdleCause cause) const;
    /// The time of the forward and backward passes on the device that does them.
    [[nodiscard]] double computeTime() const;
    /// What would be left of the arithmetic at the device's peak; 0 where that is not known.
    [[nodiscard]] double floorShare() const;
    /// From the replay. Zero for an edit that cannot be predicted.
    [[nodiscard]] Range savingOf(const Edit& edit) const;
    /// The share of a gain in GPU work that reaches the step; less than 1 where the GPU waits anyway.
    [[nodiscard]] double deviceLeverage() const;

    /// A line that waits for the GPU collects stack samples, although other lines launched the work.
    enum class Waits { LeftOut, Included };
    /// The rank's sites in the phases, the longest first, with their time a step.
    [[nodiscard]] std::vector<std::pair<const SourceSample*, double>>
    samplesInPhases(std::initializer_list<Phase> wanted, Waits waits = Waits::LeftOut) const;
    /// Time between the phases that goes to making batches, in a loop that does not use a DataLoader.
    [[nodiscard]] double manualDataLoading() const;
    /// " 80% of its stack samples are at train.py:12 in load().", or nothing.
    [[nodiscard]] std::string whereIn(std::initializer_list<Phase> wanted,
                                      Waits waits = Waits::LeftOut) const;
    /// Around the step in which the phase took longest.
    [[nodiscard]] Focus focusOn(Phase phase) const;
    /// Around the longest dip with this cause, if there is one.
    [[nodiscard]] std::optional<Focus> focusOn(IdleCause cause) const;

    struct Advice {
        std::string trainer;
        std::string lightning;
        std::string accelerate;
        std::string builtIn;
        std::string otherwise;
    };
    /// The advice for the run's framework, or `otherwise` where that is empty.
    [[nodiscard]] std::string pick(const Advice& advice) const;
    /// True where the version is unknown, since new releases are the likelier.
    [[nodiscard]] bool hasVersion(const std::string& library, int major, int minor) const;
};

/// "train.py:12 in load() (time.sleep)".
std::string describeSample(const SourceSample& site);

Severity severityOfShare(double share);

/// Opens the summary with the ranks that have the cause, unless those are none or all.
Finding onRanks(Finding finding, std::vector<int> ranks, const Run& run);

/// The ranks that trained on the devices, which are indices into Run::devices.
std::vector<int> ranksOnDevices(const Run& run, const std::vector<int>& devices);

/// What a rank has for a fact that differs among ranks or their machines.
std::optional<double> factOfRank(const Run& run, FactKey::Id key, int rank);

struct NothingFound {};

/// The rule's signal was not measured.
struct NotMeasured {
    std::string reason;
    std::string remedy;
};

NotMeasured needsRecording(const std::string& what);
NotMeasured needsKernels();
NotMeasured needsOperators();

using RuleResult = std::variant<NothingFound, NotMeasured, Finding>;

// Each rule has its own file. The caller sets the finding's id.
RuleResult settingNotApplied(const Evidence& evidence);
RuleResult idleAccelerator(const Evidence& evidence);
RuleResult slowPrecision(const Evidence& evidence);
RuleResult inputBound(const Evidence& evidence);
RuleResult paddingWaste(const Evidence& evidence);
RuleResult recompilation(const Evidence& evidence);
RuleResult checkpointStall(const Evidence& evidence);
RuleResult evalStall(const Evidence& evidence);
RuleResult housekeeping(const Evidence& evidence);
RuleResult gradCheckpointing(const Evidence& evidence);
RuleResult debugMode(const Evidence& evidence);
RuleResult threadOversubscription(const Evidence& evidence);
RuleResult busyMachine(const Evidence& evidence);
RuleResult slowdownOverTime(const Evidence& evidence);
RuleResult stragglerRank(const Evidence& evidence);
RuleResult communicationBound(const Evidence& evidence);
RuleResult launchBound(const Evidence& evidence);
RuleResult hostSync(const Evidence& evidence);
RuleResult hotSpot(const Evidence& evidence);
RuleResult unfusedAttention(const Evidence& evidence);
RuleResult slowOptimizer(const Evidence& evidence);
RuleResult graphBreak(const Evidence& evidence);
RuleResult throttling(const Evidence& evidence);
RuleResult memoryPressure(const Evidence& evidence);
RuleResult memoryLeak(const Evidence& evidence);
RuleResult outOfMemory(const Evidence& evidence);

/// Shared by the evaluation and checkpoint rules. Reports the phase that `interval` controls if it takes a
/// noticeable share of the run, with a fix that lengthens the interval.
RuleResult recurringStall(const Evidence& evidence, SettingKey interval, IdleCause cause,
                          const std::string& activity, const std::string& caution);

/// Half the batch with twice the accumulation; nothing for an odd or unknown batch.
std::vector<Change> halvedBatch(const Run& run);

/// Whether a mismatch or an unread flag kept the precision, device or loader workers from being applied.
bool wasNotApplied(const Run& run, SettingKey key);

} // namespace stepscope::findings
