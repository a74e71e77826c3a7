#include "core/analysis/findings/rule.h"

namespace stepscope::findings {

RuleResult checkpointStall(const Evidence& evidence) {
    return recurringStall(evidence, SettingKey::SaveEvery, IdleCause::Checkpoint, "Saving checkpoints",
                          "A crash then loses more work.");
}

} // namespace stepscope::findings
