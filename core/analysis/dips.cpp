#include "core/analysis/dips.h"

#include "core/analysis/range_contents.h"
#include "core/base/statistics.h"
#include "core/run/steps.h"
#include "core/trace/gpu_idle.h"

#include <cmath>
#include <numeric>

namespace stepscope {
namespace {

using CauseWeights = EnumArray<IdleCause, double>;

/// Why a GPU idled at one point of its curve.
struct PointCause {
    std::optional<IdleCause> cause;
    Phase phase = Phase::Other; ///< The host's, where the point is fine enough to have one.

    bool operator==(const PointCause&) const = default;
};

Span overlapOf(Span one, Span other) {
    return {std::max(one.start, other.start), std::min(one.end, other.end)};
}

IdleCause heaviest(const CauseWeights& weights) {
    return static_cast<IdleCause>(std::ranges::max_element(weights.values) - weights.values.begin());
}

/// Kernels measure idle time itself. NVML's readings are only comparable with each other.
double dipThreshold(const UtilisationLine& line, UtilisationSource source) {
    constexpr double share = 0.85;
    std::vector<double> levels = line.percent;
    std::erase_if(levels, [](double level) { return std::isnan(level); });
    return share * (source == UtilisationSource::Kernels || levels.empty() ? 100 : quantileOf(levels, 0.9));
}

/// Joins neighbouring low points to which `causeOf(point)` gives the same cause and phase.
template <typename CauseOf>
std::vector<Dip> dipsOfLine(const UtilisationLine& line, const Utilisation& view, const CauseOf& causeOf) {
    const double threshold = dipThreshold(line, view.source);
    std::vector<Dip> dips;
    PointCause previous;
    // A point on a dip's slope straddles two phases, and its idle time belongs to the deeper side.
    const auto isSlope = [&](std::size_t point, std::size_t outer, std::size_t inner) {
        return outer < line.percent.size() && line.percent[outer] >= threshold &&
               line.percent[point] > line.percent[inner];
    };
    for (std::size_t point = 0; point < line.percent.size(); ++point) {
        const Span span = line.spanOf(point);
        if (!(line.percent[point] < threshold) || overlapOf(span, {view.start, view.end}).length() <= 0) {
            continue;
        }
        const PointCause now = causeOf(point);
        const bool follows =
            !dips.empty() && dips.back().span.end == span.start && now.cause == previous.cause;
        if (!follows || !(now == previous || isSlope(point - 1, point - 2, point) ||
                          isSlope(point, point + 1, point - 1))) {
            dips.push_back({.span = {span.start, span.start}, .rank = line.rank, .cause = now.cause});
        }
        previous = now;
        Dip& dip = dips.back();
        dip.span.end = span.end;
        dip.percent +=
            (line.percent[point] - dip.percent) * toSeconds(span.length()) / toSeconds(dip.span.length());
    }
    return dips;
}

/// Says why one GPU idled at a point of its curve. A run holds each step's idle time by cause, and the
/// cause of each long gap. The phases place the rest, which is spread over many short gaps.
class PointCauses {
public:
    PointCauses(const Run& run, const UtilisationLine& line, TimelineSource* timeline)
        : steps_(stepsOfRank(run, line.rank)), rank_(line.rank), timeline_(timeline) {
        std::ranges::copy_if(run.gpuGaps, std::back_inserter(gaps_), [&](const GpuGap& gap) {
            return gap.rank == line.rank && gap.device == line.device;
        });
        std::ranges::sort(gaps_, {}, &GpuGap::start);
    }

    /// Points must come in order.
    PointCause of(Span point, double percent) {
        CauseWeights weights;
        idleInPhase_ = {};
        const double idle = (1 - percent / 100) * static_cast<double>(point.length());
        double inGaps = 0;
        for (const GpuGap& gap : gapsIn(point)) {
            inGaps += static_cast<double>(overlapOf(spanOf(gap), point).length());
        }
        const double shortShare =
            std::max(0.0, idle - inGaps) / std::max(1.0, static_cast<double>(point.length()) - inGaps);
        Nanos time = point.start;
        for (auto step = std::ranges::upper_bound(steps_, point.start, {}, &Step::end);
             step != steps_.end() && step->start < point.end; ++step) {
            const Span part = overlapOf({std::max(step->start, time), step->end()}, point);
            addPart(weights, {time, part.start}, nullptr, shortShare);
            if (point.length() >= step->duration) {
                addStep(weights, *step, part);
            } else {
                addPart(weights, part, &*step, shortShare);
            }
            time = std::max(time, part.end);
        }
        addPart(weights, {time, point.end}, nullptr, shortShare);
        // Samples can dip while the host is in a pass, and then do not show why.
        const IdleCause cause = heaviest(weights);
        const auto* most = std::ranges::max_element(idleInPhase_.values);
        return {weights[cause] > idle / 5 ? cause : IdleCause::Other,
                *most > 0 ? static_cast<Phase>(most - idleInPhase_.values.begin()) : Phase::Other};
    }

private:
    static Span spanOf(const GpuGap& gap) { return {gap.start, gap.start + gap.duration}; }

    [[nodiscard]] std::span<const GpuGap> gapsIn(Span span) const {
        const auto first = std::ranges::partition_point(
            gaps_, [&](const GpuGap& gap) { return spanOf(gap).end <= span.start; });
        return {first, std::ranges::lower_bound(first, gaps_.end(), span.end, {}, &GpuGap::start)};
    }

    static void addStep(CauseWeights& weights, const Step& step, Span part) {
        const double share = toSeconds(part.length()) / toSeconds(std::max<Nanos>(step.duration, 1));
        if (step.gpu) {
            for (const IdleCause cause : allOf<IdleCause>()) {
                weights[cause] += share * static_cast<double>(step.gpu->idle[cause]);
            }
            return;
        }
        for (const Phase phase : allOf<Phase>()) {
            if (const auto cause = idleCauseOf(phase)) {
                weights[*cause] += share * static_cast<double>(step.exposed()[phase]);
            }
        }
    }

    /// What most of a step's idle time outside its long gaps is blamed on.
    [[nodiscard]] IdleCause causeOfShortGaps(const Step& step, const StepGpu& gpu) const {
        CauseWeights rest;
        for (const IdleCause cause : allOf<IdleCause>()) {
            rest[cause] = static_cast<double>(gpu.idle[cause]);
        }
        for (const GpuGap& gap : gapsIn({step.start, step.end()})) {
            rest[gap.cause] -= static_cast<double>(gap.duration);
        }
        return rest[heaviest(rest)] > 0 ? heaviest(rest) : IdleCause::Launch;
    }

    void addPart(CauseWeights& weights, Span part, const Step* step, double shortShare) {
        if (part.length() <= 0) {
            return;
        }
        const bool captured = step != nullptr && step->gpu;
        const IdleCause ofShortGaps = captured ? causeOfShortGaps(*step, *step->gpu) : IdleCause::Other;
        Nanos time = part.start;
        for (const GpuGap& gap : gapsIn(part)) {
            const Span inside = overlapOf(spanOf(gap), part);
            addStretch(weights, {time, inside.start}, ofShortGaps, shortShare, captured);
            addStretch(weights, inside, gap.cause, 1, captured);
            time = inside.end;
        }
        addStretch(weights, {time, part.end}, ofShortGaps, shortShare, captured);
    }

    /// `blamed` is the cause of a longer stretch around this one, which may hold several phases.
    void addStretch(CauseWeights& weights, Span stretch, IdleCause blamed, double idleShare, bool captured) {
        if (stretch.length() <= 0) {
            return;
        }
        if (timeline_ == nullptr || steps_.empty()) {
            weights[blamed] += idleShare * static_cast<double>(stretch.length());
            return;
        }
        const bool outranksPhase = blamed == IdleCause::Sync || blamed == IdleCause::Communication;
        forEachPhaseIn(phasesOver(stretch), stretch, [&](Span piece, Phase phase) {
            idleInPhase_[phase] += idleShare * static_cast<double>(piece.length());
            const std::optional<IdleCause> own = idleCauseOf(phase);
            if (own || captured) {
                const bool plain = own && *own != IdleCause::Other;
                weights[outranksPhase && !plain ? blamed : own.value_or(IdleCause::Launch)] +=
                    idleShare * static_cast<double>(piece.length());
            }
        });
    }

    const PhaseLine& phasesOver(Span stretch) {
        if (stretch.start < read_.start || stretch.end > read_.end) {
            constexpr Nanos stretchesAtOnce = 100;
            read_ = {stretch.start, stretch.end + std::min(stretch.length(), second) * stretchesAtOnce};
            phases_ = phasesIn(*timeline_, rank_, read_);
        }
        return phases_;
    }

    std::span<const Step> steps_;
    int rank_;
    TimelineSource* timeline_;
    std::vector<GpuGap> gaps_;
    Span read_;
    PhaseLine phases_;
    EnumArray<Phase, double> idleInPhase_;
};

/// A dip of the mean takes the cause of most of the GPUs' idle time, and the rank that shows it best.
void addDipsOfMean(Utilisation& view, bool hostKnown) {
    const auto forEachDipAt = [&](Nanos time, const auto& visit) {
        for (const UtilisationLine& line : view.lines) {
            if (const Dip* dip = line.dipAt(time)) {
                visit(*dip, 100 - line.percentAt(time));
            }
        }
    };
    view.mean.dips = dipsOfLine(view.mean, view, [&](std::size_t point) {
        CauseWeights weights;
        weights[IdleCause::Other] = 1e-9;
        forEachDipAt(
            std::midpoint(view.mean.edges[point], view.mean.edges[point + 1]),
            [&](const Dip& dip, double idle) { weights[dip.cause.value_or(IdleCause::Other)] += idle; });
        return hostKnown ? PointCause{heaviest(weights)} : PointCause();
    });
    for (Dip& dip : view.mean.dips) {
        double most = 0;
        for (const UtilisationLine& line : view.lines) {
            double idle = 0;
            for (auto own = std::ranges::partition_point(
                     line.dips, [&](const Dip& other) { return other.span.end <= dip.span.start; });
                 own != line.dips.end() && own->span.start < dip.span.end; ++own) {
                idle += own->cause == dip.cause
                            ? (100 - own->percent) * toSeconds(overlapOf(own->span, dip.span).length())
                            : 0;
            }
            dip.rank = idle > most ? line.rank : dip.rank;
            most = std::max(most, idle);
        }
    }
}

/// The longest first, until enough of the timeline has been read: a long capture must open quickly too.
void nameHostWork(std::span<Dip*> dips, const Run& run, TimelineSource& timeline) {
    std::ranges::stable_sort(dips, std::greater<>(), [](const Dip* dip) { return dip->span.length(); });
    double budget = 1'000'000;
    for (Dip* dip : dips) {
        // Over several steps the host does all that it ever does.
        const std::span<const Step> steps = stepsOfRank(run, dip->rank);
        const auto wholeSteps = std::ranges::upper_bound(steps, dip->span.end, {}, &Step::end) -
                                std::ranges::lower_bound(steps, dip->span.start, {}, &Step::start);
        constexpr double costOfSeeking = 1000;
        const double cost = costOfSeeking + expectedIntervals(timeline, dip->rank, dip->span);
        if (wholeSteps < 2 && cost <= budget) {
            budget -= cost;
            dip->hostWork = hostWorkIn(timeline, dip->rank, dip->span).name();
        }
    }
}

} // namespace

void addDips(Utilisation& view, const Run& run, TimelineSource* timeline) {
    const bool hostKnown = view.source == UtilisationSource::Kernels || !run.steps.empty();
    for (UtilisationLine& line : view.lines) {
        PointCauses causes(run, line, timeline);
        line.dips = dipsOfLine(line, view, [&](std::size_t point) {
            return hostKnown ? causes.of(line.spanOf(point), line.percent[point]) : PointCause();
        });
    }
    std::vector<Dip*> all;
    const auto collect = [&](UtilisationLine& line) {
        std::ranges::transform(line.dips, std::back_inserter(all), [](Dip& dip) { return &dip; });
    };
    std::ranges::for_each(view.lines, collect);
    if (view.lines.size() > 1) {
        addDipsOfMean(view, hostKnown);
        collect(view.mean);
    }
    if (timeline != nullptr && hostKnown) {
        nameHostWork(all, run, *timeline);
    }
    if (view.lines.size() == 1) {
        view.mean.dips = view.lines.front().dips;
    }
}

std::string_view causeLabel(const Dip& dip) {
    return dip.cause ? labelOf(*dip.cause) : "Cause not recorded";
}

} // namespace stepscope
