#include "core/import/chrome_trace.h"

#include "core/base/files.h"
#include "core/base/json_scanner.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/import/chrome_events.h"
#include "core/import/python_frames.h"
#include "core/import/xla_events.h"
#include "core/trace/operator_inputs.h"
#include "core/trace/trace_steps.h"

namespace stepscope {
namespace {

enum class EventKind {
    Kernel,
    Copy,
    Set,
    Launch,
    Operator,
    OldOperator,
    Annotation,
    Frame,
    Uncategorised,
    Ignored
};

/// Kineto files launches by PyTorch's name for the device: cuda_runtime, xpu_driver, mtia_runtime.
std::string vendorOfLaunches(std::string_view category) {
    const std::string name = lowercase(category);
    for (std::string vendor : {"cuda", "xpu", "mtia", "privateuse1"}) {
        if (name == vendor + "_runtime" || name == vendor + "_driver") {
            return vendor;
        }
    }
    return "";
}

EventKind kindOfCategory(std::string_view category) {
    static const std::map<std::string, EventKind, std::less<>> kinds{
        {"kernel", EventKind::Kernel},        {"memcpy", EventKind::Copy},
        {"gpu_memcpy", EventKind::Copy},      {"memset", EventKind::Set},
        {"gpu_memset", EventKind::Set},       {"runtime", EventKind::Launch},
        {"cpu_op", EventKind::Operator},      {"operator", EventKind::OldOperator},
        {"", EventKind::Uncategorised},       {"user_annotation", EventKind::Annotation},
        {"python_function", EventKind::Frame}};
    if (!vendorOfLaunches(category).empty()) {
        return EventKind::Launch;
    }
    const auto found = kinds.find(lowercase(category));
    return found != kinds.end() ? found->second : EventKind::Ignored;
}

/// Some versions file annotations among the operators; their names give them away.
bool namesAnnotation(std::string_view name, EventKind kind) {
    return name.starts_with("ProfilerStep#") || name.starts_with("Optimizer.") ||
           name.starts_with("enumerate(") ||
           (kind == EventKind::OldOperator && !containsAny(name, {"::", "Backward"}));
}

std::optional<int> smallNumber(std::string_view text) {
    const auto number = parseInteger(text);
    return number && *number >= 0 && *number < maxRanks ? std::optional(static_cast<int>(*number))
                                                        : std::nullopt;
}

/// Remembers what was made of a text, since a trace repeats few of them many times.
template <typename Result>
class Memo {
public:
    template <typename Make>
    Result get(std::string_view key, const Make& make) {
        const std::uint32_t index = keys_.intern(key);
        results_.resize(keys_.size());
        std::optional<Result>& result = results_[index];
        return result ? *result : result.emplace(make());
    }

private:
    NameTable keys_;
    std::vector<std::optional<Result>> results_;
};

class ChromeTraceBuilder {
public:
    explicit ChromeTraceBuilder(const std::filesystem::path& path) { trace_.source = path.string(); }

    void add(const ChromeEvent& event) {
        if (event.phase == "M") {
            xla_.addLabel(event);
        }
        if (event.phase != "X") {
            unpairedEvents_ += event.phase == "B" ? 1 : 0;
            addIfMemory(event);
            return;
        }
        EventKind kind = kinds_.get(event.category, [&] {
            if (std::string vendor = vendorOfLaunches(event.category); !vendor.empty()) {
                trace_.deviceKind = std::move(vendor);
            }
            return kindOfCategory(event.category);
        });
        if (kind != EventKind::Kernel && event.category != "gpu_user_annotation" &&
            namesAnnotation(event.name, kind)) {
            kind = EventKind::Annotation;
        }
        if (kind == EventKind::Ignored) {
            return;
        }
        const auto start = parseMicroseconds(event.start);
        const auto duration = parseMicroseconds(event.duration);
        if (!start || !duration || *duration < 0 || *duration > durationLimit) {
            ++untimedEvents_;
            return;
        }
        if (kind == EventKind::Frame ||
            (kind == EventKind::Annotation && event.name.starts_with(PythonFrames::modulePrefix))) {
            frames_.add(event.name, event.thread, {*start, *start + *duration});
            return;
        }
        const Interval interval{.start = *start,
                                .duration = *duration,
                                .correlation = parseInteger(event.correlation).value_or(0),
                                .name = nameOf(event),
                                .detail = detailOf(event)};
        if (kind == EventKind::Uncategorised) {
            xla_.add(event, interval, trace_);
            return;
        }
        if (kind == EventKind::Copy || kind == EventKind::Set) {
            trace_.statedCategories[interval.name] =
                kind == EventKind::Copy ? KernelCategory::Memcpy : KernelCategory::Memset;
        }
        if (const auto number = parseInteger(event.sequenceNumber)) {
            // An operator's very start could fall before its line's, and its middle into a module that it
            // calls.
            const bool isNode = isBackwardOperator(event.name);
            trace_.autogradMarks.push_back(
                {*start + (isNode ? 0 : std::min(*duration / 2, 2 * microsecond)), *number, isNode});
        }
        trackOf(event, kind).intervals.push_back(interval);
    }

    /// For one rank of an export.
    void setRank(int rank, std::optional<int> worldSize, std::map<int, Device> devices) {
        trace_.rank = rank;
        trace_.worldSize = worldSize;
        trace_.listedDevices = std::move(devices);
    }

    [[nodiscard]] const std::map<int, Device>& listedDevices() const { return trace_.listedDevices; }

    void addMember(std::string_view key, std::string_view text) {
        JsonScanner json(text);
        if (key == "baseTimeNanoseconds") {
            base_ = std::clamp<Nanos>(parseInteger(text).value_or(0), 0, timeLimit);
        } else if (key == "deviceProperties") {
            json.forEachElement([&] { addDevice(json); });
        } else if (key == "distributedInfo") {
            json.forEachMember([&](std::string_view field) {
                const auto number = smallNumber(json.value());
                trace_.rank = field == "rank" ? number : trace_.rank;
                trace_.worldSize = field == "world_size" ? number : trace_.worldSize;
            });
        }
    }

    Trace finish(const ChromeTraceDamage& damage) {
        for (auto& [index, device] : trace_.listedDevices) {
            device.kind = trace_.deviceKind;
        }
        xla_.moveInto(trace_);
        const std::string file = std::filesystem::path(trace_.source).filename().string();
        const auto note = [&](const char* code, std::int64_t count, std::string text) {
            if (count > 0) {
                trace_.notes.push_back({code, std::move(text), count});
            }
        };
        note("cut_short", damage.cutShort ? 1 : 0,
             file + " is cut short or corrupt. The events before that point were read, "
                    "so later work is missing and not idle.");
        note("malformed_events", damage.malformedEvents, file + " has malformed events, which were skipped.");
        note("untimed_events", untimedEvents_,
             file + " has events without a usable time, which were skipped.");
        note("unpaired_events", unpairedEvents_,
             file + " has begin and end events, which Stepscope does not read.");
        trace_.code = std::move(frames_).track();
        trace_.sort();
        trace_.shift(base_);
        return std::move(trace_);
    }

private:
    void addIfMemory(const ChromeEvent& event) {
        const auto time = event.name == "[memory]" ? parseMicroseconds(event.start) : std::nullopt;
        if (const auto address = parseInteger(event.address); time && address) {
            const auto size = [](std::string_view text) {
                return static_cast<double>(parseInteger(text).value_or(0));
            };
            trace_.memoryEvents.push_back(
                {*time, *address, size(event.bytes),
                 event.deviceType == "0" ? -1 : smallNumber(event.device).value_or(0), size(event.allocated),
                 size(event.reserved)});
        }
    }

    std::uint32_t internChecked(std::string_view text) {
        textBytes_ += text.size();
        if (trace_.names.size() >= maxNames / 2 || textBytes_ > (std::size_t{128} << 20U)) {
            failOn(trace_.source, "has too many distinct names: the limits are " + formatCount(maxNames / 2) +
                                      " names and 128 MiB of them");
        }
        return trace_.names.intern(text);
    }

    std::uint32_t nameOf(const ChromeEvent& event) {
        const std::string_view raw = event.name.substr(0, maxNameLength);
        return names_.get(raw, [&] { return internChecked(unescaped(raw)); });
    }

    std::uint32_t detailOf(const ChromeEvent& event) {
        if (event.inputShapes.empty() || event.inputShapes.size() + event.inputTypes.size() > maxNameLength) {
            return 0;
        }
        key_.assign(event.inputShapes).append(event.inputTypes);
        return details_.get(
            key_, [&] { return internChecked(describeInputs(event.inputShapes, event.inputTypes)); });
    }

    Track& trackOf(const ChromeEvent& event, EventKind kind) {
        const bool onDevice = kind == EventKind::Kernel || kind == EventKind::Copy || kind == EventKind::Set;
        const std::string_view owner = onDevice && !event.device.empty() ? event.device : event.process;
        std::string_view lane =
            (onDevice && !event.stream.empty() ? event.stream : event.thread).substr(0, 100);
        key_.assign(1, static_cast<char>(kind)).append(owner.substr(0, 100)).append(" ").append(lane);
        return *tracks_.get(key_, [&] {
            if (onDevice) {
                lane.remove_prefix(lane.starts_with("stream ") ? 7 : 0);
                return &trace_.track(TrackKind::GpuStream, smallNumber(owner).value_or(0),
                                     "Stream " + unescaped(lane));
            }
            trace_.processId = trace_.processId.empty() ? unescaped(owner) : trace_.processId;
            const TrackKind hostKind = kind == EventKind::Launch       ? TrackKind::Launches
                                       : kind == EventKind::Annotation ? TrackKind::Annotations
                                                                       : TrackKind::Operators;
            return &trace_.track(hostKind, std::nullopt, "Thread " + unescaped(lane));
        });
    }

    void addDevice(JsonScanner& json) {
        Device device{.kind = "cuda", .index = static_cast<int>(trace_.listedDevices.size())};
        json.forEachMember([&](std::string_view key) {
            const std::string_view value = json.value();
            if (key == "id") {
                device.index = smallNumber(value);
            } else if (key == "name") {
                device.name = unescaped(value.substr(0, maxNameLength));
            } else if (key == "totalGlobalMem") {
                device.memoryBytes = parseInteger(value);
            }
        });
        if (device.index && *device.index < maxRanks) {
            trace_.listedDevices[*device.index] = device;
        }
    }

    Trace trace_;
    XlaEvents xla_;
    PythonFrames frames_;
    Memo<EventKind> kinds_;
    Memo<std::uint32_t> names_;
    Memo<std::uint32_t> details_;
    Memo<Track*> tracks_;
    std::string key_;
    std::size_t textBytes_ = 0;
    Nanos base_ = 0;
    std::int64_t untimedEvents_ = 0;
    std::int64_t unpairedEvents_ = 0;
};

/// Stepscope's own export holds all ranks, and says ahead of its events whose each process is.
class ExportedRanks {
public:
    explicit ExportedRanks(std::filesystem::path path) : path_(std::move(path)) {}

    void describe(std::string_view text) {
        JsonScanner json(text);
        json.forEachMember([&](std::string_view key) {
            if (key == "processes") {
                json.forEachElement([&] { addProcess(json); });
            } else if (const auto number = smallNumber(json.value()); key == "world_size") {
                worldSize_ = number;
            }
        });
    }

    /// False for an event of no rank.
    bool add(const ChromeEvent& event) {
        const auto id = processes_.empty() ? std::nullopt : parseInteger(event.process);
        const auto found = id ? processes_.find(*id) : processes_.end();
        if (found == processes_.end()) {
            return false;
        }
        ChromeEvent own = event;
        own.device = found->second.device;
        builders_.try_emplace(found->second.rank, path_).first->second.add(own);
        return true;
    }

    void setBase(std::string_view text) { base_ = text; }

    /// `devices` are by process, as the export lists them.
    std::vector<Trace> finish(ChromeTraceDamage damage, const std::map<int, Device>& devices) {
        std::map<int, std::map<int, Device>> devicesByRank;
        for (auto [id, device] : devices) {
            const auto process = processes_.find(id);
            device.index = process != processes_.end() ? smallNumber(process->second.device) : std::nullopt;
            if (device.index) {
                devicesByRank[process->second.rank][*device.index] = device;
            }
        }
        std::vector<Trace> traces;
        for (auto& [rank, builder] : builders_) {
            builder.setRank(rank, worldSize_, std::move(devicesByRank[rank]));
            builder.addMember("baseTimeNanoseconds", base_);
            if (Trace trace = builder.finish(traces.empty() ? damage : ChromeTraceDamage()); trace.extent()) {
                traces.push_back(std::move(trace));
            }
        }
        return traces;
    }

private:
    struct Process {
        int rank = 0;
        std::string device; ///< As the rank numbers it. Empty for the host.
    };

    void addProcess(JsonScanner& json) {
        std::optional<std::int64_t> id;
        Process process;
        json.forEachMember([&](std::string_view key) {
            const std::string_view value = json.value();
            if (key == "pid") {
                id = parseInteger(value);
            } else if (key == "rank") {
                process.rank = smallNumber(value).value_or(0);
            } else if (key == "device") {
                process.device = value;
            }
        });
        if (id) {
            processes_[*id] = std::move(process);
        }
    }

    std::filesystem::path path_;
    std::optional<int> worldSize_;
    std::string base_;
    std::map<std::int64_t, Process> processes_;
    std::map<int, ChromeTraceBuilder> builders_;
};

} // namespace

bool looksLikeChromeTrace(std::string_view start) {
    const char first = JsonScanner(start).peek();
    return (first == '[' && contains(start, "\"ph\"")) ||
           (first == '{' && containsAny(start, {"\"traceEvents\"", "\"deviceProperties\"",
                                                "\"distributedInfo\"", "\"schemaVersion\""}));
}

std::vector<Trace> readChromeTraces(const std::filesystem::path& path, const ImportProgress& progress) {
    ChromeTraceBuilder builder(path);
    ExportedRanks ranks(path);
    const ChromeTraceDamage damage = streamChromeTrace(
        path, progress,
        [&](const ChromeEvent& event) {
            if (!ranks.add(event)) {
                builder.add(event);
            }
        },
        [&](std::string_view key, std::string_view json) {
            if (key == "stepscope") {
                ranks.describe(json);
            } else if (key == "baseTimeNanoseconds") {
                ranks.setBase(json);
            }
            builder.addMember(key, json);
        });
    std::vector<Trace> traces = ranks.finish(damage, builder.listedDevices());
    if (Trace trace = builder.finish(damage); trace.extent()) {
        traces.push_back(std::move(trace));
    }
    if (traces.empty()) {
        failOn(path, damage.cutShort || damage.malformedEvents > 0
                         ? "is cut short or malformed before its first usable event"
                         : "is a trace with no operators, kernels or steps in it");
    }
    return traces;
}

Trace readChromeTrace(const std::filesystem::path& path, const ImportProgress& progress) {
    std::vector<Trace> traces = readChromeTraces(path, progress);
    if (traces.size() > 1) {
        failOn(path, "holds several ranks");
    }
    return std::move(traces.front());
}

} // namespace stepscope
