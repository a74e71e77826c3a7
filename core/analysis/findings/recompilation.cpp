#include "core/analysis/findings/rule.h"
#include "core/base/statistics.h"

#include <set>

namespace stepscope::findings {
namespace {

bool compiledIn(const Step& step) {
    return step.compiles.value_or(0) > 0 || (!step.compiles && step.host[Phase::Compile] > 0);
}

/// By step index.
std::vector<bool> hasNewShape(std::span<const Step> steps) {
    std::set<std::string_view> seen;
    std::vector<bool> isNew;
    for (const Step& step : steps) {
        isNew.push_back(seen.insert(step.shape).second);
    }
    return isNew;
}

/// How much longer the marked steps are than the others, spread over all.
template <typename Marked>
double excessOf(const StepList& steps, const Marked& marked) {
    std::vector<double> slow;
    std::vector<double> usual;
    for (const Step* step : steps) {
        (marked(*step) ? slow : usual).push_back(toSeconds(step->duration));
    }
    const double share = static_cast<double>(slow.size()) / static_cast<double>(steps.size());
    return usual.empty() ? 0 : std::max(0.0, meanOf(slow) - medianOf(usual)) * share;
}

Fix recompilationFix(const Evidence& evidence, bool retunes, bool byShape) {
    const Change fixedLengths{SettingKey::Padding, std::string("max")};
    if (retunes) {
        return {{{SettingKey::CudnnBenchmark, false}}};
    }
    if (evidence.run.deviceKind() == DeviceKind::Xla) {
        return {{fixedLengths}};
    }
    const std::string guards = "TORCH_LOGS=recompiles names each guard that fails.";
    return byShape
               ? Fix{.changes = {fixedLengths}, .advice = guards}
               : Fix{.advice = "Keep Python values that change from step to step out of the compiled code. " +
                               guards};
}

} // namespace

RuleResult recompilation(const Evidence& evidence) {
    const Run& run = evidence.run;
    const std::span<const Step> all = evidence.all;
    if (evidence.steps.empty()) {
        return needsRecording("compiling during steps");
    }
    const bool gaveUp = run.factOn(FactKey::CompileLimitHit);
    const bool neverCompiled = std::ranges::none_of(all, compiledIn);
    const bool retunes = run.observedOn(SettingKey::CudnnBenchmark) && evidence.onGpu && neverCompiled;
    if (neverCompiled && !retunes && !gaveUp) {
        return NothingFound();
    }
    const std::vector<bool> newShapes = hasNewShape(all);
    const auto isNewShape = [&](const Step& step) { return newShapes[static_cast<std::size_t>(step.index)]; };

    const auto isHit = [&](const Step& step) { return retunes ? isNewShape(step) : compiledIn(step); };
    const StepList hit = stepsWhere(all, [&](const Step& step) { return step.index > 0 && isHit(step); });
    const auto pastWarmup =
        std::ranges::count_if(hit, [](const Step* step) { return step->role != StepRole::Warmup; });
    const double lost = evidence.phases[Phase::Compile] > 0 ? evidence.phases[Phase::Compile]
                                                            : excessOf(evidence.steps, isHit);
    if (!gaveUp && (pastWarmup == 0 || evidence.shareOf(lost) < hintShare)) {
        return NothingFound();
    }
    const auto withNewShape = std::ranges::count_if(hit, [&](const Step* step) { return isNewShape(*step); });
    const bool byShape = withNewShape > 0 && 2 * withNewShape >= std::ssize(hit);
    const std::string reasons = run.factText(FactKey::RecompileReasons);
    // torch.compile compiles once more when it first sees a size change, and then serves all sizes.
    const bool recurs = gaveUp || (pastWarmup >= 2 && hit.size() >= 3);
    const std::string cause =
        !byShape ? "The model keeps recompiling"
                 : fmt::format("Each new input {} {}",
                               run.observedNumber(SettingKey::PaddedLength) ? "length" : "shape",
                               retunes ? "makes cuDNN tune again" : "recompiles the model");
    const Edit compiledOnce = evidence.phases[Phase::Compile] > 0 ? phaseScaled(Phase::Compile, 0)
                                                                  : stepScaled(1 - evidence.shareOf(lost));
    return Finding{
        .severity = recurs ? std::min(severityOfShare(evidence.shareOf(lost)),
                                      gaveUp ? Severity::Warning : Severity::Hint)
                           : Severity::Hint,
        .summary = fmt::format("{}, which takes {:.0f}% of the run.",
                               recurs ? cause : "The model compiled again after warm-up",
                               100 * evidence.shareOf(lost)),
        .evidence = fmt::format(
            "{} of {} after the first {}, {} of them on a new input shape. That lost {} in all, or {} a "
            "step.{}{}",
            formatCount(std::ssize(hit)), formatCount(std::ssize(all) - 1, "step"),
            retunes ? "tuned" : "compiled", formatCount(withNewShape),
            formatDuration(lost * static_cast<double>(evidence.steps.size())), formatDuration(lost),
            gaveUp ? " torch.compile reached its limit of recompiles, and now runs uncompiled." : "",
            reasons.empty() ? "" : " The reason given: " + shortened(reasons, 300)),
        .fix = recompilationFix(evidence, retunes, byShape),
        .caution = byShape || run.deviceKind() == DeviceKind::Xla
                       ? "Padding costs compute of its own, so compare the result with this run."
                       : "",
        .edit = recurs ? compiledOnce : atMost(compiledOnce),
        .focus = evidence.focusOn(Phase::Compile)};
}

} // namespace stepscope::findings
