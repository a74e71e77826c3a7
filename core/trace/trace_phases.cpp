#include "core/base/text.h"
#include "core/trace/correlation_index.h"
#include "core/trace/kernel_names.h"
#include "core/trace/trace_steps.h"

namespace stepscope {
namespace {

/// Lowercase words, each with a blank on both sides, so that "data" is not found in "DataParallel".
std::string wordsOf(std::string_view name) {
    std::string words = " " + lowercase(name) + " ";
    std::ranges::replace_if(
        words, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
    return words;
}

std::optional<Phase> phaseOfAnnotation(std::string_view name) {
    if (name.starts_with("Optimizer.")) {
        return Phase::Optimizer;
    }
    // FSDP marks its hooks around each layer, not the passes themselves.
    if (name.starts_with("FSDP::") || name.size() > 200) {
        return std::nullopt;
    }
    const std::string words = wordsOf(name);
    const auto has = [&](std::initializer_list<std::string_view> parts) { return containsAny(words, parts); };
    if (has({" dynamo timed ", " compile inner "})) {
        return Phase::Compile;
    }
    if (has({" eval ", " evaluate ", " evaluation ", " validation ", " validate ", " val next "})) {
        return Phase::Eval;
    }
    if (has({" save ", " saving "}) || trimmed(words) == "checkpoint") {
        return Phase::Checkpoint;
    }
    if (has({" generate ", " generation "})) {
        return Phase::Generate;
    }
    if (has({" to device ", " transfer ", " h d "})) {
        return Phase::Transfer;
    }
    if (has({" dataloader ", " dataloading ", " dataload ", " data ", " get batch ", " next batch ",
             " load batch "})) {
        return Phase::Data;
    }
    const bool forward = has({" forward ", " fwd ", " training step ", " loss "});
    const bool backward = has({" backward ", " bwd "});
    if (backward) {
        return has({" forward ", " fwd "}) ? std::nullopt : std::optional(Phase::Backward);
    }
    if (forward) {
        return Phase::Forward;
    }
    return has({" optimizer ", " optim ", " zero grad ", " clip grad "}) ? std::optional(Phase::Optimizer)
                                                                         : std::nullopt;
}

/// The inner span wins, as a closure's passes do inside Optimizer.step. But a forward pass inside evaluation
/// is evaluation, and inside the backward pass it is recomputation.
Phase nested(Phase outer, Phase inner) {
    const bool outerHolds = outer == Phase::Eval || outer == Phase::Checkpoint || outer == Phase::Generate ||
                            outer == Phase::Compile || outer == Phase::Data ||
                            (outer == Phase::Backward && inner == Phase::Forward);
    return outerHolds && inner != Phase::Compile ? outer : inner;
}

void append(PhaseLine& line, Span span, Phase phase) {
    if (span.length() <= 0) {
        return;
    }
    if (!line.empty() && line.back().phase == phase && line.back().span.end == span.start) {
        line.back().span.end = span.end;
    } else {
        line.push_back({span, phase});
    }
}

PhaseLine flatten(std::vector<PhaseSpan> spans) {
    std::ranges::stable_sort(
        spans, {}, [](const PhaseSpan& entry) { return std::pair(entry.span.start, -entry.span.end); });
    PhaseLine line;
    std::vector<PhaseSpan> open;
    Nanos now = -timeLimit;
    const auto advanceTo = [&](Nanos time) {
        while (!open.empty()) {
            const Nanos until = std::min(time, open.back().span.end);
            append(line, {now, until}, open.back().phase);
            now = std::max(now, until);
            if (open.back().span.end > time) {
                break;
            }
            open.pop_back();
        }
        now = time;
    };
    for (PhaseSpan entry : spans) {
        advanceTo(entry.span.start);
        entry.phase = open.empty() ? entry.phase : nested(open.back().phase, entry.phase);
        open.push_back(entry);
    }
    advanceTo(timeLimit);
    return line;
}

std::vector<PhaseSpan> annotatedSpans(const Trace& trace, const std::string& mainLane) {
    const auto phases = trace.names.map(phaseOfAnnotation);
    std::vector<PhaseSpan> spans;
    for (const Track* track : trace.tracksOf(TrackKind::Annotations)) {
        for (const Interval& interval : track->intervals) {
            // A prefetching thread's loading is not time that the step waits.
            if (const auto phase = phases[interval.name]; phase && track->lane == mainLane) {
                spans.push_back({{interval.start, interval.end()}, *phase});
            }
        }
    }
    return spans;
}

/// The thread that marks the steps, else the one that runs the most operators outside the backward pass.
std::string findMainLane(const Trace& trace, const std::vector<bool>& backward) {
    const auto leads = trace.names.map([](std::string_view name) {
        return name.starts_with("ProfilerStep#") || name.starts_with("Optimizer.step");
    });
    for (const Track* track : trace.tracksOf(TrackKind::Annotations)) {
        if (std::ranges::any_of(track->intervals, [&](const Interval& entry) { return leads[entry.name]; })) {
            return track->lane;
        }
    }
    std::pair<std::size_t, std::string> best;
    for (const TrackKind kind : {TrackKind::Operators, TrackKind::Annotations}) {
        for (const Track* track : trace.tracksOf(kind)) {
            if (!backward[track->intervals.front().name]) {
                best = std::max(best, {track->intervals.size(), track->lane});
            }
        }
    }
    return best.second;
}

SpanSet uploadCalls(const Trace& trace) {
    const CorrelationIndex copies(trace.intervalsNamed({TrackKind::GpuStream}, isUpload));
    std::vector<Span> calls;
    for (const Track* track : trace.tracksOf(TrackKind::Launches)) {
        for (const Interval& call : track->intervals) {
            if (copies.find(call) != nullptr) {
                calls.push_back({call.start, call.end() + 1});
            }
        }
    }
    return unite(std::move(calls));
}

/// The main thread's outermost operators and every thread's backward ones, in order. Each is Backward,
/// Transfer, Other for reading a value, or Forward for anything else.
std::vector<PhaseSpan> outerOperators(const Trace& trace, const std::string& mainLane,
                                      const std::vector<bool>& backward) {
    const SpanSet uploads = uploadCalls(trace);
    const auto moves = trace.names.map([](std::string_view name) {
        return name == "aten::to" || name == "aten::copy_" || name == "aten::_to_copy";
    });
    const auto reads = trace.names.map([](std::string_view name) { return name == "aten::item"; });
    std::vector<PhaseSpan> operators;
    for (const Track* track : trace.tracksOf(TrackKind::Operators)) {
        Nanos coveredUntil = -timeLimit;
        for (const Interval& interval : track->intervals) {
            const Span span{interval.start, interval.end()};
            if (span.start < coveredUntil || (track->lane != mainLane && !backward[interval.name])) {
                continue;
            }
            coveredUntil = span.end;
            Phase phase = reads[interval.name] ? Phase::Other : Phase::Forward;
            phase = moves[interval.name] && lengthWithin(uploads, span) > 0 ? Phase::Transfer : phase;
            operators.push_back({span, backward[interval.name] ? Phase::Backward : phase});
        }
    }
    std::ranges::stable_sort(operators, {}, [](const PhaseSpan& entry) { return entry.span.start; });
    return operators;
}

/// A long pause between operators is still the model's where stacks show that a module runs.
void addPausesInModules(std::vector<PhaseSpan>& operators, const CodeTrack& code) {
    for (std::size_t index = 1; index < code.moments.size(); ++index) {
        const CodeTrack::Moment& moment = code.moments[index - 1];
        const Span span{moment.time, code.moments[index].time};
        if (span.length() > millisecond && !code.places[moment.place].module.empty()) {
            operators.push_back({span, Phase::Forward});
        }
    }
    std::ranges::stable_sort(operators, {}, [](const PhaseSpan& entry) { return entry.span.start; });
}

/// Joins neighbours of one phase, since the Python between two operators belongs with them. A long pause is
/// something else, and stays unexplained.
std::vector<PhaseSpan> joinNeighbours(const std::vector<PhaseSpan>& operators, Nanos longestPause) {
    std::vector<PhaseSpan> stretches;
    for (const PhaseSpan& entry : operators) {
        if (!stretches.empty() && stretches.back().phase == entry.phase &&
            (entry.phase == Phase::Backward ||
             entry.span.start - stretches.back().span.end <= longestPause)) {
            stretches.back().span.end = std::max(stretches.back().span.end, entry.span.end);
        } else {
            stretches.push_back(entry);
        }
    }
    return stretches;
}

/// Operators that no annotation covers are the forward pass where a backward pass comes next, and gradient
/// handling where the optimizer does.
void addUnannotatedWork(std::vector<PhaseSpan>& known, const std::vector<PhaseSpan>& operators, Span step) {
    std::vector<PhaseSpan> events = known;
    const auto startsBefore = [](Nanos time) {
        return [time](const PhaseSpan& entry) { return entry.span.start < time; };
    };
    for (auto entry = std::ranges::partition_point(operators, startsBefore(step.start));
         entry != operators.end() && entry->span.start < step.end; ++entry) {
        if (entry->phase != Phase::Other && phaseAt(known, entry->span.start) == Phase::Other) {
            events.push_back(*entry);
        }
    }
    std::ranges::stable_sort(events, {}, [](const PhaseSpan& entry) { return entry.span.start; });
    const bool trains =
        std::ranges::any_of(events, [](const PhaseSpan& entry) { return entry.phase == Phase::Backward; });
    Phase previous = Phase::Other;
    Phase upcoming = trains ? Phase::Other : Phase::Forward;
    std::vector<Phase> next(events.size());
    for (std::size_t index = events.size(); index-- > 0;) {
        next[index] = upcoming;
        const Phase phase = events[index].phase;
        const bool counts =
            phase == Phase::Backward || (phase == Phase::Optimizer && upcoming != Phase::Backward);
        upcoming = counts && trains ? phase : upcoming;
    }
    for (std::size_t index = 0; index < events.size(); ++index) {
        PhaseSpan& entry = events[index];
        if (entry.phase == Phase::Forward && phaseAt(known, entry.span.start) == Phase::Other && trains &&
            next[index] != Phase::Backward) {
            entry.phase = previous == Phase::Backward && next[index] == Phase::Optimizer ? Phase::Optimizer
                                                                                         : Phase::Other;
        }
        previous = entry.phase == Phase::Backward ? Phase::Backward : previous;
    }
    known = flatten(joinNeighbours(events, std::max(2 * millisecond, step.length() / 20)));
}

} // namespace

PhaseLine findPhases(const Trace& trace, const std::vector<Span>& steps) {
    const std::vector<bool> backward = trace.names.map(isBackwardOperator);
    const std::string mainLane = findMainLane(trace, backward);
    std::vector<PhaseSpan> operators = outerOperators(trace, mainLane, backward);
    std::vector<PhaseSpan> spans = annotatedSpans(trace, mainLane);
    for (const PhaseSpan& stretch : joinNeighbours(operators, 0)) {
        if (stretch.phase == Phase::Backward) {
            spans.push_back(stretch);
        }
    }
    const PhaseLine annotated = flatten(std::move(spans));
    addPausesInModules(operators, trace.code);

    PhaseLine line;
    for (Span step : steps) {
        step.start = std::max(step.start, line.empty() ? step.start : line.back().span.end);
        PhaseLine known;
        forEachPhaseIn(annotated, step, [&](Span piece, Phase phase) {
            if (phase != Phase::Other) {
                known.push_back({piece, phase});
            }
        });
        if (trace.deviceKind != "xla") {
            addUnannotatedWork(known, operators, step);
        }
        forEachPhaseIn(known, step, [&](Span piece, Phase phase) {
            if (phase != Phase::Other) {
                line.push_back({piece, phase});
            }
        });
    }
    return line;
}

} // namespace stepscope
