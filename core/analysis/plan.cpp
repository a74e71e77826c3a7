#include "core/analysis/plan.h"

namespace stepscope {
namespace {

std::string titleOf(const Finding& finding) {
    static const std::map<std::string_view, std::string_view> titles{
        {"debug_mode", "Turn debugging off"},
        {"recompilation", "Compile once"},
        {"memory_pressure", "Free memory"},
        {"throttling", "Restore the clock"},
        {"busy_machine", "Stop other processes"},
        {"checkpoint_stall", "Save less often"},
        {"eval_stall", "Evaluate less often"},
        {"straggler_rank", "Even out the ranks"},
        {"slowdown_over_time", "Stop the growth"},
        {"idle_accelerator", "Use the idle devices"},
        {"input_bound", "Feed data faster"},
        {"padding_waste", "Pad less"},
        {"grad_checkpointing", "Recompute less"},
        {"communication_bound", "Communicate less"},
        {"housekeeping", "Do less between steps"},
        {"hot_spot", "Mend the hot spot"},
        {"unfused_attention", "Fuse attention"},
        {"slow_optimizer", "Fuse the optimizer"},
        {"graph_break", "Mend the graph break"},
        {"host_sync", "Sync less"},
        {"launch_bound", "Launch less"}};
    const auto title = titles.find(finding.id);
    if (title != titles.end()) {
        return std::string(title->second);
    }
    return finding.fix.changes.empty() ? "Change the precision"
                                       : "Use " + toText(finding.fix.changes.front().value);
}

/// A symptom goes with its cause, and a hint that may gain nothing is no part of a plan.
bool belongsInPlan(const Finding& finding) {
    const bool isUnapplied = finding.explainedBy == "setting_not_applied";
    return finding.edit && (finding.explainedBy.empty() || isUnapplied) && finding.savingPerStep.high > 0 &&
           (finding.severity != Severity::Hint || finding.savingPerStep.low > 0);
}

} // namespace

Plan planFixes(const Baseline& baseline, const std::vector<Finding>& findings) {
    constexpr std::size_t maxStages = 5;
    Plan plan;
    const double left = baseline.run.factNumber(FactKey::PlannedSteps).value_or(0) -
                        static_cast<double>(baseline.summary.steps.count);
    plan.stepsLeft = left > 0 ? std::optional(left) : std::nullopt;

    std::vector<const Finding*> open;
    for (const Finding& finding : findings) {
        if (belongsInPlan(finding)) {
            open.push_back(&finding);
        }
    }
    Edit made = inTurn({});
    double step = baseline.fitted.measured;
    while (!open.empty() && plan.stages.size() < maxStages) {
        std::vector<Prediction> outcomes;
        outcomes.reserve(open.size());
        for (const Finding* finding : open) {
            try {
                outcomes.push_back(predict(baseline, inTurn({made, finding->edit})));
            } catch (const Unpredictable&) {
                outcomes.push_back(predict(baseline, made));
            }
        }
        const auto best = std::ranges::min_element(outcomes, {}, [](const Prediction& each) {
            return std::pair(each.fits == false, each.stepAtEqualWork());
        });
        if (best->fits == false || best->stepAtEqualWork() > step * (1 - 2 * minWorthwhileShare)) {
            break;
        }
        const auto chosen = open.begin() + (best - outcomes.begin());
        step = best->stepAtEqualWork();
        made = inTurn({made, (*chosen)->edit});
        plan.stages.push_back({(*chosen)->id, titleOf(**chosen), std::move(*best)});
        open.erase(chosen);
    }
    return plan;
}

} // namespace stepscope
