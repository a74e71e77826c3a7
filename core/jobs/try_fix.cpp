#include "core/jobs/try_fix.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/jobs/finetune_job.h"
#include "core/jobs/trial.h"
#include "core/jobs/tune/appliable.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

std::string describeChange(const FinetuneSpec& before, const FinetuneSpec& after) {
    std::vector<std::string> changes;
    for (const FinetuneOption& option : finetuneOptions()) {
        const std::string value = optionText(after, option.flag);
        if (value == optionText(before, option.flag)) {
            continue;
        }
        if (std::holds_alternative<bool FinetuneSpec::*>(option.member)) {
            changes.push_back((value == "on" ? "" : "no ") + option.flag);
        } else {
            changes.push_back(option.flag + " " + value);
        }
    }
    return joined(changes, " ");
}

} // namespace

std::optional<ProposedFix> proposeFix(const Run& run, const Finding& finding) {
    std::optional<FinetuneSpec> before = specOfRun(run);
    if (!before) {
        return std::nullopt;
    }
    before->saveTo.clear();
    try {
        const FinetuneSpec after = std::get<FinetuneSpec>(changedWork({*before, finding.fix.changes}));
        validate(after);
        return after != *before ? std::optional(ProposedFix{after, describeChange(*before, after)})
                                : std::nullopt;
    } catch (const UsageError&) {
        // The fine-tune has no option for one of the changes, or refuses the result.
        return std::nullopt;
    }
}

bool isRecordedCommand(const Run& run) {
    // A `with stepscope.record()` block is named by its place, which is one word.
    return run.info.kind == RunKind::Record && run.info.source != "notebook cell" &&
           (contains(run.info.source, " ") || run.hasFact(FactKey::WorkingFolder));
}

std::vector<std::string> changesToApply(const Run& run, const Finding& finding) {
    try {
        const bool changesBatch = finding.fix.changesSetting(SettingKey::BatchSize);
        const bool isPossible =
            isRecordedCommand(run) && (!changesBatch || run.framework() == Framework::Trainer);
        return isPossible ? appliedChanges(textsOf(finding.fix.changes)) : std::vector<std::string>();
    } catch (const UsageError&) {
        return {};
    }
}

FixResult judgeFix(const Analysis& before, const Finding& finding, const Analysis& after) {
    FixResult result;
    const Comparison comparison = compare(before, after);
    if (!comparison.speedup || !before.summary.steps.mean) {
        result.summary = "The run with the fix has no steps. " + after.run.info.statusMessage;
        return result;
    }
    if (!comparison.comparable()) {
        result.summary = "Not judged, since the runs are not comparable.";
        return result;
    }
    const double saving = *before.summary.steps.mean * (1 - 1 / *comparison.speedup);
    result.measuredSaving = saving;
    result.summary =
        fmt::format("Predicted saving: {} to {} a step. Measured: {} a step {}.",
                    formatDuration(finding.savingPerStep.low), formatDuration(finding.savingPerStep.high),
                    formatDuration(std::abs(saving)), saving < 0 ? "slower" : "saved");
    if (const auto loss = checkLoss(before.run, after.run)) {
        result.lossTracks = loss->tracks;
        result.summary +=
            fmt::format(" The loss {}: {:.3f} against {:.3f} over the second half of the steps.",
                        loss->tracks ? "still tracks" : "no longer tracks", loss->other, loss->baseline);
    }
    return result;
}

std::string describeTriedFix(const Analysis& before, const Analysis& after) {
    const auto spec = specOfRun(after.run);
    for (const Finding& finding : before.findings) {
        const auto fix = proposeFix(before.run, finding);
        const std::vector<std::string> changes = changesToApply(before.run, finding);
        const bool wasApplied = !changes.empty() && before.run.info.source == after.run.info.source &&
                                std::ranges::all_of(parseChanges(changes), [&](const ChangeText& change) {
                                    return after.run.factText({FactKey::Applied, change.key}) == change.value;
                                });
        if ((wasApplied || (fix && fix->spec == spec)) && after.run.info.status != RunStatus::Running) {
            return judgeFix(before, finding, after).summary;
        }
    }
    return {};
}

} // namespace stepscope
