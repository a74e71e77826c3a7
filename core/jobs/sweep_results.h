#pragma once

#include "core/analysis/comparison.h"
#include "core/jobs/sweep_plan.h"
#include "core/library/library.h"

namespace stepscope {

enum class VariantStatus { Complete, Unfinished, OutOfMemory, Failed };

template <>
inline constexpr std::array<EnumName, 4> enumNames<VariantStatus>{{
    {"complete", "Complete"},
    {"unfinished", "Unfinished"},
    {"out_of_memory", "Out of memory"},
    {"failed", "Failed"},
}};

/// A variant's figures are geometric means over its complete runs, and empty without one.
struct SweepRow {
    SweepVariant variant;
    VariantStatus status = VariantStatus::Unfinished;
    std::string message; ///< Why it failed.
    std::vector<std::string> runs;
    std::string typicalRun;    ///< The complete run that stands best for the variant beside the baseline's.
    std::vector<double> rates; ///< Each complete run's work a second, in SweepResults::basis.
    std::optional<double> rate;
    std::optional<double> secondsPerStep;
    std::optional<std::int64_t> peakMemoryBytes;
    bool isBaseline = false; ///< The first variant that has figures.
    std::optional<double> speedup;
    std::optional<Range> speedupCi; ///< 95%.
    Verdict verdict = Verdict::NoClearDifference;
    std::optional<bool> lossTracks; ///< Whether its first run's loss follows the baseline's.
};

struct SweepResults {
    std::string name;
    Basis basis = Basis::Step;
    std::vector<SweepRow> rows; ///< Fastest first.
    std::string summary;
};

/// Reads and ranks the plan's runs so far, also while the sweep is going on.
SweepResults rankSweep(const SweepPlan& plan, const Library& library, const Refusals& refusals = {});

} // namespace stepscope
