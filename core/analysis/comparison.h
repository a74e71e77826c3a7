#pragma once

#include "core/analysis/code_matches.h"

namespace stepscope {

enum class Basis { Token, Sample, Step };

template <>
inline constexpr std::array<EnumName, 3> enumNames<Basis>{{
    {"token", "real token"},
    {"sample", "sample"},
    {"step", "step"},
}};

enum class Verdict { Faster, Slower, NoClearDifference };

template <>
inline constexpr std::array<EnumName, 3> enumNames<Verdict>{{
    {"faster", "Faster"},
    {"slower", "Slower"},
    {"no_clear_difference", "No clear difference"},
}};

/// Why the gap between two runs says nothing about their settings.
enum class Obstacle { RunFailed, NoStepTimes, WorkDiffers, BusyMachine };

template <>
inline constexpr std::array<EnumName, 4> enumNames<Obstacle>{{
    {"run_failed", "a run failed"},
    {"no_step_times", "no step times"},
    {"work_differs", "different work"},
    {"busy_machine", "busy machine"},
}};

/// A part of the gap, and what accounts for it.
struct GapPart {
    std::string setting; ///< Empty where a phase, and no setting, accounts for it.
    std::string text;
    std::optional<double> factor; ///< By how much it multiplies the passes' time, where it acts on them.
    double seconds = 0;           ///< Run minus baseline, for one baseline step's worth of work.
};

/// One run against the baseline. Deltas are the run minus the baseline, in seconds a step.
struct Comparison {
    std::string name;
    Basis basis = Basis::Step;
    std::optional<double> speedup;  ///< Empty where either run has no steps.
    std::optional<Range> speedupCi; ///< 95%.
    Verdict verdict = Verdict::NoClearDifference;
    std::optional<Obstacle> obstacle; ///< With one, the headline gives it, and there are no parts.
    std::vector<std::string> settingsChanged;
    /// Seen in one run, and beyond what the other's source shows. Their deltas mean nothing.
    std::vector<Phase> unmatchedPhases;
    std::vector<Phase> changedPhases; ///< Those that clearly changed where the total did not, largest first.
    std::optional<PhaseSeconds> phaseDelta;
    std::optional<PhaseSeconds> exposedPhaseDelta;
    std::optional<EnumArray<KernelCategory, double>> categoryDelta;
    CodeChanges code; ///< Only where the speeds clearly differ and are comparable.
    double gap = 0;   ///< In GapPart's unit: the parts and the unexplained rest sum to it.
    std::vector<GapPart> parts;
    double unexplained = 0;
    std::string headline;    ///< "workers-4 is 1.25x faster than workers-0."
    std::string explanation; ///< Why.

    [[nodiscard]] bool comparable() const { return !obstacle; }
    [[nodiscard]] std::string summary() const {
        return explanation.empty() ? headline : headline + " " + explanation;
    }
};

Comparison compare(const Analysis& baseline, const Analysis& run);

/// The verdict is "no clear difference" unless the interval excludes 1.
Verdict verdictOfInterval(Range speedup);

/// The one form of a ratio of speeds: "1.25x faster" or "1.56x slower", never "0.64x".
std::string formatSpeedup(double speedup);
/// "1.10x to 1.41x faster", or "1.05x slower to 1.20x faster".
std::string formatSpeedup(Range interval);

/// For a badge or a bar: "1.25x faster", "no clear difference" or "not comparable: different work".
std::string shortVerdict(const Comparison& comparison);

/// One kernel across runs, matched by name.
struct KernelMatch {
    std::vector<const KernelRow*> rows; ///< One a run; null where that run lacks it.

    [[nodiscard]] const KernelRow& any() const;
};

/// Every kernel of any of the runs, the longest in any run first.
std::vector<KernelMatch> matchKernels(const std::vector<const Analysis*>& runs);

} // namespace stepscope
