#include "core/analysis/sampled_load.h"

#include "core/analysis/idle_time.h"
#include "core/analysis/step_means.h"
#include "core/base/statistics.h"
#include "core/run/steps.h"

#include <utility>

namespace stepscope {
namespace {

constexpr double flickerPercent = 5;

struct Series {
    std::vector<double> seconds;
    std::vector<double> levels;
};

std::vector<Series> utilisationByDevice(const Run& run, Span stretch) {
    std::vector<Series> series(run.devices.size());
    const SpanSet profiled = profiledStretches(firstRankSteps(run));
    std::vector<Nanos> lastTimes(run.devices.size(), stretch.start);
    for (const GpuSample* sample : samplesIn(run.gpuSamples, stretch)) {
        const auto device = static_cast<std::size_t>(sample->device);
        const Nanos since = std::exchange(lastTimes[device], sample->time);
        if (sample->utilisationPercent && lengthWithin(profiled, {since, sample->time}) == 0) {
            Series& own = series[device];
            own.seconds.push_back(toSeconds(sample->time));
            own.levels.push_back(*sample->utilisationPercent / 100);
        }
    }
    return series;
}

std::vector<double> differences(const std::vector<double>& values) {
    std::vector<double> gaps;
    for (std::size_t index = 1; index < values.size(); ++index) {
        gaps.push_back(values[index] - values[index - 1]);
    }
    return gaps;
}

/// The mean of the gaps between dips that agree with each other, if most do and they are not a mere episode.
/// It resolves a period that is no multiple of the sampling interval.
std::optional<double> periodOf(std::vector<double> gaps, double sampleInterval, double sampledSeconds) {
    std::ranges::sort(gaps);
    // A few gaps agree by chance more easily.
    const double spread = gaps.size() < 5 ? 0.2 : 0.6;
    std::span<const double> agreeing;
    for (auto first = gaps.cbegin(); first != gaps.cend(); ++first) {
        const auto end =
            std::upper_bound(first, gaps.cend(), *first + std::max(spread * *first, 1.2 * sampleInterval));
        agreeing = end - first > std::ssize(agreeing) ? std::span<const double>(first, end) : agreeing;
    }
    const auto count = static_cast<double>(agreeing.size());
    const bool steady = count >= 2 && count >= 0.7 * static_cast<double>(gaps.size()) &&
                        (count >= 8 || count * meanOf(agreeing) >= 0.4 * sampledSeconds);
    return steady ? std::optional(meanOf(agreeing)) : std::nullopt;
}

/// A dip begins below 60% of the usual peak and ends above 75% of it, so that jitter is not a dip.
Sawtooth sawtoothOf(const Series& series, Span active, bool timed) {
    Sawtooth sawtooth{.active = active,
                      .mean = meanOf(series.levels),
                      .peak = quantileOf(series.levels, 0.9),
                      .sampleInterval = medianOf(differences(series.seconds)),
                      .timed = timed};
    std::vector<double> starts;
    std::vector<double> bottoms;
    bool inDip = false;
    for (std::size_t index = 0; index < series.levels.size(); ++index) {
        const double level = series.levels[index];
        // An idle GPU's flicker between 0% and 3% is no dip.
        if (!inDip && level < std::min(0.6 * sawtooth.peak, sawtooth.peak - flickerPercent / 100)) {
            starts.push_back(series.seconds[index]);
            bottoms.push_back(level);
            inDip = true;
        } else if (inDip) {
            bottoms.back() = std::min(bottoms.back(), level);
            inDip = level < 0.75 * sawtooth.peak;
        }
    }
    sawtooth.dips = std::ssize(starts);
    sawtooth.trough = bottoms.empty() ? sawtooth.peak : medianOf(bottoms);
    // A dip that is under way at the first sample began at an unknown time.
    if (!starts.empty() && starts.front() == series.seconds.front()) {
        starts.erase(starts.begin());
    }
    if (timed) {
        sawtooth.period = periodOf(differences(starts), sawtooth.sampleInterval,
                                   static_cast<double>(series.levels.size()) * sawtooth.sampleInterval);
    }
    return sawtooth;
}

double busyShareOf(const Run& run, const GpuActivity& activity) {
    const auto ofRank = recordedBusyShare(run, stepsOfRank(run, activity.rank));
    if (!ofRank) {
        const double span = capturedSpan(run, activity.rank);
        return span > 0 ? toSeconds(activity.busy) / span : 0;
    }
    // Steps hold a mean over the rank's devices, which is shared out by their totals.
    std::vector<double> totals;
    for (const GpuActivity& other : run.gpuActivity) {
        if (other.rank == activity.rank) {
            totals.push_back(toSeconds(other.busy));
        }
    }
    return activity.busy > 0 ? std::min(*ofRank * toSeconds(activity.busy) / meanOf(totals), 1.0) : 0;
}

/// Devices that share a number, on different machines, are told apart by their order.
std::optional<double> busyShareOf(const Run& run, const Device& device) {
    auto earlier = std::count_if(run.devices.data(), &device, [&](const Device& other) {
        return other.used && other.index == device.index;
    });
    for (const GpuActivity& activity : run.gpuActivity) {
        if (device.used && activity.device == device.index && earlier-- == 0) {
            return busyShareOf(run, activity);
        }
    }
    return std::nullopt;
}

std::optional<double> cpuShareIn(const Run& run, Span stretch) {
    std::vector<double> cores;
    for (const CpuSample* sample : samplesIn(run.cpuSamples, stretch)) {
        if (sample->runCores) {
            cores.push_back(*sample->runCores);
        }
    }
    const double usable = run.factNumber(FactKey::UsableCores).value_or(0);
    return cores.empty() || usable <= 0 ? std::nullopt : std::optional(std::min(meanOf(cores) / usable, 1.0));
}

/// The median time from the last reading above `level` to the last below it. 0 with fewer than two dips.
Nanos usualDipLength(const Run& run, int device, double level) {
    std::vector<double> lengths;
    std::optional<Nanos> lastBusy;
    Nanos last = 0;
    for (const GpuSample& sample : run.gpuSamples) {
        if (sample.device != device || !sample.utilisationPercent) {
            continue;
        }
        if (*sample.utilisationPercent >= level) {
            if (lastBusy && last > *lastBusy) {
                lengths.push_back(static_cast<double>(last - *lastBusy));
            }
            lastBusy = sample.time;
        }
        last = sample.time;
    }
    return lengths.size() < 2 ? 0 : std::llround(medianOf(lengths));
}

} // namespace

Span activeStretch(const Run& run) {
    if (const StepList steps = headlineSteps(firstRankSteps(run)); !steps.empty()) {
        return {steps.front()->start, steps.back()->end()};
    }
    if (run.gpuSamples.empty()) {
        return {};
    }
    const GpuSample& busiest = *std::ranges::max_element(run.gpuSamples, {}, &GpuSample::utilisationPercent);
    const double highest = busiest.utilisationPercent.value_or(0);
    Span active{timeLimit, -timeLimit};
    Span whole = active;
    for (const GpuSample& sample : run.gpuSamples) {
        whole = {std::min(whole.start, sample.time), std::max(whole.end, sample.time)};
        if (sample.utilisationPercent.value_or(0) >= 0.3 * highest) {
            active = {std::min(active.start, sample.time), std::max(active.end, sample.time)};
        }
    }
    // One reading, or an idle GPU's flicker, marks no stretch of work.
    if (active.start >= active.end || highest <= flickerPercent) {
        return whole;
    }
    // A last dip that is no longer than the others completes its tooth.
    const Nanos dip = usualDipLength(run, busiest.device, 0.3 * highest) / 10 * 11;
    return {active.start, whole.end - active.end <= dip ? whole.end : active.end};
}

double capturedSpan(const Run& run, int rank) {
    Span span{timeLimit, -timeLimit};
    for (const GpuActivity& activity : run.gpuActivity) {
        if (activity.rank == rank) {
            span = {std::min(span.start, activity.first), std::max(span.end, activity.last)};
        }
    }
    return toSeconds(std::max<Nanos>(span.length(), 0));
}

std::optional<double> recordedBusyShare(const Run& run, std::span<const Step> steps) {
    if (const auto idle = headlineIdleTime(run, steps)) {
        const double step = meanOver(headlineSteps(steps), &Step::duration).value_or(0) / 1e9;
        return step > 0 ? std::max(0.0, 1 - idle->sum() / step) : 0;
    }
    if (!run.hasFact(FactKey::Collector)) {
        return std::nullopt;
    }
    double busy = 0;
    double wall = 0;
    for (const Step* step : capturedSteps(steps)) {
        busy += toSeconds(step->gpu.value_or(StepGpu()).busy);
        wall += toSeconds(step->duration);
    }
    return wall > 0 ? std::optional(busy / wall) : std::nullopt;
}

bool isTrainingGpu(const Run& run, int device) {
    return run.devices[static_cast<std::size_t>(device)].used ||
           (run.mainDevice() == nullptr && run.deviceKind() == DeviceKind::Cuda);
}

std::string deviceLabel(const Run& run, std::size_t device) {
    const auto isAccelerator = [](const Device& entry) { return entry.kind != "cpu"; };
    const Device& described = run.devices[device];
    // Numbers repeat across machines, and a GPU that did not train may have none.
    const bool numbered = std::ranges::all_of(run.devices, [&](const Device& entry) {
        return !isAccelerator(entry) ||
               (entry.index && (&entry == &described || entry.index != described.index));
    });
    const auto position =
        std::count_if(run.devices.begin(), run.devices.begin() + static_cast<long>(device), isAccelerator);
    return (described.kind == "xla" ? "TPU " : "GPU ") +
           std::to_string(numbered ? described.index.value_or(0) : position);
}

void addSampledLoad(Summary& summary, const Run& run) {
    const Span active = activeStretch(run);
    const std::vector<Series> series = utilisationByDevice(run, active);
    const bool timed = std::ranges::count(run.notes, "unknown_interval", &Note::code) == 0;
    std::vector<double> trainingLevels;
    std::vector<Sawtooth> sawteeth;
    for (std::size_t id = 0; id < run.devices.size(); ++id) {
        const Device& device = run.devices[id];
        if (device.kind == "cpu") {
            continue;
        }
        const bool sampled = !series[id].levels.empty();
        summary.devices.push_back({deviceLabel(run, id), device.name, device.used, busyShareOf(run, device),
                                   sampled ? std::optional(meanOf(series[id].levels)) : std::nullopt});
        if (sampled && isTrainingGpu(run, static_cast<int>(id))) {
            trainingLevels.push_back(meanOf(series[id].levels));
            sawteeth.push_back(sawtoothOf(series[id], active, timed));
        }
    }
    if (!trainingLevels.empty()) {
        summary.sampledGpuShare = meanOf(trainingLevels);
        std::ranges::stable_sort(sawteeth, {}, &Sawtooth::dips);
        summary.sawtooth = sawteeth[sawteeth.size() / 2];
    }
    summary.cpuShare = cpuShareIn(run, active);
}

} // namespace stepscope
