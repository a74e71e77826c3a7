#pragma once

#include "core/analysis/comparison.h"

// Tables of finished text, which the window, the PDF and the Markdown summary only lay out.
namespace stepscope {

struct TextTable {
    std::vector<std::string> header;
    std::vector<std::vector<std::string>> rows;
    bool numeric = true; ///< Whether the columns after the first hold figures.
    bool hasRunColumns = false;
};

using Analyses = std::vector<const Analysis*>;

/// With a column a run, and no rows yet.
TextTable tableOfRuns(const std::string& corner, const Analyses& runs, bool numeric);
/// "12.0 ms (+3.00 ms)".
std::string durationWithChange(double seconds, std::optional<double> baseline);

/// A column a run, like the next five. Figures that no run measured are left out, except headline ones.
TextTable metricTable(const Analyses& runs);
/// For a single run, a column for each view of the phases.
TextTable phaseTable(const Analyses& runs);
TextTable idleTable(const Analyses& runs);
/// Observed values, with the request beside those that differ from it.
TextTable settingsTable(const Analyses& runs, bool onlyChanged);
TextTable environmentTable(const Analyses& runs);
TextTable topKernelTable(const Analyses& runs, std::size_t limit);

/// A row a rank, and a row a device. Both are empty where there is only one.
TextTable rankTable(const Summary& summary);
TextTable deviceTable(const Summary& summary);

/// The parts of the gap to the baseline, and the unexplained rest.
TextTable gapTable(const Comparison& comparison);
TextTable alternativesTable(const ExpectedSpeed& speed);

/// "Kernel", or "Operator" where no run has GPU kernels.
std::string kernelNoun(const Analyses& runs);
/// "a step", or "in the captured window" where a run's kernels belong to no step.
std::string kernelPeriod(const Analyses& runs);

/// "1.25x per sample (95% interval 1.10x to 1.41x)"; empty where there is no speed-up to give.
std::string describeSpeedup(const Comparison& comparison);

} // namespace stepscope
