#include "core/import/nsight.h"

#include "core/base/files.h"
#include "core/base/json_scanner.h"
#include "core/base/secrets.h"
#include "core/base/text.h"
#include "core/store/database.h"
#include "core/trace/capture_builder.h"
#include "core/trace/operator_inputs.h"
#include "core/trace/trace_steps.h"

namespace stepscope {
namespace {

/// Nsight packs the thread's id into the low 24 bits of a global id.
constexpr std::int64_t threadIds = std::int64_t{1} << 24U;

std::string copyName(int kind) {
    switch (kind) {
    case 1: return "Memcpy HtoD";
    case 2: return "Memcpy DtoH";
    case 8: return "Memcpy DtoD";
    case 10: return "Memcpy PtoP";
    default: return "Memcpy";
    }
}

/// "step", "Train step 12" and "iteration_3" name a step; "optimizer step" does not.
bool namesStep(std::string_view label) {
    std::string letters = lowercase(label);
    std::erase_if(letters, [](char letter) { return contains(" _-#:=/[]().0123456789", {&letter, 1}); });
    for (const std::string_view prefix : {"", "train", "training", "global"}) {
        for (const std::string_view word : {"step", "iter", "iteration", "batch"}) {
            if (letters == std::string(prefix).append(word)) {
                return true;
            }
        }
    }
    return false;
}

/// Reads only the tables named here. Others hold the command line and the environment, which stay behind.
class NsightReader {
public:
    explicit NsightReader(const std::filesystem::path& path)
        : path_(path), database_(path, Database::Access::ReadForeign) {
        if (!database_.hasTable("StringIds")) {
            failOn(path, "is a SQLite file, but neither a Stepscope run nor an Nsight Systems export");
        }
    }

    std::vector<Trace> read() {
        readDeviceWork("CUPTI_ACTIVITY_KIND_KERNEL", "(SELECT value FROM StringIds WHERE id = demangledName)",
                       std::nullopt);
        readDeviceWork("CUPTI_ACTIVITY_KIND_MEMCPY", "copyKind", KernelCategory::Memcpy);
        readDeviceWork("CUPTI_ACTIVITY_KIND_MEMSET", "'Memset'", KernelCategory::Memset);
        const std::int64_t graphs =
            readDeviceWork("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "'CUDA graph'", std::nullopt);
        if (processes_.empty()) {
            failOn(
                path_,
                "is an Nsight Systems export with no CUDA kernels or copies. Record with --trace=cuda,nvtx.");
        }
        readCalls();
        readRanges();
        const std::map<int, Device> devices = readDevices();
        const Nanos origin = readOrigin();
        std::vector<Trace> traces;
        for (auto& [id, trace] : processes_) {
            trace.source = path_.string();
            trace.processId = std::to_string(id);
            trace.rank = static_cast<int>(traces.size());
            trace.worldSize = static_cast<int>(processes_.size());
            trace.listedDevices = devices;
            trace.sort();
            markSteps(trace);
            trace.shift(origin);
            traces.push_back(std::move(trace));
        }
        if (untimed_ > 0) {
            traces.front().notes.push_back(
                {"untimed_events", "Events without a usable time were skipped.", untimed_});
        }
        if (graphs > 0) {
            traces.front().notes.push_back(
                {"whole_graphs",
                 "Nsight recorded each launch of a CUDA graph whole, so it counts as one kernel, and any "
                 "gaps "
                 "inside it as busy. Record with --cuda-graph-trace=node to see its kernels.",
                 graphs});
        }
        return traces;
    }

private:
    std::optional<Interval> readInterval(Statement& row) {
        Nanos start = 0;
        Nanos end = 0;
        row.read(start, end);
        if (start < -durationLimit || start > durationLimit || end < start || end > start + durationLimit) {
            ++untimed_;
            return std::nullopt;
        }
        return Interval{.start = start, .duration = end - start};
    }

    /// Returns how many intervals it read.
    std::int64_t readDeviceWork(const std::string& table, const std::string& name,
                                std::optional<KernelCategory> category) {
        if (!database_.hasTable(table)) {
            return 0;
        }
        std::int64_t count = 0;
        const std::string columns = "start, end, globalPid, deviceId, streamId, correlationId, " + name;
        Statement row = database_.query("SELECT " + columns + " FROM " + table);
        while (row.next()) {
            auto interval = readInterval(row);
            if (!interval) {
                continue;
            }
            Trace& trace = processes_[row.column<std::int64_t>() / threadIds];
            const int device = std::clamp(row.column<int>(), 0, maxRanks);
            const std::string lane = "Stream " + std::to_string(row.column<std::int64_t>());
            row.read(interval->correlation);
            interval->name = trace.names.intern(category == KernelCategory::Memcpy
                                                    ? copyName(row.column<int>())
                                                    : row.column<std::string>().substr(0, maxNameLength));
            if (category) {
                trace.statedCategories[interval->name] = *category;
            }
            trace.track(TrackKind::GpuStream, device, lane).intervals.push_back(*interval);
            ++count;
        }
        return count;
    }

    /// The query gives start, end, globalTid, a name and a correlation id.
    template <typename Add>
    void forEachHostEvent(const std::string& query, const Add& add) {
        for (Statement row = database_.query(query); row.next();) {
            auto interval = readInterval(row);
            const auto thread = row.column<std::int64_t>();
            const auto process = processes_.find(thread / threadIds);
            if (interval && process != processes_.end()) {
                const auto name = row.column<std::string>();
                row.read(interval->correlation);
                add(process->second, "Thread " + std::to_string(thread % threadIds),
                    std::string_view(name).substr(0, maxNameLength), *interval);
            }
        }
    }

    void readCalls() {
        if (!database_.hasTable("CUPTI_ACTIVITY_KIND_RUNTIME")) {
            return;
        }
        forEachHostEvent(
            "SELECT start, end, globalTid, (SELECT value FROM StringIds WHERE id = nameId), correlationId "
            "FROM CUPTI_ACTIVITY_KIND_RUNTIME",
            [](Trace& trace, const std::string& lane, std::string_view name, Interval interval) {
                const std::size_t version = name.rfind("_v");
                const bool versioned =
                    version != std::string_view::npos && parseInteger(name.substr(version + 2));
                interval.name = trace.names.intern(versioned ? name.substr(0, version) : name);
                trace.track(TrackKind::Launches, std::nullopt, lane).intervals.push_back(interval);
            });
    }

    void readRanges() {
        if (!database_.hasTable("NVTX_EVENTS")) {
            return;
        }
        forEachHostEvent(
            "SELECT start, end, globalTid, coalesce(text, (SELECT value FROM StringIds WHERE id = textId)), "
            "0 "
            "FROM NVTX_EVENTS WHERE end IS NOT NULL",
            [](Trace& trace, const std::string& lane, std::string_view label, Interval interval) {
                // PyTorch appends a sequence number, an id and the shapes to an operator's name.
                constexpr std::string_view sizes = ", sizes = ";
                const std::string_view name = label.substr(
                    0, std::min({label.find(", seq = "), label.find(", op_id = "), label.find(sizes)}));
                if (const std::size_t at = label.find(sizes); at != std::string_view::npos) {
                    interval.detail = trace.names.intern(describeInputs(label.substr(at + sizes.size()), ""));
                }
                const bool isOperator =
                    name.starts_with("aten::") || name.starts_with("c10d::") || isBackwardOperator(name);
                interval.name = trace.names.intern(isOperator ? std::string(name) : maskSecrets(name));
                trace.track(isOperator ? TrackKind::Operators : TrackKind::Annotations, std::nullopt, lane)
                    .intervals.push_back(interval);
            });
    }

    /// Gives the outermost ranges that name a step the profiler's own name for one.
    static void markSteps(Trace& trace) {
        if (!markedSteps(trace).empty()) {
            return;
        }
        const std::vector<bool> isStep = trace.names.map(namesStep);
        for (Track& track : trace.tracks) {
            int count = 0;
            Nanos lastEnd = -timeLimit;
            for (Interval& range : track.intervals) {
                if (track.kind == TrackKind::Annotations && isStep[range.name] && range.start >= lastEnd) {
                    lastEnd = range.end();
                    range.detail = range.name;
                    range.name = trace.names.intern("ProfilerStep#" + std::to_string(count++));
                }
            }
            if (count > 0) {
                return;
            }
        }
    }

    [[nodiscard]] std::map<int, Device> readDevices() const {
        std::map<int, Device> devices;
        if (database_.hasTable("TARGET_INFO_GPU")) {
            const bool mapped = database_
                                    .query("SELECT 1 FROM sqlite_master WHERE name = 'TARGET_INFO_GPU' AND "
                                           "sql LIKE '%cuDevice%'")
                                    .next();
            for (Statement row = database_.query(std::string("SELECT name, totalMemory, ") +
                                                 (mapped ? "cuDevice" : "id") + " FROM TARGET_INFO_GPU");
                 row.next();) {
                Device device{.kind = "cuda"};
                row.read(device.name, device.memoryBytes, device.index);
                if (device.index) {
                    devices[*device.index] = device;
                }
            }
        }
        return devices;
    }

    [[nodiscard]] Nanos readOrigin() const {
        if (!database_.hasTable("TARGET_INFO_SESSION_START_TIME")) {
            return 0;
        }
        Statement row = database_.query("SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME");
        return row.next() ? std::clamp<Nanos>(row.column<Nanos>(), 0, timeLimit) : 0;
    }

    std::filesystem::path path_;
    Database database_;
    std::map<std::int64_t, Trace> processes_;
    std::int64_t untimed_ = 0;
};

} // namespace

Capture readNsightExport(const std::filesystem::path& path) {
    return captureOfTraces(NsightReader(path).read());
}

} // namespace stepscope
