#include "core/analysis/range_contents.h"

#include <unordered_map>

namespace stepscope {
namespace {

struct Tally {
    std::int64_t count = 0;
    Nanos time = 0;
};

/// By index into the timeline's names.
using Tallies = std::map<std::uint32_t, Tally>;

/// A part of a range that is small enough to hold in memory.
struct Piece {
    Span span;
    bool isFirst = false;

    [[nodiscard]] Span clipped(const Interval& interval) const {
        return {std::max(interval.start, span.start), std::min(interval.end(), span.end)};
    }
    /// An interval that reaches into the next piece is counted once.
    void add(Tally& tally, const Interval& interval) const {
        tally.count += isFirst || interval.start >= span.start ? 1 : 0;
        tally.time += clipped(interval).length();
    }
    [[nodiscard]] std::vector<Interval> read(TimelineSource& timeline, std::size_t track) const {
        std::vector<Interval> found = timeline.intervals(track, span.start, span.end - 1);
        std::erase_if(found, [&](const Interval& interval) {
            return interval.start < span.start && interval.end() <= span.start;
        });
        return found;
    }
};

std::vector<Piece> piecesOf(const TimelineSource& timeline, int rank, Span span) {
    constexpr double intervalsAtOnce = 200'000;
    const Nanos length =
        span.length() / (static_cast<Nanos>(expectedIntervals(timeline, rank, span) / intervalsAtOnce) + 1) +
        1;
    std::vector<Piece> pieces;
    for (Nanos start = span.start; start < span.end; start += length) {
        pieces.push_back({{start, std::min(start + length, span.end)}, pieces.empty()});
    }
    return pieces;
}

void addOutermostCalls(Tallies& calls, TimelineSource& timeline, int rank, const Piece& piece) {
    std::map<std::string_view, std::vector<Interval>> threads;
    for (const TrackKind kind : {TrackKind::Operators, TrackKind::Launches}) {
        for (const std::size_t track : timeline.tracksOf(rank, kind)) {
            std::vector<Interval>& all = threads[timeline.tracks()[track].lane];
            const auto before = std::ssize(all);
            std::ranges::copy(piece.read(timeline, track), std::back_inserter(all));
            std::ranges::inplace_merge(all, all.begin() + before, {}, &Interval::start);
        }
    }
    for (const auto& [lane, intervals] : threads) {
        Nanos coveredUntil = -timeLimit;
        for (const Interval& interval : intervals) {
            if (interval.start >= coveredUntil) {
                piece.add(calls[interval.name], interval);
                coveredUntil = interval.end();
            }
        }
    }
}

void addSelfTimes(Tallies& tallies, const std::vector<Interval>& operators, const Piece& piece) {
    std::vector<const Interval*> open;
    for (const Interval& interval : operators) {
        while (!open.empty() && open.back()->end() <= interval.start) {
            open.pop_back();
        }
        if (!open.empty()) {
            const Span inside = piece.clipped(interval);
            tallies[open.back()->name].time -=
                std::max<Nanos>(std::min(inside.end, open.back()->end()) - inside.start, 0);
        }
        piece.add(tallies[interval.name], interval);
        open.push_back(&interval);
    }
}

} // namespace

std::string HostWork::name() const {
    const auto* longest = std::ranges::max_element(phases.values);
    const auto phase = static_cast<Phase>(longest - phases.values.begin());
    std::string text = annotation;
    if (text.empty() && phase != Phase::Other && 2 * *longest >= length) {
        text = labelOf(phase);
    }
    if (!calls.empty() && 3 * calls.front().time >= length) {
        text += (text.empty() ? "" : ": ") + calls.front().name;
    }
    return text;
}

PhaseLine phasesIn(TimelineSource& timeline, int rank, Span span) {
    PhaseLine line;
    for (const std::size_t track : timeline.tracksOf(rank, TrackKind::Phases)) {
        for (const Interval& interval : timeline.intervals(track, span.start, span.end)) {
            if (line.empty() || interval.start >= line.back().span.end) {
                line.push_back({{interval.start, interval.end()},
                                fromKey<Phase>(timeline.names()[interval.name]).value_or(Phase::Other)});
            }
        }
    }
    return line;
}

HostWork hostWorkIn(TimelineSource& timeline, int rank, Span span, const KeepReading& keepReading) {
    HostWork work{.length = span.length()};
    Tallies calls;
    Tallies annotations;
    std::map<std::uint32_t, Nanos> longestOfName;
    for (const Piece& piece : piecesOf(timeline, rank, span)) {
        keepReading();
        forEachPhaseIn(phasesIn(timeline, rank, piece.span), piece.span,
                       [&](Span part, Phase phase) { work.phases[phase] += part.length(); });
        addOutermostCalls(calls, timeline, rank, piece);
        for (const std::size_t track : timeline.tracksOf(rank, TrackKind::Annotations)) {
            for (const Interval& interval : piece.read(timeline, track)) {
                piece.add(annotations[interval.name], interval);
                longestOfName[interval.name] = std::max(longestOfName[interval.name], interval.duration);
            }
        }
    }
    Nanos narrowest = timeLimit;
    for (const auto& [name, tally] : annotations) {
        const std::string& text = timeline.names()[name];
        if (2 * tally.time >= span.length() && longestOfName[name] < narrowest &&
            !text.starts_with("ProfilerStep#")) {
            narrowest = longestOfName[name];
            work.annotation = shortHostName(text);
        }
    }
    for (const auto& [name, tally] : calls) {
        work.calls.push_back({std::string(shortHostName(timeline.names()[name])), tally.count, tally.time});
    }
    std::ranges::stable_sort(work.calls, std::greater<>(), &NamedTime::time);
    return work;
}

DeviceWorkInRange deviceWorkIn(const Run& run, TimelineSource& timeline, int rank, Span span,
                               const KeepReading& keepReading) {
    const std::vector<std::size_t> streams = timeline.tracksOf(rank, TrackKind::GpuStream);
    DeviceWorkInRange work;
    Tallies tallies;
    for (const Piece& piece : piecesOf(timeline, rank, span)) {
        keepReading();
        std::map<int, std::vector<Span>> busy;
        for (const std::size_t track : streams) {
            std::vector<Span>& spans = busy[timeline.tracks()[track].device.value_or(0)];
            for (const Interval& interval : piece.read(timeline, track)) {
                piece.add(tallies[interval.name], interval);
                spans.push_back(piece.clipped(interval));
            }
        }
        for (auto& [device, spans] : busy) {
            work.busy[device] += totalLength(unite(std::move(spans)));
        }
        if (streams.empty()) {
            for (const std::size_t track : timeline.tracksOf(rank, TrackKind::Operators)) {
                addSelfTimes(tallies, piece.read(timeline, track), piece);
            }
        }
    }
    std::unordered_map<std::string_view, std::uint32_t> indexes;
    for (std::uint32_t index = 0; index < run.kernels.size(); ++index) {
        if (run.kernels[index].isOperator == streams.empty()) {
            indexes.emplace(run.kernels[index].name, index);
        }
    }
    for (const auto& [name, tally] : tallies) {
        if (const auto known = indexes.find(timeline.names()[name]); known != indexes.end()) {
            work.kernels.push_back(
                {rank, noStep, known->second, tally.count, std::max<Nanos>(tally.time, 0)});
        }
    }
    std::ranges::stable_sort(work.kernels, std::greater<>(), &KernelTotal::time);
    return work;
}

double expectedIntervals(const TimelineSource& timeline, int rank, Span span) {
    double count = 0;
    for (const TrackInfo& track : timeline.tracks()) {
        const Nanos shared = std::min(span.end, track.last) - std::max(span.start, track.first);
        if (track.rank == rank && shared > 0) {
            count +=
                static_cast<double>(track.count) * toSeconds(shared) / toSeconds(track.last - track.first);
        }
    }
    return count;
}

std::string_view shortHostName(std::string_view name) {
    if (constexpr std::string_view engine = "autograd::engine::evaluate_function: ";
        name.starts_with(engine)) {
        return name.substr(engine.size());
    }
    // As in "Optimizer.step#AdamW.step".
    const bool repeatsItself = name.starts_with("Optimizer.") || name.starts_with("enumerate(");
    return repeatsItself ? name.substr(0, name.find('#')) : name;
}

} // namespace stepscope
