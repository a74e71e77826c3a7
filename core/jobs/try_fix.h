#pragma once

#include "core/analysis/comparison.h"
#include "core/spec/finetune_spec.h"

namespace stepscope {

struct ProposedFix {
    FinetuneSpec spec;  ///< The run's own, with the fix.
    std::string change; ///< "--precision bf16".
};

/// Empty unless this is a built-in run and an option fixes the finding.
std::optional<ProposedFix> proposeFix(const Run& run, const Finding& finding);

/// The finding's changes as `record --apply` takes them. Empty unless this is a recorded command and all can
/// be.
std::vector<std::string> changesToApply(const Run& run, const Finding& finding);

/// Whether the run's source is a command that can be started again.
bool isRecordedCommand(const Run& run);

/// The saving is in seconds, for the amount of work in one step of the first run.
struct FixResult {
    std::optional<double> measuredSaving; ///< Empty where the rerun has no steps.
    std::optional<bool> lossTracks;       ///< Empty where too few losses were recorded.
    std::string summary;
};

FixResult judgeFix(const Analysis& before, const Finding& finding, const Analysis& after);

/// How the fix turned out, where `after` is `before` run again with the fix for one of its findings; else
/// empty.
std::string describeTriedFix(const Analysis& before, const Analysis& after);

} // namespace stepscope
