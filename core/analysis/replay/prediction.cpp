#include "core/analysis/replay/prediction.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

constexpr double maxMiss = 0.05;
constexpr double measuringError = 0.01;

std::string limitOf(const StepModel& model, const Replay& result) {
    if (result.waitsForLoader) {
        return "the loader's workers";
    }
    if (model.detail == Detail::StepTimes) {
        return "";
    }
    const auto category = std::ranges::max(allOf<KernelCategory>(), {},
                                           [&](KernelCategory each) { return result.deviceBound[each]; });
    if (category == KernelCategory::Collective && result.deviceBound[category] > result.step / 3) {
        return "communication";
    }
    // Beyond a fifth of the step, the host's part is the one to work on.
    if (!model.computesOnHost && result.hostBound.sum() < result.step / 5) {
        return isMatrixWork(category) ? "the GPU's matrix work" : "the GPU";
    }
    const Phase phase =
        std::ranges::max(allOf<Phase>(), {}, [&](Phase each) { return result.hostBound[each]; });
    switch (phase) {
    case Phase::Data: return "loading data";
    case Phase::Transfer: return "copying batches";
    case Phase::Forward:
    case Phase::Backward: return model.computesOnHost ? "the passes" : "the host's launches";
    case Phase::Optimizer: return "the optimizer";
    case Phase::Checkpoint: return "saving";
    case Phase::Compile: return "compiling";
    case Phase::Other: return "work between the phases";
    default: return lowercase(labelOf(phase));
    }
}

/// Changes that cancel are each as uncertain as alone. One that the GPU hides is none.
double sizeOfChange(const Replay& before, const Replay& after) {
    double moved = 0;
    for (const Phase phase : allOf<Phase>()) {
        moved += std::abs(after.exposed.front()[phase] - before.exposed.front()[phase]);
    }
    const double change = std::abs(after.step - before.step);
    return before.waitsForLoader || after.waitsForLoader ? change : std::max(change, moved);
}

/// A change also disturbs what it leaves, through caches, the allocator and clock rates. That shows in the
/// host's work far more than in kernels, and is bounded by the size of the change.
double sideEffects(const FittedModel& fitted, const Replay& result, double change) {
    constexpr double ofHostWork = 0.14;
    constexpr double ofKernels = 0.02;
    constexpr double ofChange = 0.3;
    const double onHost = result.waitsForLoader ? 0 : result.hostBound.sum();
    return std::min(std::max(ofHostWork, fitted.scatter) * onHost + ofKernels * (result.step - onHost),
                    ofChange * change);
}

/// A host that is exactly as slow as a GPU which never idles is probably waiting for it, unseen. Without
/// kernels, any of its time may be a wait on the full queue.
bool hasUnseenWaits(const FittedModel& fitted) {
    double kernels = 0;
    double work = 0;
    for (const Activity& each : fitted.model.ranks.front()) {
        kernels += each.kind == TaskKind::Kernel ? each.time : 0;
        work += each.kind == TaskKind::Work ? each.time : 0;
    }
    const double full = 0.97 * fitted.unchanged.step * fitted.model.steps;
    return kernels > full && (work > full || fitted.model.detail == Detail::Phases);
}

void allowForUnseenWaits(Scenario& scenario) {
    scenario.scaleHostWork(Phase::Forward, scenario.atBest(0));
    scenario.scaleHostWork(Phase::Backward, scenario.atBest(0));
    scenario.assumptions.emplace_back("How much of the host's time is a wait for the GPU does not show.");
}

void addMemory(Prediction& prediction, const Scenario& scenario) {
    const MemoryFigures& memory = scenario.summary.memory;
    if (memory.demands.empty()) {
        return;
    }
    const auto was = scenario.run.precision();
    const double halved =
        was && scenario.precision ? (isHalf(*scenario.precision) ? 1 : 0) - (isHalf(*was) ? 1 : 0) : 0;
    const double batch = scenario.batchRatio * (halved < 0 ? 2 : (halved > 0 ? autocastActivationShare : 1));
    // Autocast keeps a 16-bit copy of the weights.
    const double copies =
        2 * std::max(halved, 0.0) * scenario.run.observedNumber(SettingKey::Parameters).value_or(0);
    const auto dropped = scenario.run.factNumber(FactKey::RecomputedActivationBytes);
    if (scenario.keepsActivations && !dropped) {
        return;
    }
    const double peak = memory.peakAt(batch, scenario.lengthRatio) + copies +
                        (scenario.keepsActivations
                             ? dropped.value_or(0) * batch * scenario.lengthRatio * memory.toLongestInput
                             : 0);
    prediction.peakBytes = peak;
    if (const auto room = memory.roomIn(scenario.capacity ? scenario.capacity : memory.capacity)) {
        prediction.fits = peak <= std::max(*room, scenario.capacity ? 0 : memory.peakAt(1, 1));
    }
}

} // namespace

Prediction predict(const Baseline& baseline, const Edit& edit) {
    const FittedModel& fitted = baseline.fitted;
    if (fitted.unchanged.step <= 0) {
        throw Unpredictable("The run has no step times.");
    }
    const double toMeasured = fitted.measured / fitted.unchanged.step;
    Prediction prediction{.measured = fitted.measured, .range = {HUGE_VAL, 0}};
    const bool waitsUnseen = hasUnseenWaits(fitted);
    // One buffer for all three copies, whose page faults would cost as much as their replays.
    StepModel buffer;
    for (const Outlook outlook : {Outlook::Worst, Outlook::Likely, Outlook::Best}) {
        buffer = fitted.model;
        Scenario scenario{baseline, outlook, std::move(buffer)};
        if (waitsUnseen) {
            allowForUnseenWaits(scenario);
        }
        edit(scenario);
        const Replay result = replay(scenario.model);
        const double change = sizeOfChange(fitted.unchanged, result);
        const double margin =
            sideEffects(fitted, result, change) +
            (fitted.miss() > maxMiss ? std::min(change, fitted.miss() * fitted.unchanged.step) : 0);
        // Only a CPU gains beyond what is taken out, as its caches stay warm.
        const bool mayGainMore = scenario.model.computesOnHost && scenario.model.detail != Detail::StepTimes;
        const double below =
            mayGainMore || fitted.miss() > maxMiss ? margin : std::min(margin, measuringError * result.step);
        prediction.range = {
            std::min(prediction.range.low, std::max(result.step - below, result.step / 2) * toMeasured),
            std::max(prediction.range.high, (result.step + margin) * toMeasured)};
        if (outlook == Outlook::Likely) {
            prediction.step = result.step * toMeasured;
            prediction.work = scenario.model.work;
            prediction.limit = limitOf(scenario.model, result);
            addMemory(prediction, scenario);
            prediction.assumptions = std::move(scenario.assumptions);
        }
        buffer = std::move(scenario.model);
    }
    return prediction;
}

std::string describeReplay(const FittedModel& fitted) {
    std::string text = fmt::format(
        "The step is replayed from {}. Unchanged, the replay takes {} against the measured {}.",
        labelOf(fitted.model.detail), formatDuration(fitted.replayed), formatDuration(fitted.measured));
    if (fitted.miss() > maxMiss) {
        const double steady = fitted.unchanged.step * fitted.scale;
        text += fmt::format(
            " Step after step it settles at {}, {} off, so the range is wider: {}.", formatDuration(steady),
            formatPercent(fitted.miss()),
            steady > fitted.measured
                ? "the captured steps hold more work than the measured ones had time for"
                : "the measured steps hold time that the captured ones' own work does not explain");
    }
    return text;
}

} // namespace stepscope
