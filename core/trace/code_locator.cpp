#include "core/trace/code_locator.h"

namespace stepscope {

CodeLocator::CodeLocator(const Trace& trace, const PhaseLine& phases)
    : moments_(trace.code.moments), phases_(phases), places_(trace.code.places), nowhere_(places_.size()) {
    places_.emplace_back();
    if (moments_.empty()) {
        return;
    }
    std::ranges::partition_copy(trace.autogradMarks, std::back_inserter(nodes_),
                                std::back_inserter(operators_), &AutogradMark::isNode);
    std::ranges::stable_sort(nodes_, {}, &AutogradMark::time);
    std::ranges::sort(operators_, {},
                      [](const AutogradMark& mark) { return std::pair(mark.number, mark.time); });
    bool isInBackward = false;
    forEachPhaseIn(phases, {moments_.front().time, moments_.back().time + 1}, [&](Span span, Phase phase) {
        if (phase == Phase::Backward && !isInBackward) {
            backwardCalls_.emplace_back(span.start, placeBefore(momentAfter(span.start)));
        }
        isInBackward =
            phase == Phase::Backward || (isInBackward && (phase == Phase::Gc || phase == Phase::Compile));
    });
}

CodeLocator::Origin CodeLocator::originOfNode(Nanos start, bool isNested) const {
    const auto node = std::ranges::lower_bound(nodes_, start, {}, &AutogradMark::time);
    if (node == nodes_.end() || node->time != start) {
        return std::nullopt;
    }
    // Operators carry the number of the next node, so the last one with a number is the one that made it.
    // Each thread counts for itself, and a GPU's recomputation has a thread of its own.
    constexpr int maxCandidates = 64;
    auto next =
        std::ranges::lower_bound(operators_, std::pair(node->number, start), {},
                                 [](const AutogradMark& mark) { return std::pair(mark.number, mark.time); });
    std::optional<Nanos> made;
    for (int tried = 0;
         tried < maxCandidates && next != operators_.begin() && (--next)->number == node->number; ++tried) {
        const bool fits = (phaseAt(phases_, next->time) == Phase::Backward) == isNested;
        made = fits || !made ? next->time : made;
        if (fits) {
            break;
        }
    }
    return made ? Origin(placeBefore(momentAfter(*made))) : std::nullopt;
}

CodeLocator::Spot CodeLocator::spotAt(Nanos time, Origin origin) {
    return spotOf(placeBefore(momentAfter(time)), phaseAt(phases_, time), time, origin);
}

CodeLocator::Spot CodeLocator::spotOf(std::size_t running, Phase phase, Nanos time, Origin origin) {
    const auto after =
        std::ranges::upper_bound(backwardCalls_, time, {}, &std::pair<Nanos, std::size_t>::first);
    if (phase != Phase::Backward || after == backwardCalls_.begin()) {
        return {origin.value_or(running), phase};
    }
    const CodePlace& now = places_[running];
    const CodePlace& caller = places_[std::prev(after)->second];
    if (!now.module.empty() && now.module != caller.module) {
        return {running, phase, true};
    }
    const bool isOtherCode = !now.line.file.empty() &&
                             (now.line.function != caller.line.function || now.line.file != caller.line.file);
    if (!origin || !isOtherCode) {
        return {origin.value_or(now.line.file.empty() ? std::prev(after)->second : running), phase};
    }
    // A hook or a hand-written backward function keeps its own line, in the module whose gradient it handles.
    const auto [entry, isNew] = linesInBackward_.try_emplace({running, *origin}, places_.size());
    if (isNew) {
        places_.push_back({places_[*origin].module, now.line, now.library});
    }
    return {entry->second, phase};
}

} // namespace stepscope
