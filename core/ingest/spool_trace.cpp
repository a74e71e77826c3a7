#include "core/ingest/spool_trace.h"

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/ingest/cupti_clock.h"
#include "core/ingest/spool_entries.h"

#include <cstdlib>
#include <cxxabi.h>
#include <memory>

namespace stepscope {
namespace {

using spool::Tag;

constexpr std::size_t maxSpoolBytes = std::size_t{16} << 30U;
constexpr std::size_t maxClockJumps = 1000;
/// A record is filed when its call returns, a little after the call began.
constexpr Nanos lossMargin = 10 * millisecond;

std::string demangledKernelName(std::string_view name) {
    const std::string mangled = validUtf8(name);
    const std::unique_ptr<char, decltype(&std::free)> plain(
        name.starts_with("_Z") ? abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr) : nullptr,
        std::free);
    return plain ? std::string(plain.get()).substr(0, maxNameLength) : mangled;
}

/// Keeps sums and differences of a damaged file's numbers from overflowing.
Nanos boundedTime(std::int64_t time) {
    return std::clamp<Nanos>(time, 0, timeLimit / 2);
}

class SpoolReader {
public:
    SpoolReader(Run& run, const Journal& journal)
        : run_(run), journal_(journal),
          toRunClock_(journal.startedUnix - run.info.startedUnix - journal.started) {}

    std::optional<Trace> read(std::string_view bytes, const std::string& fileName) && {
        trace_.source = fileName;
        // The clock's readings and the devices come first, wherever they lie.
        spool::Entry entry;
        spool::EntryReader events(bytes);
        while (events.next(entry)) {
            takeEvent(entry);
        }
        if (events.foundDamage() || clock_.jumps().size() > maxClockJumps) {
            run_.addNote("collector_damaged",
                         "The collector's file is damaged, so its later kernels are missing.");
        }
        if (!began_ || clock_.empty() || clock_.jumps().size() > maxClockJumps) {
            return std::nullopt;
        }
        for (spool::EntryReader activities(bytes); activities.next(entry);) {
            takeActivity(entry);
        }
        dropNestedDriverCalls();
        trace_.sort();
        findCoveredSteps();
        return std::move(trace_);
    }

private:
    [[nodiscard]] Nanos runTime(std::int64_t monotonic) const { return boundedTime(monotonic) + toRunClock_; }

    void takeEvent(const spool::Entry& entry) {
        const auto& numbers = entry.numbers;
        switch (entry.tag) {
        case Tag::Began: began_ = true; break;
        case Tag::Ended: ended_ = runTime(numbers[0]); break;
        case Tag::Clock:
            clock_.addReading({boundedTime(numbers[0]), boundedTime(numbers[2])}, boundedTime(numbers[1]));
            break;
        case Tag::Note: run_.addNote("collector_stopped", validUtf8(entry.text)); break;
        case Tag::Name: names_.push_back(trace_.names.intern(demangledKernelName(entry.text))); break;
        case Tag::Device: matchDevice(numbers[0], entry.text); break;
        case Tag::Lost:
            lost_.push_back({runTime(numbers[0]) - lossMargin, runTime(numbers[1])});
            noteLoss("Buffers of kernel records were discarded, since they came too fast or were unreadable.",
                     numbers[2]);
            noteLoss("CUPTI dropped kernel records.", numbers[3]);
            break;
        default: break;
        }
    }

    /// CUPTI's numbering need not be the training process's.
    void matchDevice(std::int64_t id, std::string_view uuid) {
        for (const Device& device : journal_.devices) {
            if (device.index && !uuid.empty() && device.uuid.ends_with(uuid)) {
                deviceIndexes_[id] = *device.index;
            }
        }
    }

    void noteLoss(const std::string& text, std::int64_t count) {
        if (count > 0) {
            run_.addNote("collector_loss", text + " The steps concerned have no kernel figures.",
                         std::min(count, durationLimit));
        }
    }

    void takeActivity(const spool::Entry& entry) {
        const auto& [name, device, lane, startChange, duration, idChange] = entry.numbers;
        if (entry.tag == Tag::Delivered) {
            delivered_ = boundedTime(entry.numbers[0]);
        } else if (entry.tag == Tag::Untimed) {
            untimed_.push_back(correlation_ += static_cast<std::int32_t>(entry.numbers[0]));
        }
        if (entry.tag < Tag::RuntimeCall) {
            return;
        }
        start_ += static_cast<std::uint64_t>(startChange);
        correlation_ += static_cast<std::int32_t>(idChange);
        const Nanos start = clock_.toMonotonic(boundedTime(static_cast<Nanos>(start_)), delivered_);
        if (static_cast<std::size_t>(name) >= names_.size() || duration < 0 || duration > durationLimit) {
            untimed_.push_back(correlation_);
            return;
        }
        const Interval interval{.start = runTime(start),
                                .duration = duration,
                                .correlation = correlation_,
                                .name = names_[static_cast<std::size_t>(name)]};
        if (entry.tag == Tag::DriverCall) {
            driverCalls_.emplace_back(&trackFor(std::nullopt, lane), interval);
            return;
        }
        if (entry.tag == Tag::RuntimeCall) {
            runtimeIds_.push_back(correlation_);
        } else if (entry.tag != Tag::Kernel) {
            trace_.statedCategories[interval.name] =
                entry.tag == Tag::Copy ? KernelCategory::Memcpy : KernelCategory::Memset;
        }
        trackFor(entry.tag == Tag::RuntimeCall ? std::nullopt : std::optional(device), lane)
            .intervals.push_back(interval);
    }

    Track& trackFor(std::optional<std::int64_t> device, std::int64_t lane) {
        Track*& track = tracks_[{device, lane}];
        if (track == nullptr && device) {
            const int index = deviceIndexes_.try_emplace(*device, static_cast<int>(*device)).first->second;
            track = &trace_.track(TrackKind::GpuStream, index, "Stream " + std::to_string(lane));
        } else if (track == nullptr) {
            track = &trace_.track(TrackKind::Launches, std::nullopt, "Thread " + std::to_string(lane));
        }
        return *track;
    }

    /// A runtime call and the driver call inside it share an id. Triton and NCCL call the driver directly.
    void dropNestedDriverCalls() {
        std::ranges::sort(runtimeIds_);
        for (const auto& [track, call] : driverCalls_) {
            if (!std::ranges::binary_search(runtimeIds_, call.correlation)) {
                track->intervals.push_back(call);
            }
        }
    }

    /// A spool that was cut short lacks each thread's last buffer, and any work that was still queued.
    [[nodiscard]] Nanos lastCertainTime() const {
        std::size_t calls = 0;
        Nanos lastWork = -timeLimit;
        for (const Track* track : trace_.tracksOf(TrackKind::GpuStream)) {
            lastWork = std::max(lastWork, track->intervals.back().end());
        }
        for (const Track* track : trace_.tracksOf(TrackKind::Launches)) {
            calls += track->intervals.size();
        }
        for (const Track* track : trace_.tracksOf(TrackKind::Launches)) {
            const bool launchesRegularly = track->intervals.size() >= calls / 10;
            lastWork = launchesRegularly ? std::min(lastWork, track->intervals.back().start) : lastWork;
        }
        return lastWork;
    }

    void addUntimedLaunchesToLosses() {
        std::ranges::sort(untimed_);
        noteLoss("Kernels or calls came without their times, as those still running at the end do.",
                 std::ssize(untimed_));
        for (const Track* track : trace_.tracksOf(TrackKind::Launches)) {
            for (const Interval& call : track->intervals) {
                if (std::ranges::binary_search(untimed_, call.correlation)) {
                    lost_.push_back({call.start, call.start + 1});
                }
            }
        }
    }

    void findCoveredSteps() {
        addUntimedLaunchesToLosses();
        for (const Span jump : clock_.jumps()) {
            lost_.push_back({runTime(jump.start), runTime(jump.end)});
            noteLoss("The system's clock was set during the capture.", 1);
        }
        const SpanSet lost = unite(std::move(lost_));
        const Nanos lastRecord = trace_.extent().value_or(Span{-timeLimit, -timeLimit}).end;
        const Nanos end = ended_ ? *ended_ : lastCertainTime();
        std::int64_t silentSteps = 0;
        for (const Step& step : journal_.steps) {
            const Span launching = step.hostSpan();
            if (launching.end > end || lengthWithin(lost, launching) > 0) {
                continue;
            }
            if (launching.start > lastRecord) {
                ++silentSteps;
            } else {
                trace_.covered.push_back(launching);
            }
        }
        trace_.covered = unite(std::move(trace_.covered));
        if (silentSteps > 1) {
            noteLoss("Steps went on while kernel records ceased: another tool took CUPTI, or the GPU was "
                     "left unused.",
                     1);
        }
        if (!ended_) {
            run_.addNote("collector_unfinished",
                         "The collector's file has no end, so the last steps' kernels are left out. "
                         "The process is still running or was cut short, or the disk was full.");
        }
    }

    Run& run_;
    const Journal& journal_;
    Nanos toRunClock_;
    Trace trace_;
    CuptiClock clock_;
    bool began_ = false;
    std::optional<Nanos> ended_;
    std::vector<std::uint32_t> names_;
    std::map<std::int64_t, int> deviceIndexes_;
    std::map<std::pair<std::optional<std::int64_t>, std::int64_t>, Track*> tracks_;
    std::vector<Span> lost_;
    std::vector<std::int64_t> untimed_;
    std::vector<std::int64_t> runtimeIds_;
    std::deque<std::pair<Track*, Interval>> driverCalls_;
    Nanos delivered_ = 0;
    std::uint64_t start_ = 0;
    std::int64_t correlation_ = 0;
};

} // namespace

std::optional<Trace> readCollectorSpool(Run& run, const Journal& journal) {
    const std::string name = spool::fileName(journal.host, journal.pid);
    const std::filesystem::path path = journal.path.parent_path() / name;
    std::error_code ignored;
    if (contains(name, "/") || !std::filesystem::exists(path, ignored)) {
        if (run.hasFact(FactKey::Collector)) {
            run.addNote("collector_absent",
                        "The CUPTI collector did not run, as where a process does not use an NVIDIA GPU.");
        }
        return std::nullopt;
    }
    const std::string bytes =
        readFileStart(path, std::min<std::size_t>(std::filesystem::file_size(path, ignored), maxSpoolBytes));
    if (!bytes.starts_with(spool::firstLine)) {
        failOn(path, "is not a collector's file of this version");
    }
    return SpoolReader(run, journal).read(std::string_view(bytes).substr(spool::firstLine.size()), name);
}

} // namespace stepscope
