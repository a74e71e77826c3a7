#pragma once

#include "core/analysis/analysis.h"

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
    std::vector<std::string> settingsChanged;
    std::optional<PhaseSeconds> phaseDelta;
    std::optional<PhaseSeconds> exposedPhaseDelta;
    std::optional<EnumArray<KernelCategory, double>> categoryDelta;
    double gap = 0; ///< In GapPart's unit: the parts and the unexplained rest sum to it.
    std::vector<GapPart> parts;
    double unexplained = 0;
    std::string headline;    ///< "workers-4 is 1.25x faster than workers-0."
    std::string explanation; ///< Why.

    [[nodiscard]] std::string summary() const {
        return explanation.empty() ? headline : headline + " " + explanation;
    }
};

Comparison compare(const Analysis& baseline, const Analysis& run);

/// One kernel across runs, matched by name.
struct KernelMatch {
    std::vector<const KernelRow*> rows; ///< One a run; null where that run lacks it.

    [[nodiscard]] const KernelRow& any() const;
};

/// Every kernel of any of the runs, the longest in any run first.
std::vector<KernelMatch> matchKernels(const std::vector<const Analysis*>& runs);

} // namespace stepscope
