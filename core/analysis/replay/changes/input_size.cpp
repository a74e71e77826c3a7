#include "core/analysis/replay/changes.h"
#include "core/base/text.h"

#include <fmt/format.h>

namespace stepscope::changes {
namespace {

/// Whether an input ends in two axes of the padded length.
bool isQuadratic(const Activity& activity, const CodeCost* cost, const std::string& square) {
    return activity.category == KernelCategory::Attention ||
           (cost != nullptr && (contains(cost->shapes, square) || cost->name == "aten::bmm"));
}

/// Arithmetic follows the input, and dispatch does not. Nor does a kernel too small to fill the device.
void scaleInput(Scenario& scenario, double ratio, std::optional<double> length) {
    const double minCall = scenario.minCallTime();
    const std::string square = fmt::format(",{0:.0f},{0:.0f}]", length.value_or(0));
    // The more of a call is fixed, the less it grows and the less it shrinks.
    const double fixedCalls = ratio > 1 ? scenario.pick(0, 1, 3) : scenario.pick(3, 1, 0);
    scenario.changeCode([&](Activity& activity) {
        const CodeCost* cost = scenario.costOf(activity);
        const bool isOfWeights = cost != nullptr && contains(cost->caller, "AccumulateGrad");
        const bool isPython =
            scenario.model.computesOnHost && cost != nullptr && !cost->name.starts_with("aten::");
        if (!activity.isInPasses() || !scenario.model.computes(activity) || isOfWeights || isPython) {
            return;
        }
        double growth = length && isQuadratic(activity, cost, square) ? ratio * ratio : ratio;
        if (length && cost == nullptr && scenario.outlook == Outlook::Best) {
            growth = std::min(growth, std::pow(ratio, 1.3));
        }
        const double calls = scenario.model.computesOnHost && cost != nullptr ? cost->calls : 1;
        const bool isUnseen = scenario.model.detail == Detail::Phases;
        const double fixed =
            std::min(activity.time, fixedCalls * (isUnseen ? activity.time / 12 : minCall * calls));
        activity.time = fixed + (activity.time - fixed) * growth;
        activity.flops *= growth;
        activity.bytes *= growth;
    });
    scenario.scalePhase(Phase::Transfer, ratio);
}

void requirePasses(const Scenario& scenario) {
    if (!scenario.summary.measures(Phase::Forward)) {
        throw Unpredictable("The run does not show its forward and backward passes.");
    }
}

} // namespace

void batchSize(Scenario& scenario, double batch) {
    requirePasses(scenario);
    const double ratio = batch / scenario.observed(SettingKey::BatchSize);
    scaleInput(scenario, ratio, std::nullopt);
    scenario.batchRatio *= ratio;
    scenario.scaleHostWork(Phase::Data, ratio);
    scenario.model.work *= ratio;
}

void gradAccum(Scenario& scenario, double microBatches) {
    requirePasses(scenario);
    const double ratio = microBatches / scenario.run.observedNumber(SettingKey::GradAccum).value_or(1);
    scenario.forEach([&](Activity& activity) {
        if (!activity.isCollective() && (activity.isInPasses() || activity.phase == Phase::Transfer)) {
            for (double* amount : {&activity.time, &activity.gap, &activity.flops, &activity.bytes}) {
                *amount *= ratio;
            }
        }
    });
    scenario.scaleHostWork(Phase::Data, ratio);
    scenario.model.work *= ratio;
}

void paddedLength(Scenario& scenario, double length) {
    requirePasses(scenario);
    const double now = scenario.observed(SettingKey::PaddedLength);
    scaleInput(scenario, length / now, now);
    // Less padding on average does not shorten the longest batch.
    scenario.lengthRatio *= std::max(1.0, length / now);
}

void padding(Scenario& scenario, const std::string& mode) {
    const Summary& summary = scenario.summary;
    if (mode == "max") {
        throw Unpredictable("Give the length to pad to, as in padded_length=512.");
    }
    if (!summary.tokensPerStep || summary.paddedTokensPerStep.value_or(0) <= 0) {
        throw Unpredictable("The run does not show its real and padded tokens.");
    }
    const double length = scenario.observed(SettingKey::PaddedLength);
    const double real = length * *summary.tokensPerStep / *summary.paddedTokensPerStep;
    const auto measured = scenario.run.factNumber(FactKey::LongestSequenceMean);
    const double longest = measured.value_or(scenario.pick(length, (length + real) / 2, real));
    // Grouping leaves a batch's rows between their mean length and what the longest is now.
    const double grouped = real + (longest - real) * scenario.pick(0.5, 0.2, 0);
    paddedLength(scenario, std::clamp(mode == "bucket" ? grouped : longest, 1.0, std::max(length, 1.0)));
}

} // namespace stepscope::changes
