#include "core/import/merge_runs.h"

#include "core/run/steps.h"
#include "core/store/run_file.h"
#include "core/trace/trace.h"

#include <algorithm>
#include <utility>

namespace stepscope {
namespace {

/// Appends each item after `adjust(item)`.
template <typename Item, typename Adjust>
void appendAll(std::vector<Item>& to, std::vector<Item>& from, const Adjust& adjust) {
    for (Item& item : from) {
        adjust(item);
        to.push_back(std::move(item));
    }
}

/// The names and kernels of the machines so far, so that each is kept once.
struct MergedNames {
    NameTable intervals;
    std::unordered_map<std::string, std::uint32_t> kernels;
};

void addKernels(Run& whole, Run& part, MergedNames& names) {
    std::vector<std::uint32_t> ids;
    for (const Kernel& kernel : part.kernels) {
        const auto [known, isNew] =
            names.kernels.try_emplace(kernel.name, static_cast<std::uint32_t>(whole.kernels.size()));
        ids.push_back(known->second);
        if (isNew) {
            whole.kernels.push_back(kernel);
        }
    }
    appendAll(whole.kernelTotals, part.kernelTotals,
              [&](KernelTotal& total) { total.kernel = ids[total.kernel]; });
}

void addTracks(Timeline& whole, Timeline& part, Nanos shift, MergedNames& names) {
    std::vector<std::uint32_t> ids;
    ids.reserve(part.names.size());
    for (const std::string& name : part.names) {
        ids.push_back(names.intervals.intern(name));
    }
    appendAll(whole.tracks, part.tracks, [&](Track& track) {
        for (Interval& interval : track.intervals) {
            interval.start += shift;
            interval.name = ids[interval.name];
            interval.detail = ids[interval.detail];
        }
    });
}

void addMachine(Capture& whole, Capture part, MergedNames& names) {
    Run& run = whole.run;
    const Nanos shift = part.run.info.startedUnix - run.info.startedUnix;
    const auto firstDevice = static_cast<int>(run.devices.size());
    appendAll(run.devices, part.run.devices, [](Device&) {});
    appendAll(run.sourceSamples, part.run.sourceSamples, [](SourceSample&) {});
    appendAll(run.steps, part.run.steps, [&](Step& step) { step.start += shift; });
    appendAll(run.gpuGaps, part.run.gpuGaps, [&](GpuGap& gap) { gap.start += shift; });
    appendAll(run.gpuSamples, part.run.gpuSamples, [&](GpuSample& sample) {
        sample.time += shift;
        sample.device += firstDevice;
    });
    appendAll(run.gpuActivity, part.run.gpuActivity, [&](GpuActivity& activity) {
        activity.first += shift;
        activity.last += shift;
        activity.coverage.start += shift;
    });
    addKernels(run, part.run, names);
    addTracks(whole.timeline, part.timeline, shift, names);
    for (const Note& note : part.run.notes) {
        run.addNote(note.code, note.text, note.count);
    }
    if (run.info.status == RunStatus::Complete) {
        run.info.status = part.run.info.status;
        run.info.statusMessage = part.run.info.statusMessage;
    }
}

} // namespace

Capture mergeRunFiles(const std::vector<std::filesystem::path>& files) {
    std::map<int, std::filesystem::path> owners;
    for (const std::filesystem::path& file : files) {
        const std::vector<int> ranks = ranksOf(readRun(file));
        for (const int rank : ranks.empty() ? std::vector{0} : ranks) {
            if (!owners.emplace(rank, file).second) {
                failOn(file, "is not of the same run as " + owners[rank].filename().string() +
                                 ": both have rank " + std::to_string(rank) +
                                 ". A folder is one run; open other runs by their files.");
            }
        }
    }
    const std::filesystem::path& first = owners.begin()->second;
    Capture whole = readCapture(first);
    MergedNames names;
    for (std::uint32_t id = 0; id < whole.run.kernels.size(); ++id) {
        names.kernels.try_emplace(whole.run.kernels[id].name, id);
    }
    Timeline firstTimeline = std::exchange(whole.timeline, {});
    addTracks(whole.timeline, firstTimeline, 0, names);
    for (const std::filesystem::path& file : files) {
        if (file != first) {
            addMachine(whole, readCapture(file), names);
        }
    }
    whole.timeline.names = names.intervals.texts();
    std::ranges::stable_sort(whole.run.steps, {}, &Step::rank);
    std::ranges::stable_sort(whole.run.gpuSamples, {}, &GpuSample::time);
    std::ranges::stable_sort(whole.timeline.tracks, {}, &Track::rank);
    whole.run.info.ranks = static_cast<int>(owners.size());
    return whole;
}

} // namespace stepscope
