#include "core/import/gpu_log_rows.h"

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/import/gpu_log_turns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

constexpr std::int64_t maxGpuLogRows = 8'000'000;
constexpr std::int64_t maxLoggedGpus = 4096;

// Well beyond any GPU.
constexpr double mostBytes = 2e12;
constexpr double mostWatts = 5000;
constexpr double mostMegahertz = 30'000;

std::optional<std::int64_t> roundedFigure(std::optional<double> value) {
    return value ? std::optional(std::llround(*value)) : std::nullopt;
}

std::vector<std::vector<GpuSample*>> samplesByDevice(Run& run) {
    std::vector<std::vector<GpuSample*>> samples(run.devices.size());
    for (GpuSample& sample : run.gpuSamples) {
        samples[static_cast<std::size_t>(sample.device)].push_back(&sample);
    }
    return samples;
}

/// A spreadsheet may keep only whole seconds or minutes. The samples were evenly spaced in between.
void spreadEqualTimes(const std::vector<GpuSample*>& samples) {
    Nanos tick = second;
    for (auto first = samples.begin(); first != samples.end();) {
        const Nanos time = (*first)->time;
        const auto next =
            std::find_if(first, samples.end(), [&](const GpuSample* sample) { return sample->time != time; });
        tick = next != samples.end() ? std::min((*next)->time - time, 60 * second) : tick;
        for (auto sample = first; sample != next; ++sample) {
            (*sample)->time += tick * (sample - first) / (next - first);
        }
        first = next;
    }
}

void sortSamples(Run& run) {
    if (!std::ranges::is_sorted(run.gpuSamples, {}, &GpuSample::time)) {
        std::ranges::stable_sort(run.gpuSamples, {}, &GpuSample::time);
    }
}

/// Logs of several jobs are often appended to one file.
void notePauses(Run& run) {
    const std::vector<GpuSample>& samples = run.gpuSamples;
    Nanos longest = 0;
    for (std::size_t index = 1; index < samples.size(); ++index) {
        longest = std::max(longest, samples[index].time - samples[index - 1].time);
    }
    const double usual = toSeconds(samples.back().time - longest) * static_cast<double>(run.devices.size()) /
                         static_cast<double>(samples.size());
    if (longest > 600 * second && toSeconds(longest) > 50 * usual) {
        run.addNote("log_pauses", "The log pauses for " + formatDuration(toSeconds(longest)) +
                                      ", so it may cover several jobs. Means are over its samples.");
    }
}

/// A GPU that stayed idle while another worked was not part of the job. One that reports nothing may be.
void markWorkingDevices(Run& run) {
    std::vector<std::optional<double>> work(run.devices.size());
    for (const GpuSample& sample : run.gpuSamples) {
        if (auto& sum = work[static_cast<std::size_t>(sample.device)]; sample.utilisationPercent) {
            sum = sum.value_or(0) + *sample.utilisationPercent;
        }
    }
    const double most = std::ranges::max(work).value_or(0);
    for (std::size_t id = 0; id < work.size(); ++id) {
        run.devices[id].used = work[id].value_or(most) >= 0.03 * most;
    }
    if (const auto silent = std::ranges::count_if(work, [](const auto& sum) { return !sum; }); silent > 0) {
        run.addNote(
            "no_utilisation",
            fmt::format("The log has no utilisation for {}. nvidia-smi reports none under MIG, or for "
                        "some virtual and old GPUs.",
                        formatCount(silent, "GPU")));
    }
}

/// nvidia-smi prints whole percentages, and a spreadsheet stores 95% as 0.95.
void scaleShares(Run& run) {
    bool fractional = false;
    for (const GpuSample& sample : run.gpuSamples) {
        const double level = sample.utilisationPercent.value_or(0);
        if (level > 1) {
            return;
        }
        fractional = fractional || level != std::floor(level);
    }
    if (!fractional) {
        return;
    }
    for (GpuSample& sample : run.gpuSamples) {
        if (sample.utilisationPercent) {
            *sample.utilisationPercent *= 100;
        }
    }
    run.addNote("utilisation_as_share", "Utilisation runs from 0 to 1 in the log, so 1 is read as 100%.");
}

} // namespace

int GpuLogRows::deviceOf(const GpuLogRow& row) {
    // Bus ids and numbers repeat from machine to machine.
    std::string key = std::string(row.host) + '\n';
    const bool identified = !row.uuid.empty() || !row.busId.empty() || row.index;
    if (!row.uuid.empty() || !row.busId.empty()) {
        key += row.uuid.empty() ? row.busId : row.uuid;
    } else if (row.index) {
        key += std::to_string(*row.index);
    } else {
        key += fmt::format("\n{}\n{}\n{}", row.serial, row.name, row.totalBytes.value_or(0));
    }
    const auto [entry, isNew] = ids_.try_emplace(std::move(key), static_cast<int>(run_.devices.size()));
    if (isNew) {
        if (std::ssize(run_.devices) >= maxLoggedGpus) {
            failOn(path_, "names more than " + formatCount(maxLoggedGpus, "GPU"));
        }
        run_.devices.push_back({.kind = "cuda",
                                .name = validUtf8(shortened(row.name, 200)),
                                .uuid = validUtf8(shortened(row.uuid, 200)),
                                .index = row.index});
        identified_.push_back(identified);
    }
    return entry->second;
}

std::optional<double> GpuLogRows::possible(std::optional<double> value, double highest) {
    const bool impossible = value && *value > highest;
    impossible_ += impossible ? 1 : 0;
    return impossible ? std::nullopt : value;
}

void GpuLogRows::add(const GpuLogRow& row) {
    if (row.utilisationPercent > 100 || row.index >= maxRanks) {
        skip();
        return;
    }
    if (std::ssize(run_.gpuSamples) >= maxGpuLogRows) {
        failOn(path_, "has more than 8 million rows");
    }
    const int device = deviceOf(row);
    const auto total = row.totalBytes > 0 ? possible(row.totalBytes, mostBytes) : std::nullopt;
    if (total) {
        run_.devices[static_cast<std::size_t>(device)].memoryBytes = roundedFigure(total);
    }
    run_.gpuSamples.push_back(
        {0, device, row.utilisationPercent,
         roundedFigure(possible(row.memoryBytes, total.value_or(mostBytes))),
         possible(row.powerWatts, mostWatts), roundedFigure(possible(row.smClockMhz, mostMegahertz)),
         roundedFigure(possible(row.memoryClockMhz, mostMegahertz)), row.throttleReasons});
    if (row.elapsedSeconds) {
        times_.addElapsed(device, *row.elapsedSeconds);
    } else {
        times_.add(device, row.time);
    }
    followsHeading_.push_back(row.followsHeading);
}

/// Rows that lack the time or the identity that most have, such as a spreadsheet's totals, and then the
/// devices that only they named.
void GpuLogRows::dropStrayRows(const LogTimes::Resolved& times) {
    std::vector<GpuSample>& samples = run_.gpuSamples;
    const auto isIdentified = [&](const GpuSample& sample) -> bool {
        return identified_[static_cast<std::size_t>(sample.device)];
    };
    const bool mostIdentified = 2 * std::ranges::count_if(samples, isIdentified) > std::ssize(samples);
    std::vector<int> ids(run_.devices.size(), -1);
    std::vector<Device> devices;
    std::vector<bool> identified;
    std::size_t kept = 0;
    for (std::size_t row = 0; row < samples.size(); ++row) {
        GpuSample sample = samples[row];
        if ((times.timed() && !times.rows[row]) || (mostIdentified && !isIdentified(sample))) {
            skipped_ += kept > 0 ? 1 : 0;
            continue;
        }
        int& id = ids[static_cast<std::size_t>(sample.device)];
        if (id < 0) {
            id = static_cast<int>(devices.size());
            devices.push_back(run_.devices[static_cast<std::size_t>(sample.device)]);
            identified.push_back(isIdentified(sample));
        }
        sample.device = id;
        sample.time = times.timed() ? times.rows[row].value_or(0) : 0;
        followsHeading_[kept] = followsHeading_[row];
        samples[kept++] = sample;
    }
    samples.resize(kept);
    run_.devices = std::move(devices);
    identified_ = std::move(identified);
}

void GpuLogRows::separateUnidentified(bool timed) {
    const auto byDevice = samplesByDevice(run_);
    for (std::size_t id = 0; id < byDevice.size(); ++id) {
        if (identified_[id]) {
            continue;
        }
        const GpuTurns turns =
            findTurns(byDevice[id], timed, byDevice.size() == 1 ? followsHeading_ : std::vector<bool>());
        const auto firstAdded = static_cast<int>(run_.devices.size());
        const Device like = run_.devices[id];
        run_.devices.insert(run_.devices.end(), static_cast<std::size_t>(turns.gpus - 1), like);
        for (std::size_t row = 0; row < turns.places.size(); ++row) {
            byDevice[id][row]->device =
                turns.places[row] == 0 ? static_cast<int>(id) : firstAdded + turns.places[row] - 1;
        }
        if (turns.gpus > 1) {
            run_.addNote(
                "gpus_by_order",
                "The log does not say which GPU a row is of, so they were told apart by the order of "
                "their rows. Add index to --query-gpu to be sure.");
        } else if (!turns.certain && byDevice.size() == 1) {
            run_.addNote("gpus_not_told_apart",
                         "The log does not say which GPU a row is of. Its rows are shown as one GPU's, but "
                         "may be of several. Add index to --query-gpu.");
        }
    }
}

void GpuLogRows::noteMissingTimes(bool eachSecond) {
    const std::string unread = validUtf8(shortened(times_.firstUnread(), 60));
    const std::string cause = unread.empty() ? "The log has no times."
                                             : "The log's time column holds \"" + unread +
                                                   "\", which is not a time that Stepscope reads.";
    run_.addNote("no_times", cause + " Samples are shown one second apart" +
                                 (eachSecond ? ", as dmon takes them by default." : "."));
    if (!eachSecond) {
        run_.addNote("unknown_interval",
                     "How long the log and its dips last is unknown. Add timestamp to --query-gpu.");
    }
}

GpuLog GpuLogRows::finish(bool eachSecond) && {
    const LogTimes::Resolved times = times_.resolve();
    dropStrayRows(times);
    if (empty()) {
        failOn(path_, "is an nvidia-smi log with no readable rows");
    }
    separateUnidentified(times.timed());
    const Nanos origin = std::ranges::min(run_.gpuSamples, {}, &GpuSample::time).time;
    for (const std::vector<GpuSample*>& samples : samplesByDevice(run_)) {
        for (std::size_t row = 0; row < samples.size(); ++row) {
            samples[row]->time =
                times.timed() ? samples[row]->time - origin : static_cast<Nanos>(row) * second;
        }
    }
    sortSamples(run_);
    std::ranges::for_each(samplesByDevice(run_), spreadEqualTimes);
    sortSamples(run_);
    for (std::size_t id = 0; id < run_.devices.size(); ++id) {
        run_.devices[id].index = run_.devices[id].index.value_or(static_cast<int>(id));
    }
    std::vector<Nanos> starts;
    for (const Nanos shift : times.shifts) {
        constexpr Nanos year1990 = 631'152'000 * second;
        starts.push_back(origin > year1990 ? origin + shift : 0);
    }
    run_.info.startedUnix = starts.empty() ? 0 : starts.front();
    if (!times.timed()) {
        noteMissingTimes(eachSecond);
    }
    if (!times.doubt.empty()) {
        run_.addNote("ambiguous_dates", times.doubt);
    }
    scaleShares(run_);
    notePauses(run_);
    markWorkingDevices(run_);
    if (impossible_ > 0) {
        run_.addNote("impossible_values",
                     "Readings of memory, power or clocks that the GPU cannot have had were left out.",
                     impossible_);
    }
    if (skipped_ > 0) {
        run_.addNote("malformed_rows", "Rows that are cut or do not fit the log's columns were skipped.",
                     skipped_);
    }
    return {std::move(run_), std::move(starts)};
}

} // namespace stepscope
