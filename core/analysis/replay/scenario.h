#pragma once

#include "core/analysis/replay/step_model.h"
#include "core/analysis/speed/device_table.h"
#include "core/base/error.h"

#include <cmath>
#include <functional>

namespace stepscope {

/// What is uncertain about a change is settled one way for each of three replays.
enum class Outlook { Worst, Likely, Best };

/// The run does not hold what a prediction needs. The message says what.
class Unpredictable : public Error {
public:
    using Error::Error;
};

/// What changes are made to.
struct Baseline {
    const Run& run;
    const Summary& summary;
    const CodeTimes& code;
    const SpeedJudgement& expected;
    const FittedModel& fitted;
};

/// A copy of a run's model, as changes leave it.
struct Scenario : Baseline {
    Outlook outlook = Outlook::Likely;
    StepModel model = fitted.model;
    std::optional<Precision> precision = run.precision();
    std::string gpu = run.mainDevice() != nullptr ? run.mainDevice()->name : "";
    std::vector<std::string> assumptions;
    // What the peak of memory follows.
    double batchRatio = 1;
    double lengthRatio = 1;
    bool keepsActivations = false;
    std::optional<double> capacity; ///< Of another GPU.

    [[nodiscard]] double pick(double worst, double likely, double best) const {
        return std::array{worst, likely, best}.at(static_cast<std::size_t>(outlook));
    }
    /// For a cost of which an unknown part can go: what remains, where at best that is `share`.
    [[nodiscard]] double atBest(double share) const { return pick(1, (1 + share) / 2, share); }
    /// Null for an activity that belongs to no operator or line.
    [[nodiscard]] const CodeCost* costOf(const Activity& activity) const {
        return activity.cost < 0 ? nullptr : &run.code.costs[static_cast<std::size_t>(activity.cost)];
    }

    /// On every rank.
    void forEach(const std::function<void(Activity&)>& change);
    /// Only the first rank's activities have operators and shapes. The others change in the same proportion.
    void changeCode(const std::function<void(Activity&)>& change);
    /// Leaves this share of the phase: all of it, or only the host's work.
    void scalePhase(Phase phase, double share);
    void scaleHostWork(Phase phase, double share);
    /// Leaves this share of the arithmetic in the passes and the optimizer.
    void scaleCompute(double share);
    /// Of the first rank, in seconds a step.
    [[nodiscard]] double timeOf(const std::function<bool(const Activity&)>& counts) const;
    [[nodiscard]] double hostWorkIn(Phase phase) const;
    /// What even the smallest kernel or operator takes.
    [[nodiscard]] double minCallTime() const;

    /// Throws Unpredictable unless the run has operators with their shapes.
    void requireOperators(const std::string& what) const;
    /// Throws Unpredictable where the setting was not observed.
    [[nodiscard]] double observed(SettingKey key) const;
};

/// May throw Unpredictable. It holds no reference to a run.
using Edit = std::function<void(Scenario&)>;

Edit inTurn(std::vector<Edit> edits);
/// The second edit where the first cannot be predicted.
Edit orElse(Edit edit, Edit fallback);

} // namespace stepscope
