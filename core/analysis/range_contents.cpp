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

/// Returns the time that they cover.
SpanSet addOutermostCalls(Tallies& calls, TimelineSource& timeline, int rank, const Piece& piece) {
    std::map<std::string_view, std::vector<Interval>> threads;
    for (const TrackKind kind : {TrackKind::Operators, TrackKind::Launches}) {
        for (const std::size_t track : timeline.tracksOf(rank, kind)) {
            std::vector<Interval>& all = threads[timeline.tracks()[track].lane];
            const auto before = std::ssize(all);
            std::ranges::copy(piece.read(timeline, track), std::back_inserter(all));
            std::ranges::inplace_merge(all, all.begin() + before, {}, &Interval::start);
        }
    }
    std::vector<Span> covered;
    for (const auto& [lane, intervals] : threads) {
        Nanos coveredUntil = -timeLimit;
        for (const Interval& interval : intervals) {
            if (interval.start >= coveredUntil) {
                piece.add(calls[interval.name], interval);
                covered.push_back(piece.clipped(interval));
                coveredUntil = interval.end();
            }
        }
    }
    return unite(std::move(covered));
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

/// Returns the time that they cover. The backward pass's thread annotates inside the main thread's ranges.
SpanSet addInnermostAnnotations(Tallies& tallies, TimelineSource& timeline, int rank, const Piece& piece) {
    std::vector<Interval> all;
    for (const std::size_t track : timeline.tracksOf(rank, TrackKind::Annotations)) {
        std::ranges::copy_if(piece.read(timeline, track), std::back_inserter(all),
                             [&](const Interval& interval) {
                                 return !timeline.names()[interval.name].starts_with("ProfilerStep#");
                             });
    }
    std::ranges::stable_sort(all, {}, &Interval::start);
    addSelfTimes(tallies, all, piece);
    return spansOf(all);
}

/// Outside these, the absence of an operator says nothing.
SpanSet spansWithOperators(const TimelineSource& timeline, int rank) {
    std::vector<Span> spans;
    for (const std::size_t track : timeline.tracksOf(rank, TrackKind::Operators)) {
        spans.push_back({timeline.tracks()[track].first, timeline.tracks()[track].last});
    }
    return unite(std::move(spans));
}

std::vector<NamedTime> namedTimes(const Tallies& tallies, const TimelineSource& timeline) {
    std::map<std::string_view, Tally> byName;
    for (const auto& [name, tally] : tallies) {
        Tally& total = byName[shortHostName(timeline.names()[name])];
        total = {total.count + tally.count, total.time + tally.time};
    }
    std::vector<NamedTime> list;
    list.reserve(byName.size());
    for (const auto& [name, tally] : byName) {
        list.push_back({std::string(name), tally.count, tally.time});
    }
    return list;
}

} // namespace

std::string HostWork::name() const {
    std::string text =
        !activities.empty() && 4 * activities.front().time >= length ? activities.front().name : "";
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
    Tallies calls;
    Tallies annotations;
    PhaseTimes phases;
    Nanos inPython = 0;
    for (const Piece& piece : piecesOf(timeline, rank, span)) {
        keepReading();
        const SpanSet inCalls = addOutermostCalls(calls, timeline, rank, piece);
        const SpanSet annotated = addInnermostAnnotations(annotations, timeline, rank, piece);
        const SpanSet watched = spansWithOperators(timeline, rank);
        forEachPhaseIn(phasesIn(timeline, rank, piece.span), piece.span, [&](Span part, Phase phase) {
            phases[phase] += part.length() - lengthWithin(annotated, part);
            if (phase == Phase::Other) {
                for (const Span rest : subtract(subtract({part}, annotated), inCalls)) {
                    inPython += lengthWithin(watched, rest);
                }
            }
        });
    }
    HostWork work{span.length(), namedTimes(annotations, timeline), namedTimes(calls, timeline)};
    for (const Phase phase : allOf<Phase>()) {
        if (phase != Phase::Other) {
            work.activities.push_back({std::string(labelOf(phase)), 0, phases[phase]});
        }
    }
    work.activities.push_back({"code outside any operator", 0, inPython});
    for (std::vector<NamedTime>* list : {&work.activities, &work.calls}) {
        std::erase_if(*list, [](const NamedTime& entry) { return entry.time <= 0; });
        std::ranges::stable_sort(*list, std::greater<>(), &NamedTime::time);
    }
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
    if (name.starts_with("## Call CompiledFxGraph ")) {
        return "CompiledFxGraph";
    }
    // As in "Optimizer.step#AdamW.step".
    const bool repeatsItself = name.starts_with("Optimizer.") || name.starts_with("enumerate(");
    return repeatsItself ? name.substr(0, name.find('#')) : name;
}

} // namespace stepscope
