#include "core/analysis/findings/rule.h"

namespace stepscope::findings {

RuleResult checkpointStall(const Evidence& evidence) {
    RuleResult outcome =
        recurringStall(evidence, Phase::Checkpoint, IdleCause::Checkpoint, "Saving checkpoints");
    if (auto* finding = std::get_if<Finding>(&outcome)) {
        finding->fix = evidence.pick(
            {.trainer =
                 "Save less often, with a larger TrainingArguments(save_steps=...), and to a local disk.",
             .lightning =
                 "Save less often, with ModelCheckpoint(every_n_train_steps=...), and to a local disk.",
             .builtIn = "Run with a larger --save-every.",
             .otherwise = "Save less often, and to a local disk."});
        finding->caution = "A crash then loses more work.";
    }
    return outcome;
}

} // namespace stepscope::findings
