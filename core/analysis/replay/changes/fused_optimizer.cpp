#include "core/analysis/replay/changes.h"
#include "core/base/text.h"

namespace stepscope::changes {

namespace {

/// Clipping and clearing the gradients are in the optimizer's phase too, and stay.
bool isOfUpdate(const Scenario& scenario, const Activity& activity) {
    const CodeCost* cost = scenario.costOf(activity);
    return activity.phase == Phase::Optimizer && activity.kind != TaskKind::Wait &&
           (cost == nullptr ||
            !containsAny(cost->caller + scenario.run.code.places[cost->place].library.function,
                         {"norm", "clip", "zero_grad", "unscale"}));
}

} // namespace

void fusedOptimizer(Scenario& scenario) {
    scenario.requireOperators("A fused optimizer");
    const std::string optimizer = scenario.run.observedText(SettingKey::Optimizer);
    if (scenario.run.observedOn(SettingKey::FusedOptimizer)) {
        return;
    }
    if (optimizer != "Adam" && optimizer != "AdamW" && optimizer != "SGD" && optimizer != "Adagrad" &&
        !optimizer.empty()) {
        throw Unpredictable("PyTorch has no fused form of " + optimizer + ".");
    }
    // Times that a weight's worth of memory is read or written, by the separate operators and by the fused
    // one.
    const double unfused = optimizer == "SGD" ? 8 : (optimizer == "Adagrad" ? 11 : 20);
    const double fused = optimizer == "SGD" || optimizer == "Adagrad" ? 5 : 7;
    const auto updates = [&](const Activity& activity) { return isOfUpdate(scenario, activity); };
    const double computed =
        scenario.timeOf([&](const Activity& each) { return updates(each) && scenario.model.computes(each); });
    const double onHost =
        scenario.timeOf([&](const Activity& each) { return updates(each) && each.kind == TaskKind::Work; });
    double tensors = 0;
    double updateCalls = 0;
    for (const Activity& activity : scenario.model.ranks.front()) {
        updateCalls += updates(activity) && activity.kind == TaskKind::Kernel ? 1 / scenario.model.steps : 0;
    }
    for (const CodeCost& cost : scenario.run.code.costs) {
        tensors += contains(cost.caller, "AccumulateGrad") ? cost.callerCalls : 0;
    }
    tensors /= scenario.run.observedNumber(SettingKey::GradAccum).value_or(1);

    // Gathering one parameter's gradient and state in Python.
    const double python = std::min(onHost, tensors * scenario.pick(20e-6, 10e-6, 5e-6));
    const double streamed = std::max(0.0, computed - updateCalls * scenario.minCallTime()) * fused / unfused;
    const double weights = 4 * scenario.run.observedNumber(SettingKey::TrainableParameters).value_or(0);
    const double floor =
        weights > 0 ? fused * weights / scenario.code.roofline.bytesPerSecond.value_or(HUGE_VAL) : 0;
    // Where the operators were far from the memory's speed, one pass need not be.
    const double atFloor = floor > 0 ? floor : streamed;
    const double update =
        std::min(computed, scenario.pick(std::max(streamed, atFloor), std::sqrt(streamed * atFloor),
                                         std::min(streamed, atFloor)));
    scenario.changeCode([&](Activity& activity) {
        if (updates(activity) && activity.time > 0) {
            const bool computes = scenario.model.computes(activity);
            activity.time *=
                computes ? std::min(1.0, (update + (scenario.model.computesOnHost ? python : 0)) / computed)
                         : python / onHost;
            activity.gap = 0;
        }
    });
}

} // namespace stepscope::changes
