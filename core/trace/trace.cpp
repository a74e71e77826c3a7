#include "core/trace/trace.h"

#include "core/base/files.h"
#include "core/base/units.h"
#include "core/trace/kernel_names.h"

namespace stepscope {
namespace {

/// The first `sorted` are in order already.
void sortTrackIntervals(std::vector<Interval>& intervals, std::ptrdiff_t sorted) {
    const auto enclosingFirst = [](const Interval& one, const Interval& other) {
        return one.start != other.start ? one.start < other.start : one.duration > other.duration;
    };
    if (!std::is_sorted(intervals.begin() + std::max<std::ptrdiff_t>(sorted - 1, 0), intervals.end(),
                        enclosingFirst)) {
        std::ranges::stable_sort(intervals, enclosingFirst);
    }
}

} // namespace

std::uint32_t NameTable::intern(std::string_view text) {
    const auto found = indexes_.find(text);
    if (found != indexes_.end()) {
        return found->second;
    }
    const std::uint32_t index = size();
    indexes_.emplace(texts_.emplace_back(text), index);
    return index;
}

Track& Trace::track(TrackKind kind, std::optional<int> device, const std::string& lane) {
    const auto [entry, isNew] = trackIndexes_.try_emplace({kind, device, lane}, tracks.size());
    if (isNew) {
        if (tracks.size() >= maxTracks) {
            failOn(source, "has more than " + formatCount(maxTracks) + " threads and streams");
        }
        tracks.push_back({.kind = kind, .device = device, .lane = lane});
    }
    return tracks[entry->second];
}

void Trace::sort() {
    for (Track& entry : tracks) {
        sortTrackIntervals(entry.intervals, 0);
    }
}

void Trace::shift(Nanos offset) {
    const auto moved = [offset](Nanos time) {
        return std::clamp(time + offset, -timeLimit, timeLimit - durationLimit);
    };
    for (Track& entry : tracks) {
        for (Interval& interval : entry.intervals) {
            interval.start = moved(interval.start);
        }
    }
    for (CodeTrack::Moment& moment : code.moments) {
        moment.time = moved(moment.time);
    }
    for (AutogradMark& mark : autogradMarks) {
        mark.time = moved(mark.time);
    }
    for (MemoryEvent& event : memoryEvents) {
        event.time = moved(event.time);
    }
    for (Span& span : covered) {
        span = {moved(span.start), moved(span.end)};
    }
}

void Trace::absorb(Trace other) {
    const auto renamed = other.names.map([this](std::string_view text) { return names.intern(text); });
    for (const Track& from : other.tracks) {
        std::vector<Interval>& intervals = track(from.kind, from.device, from.lane).intervals;
        const auto sorted = std::ssize(intervals);
        for (Interval interval : from.intervals) {
            interval.name = renamed[interval.name];
            interval.detail = renamed[interval.detail];
            intervals.push_back(interval);
        }
        sortTrackIntervals(intervals, sorted);
    }
    for (const auto& [name, category] : other.statedCategories) {
        statedCategories[renamed[name]] = category;
    }
    if (code.moments.empty()) {
        code = std::move(other.code);
    }
    autogradMarks.insert(autogradMarks.end(), other.autogradMarks.begin(), other.autogradMarks.end());
    if (memoryEvents.empty()) {
        memoryEvents = std::move(other.memoryEvents);
        heldTensors = std::move(other.heldTensors);
    }
    listedDevices.merge(other.listedDevices);
    for (SpanSet Trace::*spans : {&Trace::covered, &Trace::disturbed}) {
        std::ranges::copy(other.*spans, std::back_inserter(this->*spans));
        this->*spans = unite(std::move(this->*spans));
    }
    notes.insert(notes.end(), other.notes.begin(), other.notes.end());
}

std::vector<const Track*> Trace::tracksOf(TrackKind kind) const {
    std::vector<const Track*> found;
    for (const Track& entry : tracks) {
        if (entry.kind == kind && !entry.intervals.empty()) {
            found.push_back(&entry);
        }
    }
    return found;
}

std::optional<Span> Trace::extent() const {
    Span whole{timeLimit, -timeLimit};
    for (const Track& entry : tracks) {
        for (const Interval& interval : entry.intervals) {
            whole = {std::min(whole.start, interval.start), std::max(whole.end, interval.end())};
        }
    }
    return whole.start <= whole.end ? std::optional(whole) : std::nullopt;
}

bool holdsMiddle(const SpanSet& spans, const Step& step) {
    const Nanos middle = step.hostSpan().start + step.hostSpan().length() / 2;
    return lengthWithin(spans, {middle, middle + 1}) > 0;
}

std::vector<Step*> Trace::capturedAmong(std::span<Step> steps) const {
    std::vector<Step*> captured;
    for (Step& step : steps) {
        if (step.role != StepRole::Stub && holdsMiddle(covered, step)) {
            captured.push_back(&step);
        }
    }
    return captured;
}

Kernel Trace::kernelNamed(std::uint32_t name) const {
    const auto stated = statedCategories.find(name);
    return stated != statedCategories.end() ? Kernel{.name = names[name], .category = stated->second}
                                            : classifyKernel(names[name]);
}

std::vector<const Interval*> Trace::intervalsNamed(std::initializer_list<TrackKind> kinds,
                                                   bool (*wanted)(std::string_view)) const {
    const std::vector<bool> matches = names.map(wanted);
    std::vector<const Interval*> found;
    for (const TrackKind kind : kinds) {
        for (const Track* entry : tracksOf(kind)) {
            for (const Interval& interval : entry->intervals) {
                if (matches[interval.name]) {
                    found.push_back(&interval);
                }
            }
        }
    }
    return found;
}

SpanSet Trace::spansNamed(std::initializer_list<TrackKind> kinds, bool (*wanted)(std::string_view)) const {
    std::vector<Span> spans;
    for (const Interval* interval : intervalsNamed(kinds, wanted)) {
        spans.push_back({interval->start, interval->end()});
    }
    return unite(std::move(spans));
}

} // namespace stepscope
