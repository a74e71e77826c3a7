#include "core/analysis/idle_time.h"

#include "core/analysis/step_means.h"

#include <algorithm>

namespace stepscope {
namespace {

double timeInPasses(const PhaseSeconds& phases) {
    return phases[Phase::Forward] + phases[Phase::Backward] + phases[Phase::Optimizer] +
           phases[Phase::Generate];
}

double excessOver(double time, double work) {
    return std::max(0.0, time - work);
}

double hostWorkBetweenPhases(const Run& run, std::span<const Step> steps) {
    double time = 0;
    for (const SourceSample& site : run.sourceSamples) {
        const bool isWork =
            site.rank == steps.front().rank && site.phase == Phase::Other && !site.waitsForDevice();
        time += isWork ? toSeconds(site.time) : 0;
    }
    return time / std::max(1.0, static_cast<double>(std::ranges::count_if(steps, isStackSampled)));
}

class IdleEstimate {
public:
    IdleEstimate(const Run& run, std::span<const Step> steps, const StepList& captured)
        : headline_(meanExposedPhases(headlineSteps(steps)).value_or(PhaseSeconds())),
          window_(meanExposedPhases(captured).value_or(PhaseSeconds())),
          work_(meanDevicePhases(captured).value_or(PhaseSeconds())),
          windowIdle_(meanIdleTimes(captured).value_or(IdleSeconds())),
          hostWork_(hostWorkBetweenPhases(run, steps)), syncs_(meanSyncs(captured)) {
        const auto devices = std::ranges::count(run.gpuActivity, steps.front().rank, &GpuActivity::rank);
        for (const Phase phase : allOf<Phase>()) {
            // What a side stream does beside other phases' kernels adds nothing to this one.
            work_[phase] =
                std::min(work_[phase] / std::max(1.0, static_cast<double>(devices)), window_[phase]);
        }
        passWork_ =
            meanGpuSeconds(captured, &StepGpu::busy).value_or(0) - (work_.sum() - timeInPasses(work_));
    }

    [[nodiscard]] IdleSeconds byCause() const {
        IdleSeconds idle;
        idle[IdleCause::Data] = inEveryStep(Phase::Data);
        idle[IdleCause::Copy] = inEveryStep(Phase::Transfer);
        idle[IdleCause::Eval] = inOccasionalSteps(Phase::Eval, 0);
        idle[IdleCause::Checkpoint] = inOccasionalSteps(Phase::Checkpoint, 1);
        idle[IdleCause::Compile] = inOccasionalSteps(Phase::Compile, 1);
        addTimeBetweenPhases(idle);
        addTimeInPasses(idle);
        return idle;
    }

private:
    [[nodiscard]] double inEveryStep(Phase phase) const { return excessOver(headline_[phase], work_[phase]); }

    /// `unseenShare` stands in where no captured step had the phase.
    [[nodiscard]] double inOccasionalSteps(Phase phase, double unseenShare) const {
        return headline_[phase] * (window_[phase] > 0 ? 1 - work_[phase] / window_[phase] : unseenShare);
    }

    void addTimeBetweenPhases(IdleSeconds& idle) const {
        const double time = inEveryStep(Phase::Other);
        // If the host syncs every few launches, the launches in between count as a cost of the syncs.
        constexpr double fewLaunches = 100e-6;
        const double ownWork = time < syncs_ * fewLaunches ? 0 : hostWork_;
        // Time that stack samples do not explain is the latency of syncs. The margin allows for noisy
        // samples.
        const bool isMostlySyncs = syncs_ > 0 && ownWork < 0.7 * time;
        idle[IdleCause::Sync] = isMostlySyncs ? time - ownWork : 0;
        // A garbage collection that interrupts a pass can be hidden by that pass's earlier kernels.
        const double collection = std::min(
            headline_[Phase::Gc], excessOver(timeInPasses(headline_) + headline_[Phase::Gc], passWork_));
        idle[IdleCause::Other] = time - idle[IdleCause::Sync] + collection;
    }

    /// Only the captured steps show why the GPU waits within the passes.
    void addTimeInPasses(IdleSeconds& idle) const {
        IdleSeconds causes;
        causes[IdleCause::Launch] = windowIdle_[IdleCause::Launch];
        causes[IdleCause::Communication] = windowIdle_[IdleCause::Communication];
        causes[IdleCause::Sync] = std::min(windowIdle_[IdleCause::Sync],
                                           excessOver(timeInPasses(window_), passWork_ + causes.sum()));
        const double total = causes.sum();
        const double scale =
            total > 0 ? std::min(1.0, excessOver(timeInPasses(headline_), passWork_) / total) : 0;
        for (const IdleCause cause : allOf<IdleCause>()) {
            idle[cause] += scale * causes[cause];
        }
    }

    PhaseSeconds headline_;
    PhaseSeconds window_;
    PhaseSeconds work_;
    IdleSeconds windowIdle_;
    double hostWork_;
    double syncs_;
    double passWork_ = 0;
};

} // namespace

std::optional<IdleSeconds> headlineIdleTime(const Run& run, std::span<const Step> steps) {
    const StepList captured = capturedSteps(steps);
    if (captured.empty() || !captured.front()->deviceTiming) {
        return std::nullopt;
    }
    return IdleEstimate(run, steps, captured).byCause();
}

} // namespace stepscope
