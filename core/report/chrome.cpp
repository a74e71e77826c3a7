#include "core/report/chrome.h"

#include "core/base/json_string.h"
#include "core/base/text.h"
#include "core/run/steps.h"
#include "core/trace/operator_inputs.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <ostream>
#include <set>
#include <utility>

namespace stepscope {
namespace {

/// Digit for digit, since a double would round the nanoseconds of a long run.
std::string exactMicroseconds(Nanos time) {
    return fmt::format("{}{}.{:03}", time < 0 ? "-" : "", std::abs(time) / microsecond,
                       std::abs(time) % microsecond);
}

std::string inputArguments(std::string_view description) {
    static const std::map<std::string, std::string> torchTypes{{"fp32", "float"},  {"fp16", "c10::Half"},
                                                               {"fp64", "double"}, {"bf16", "c10::BFloat16"},
                                                               {"int32", "int"},   {"int64", "long int"}};
    std::vector<std::string> shapes;
    std::vector<std::string> types;
    for (const TensorInput& input : parseInputs(description)) {
        const auto known = torchTypes.find(input.type);
        shapes.push_back(fmt::format("[{:.0f}]", fmt::join(input.shape, ",")));
        types.push_back(jsonString(known != torchTypes.end() ? known->second : input.type));
    }
    return shapes.empty() ? ""
                          : fmt::format(R"("Input Dims":[{}],"Input type":[{}])", joined(shapes, ","),
                                        joined(types, ","));
}

class ChromeTraceWriter {
public:
    ChromeTraceWriter(const Capture& capture, std::ostream& out)
        : run_(capture.run), timeline_(capture.timeline), out_(out) {
        for (const std::string& name : timeline_.names) {
            names_.push_back(jsonString(name));
        }
        for (const Kernel& kernel : run_.kernels) {
            categories_[kernel.name] = kernel.category;
        }
        for (const KernelTotal& total : run_.kernelTotals) {
            capturedSteps_.insert(total.step);
            capturedRanks_.insert(total.rank);
        }
        for (const Track& track : timeline_.tracks) {
            addProcessOf(track);
        }
    }

    void write() {
        out_ << fmt::format(
            R"({{"schemaVersion":1,"displayTimeUnit":"ms","baseTimeNanoseconds":{},"stepscope":{},"traceEvents":[)",
            run_.info.startedUnix, describeRanks());
        for (const int rank : ranksOf(run_)) {
            writeSteps(rank);
        }
        for (const Track& track : timeline_.tracks) {
            writeTrack(track);
        }
        std::vector<std::string> devices;
        const Device* main = run_.mainDevice();
        for (std::size_t id = 0; main != nullptr && id < gpus_.size(); ++id) {
            const std::string memory =
                main->memoryBytes ? fmt::format(R"(,"totalGlobalMem":{})", *main->memoryBytes) : "";
            devices.push_back(fmt::format(R"({{"id":{},"name":{}{}}})", id, jsonString(main->name), memory));
        }
        out_ << "\n],\"deviceProperties\":[" << joined(devices, ",") << "]}\n";
    }

private:
    struct Place {
        int process = 0;
        int thread = 0;
    };

    static int hostProcess(int rank) { return 1'000'000 + rank; }

    void addProcessOf(const Track& track) {
        if (track.kind == TrackKind::GpuStream) {
            gpus_.try_emplace({track.rank, track.device.value_or(0)}, std::ssize(gpus_));
        }
        const Track*& earliest = mainTracks_[track.rank];
        const bool host = track.kind == TrackKind::Operators || track.kind == TrackKind::Annotations;
        if (host && !track.intervals.empty() &&
            (earliest == nullptr || track.intervals.front().start < earliest->intervals.front().start)) {
            earliest = &track;
        }
    }

    /// Whose each process is. It comes before the events, so that a reader can sort them as they pass.
    [[nodiscard]] std::string describeRanks() const {
        const std::vector<int> withSteps = ranksOf(run_);
        std::set<int> ranks(withSteps.begin(), withSteps.end());
        for (const auto& [rank, track] : mainTracks_) {
            ranks.insert(rank);
        }
        std::vector<std::string> processes;
        processes.reserve(ranks.size() + gpus_.size());
        for (const int rank : ranks) {
            processes.push_back(fmt::format(R"({{"pid":{},"rank":{}}})", hostProcess(rank), rank));
        }
        for (const auto& [gpu, process] : gpus_) {
            processes.push_back(
                fmt::format(R"({{"pid":{},"rank":{},"device":{}}})", process, gpu.first, gpu.second));
        }
        return fmt::format(R"({{"world_size":{:.0f},"processes":[{}]}})",
                           run_.observedNumber(SettingKey::WorldSize).value_or(run_.info.ranks),
                           joined(processes, ","));
    }

    void writeEvent(const std::string& members) {
        out_ << (std::exchange(first_, false) ? "\n{" : ",\n{") << members << '}';
    }

    void writeLabel(const char* kind, Place place, const std::string& label) {
        writeEvent(fmt::format(R"("ph":"M","name":"{}","pid":{},"tid":{},"args":{{"name":{}}})", kind,
                               place.process, place.thread, jsonString(label)));
    }

    void writeSlice(std::string_view category, const std::string& name, Place place, Nanos start,
                    Nanos duration, const std::string& arguments = {}) {
        writeEvent(
            fmt::format(R"("ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{},"dur":{},"args":{{{}}})",
                        category, name, place.process, place.thread, exactMicroseconds(start),
                        exactMicroseconds(duration), arguments));
    }

    Place placeOf(int rank, std::optional<int> device, const std::string& lane) {
        const int process = device ? gpus_.at({rank, *device}) : hostProcess(rank);
        const auto [thread, added] = threads_.try_emplace({process, lane}, std::ssize(threads_) + 1);
        const Place place{process, thread->second};
        if (added) {
            writeLabel("process_name", place,
                       fmt::format("Rank {}", rank) + (device ? fmt::format(", GPU {}", *device) : ""));
            writeLabel("thread_name", place, lane);
        }
        return place;
    }

    /// Readers take every ProfilerStep for a captured step, so other steps go by another name.
    void writeSteps(int rank) {
        const Track* main = mainTracks_[rank];
        const std::string lane = main != nullptr ? main->lane : "Phases";
        for (const Step& step : stepsOfRank(run_, rank)) {
            const bool captured = capturedSteps_.empty() || capturedSteps_.contains(step.index) ||
                                  run_.info.kind == RunKind::Import;
            if (captured) {
                writeSlice("user_annotation", fmt::format("\"ProfilerStep#{}\"", step.index),
                           placeOf(rank, {}, lane), step.start, step.duration);
            } else {
                writeSlice("step", fmt::format("\"Step {}\"", step.index), placeOf(rank, {}, "Steps"),
                           step.start, step.duration);
            }
        }
    }

    [[nodiscard]] std::string_view categoryOf(const Track& track, const std::string& name) const {
        switch (track.kind) {
        case TrackKind::Phases: return capturedRanks_.contains(track.rank) ? "phase" : "user_annotation";
        case TrackKind::Annotations: return "user_annotation";
        case TrackKind::Operators: return "cpu_op";
        case TrackKind::Launches: return "cuda_runtime";
        case TrackKind::GpuStream: break;
        }
        const auto known = categories_.find(name);
        const KernelCategory category = known != categories_.end() ? known->second : KernelCategory::Other;
        if (category == KernelCategory::Memcpy) {
            return "gpu_memcpy";
        }
        return category == KernelCategory::Memset ? "gpu_memset" : "kernel";
    }

    void writeTrack(const Track& track) {
        const bool onGpu = track.kind == TrackKind::GpuStream;
        const Place place =
            placeOf(track.rank, onGpu ? std::optional(track.device.value_or(0)) : std::nullopt, track.lane);
        for (const Interval& interval : track.intervals) {
            const std::string& name = timeline_.names[interval.name];
            if (name.starts_with("ProfilerStep#")) {
                continue;
            }
            // Each rank counts its launches from the same start.
            const std::int64_t correlation = interval.correlation + (std::int64_t{track.rank} << 40U);
            std::vector<std::string> arguments{
                inputArguments(timeline_.names[interval.detail]),
                interval.correlation != 0 ? fmt::format(R"("correlation":{})", correlation) : "",
                onGpu ? fmt::format(R"("device":{},"stream":{})", place.process, place.thread) : ""};
            std::erase(arguments, "");
            writeSlice(categoryOf(track, name), names_[interval.name], place, interval.start,
                       interval.duration, joined(arguments, ","));
            if (interval.correlation != 0 && (onGpu || track.kind == TrackKind::Launches)) {
                writeEvent(
                    fmt::format(R"("ph":{},"cat":"ac2g","name":"ac2g","id":{},"pid":{},"tid":{},"ts":{})",
                                onGpu ? R"("f","bp":"e")" : R"("s")", correlation, place.process,
                                place.thread, exactMicroseconds(interval.start)));
            }
        }
    }

    const Run& run_;
    const Timeline& timeline_;
    std::ostream& out_;
    std::vector<std::string> names_;
    std::map<std::string_view, KernelCategory> categories_;
    std::set<std::int32_t> capturedSteps_;
    std::set<int> capturedRanks_;
    /// By rank, the thread that ran the training loop: the one that began first, if any.
    std::map<int, const Track*> mainTracks_;
    std::map<std::pair<int, int>, int> gpus_;
    std::map<std::pair<int, std::string>, int> threads_;
    bool first_ = true;
};

} // namespace

void writeChromeTrace(const Capture& capture, std::ostream& out) {
    ChromeTraceWriter(capture, out).write();
}

} // namespace stepscope
