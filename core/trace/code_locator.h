#pragma once

#include "core/trace/trace.h"

namespace stepscope {

/// Says to which place in the code a moment of the host's time belongs.
class CodeLocator {
public:
    struct Spot {
        std::size_t place = 0;
        Phase phase = Phase::Other;
        bool recomputed = false;
    };
    using Origin = std::optional<std::size_t>;

    /// Both must outlive it.
    CodeLocator(const Trace& trace, const PhaseLine& phases);

    /// The track's own, and then those that it has made.
    [[nodiscard]] const std::vector<CodePlace>& places() const { return places_; }

    /// The place of the forward operator that made the node which starts then. A nested node belongs to a
    /// graph that checkpointing has just recomputed.
    [[nodiscard]] Origin originOfNode(Nanos start, bool isNested) const;

    /// `origin` is that of the node which runs then, if any.
    Spot spotAt(Nanos time, Origin origin);

    /// Calls `visit(piece, spot)` for pieces that add up to the span.
    template <typename Visit>
    void forEachSpotIn(Span span, Origin origin, const Visit& visit) {
        forEachPhaseIn(phases_, span, [&](Span rest, Phase phase) {
            for (auto next = momentAfter(rest.start); rest.length() > 0; ++next) {
                const Nanos end = next == moments_.end() ? rest.end : std::min(next->time, rest.end);
                visit(Span{rest.start, end}, spotOf(placeBefore(next), phase, rest.start, origin));
                rest.start = end;
                if (next == moments_.end()) {
                    break;
                }
            }
        });
    }

private:
    using Moments = std::vector<CodeTrack::Moment>;

    [[nodiscard]] Moments::const_iterator momentAfter(Nanos time) const {
        return std::ranges::upper_bound(moments_, time, {}, &CodeTrack::Moment::time);
    }
    [[nodiscard]] std::size_t placeBefore(Moments::const_iterator moment) const {
        return moment == moments_.begin() ? nowhere_ : std::prev(moment)->place;
    }
    Spot spotOf(std::size_t running, Phase phase, Nanos time, Origin origin);

    const Moments& moments_;
    const PhaseLine& phases_;
    std::vector<CodePlace> places_;
    std::size_t nowhere_;
    std::vector<AutogradMark> nodes_;                          ///< By time.
    std::vector<AutogradMark> operators_;                      ///< By number, then time.
    std::vector<std::pair<Nanos, std::size_t>> backwardCalls_; ///< When each began, and where.
    std::map<std::pair<std::size_t, std::size_t>, std::size_t> linesInBackward_;
};

} // namespace stepscope
