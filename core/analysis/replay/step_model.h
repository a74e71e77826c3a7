#pragma once

#include "core/analysis/code_times.h"
#include "core/analysis/speed/expected_speed.h"
#include "core/run/task_graph.h"

namespace stepscope {

/// A task as the replay has it. Times are seconds.
struct Activity {
    TaskKind kind = TaskKind::Work;
    Phase phase = Phase::Other;
    KernelCategory category = KernelCategory::Other;
    std::optional<Precision> precision;
    std::int32_t cost = -1;
    std::int32_t stream = 0;
    std::int32_t after = -1;
    double time = 0;
    double latency = 0;
    double gap = 0;
    double flops = 0; ///< 0 where unknown, like bytes.
    double bytes = 0;

    [[nodiscard]] bool isCollective() const {
        return kind == TaskKind::Kernel && category == KernelCategory::Collective;
    }
    [[nodiscard]] bool isInPasses() const { return phase == Phase::Forward || phase == Phase::Backward; }
    /// Down to nothing, a kernel also leaves its place in the stream.
    void shorten(double share) {
        time *= share;
        gap *= share > 0 ? 1 : 0;
    }
};

using Activities = std::vector<Activity>;

/// What the replay knows of a step.
enum class Detail { Kernels, Operators, Phases, StepTimes };

template <>
inline constexpr std::array<EnumName, 4> enumNames<Detail>{{
    {"kernels", "its launches, kernels and waits"},
    {"operators", "its operators"},
    {"phases", "its phases' times"},
    {"step_times", "its step times alone"},
}};

struct StepModel {
    Detail detail = Detail::StepTimes;
    bool computesOnHost = true;
    /// The nth collective of each is the same one, and holds only its transfer.
    std::vector<Activities> ranks;
    double steps = 1; ///< How many the activities make up.
    std::int32_t queueDepth = TaskGraph::usualQueueDepth;
    PhaseSeconds pauses;     ///< What only some steps have, spread over all. Nothing hides it.
    double feedInterval = 0; ///< The loader's workers deliver a step's batches no faster.
    double loaderCpu = 0;    ///< Their CPU time a step, where they share `cores` with `threads` of training.
    double cores = 1;
    double threads = 1;
    double work = 1; ///< Samples a step, against the run's.

    /// Whether it does the arithmetic, and is not only Python or dispatch on the way to a GPU.
    [[nodiscard]] bool computes(const Activity& activity) const {
        return activity.kind == (computesOnHost ? TaskKind::Work : TaskKind::Kernel) &&
               !activity.isCollective();
    }
};

/// The steady state. Times are seconds a step.
struct Replay {
    double step = 0;
    std::vector<PhaseSeconds> exposed; ///< By rank: what each phase adds on the device's clock.
    PhaseSeconds hostBound;            ///< Where the first rank's GPU waits for its host; on a CPU, all time.
    EnumArray<KernelCategory, double> deviceBound;
    bool waitsForLoader = false;
};

Replay replay(const StepModel& model);

/// When a rank's captured steps began, and when its GPU finished the work from before them.
struct WindowStart {
    double host = 0;
    double device = 0;
};

/// The first rank's mean step on its host's clock, played once from these starts, as a trace measures it.
double replayOnce(const StepModel& model, const std::vector<WindowStart>& starts);

/// A run's model, and how well it reproduces the run.
struct FittedModel {
    StepModel model;
    Replay unchanged;
    double measured = 0; ///< The run's s/it.
    double replayed = 0; ///< The same figure from the replay.
    double scale = 1;    ///< That, over the mean of the steps that the model was made from.
    double scatter = 0;  ///< Of those steps, as a share of their median.

    /// Of the steady state, which a short trace need not have reached.
    [[nodiscard]] double miss() const {
        return measured > 0 ? std::abs(unchanged.step * scale / measured - 1) : 0;
    }
};

FittedModel fitModel(const Run& run, const Summary& summary, const CodeTimes& code,
                     const SpeedJudgement& expected);

} // namespace stepscope
