#include "core/analysis/findings/rule.h"
#include "core/analysis/sampled_load.h"
#include "core/run/statistics.h"

namespace stepscope::findings {
namespace {

// NVML's bits for why clocks are held down.
constexpr std::uint64_t powerCap = 0x4;
constexpr std::uint64_t thermal = 0x20U | 0x40U;
constexpr std::uint64_t hardwareBrake = 0x8U | 0x80U;

struct ClockHistory {
    double highest = 0;
    std::vector<double> underLoad;
    std::uint64_t reasons = 0;
    double held = 0; ///< Samples with a reason.
    bool hasReasons = false;

    [[nodiscard]] double loss() const {
        return underLoad.empty() || highest <= 0 ? 0 : 1 - meanOf(underLoad) / highest;
    }
};

std::vector<ClockHistory> clockHistories(const Run& run) {
    const Span stretch = activeStretch(run);
    std::vector<ClockHistory> histories(run.devices.size());
    for (const GpuSample& sample : run.gpuSamples) {
        ClockHistory& history = histories[static_cast<std::size_t>(sample.device)];
        if (!sample.smClockMhz || !isTrainingGpu(run, sample.device)) {
            continue;
        }
        history.highest = std::max(history.highest, static_cast<double>(*sample.smClockMhz));
        // An idle GPU lowers its clocks by choice.
        if (sample.time >= stretch.start && sample.time <= stretch.end &&
            sample.utilisationPercent.value_or(100) >= 30) {
            const auto reasons = static_cast<std::uint64_t>(sample.throttleReasons.value_or(0)) &
                                 (powerCap | thermal | hardwareBrake);
            history.underLoad.push_back(static_cast<double>(*sample.smClockMhz));
            history.reasons |= reasons;
            history.held += reasons != 0 ? 1 : 0;
            history.hasReasons = history.hasReasons || sample.throttleReasons;
        }
    }
    return histories;
}

} // namespace

Outcome throttling(const Evidence& evidence) {
    if (!evidence.onGpu) {
        return NothingFound();
    }
    const std::vector<ClockHistory> histories = clockHistories(evidence.run);
    const auto worst = std::ranges::max_element(
        histories, {}, [](const ClockHistory& history) { return std::pair(history.loss(), history.held); });
    if (worst == histories.end() ||
        (worst->underLoad.empty() &&
         std::ranges::all_of(histories, [](const auto& history) { return history.highest == 0; }))) {
        return needsRecording("the GPU's clocks");
    }
    const double heldShare = worst->held / std::max<double>(1, static_cast<double>(worst->underLoad.size()));
    const bool fault = (worst->reasons & (thermal | hardwareBrake)) != 0;
    if (worst->hasReasons ? heldShare < warningShare || (!fault && worst->loss() < hintShare)
                          : worst->loss() < warningShare) {
        return NothingFound();
    }
    const char* cause =
        (worst->reasons & thermal) != 0
            ? " by heat"
            : (fault ? " by the hardware's brake" : (worst->reasons != 0 ? " by its power limit" : ""));
    const double lost = worst->loss() * (evidence.mean - evidence.gpuIdle().value_or(0));
    // A GPU at full load normally sits at its power limit, somewhat below its top clock.
    const bool serious =
        fault ? worst->loss() >= warningShare || heldShare > 0.5 : worst->loss() > 3 * warningShare;
    return Finding{
        .severity = serious ? Severity::Warning : Severity::Hint,
        .summary = fmt::format("{}'s clock is held down{}.",
                               deviceLabel(evidence.run, static_cast<std::size_t>(worst - histories.begin())),
                               cause),
        .evidence = fmt::format(
            "Under load it averages {:.0f} MHz, against the highest seen of {:.0f} MHz.{}",
            meanOf(worst->underLoad), worst->highest,
            worst->hasReasons ? fmt::format(" NVML gives a reason in {:.0f}% of samples.", 100 * heldShare)
                              : ""),
        .fix = fault ? "Check the card's cooling and power supply, or move to another machine."
                     : "Compare the power limit with its maximum in nvidia-smi -q -d POWER. At the maximum, "
                       "this is normal.",
        .savingPerStep = {fault ? 0.5 * lost : 0, lost},
        .focus = {Focus::View::Utilisation}};
}

} // namespace stepscope::findings
