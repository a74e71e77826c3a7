#include "core/import/xla_events.h"

#include "core/base/json_scanner.h"
#include "core/base/text.h"

namespace stepscope {
namespace {

KernelCategory categoryOfHlo(std::string_view hlo, std::string_view name) {
    if (containsAny(hlo, {"all-", "collective", "reduce-scatter"})) {
        return KernelCategory::Collective;
    }
    if (contains(lowercase(name), "attention")) {
        return KernelCategory::Attention;
    }
    // A TPU runs matrix multiplies as convolutions.
    if (containsAny(hlo, {"convolution", "dot", "output fusion"})) {
        return KernelCategory::Gemm;
    }
    if (containsAny(hlo, {"formatting", "copy", "slice", "pad", "concatenate"})) {
        return KernelCategory::Layout;
    }
    if (contains(hlo, "reduce")) {
        return KernelCategory::Reduction;
    }
    return containsAny(hlo, {"loop fusion", "elementwise", "broadcast"}) ? KernelCategory::Elementwise
                                                                         : KernelCategory::Other;
}

/// Loops and calls enclose the operations that they run, which would otherwise count twice.
void dropEnclosing(std::vector<Interval>& intervals) {
    std::ranges::sort(intervals, {},
                      [](const Interval& entry) { return std::pair(entry.start, -entry.duration); });
    std::vector<Interval> leaves;
    for (std::size_t index = 0; index < intervals.size(); ++index) {
        const bool encloses = index + 1 < intervals.size() &&
                              intervals[index + 1].end() <= intervals[index].end() &&
                              intervals[index + 1].duration > 0;
        if (!encloses) {
            leaves.push_back(intervals[index]);
        }
    }
    intervals = std::move(leaves);
}

} // namespace

void XlaEvents::addLabel(const ChromeEvent& metadata) {
    if (processNames_.size() + threadNames_.size() >= maxTracks) {
        return;
    }
    const std::string label = unescaped(metadata.label.substr(0, 200));
    if (metadata.name == "process_name") {
        processNames_[std::string(metadata.process)] = label;
    } else if (metadata.name == "thread_name") {
        threadNames_[{std::string(metadata.process), std::string(metadata.thread)}] = label;
    }
}

void XlaEvents::add(const ChromeEvent& event, const Interval& interval, Trace& trace) {
    if (!event.hloCategory.empty()) {
        trace.statedCategories.try_emplace(interval.name, categoryOfHlo(event.hloCategory, event.name));
    }
    threads_[{std::string(event.process), std::string(event.thread)}].push_back(interval);
}

void XlaEvents::moveInto(Trace& trace) {
    int firstDevice = -1;
    for (auto& [id, intervals] : threads_) {
        const std::string& process = processNames_[id.first];
        const std::string thread =
            threadNames_.contains(id) ? threadNames_[id] : "Thread " + unescaped(id.second);
        const std::size_t mark = process.find("/device:");
        Track* track = nullptr;
        if (mark == std::string::npos) {
            track = &trace.track(TrackKind::Operators, std::nullopt, thread);
        } else {
            const auto parts = splitAt(std::string_view(process).substr(mark), ':');
            const auto number = parts.size() > 2 ? parseInteger(splitAt(parts[2], ' ')[0]) : std::nullopt;
            const int device = static_cast<int>(std::clamp<std::int64_t>(number.value_or(0), 0, maxRanks));
            trace.deviceKind = parts[1] == "GPU" ? "cuda" : "xla";
            trace.listedDevices[device] = {
                .kind = trace.deviceKind, .name = std::string(parts[1]), .index = device};
            // Modules enclose operations, and other threads repeat them, so one thread counts as work.
            if (thread == "XLA Ops" || thread.starts_with("Stream #")) {
                dropEnclosing(intervals);
                track = &trace.track(TrackKind::GpuStream, device, thread);
            } else if (thread == "Steps" && (firstDevice < 0 || firstDevice == device)) {
                firstDevice = device;
                for (Interval& step : intervals) {
                    step.name = trace.names.intern("ProfilerStep#" + trace.names[step.name]);
                }
                track = &trace.track(TrackKind::Annotations, std::nullopt, thread);
            } else if (thread == "XLA Modules") {
                track = &trace.track(TrackKind::Annotations, std::nullopt, process.substr(mark) + " modules");
            }
        }
        if (track != nullptr) {
            track->intervals.insert(track->intervals.end(), intervals.begin(), intervals.end());
        }
    }
}

} // namespace stepscope
