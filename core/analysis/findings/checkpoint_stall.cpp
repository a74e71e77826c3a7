#include "core/analysis/findings/rule.h"

namespace stepscope::findings {

RuleResult checkpointStall(const Evidence& evidence) {
    RuleResult outcome =
        recurringStall(evidence, SettingKey::SaveEvery, IdleCause::Checkpoint, "Saving checkpoints");
    if (auto* finding = std::get_if<Finding>(&outcome)) {

        finding->caution = "A crash then loses more work.";
    }
    return outcome;
}

} // namespace stepscope::findings
