#pragma once

#include "core/analysis/speed/roofline.h"
#include "core/analysis/summary.h"

// What each module, line and operator adds to a step that is not profiled. Times are seconds a step.
namespace stepscope {

struct CostTime {
    double device = 0;
    double host = 0; ///< On a GPU, only as far as the GPU waits for it.

    [[nodiscard]] double total() const { return device + host; }
};

/// A line of the user's, with one library frame beneath it. Of a sampled frame only the function is known.
struct LineTime {
    CodePlace place; ///< With the module that takes most of its time.
    bool inWorker = false;
    PhaseSeconds phases;
    double time = 0;
};

/// Children are included in all but `own`.
struct ModuleTime {
    ModuleInfo info;
    int depth = 0;
    double forward = 0;
    double backward = 0; ///< Without the recomputation.
    double recomputation = 0;
    double own = 0;

    [[nodiscard]] double total() const { return forward + backward + recomputation; }
};

/// FLOPs, bytes and the floor are of all its calls.
struct OperatorTime {
    std::string name;
    std::string shapes;
    double count = 0;
    double time = 0; ///< On a GPU, of its kernels.
    std::optional<double> flops;
    std::optional<double> bytes;
    std::optional<double> floor; ///< Empty too where it ran faster, since its bytes are then miscounted.
};

struct CodeTimes {
    std::vector<CostTime> costs;         ///< One for each of the run's.
    std::vector<LineTime> lines;         ///< Longest first.
    std::vector<ModuleTime> modules;     ///< Each is followed by its children, longest first.
    std::vector<OperatorTime> operators; ///< Longest first.
    Roofline roofline;
    std::optional<double> passesOnModules; ///< Shares of the forward and backward passes.
    std::optional<double> passesOnLines;

    /// The longest lines in these phases, as long as each has a fifth of the first one's time there.
    [[nodiscard]] std::vector<CodePlace> longestIn(const std::vector<Phase>& phases) const;
};

CodeTimes placeTime(const Run& run, const Summary& summary);

/// The operators of one module and its children, or of all code where the path is empty.
std::vector<OperatorTime> operatorsIn(const Run& run, const CodeTimes& times, const std::string& module);

/// The paths of a module and all that it calls.
std::vector<std::string> modulesWithin(const CodeTimes& times, const std::string& path);

/// "train.py:12".
std::string fileAndLine(const SourceLine& line);
/// "train.py:12 in forward(), at modeling_bert.py:80"; the module's path where no line is known.
std::string describePlace(const CodePlace& place);

} // namespace stepscope
