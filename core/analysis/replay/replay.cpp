#include "core/analysis/replay/step_model.h"

namespace stepscope {
namespace {

/// One rank's host and streams. Dependencies point backwards, so one pass in the host's order settles all
/// times.
class RankClock {
public:
    RankClock(const Activities& activities, std::int32_t queueDepth)
        : activities_(activities), ends_(activities.size()),
          queueDepth_(static_cast<std::size_t>(queueDepth)) {}

    /// Plays on to the start of the next collective, and returns that. Empty at the end of the lap.
    std::optional<double> playToCollective() {
        for (; next_ < activities_.size(); ++next_) {
            const Activity& activity = activities_[next_];
            if (activity.isCollective()) {
                return launch(activity);
            }
            if (activity.kind == TaskKind::Kernel) {
                endKernel(activity, launch(activity));
            } else {
                playOnHost(activity);
            }
        }
        return std::nullopt;
    }

    void endCollective(double lastArrival) {
        if (next_ < activities_.size()) {
            endKernel(activities_[next_], lastArrival);
            ++next_;
        }
    }

    void startAt(WindowStart start) {
        host_ = start.host;
        frontier_ = backlogEnd_ = start.device;
    }

    [[nodiscard]] double hostTime() const { return host_; }

    void beginLap() {
        next_ = 0;
        exposed = hostBound = {};
        deviceBound = {};
    }

    PhaseSeconds exposed;
    PhaseSeconds hostBound;
    EnumArray<KernelCategory, double> deviceBound;

private:
    [[nodiscard]] double endOf(std::int32_t index) const { return ends_[static_cast<std::size_t>(index)]; }

    /// Returns by how much the later of the host's and the device's clocks has moved.
    double reach(double time, Phase phase) {
        const double advance = std::max(0.0, time - frontier_);
        frontier_ += advance;
        exposed[phase] += advance;
        return advance;
    }

    void playOnHost(const Activity& activity) {
        if (activity.kind == TaskKind::Wait) {
            host_ = std::max(host_, activity.after >= 0 ? endOf(activity.after) : frontier_);
        }
        host_ += activity.time;
        hostBound[activity.phase] += reach(host_, activity.phase);
    }

    double launch(const Activity& kernel) {
        const auto stream = static_cast<std::size_t>(kernel.stream);
        streams_.resize(std::max(streams_.size(), stream + 1));
        const std::vector<double>& earlier = streams_[stream];
        if (earlier.size() > queueDepth_) {
            host_ = std::max(host_, earlier[earlier.size() - queueDepth_ - 1]);
        }
        const double free = std::max(earlier.empty() ? backlogEnd_ : earlier.back(),
                                     kernel.after >= 0 ? endOf(kernel.after) : 0);
        return std::max(host_ + kernel.latency, free + kernel.gap);
    }

    void endKernel(const Activity& kernel, double start) {
        ends_[next_] = streams_[static_cast<std::size_t>(kernel.stream)].emplace_back(start + kernel.time);
        if (kernel.latency > 0) {
            hostBound[kernel.phase] += reach(std::min(start, host_ + kernel.latency), kernel.phase);
        }
        deviceBound[kernel.category] += reach(ends_[next_], kernel.phase);
    }

    const Activities& activities_;
    std::vector<double> ends_;
    std::vector<std::vector<double>> streams_;
    std::size_t queueDepth_;
    std::size_t next_ = 0;
    double host_ = 0;
    double frontier_ = 0;
    double backlogEnd_ = 0;
};

void playLap(std::vector<RankClock>& ranks) {
    std::ranges::for_each(ranks, &RankClock::beginLap);
    while (true) {
        std::optional<double> lastArrival;
        for (RankClock& rank : ranks) {
            lastArrival = std::max(lastArrival, rank.playToCollective());
        }
        if (!lastArrival) {
            return;
        }
        for (RankClock& rank : ranks) {
            rank.endCollective(*lastArrival);
        }
    }
}

/// The least that a step takes while the loader's workers and the training share the cores.
double timeOnSharedCores(const StepModel& model) {
    double training = 0;
    for (const Activity& activity : model.ranks.front()) {
        const bool computes = activity.isInPasses() || activity.phase == Phase::Optimizer;
        training += activity.kind == TaskKind::Work ? activity.time * (computes ? model.threads : 1) : 0;
    }
    return (model.loaderCpu + training / model.steps) / model.cores;
}

std::vector<RankClock> clocksOf(const StepModel& model) {
    std::vector<RankClock> ranks;
    ranks.reserve(model.ranks.size());
    for (const Activities& activities : model.ranks) {
        ranks.emplace_back(activities, model.queueDepth);
    }
    return ranks;
}

} // namespace

double replayOnce(const StepModel& model, const std::vector<WindowStart>& starts) {
    std::vector<RankClock> ranks = clocksOf(model);
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
        ranks[rank].startAt(starts[rank]);
    }
    playLap(ranks);
    return (ranks.front().hostTime() - starts.front().host) / model.steps;
}

Replay replay(const StepModel& model) {
    std::vector<RankClock> ranks = clocksOf(model);
    // The first steps fill the queues, as earlier ones did for the run.
    for (int lap = model.steps > 1 ? 1 : 0; lap < 3; ++lap) {
        playLap(ranks);
    }

    Replay result;
    for (const RankClock& rank : ranks) {
        PhaseSeconds& exposed = result.exposed.emplace_back();
        for (const Phase phase : allOf<Phase>()) {
            exposed[phase] = rank.exposed[phase] / model.steps + model.pauses[phase];
            result.hostBound[phase] = ranks.front().hostBound[phase] / model.steps + model.pauses[phase];
        }
        result.step = std::max(result.step, exposed.sum());
    }
    for (const KernelCategory category : allOf<KernelCategory>()) {
        result.deviceBound[category] = ranks.front().deviceBound[category] / model.steps;
    }
    const double fed = std::max(model.feedInterval, model.loaderCpu > 0 ? timeOnSharedCores(model) : 0);
    result.waitsForLoader = fed > result.step;
    result.step = std::max(result.step, fed);
    return result;
}

} // namespace stepscope
