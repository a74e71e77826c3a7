#pragma once

#include "core/analysis/analysis.h"
#include "core/base/files.h"
#include "core/jobs/job.h"
#include "core/jobs/tune/learning.h"

#include <deque>

namespace stepscope {

struct TrialRun {
    std::filesystem::path file; ///< It lasts as long as the runner.
    Analysis analysis;
    std::optional<double> stepsPerSecond; ///< Empty where it failed, or a change did not take effect.
    std::string problem;
};

/// The user has cancelled, or the budget is spent.
struct TuningOver {
    bool isCancelled = false;
};

/// Runs a script's short, contained trials until the budget is spent.
class TrialRunner {
public:
    /// Each step of the proof waits for the device, so none is timed.
    static constexpr std::int64_t proofSteps = 5;

    TrialRunner(RecordRequest request, double budgetSeconds, bool mayBeUncontained);
    ~TrialRunner();
    TrialRunner(const TrialRunner&) = delete;
    TrialRunner& operator=(const TrialRunner&) = delete;

    struct Options {
        bool capturesKernels = false;
        std::optional<Yardstick> yardstick;
        double reserve = 0; ///< Seconds of the budget that it must leave.
    };

    /// Throws TuningOver. The first run sets the length of the later ones.
    const TrialRun& run(const std::vector<std::string>& changes, const Options& options);

    [[nodiscard]] double secondsLeft() const;
    /// What the baseline took, start-up included.
    [[nodiscard]] double secondsPerRun() const { return secondsPerRun_; }
    [[nodiscard]] std::size_t count() const { return runs_.size(); }

private:
    [[nodiscard]] RecordRequest requestFor(const std::vector<std::string>& changes,
                                           const Options& options) const;

    RecordRequest request_;
    double budget_;
    bool mayBeUncontained_;
    Nanos began_;
    double secondsPerRun_ = 0;
    TemporaryFolder folder_;
    std::deque<TrialRun> runs_;
    std::map<int, void (*)(int)> earlierHandlers_;
};

} // namespace stepscope
