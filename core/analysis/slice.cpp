#include "core/analysis/slice.h"

#include "core/analysis/range_contents.h"
#include "core/base/units.h"
#include "core/run/steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace stepscope {
namespace {

constexpr std::string_view shortRangeCode = "short_range";

/// Busy time comes from the coverage, so it is exact only to a bin at each end and to 1 part in 255.
std::optional<GpuActivity> activityWithin(GpuActivity activity, Span window) {
    if (window.start <= activity.first && window.end >= activity.last) {
        return activity;
    }
    // The capture covers the idle time before a GPU's first work and after its last.
    const Coverage& coverage = activity.coverage;
    activity.first = std::max(std::min(activity.first, coverage.start), window.start);
    activity.last = std::min(
        std::max(activity.last, coverage.start + coverage.binWidth * std::ssize(coverage.bins)), window.end);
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

/// A drag over one step falls a little short of it as often as not.
bool isShorterThanStep(const Run& run, Span range) {
    const std::span<const Step> steps = firstRankSteps(run);
    bool touches = false;
    for (auto step = std::ranges::upper_bound(steps, range.start, {}, &Step::end);
         step != steps.end() && step->start < range.end; ++step) {
        const Nanos middle = step->start + step->duration / 2;
        if (step->role != StepRole::Stub && middle >= range.start && middle <= range.end &&
            range.length() >= step->duration - step->duration / 10) {
            return false;
        }
        touches = true;
    }
    return touches;
}

/// A step between captured ones may have lost its records, and then its GPU is unknown, not idle.
bool liesInUncapturedSteps(std::span<const Step> steps, Span range) {
    const auto first = std::ranges::upper_bound(steps, range.start, {}, &Step::end);
    const auto end = std::ranges::lower_bound(first, steps.end(), range.end, {}, &Step::start);
    const auto isCaptured = [](const Step& step) { return step.gpu.has_value(); };
    return first != end && range.start >= first->start && range.end <= std::prev(end)->end() &&
           std::none_of(first, end, isCaptured) && std::ranges::any_of(steps, isCaptured);
}

void addWorkFromTimeline(Run& part, TimelineSource& timeline, Span range) {
    std::set<int> ranks;
    for (const TrackInfo& track : timeline.tracks()) {
        ranks.insert(track.rank);
    }
    for (const int rank : ranks) {
        DeviceWorkInRange work = deviceWorkIn(part, timeline, rank, range);
        std::ranges::copy(work.kernels, std::back_inserter(part.kernelTotals));
        for (GpuActivity& activity : part.gpuActivity) {
            if (activity.rank == rank && work.busy.contains(activity.device)) {
                activity.busy = work.busy[activity.device];
            }
        }
    }
}

std::string shortRangeText(const Run& part, int rank, TimelineSource* timeline, Span range) {
    std::string text =
        fmt::format("The selected {} hold no whole step.", formatDuration(toSeconds(range.length())));
    if (const std::string work = timeline != nullptr ? hostWorkIn(*timeline, rank, range).name() : "";
        !work.empty()) {
        text += fmt::format(" {} was in {}.",
                            part.info.ranks > 1 ? fmt::format("Rank {}'s host", rank) : "The host", work);
    }
    return text;
}

} // namespace

Run slice(const Run& run, Nanos from, Nanos to, TimelineSource* timeline) {
    const bool isShort = isShorterThanStep(run, {from, to});
    const auto inside = [&](Nanos time) { return time >= from && time <= to; };
    Run part{
        .info = run.info,
        .devices = run.devices,
        .steps = itemsWhere(
            run.steps, [&](const Step& step) { return !isShort && inside(step.start + step.duration / 2); }),
        .settings = run.settings,
        .facts = run.facts,
        .gpuSamples =
            itemsWhere(run.gpuSamples, [&](const GpuSample& sample) { return inside(sample.time); }),
        .cpuSamples =
            itemsWhere(run.cpuSamples, [&](const CpuSample& sample) { return inside(sample.time); }),
        .kernels = run.kernels,
        .gpuGaps =
            itemsWhere(run.gpuGaps, [&](const GpuGap& gap) { return inside(gap.start + gap.duration / 2); }),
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
    if (!part.kernelTotals.empty()) {
        part.code = run.code;
        part.memory = run.memory;
        part.taskGraphs = run.taskGraphs;
    }
    for (const GpuActivity& activity : run.gpuActivity) {
        if (auto within = activityWithin(activity, {from, to});
            within && !liesInUncapturedSteps(stepsOfRank(run, activity.rank), {from, to})) {
            part.gpuActivity.push_back(std::move(*within));
        }
    }
    if (timeline != nullptr && part.kernelTotals.empty()) {
        addWorkFromTimeline(part, *timeline, {from, to});
    }
    if (part.steps.empty() && !run.steps.empty()) {
        part.addNote(std::string(shortRangeCode),
                     shortRangeText(part, run.steps.front().rank, timeline, {from, to}));
    }
    return part;
}

std::string describeShortRange(const Run& run) {
    const auto note = std::ranges::find(run.notes, shortRangeCode, &Note::code);
    return note == run.notes.end() ? "" : note->text;
}

} // namespace stepscope
