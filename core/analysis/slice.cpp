#include "core/analysis/slice.h"

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

/// Busy time comes from the coverage, so it is exact only to a bin at each end and to 1 part in 255.
std::optional<GpuActivity> activityWithin(GpuActivity activity, Span window) {
    if (window.start <= activity.first && window.end >= activity.last) {
        return activity;
    }
    activity.first = std::max(activity.first, window.start);
    activity.last = std::min(activity.last, window.end);
    double busy = 0;
    Nanos start = activity.coverage.start;
    for (const std::uint8_t level : activity.coverage.bins) {
        const Nanos inside =
            std::min(start + activity.coverage.binWidth, window.end) - std::max(start, window.start);
        busy += static_cast<double>(std::max<Nanos>(inside, 0)) * level / Coverage::full;
        start += activity.coverage.binWidth;
    }
    activity.busy = std::min<Nanos>(std::llround(busy), activity.last - activity.first);
    return activity.last > activity.first ? std::optional(std::move(activity)) : std::nullopt;
}

template <typename Item, typename Wanted>
std::vector<Item> itemsWhere(const std::vector<Item>& items, const Wanted& wanted) {
    std::vector<Item> kept;
    std::ranges::copy_if(items, std::back_inserter(kept), wanted);
    return kept;
}

} // namespace

Run slice(const Run& run, Nanos from, Nanos to) {
    const auto inside = [&](Nanos time) { return time >= from && time <= to; };
    Run part{.info = run.info,
             .devices = run.devices,
             .steps = itemsWhere(run.steps,
                                 [&](const Step& step) { return inside(step.start + step.duration / 2); }),
             .settings = run.settings,
             .facts = run.facts,
             .gpuSamples =
                 itemsWhere(run.gpuSamples, [&](const GpuSample& sample) { return inside(sample.time); }),
             .cpuSamples =
                 itemsWhere(run.cpuSamples, [&](const CpuSample& sample) { return inside(sample.time); }),
             .kernels = run.kernels,
             .gpuGaps = itemsWhere(run.gpuGaps,
                                   [&](const GpuGap& gap) { return inside(gap.start + gap.duration / 2); }),
             .notes = run.notes};
    std::map<int, std::pair<std::int32_t, std::int32_t>> kept; // Each rank's first index and count.
    for (Step& step : part.steps) {
        step.index = kept.try_emplace(step.rank, step.index, 0).first->second.second++;
    }
    for (KernelTotal total : run.kernelTotals) {
        const auto [first, count] = kept[total.rank];
        if (total.step >= first && total.step < first + count) {
            total.step -= first;
            part.kernelTotals.push_back(total);
        }
    }
    for (const GpuActivity& activity : run.gpuActivity) {
        if (auto within = activityWithin(activity, {from, to})) {
            part.gpuActivity.push_back(std::move(*within));
        }
    }
    return part;
}

} // namespace stepscope
