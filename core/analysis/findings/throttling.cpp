#include "core/analysis/findings/rule.h"
#include "core/analysis/findings/sample_levels.h"
#include "core/analysis/sampled_load.h"

#include <map>

namespace stepscope::findings {
namespace {

// NVML's bits for why clocks are held down.
constexpr std::uint64_t powerCap = 0x4;
constexpr std::uint64_t thermal = 0x20U | 0x40U;
constexpr std::uint64_t hardwareBrake = 0x8U | 0x80U;

struct ClockHistory {
    std::vector<double> all;
    std::vector<double> underLoad;
    std::vector<std::uint64_t> reasons; ///< Of the samples under load for which NVML reports them.

    double highest = 0; ///< Among the run's cards of this kind, since one may be held down from the start.

    /// Without the lowest sample.
    [[nodiscard]] double usual() const {
        return underLoad.size() < 2
                   ? highest
                   : (std::reduce(underLoad.begin(), underLoad.end()) - std::ranges::min(underLoad)) /
                         static_cast<double>(underLoad.size() - 1);
    }

    [[nodiscard]] double loss() const { return highest > 0 ? std::max(0.0, 1 - usual() / highest) : 0; }

    /// 0 for a reason that is rare: the brake's bit also shows while the clock changes.
    [[nodiscard]] double shareHeldBy(std::uint64_t wanted) const {
        const auto count = std::ranges::count_if(reasons, [&](auto given) { return (given & wanted) != 0; });
        const double share = count > 1 ? static_cast<double>(count) / static_cast<double>(reasons.size()) : 0;
        return share >= warningShare ? share : 0;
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
        history.all.push_back(static_cast<double>(*sample.smClockMhz));
        // An idle GPU lowers its clocks to save power, which is not throttling.
        if (sample.time >= stretch.start && sample.time <= stretch.end &&
            sample.utilisationPercent.value_or(100) >= 30) {
            history.underLoad.push_back(static_cast<double>(*sample.smClockMhz));
            if (sample.throttleReasons) {
                history.reasons.push_back(static_cast<std::uint64_t>(*sample.throttleReasons));
            }
        }
    }
    std::map<std::string, double> highestByName;
    for (std::size_t device = 0; device < histories.size(); ++device) {
        double& highest = highestByName[run.devices[device].name];
        highest = std::max(highest, sustainedPeak(histories[device].all).value_or(0));
    }
    for (std::size_t device = 0; device < histories.size(); ++device) {
        const std::string& name = run.devices[device].name;
        histories[device].highest =
            name.empty() ? sustainedPeak(histories[device].all).value_or(0) : highestByName[name];
    }
    return histories;
}

std::vector<int> heldDownLike(const ClockHistory& worst, const std::vector<ClockHistory>& histories) {
    const auto isFaulty = [](const ClockHistory& history) {
        return history.shareHeldBy(thermal | hardwareBrake) > 0;
    };
    std::vector<int> devices;
    for (const ClockHistory& history : histories) {
        if (isFaulty(history) == isFaulty(worst) && history.loss() >= worst.loss() / 2) {
            devices.push_back(static_cast<int>(&history - histories.data()));
        }
    }
    return devices;
}

} // namespace

RuleResult throttling(const Evidence& evidence) {
    if (!evidence.onGpu) {
        return NothingFound();
    }
    const std::vector<ClockHistory> histories = clockHistories(evidence.run);
    const auto worst = std::ranges::max_element(histories, {}, [](const ClockHistory& history) {
        return std::tuple(history.shareHeldBy(thermal | hardwareBrake) > 0, history.loss(),
                          history.all.size());
    });
    if (worst == histories.end() || worst->all.size() < 2) {
        return needsRecording("the GPU's clocks");
    }
    const bool hasReasons = !worst->reasons.empty();
    const bool hot = worst->shareHeldBy(thermal) > 0;
    const bool fault = worst->shareHeldBy(thermal | hardwareBrake) > 0;
    const double heldShare = worst->shareHeldBy(fault ? thermal | hardwareBrake : powerCap);
    if (hasReasons ? heldShare == 0 || (!fault && worst->loss() < hintShare) : worst->loss() < warningShare) {
        return NothingFound();
    }
    const char* cause =
        hot ? " by heat" : (fault ? " by the hardware's brake" : (hasReasons ? " by its power limit" : ""));
    const Edit atFullClock = [share = 1 - worst->loss()](Scenario& scenario) {
        // Kernels that wait for memory may not follow the clock.
        scenario.forEach([&](Activity& kernel) {
            const bool follows = isMatrixWork(kernel.category) || scenario.outlook != Outlook::Worst;
            kernel.time *= scenario.model.computes(kernel) && follows ? share : 1;
        });
    };
    // A GPU at full load normally sits at its power limit, somewhat below its top clock.
    const bool serious =
        fault ? worst->loss() >= warningShare || heldShare > 0.5 : worst->loss() > 3 * warningShare;
    Finding finding{
        .severity = serious ? Severity::Warning : Severity::Hint,
        .summary = fmt::format("{}'s clock is held down{}.",
                               deviceLabel(evidence.run, static_cast<std::size_t>(worst - histories.begin())),
                               cause),
        .evidence = fmt::format(
            "Under load it averages {:.0f} MHz, against the highest seen of {:.0f} MHz.{}", worst->usual(),
            worst->highest,
            hasReasons ? fmt::format(" NVML gives that reason in {:.0f}% of samples.", 100 * heldShare) : ""),
        .fix =
            {.advice =
                 fault
                     ? "Check the card's cooling and power supply, or move to another machine."
                     : "Compare the power limit with its maximum in nvidia-smi -q -d POWER. At the maximum, "
                       "this is normal."},
        .edit = fault ? atFullClock : atMost(atFullClock),
        .focus = {Focus::View::Utilisation}};
    return onRanks(std::move(finding), ranksOnDevices(evidence.run, heldDownLike(*worst, histories)),
                   evidence.run);
}

} // namespace stepscope::findings
