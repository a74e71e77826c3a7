#pragma once

#include "core/run/phase.h"
#include "core/run/spans.h"

#include <algorithm>

namespace stepscope {

struct PhaseSpan {
    Span span;
    Phase phase = Phase::Other;
};

/// What one rank's host did, in order and without overlap. What no span covers is Phase::Other.
using PhaseLine = std::vector<PhaseSpan>;

/// Calls `visit(piece, phase)` for pieces that add up to the window.
template <typename Visit>
void forEachPhaseIn(const PhaseLine& line, Span window, const Visit& visit) {
    auto next = std::partition_point(line.begin(), line.end(),
                                     [&](const PhaseSpan& entry) { return entry.span.end <= window.start; });
    while (window.length() > 0) {
        const bool inside = next != line.end() && next->span.start <= window.start;
        const Nanos boundary = next == line.end() ? window.end : (inside ? next->span.end : next->span.start);
        const Span piece{window.start, std::min(boundary, window.end)};
        visit(piece, inside ? (next++)->phase : Phase::Other);
        window.start = piece.end;
    }
}

inline Phase phaseAt(const PhaseLine& line, Nanos time) {
    Phase found = Phase::Other;
    forEachPhaseIn(line, {time, time + 1}, [&](Span, Phase phase) { found = phase; });
    return found;
}

} // namespace stepscope
