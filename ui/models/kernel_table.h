#pragma once

#include "ui/models/run_tables.h"

#include <set>

namespace stepscope::ui {

enum class KernelGrouping { Kernel, Category, Operator };

struct KernelWork {
    double time = 0; ///< A step and a rank, like calls.
    double calls = 0;
    double totalTime = 0; ///< Over all that was captured, like totalCalls.
    std::int64_t totalCalls = 0;

    void add(const KernelWork& other);
};

/// The kernels that share one row of the table.
struct KernelGroup {
    QString name;
    QString fullName;
    std::vector<std::optional<KernelWork>> ofRun;
    std::vector<std::string> longestOfRun; ///< The name to look for on each run's timeline; may be empty.
    std::map<KernelCategory, double> categories;
    std::set<QString> precisions;
    double tensorCoreTime = 0;
    double knownTime = 0; ///< Of kernels whose use of tensor cores is known.

    /// Whether its names, categories or precisions hold the text, in any letter case.
    [[nodiscard]] bool matches(const QString& text) const;
};

/// The largest change from the baseline first; for one run, the longest. `byOperator` holds each run's rows
/// from kernelsByOperator, and is read for that grouping only.
std::vector<KernelGroup> groupKernels(const RunSet& set, KernelGrouping grouping,
                                      const std::vector<std::vector<KernelRow>>& byOperator);

struct KernelTable {
    Table table;
    std::vector<std::optional<std::size_t>> runOfColumn;
    int sortedBy = -1; ///< The column that gives the groups' order, if one does.
};

/// A row for each group, in their order. Without `allFigures` a run has only its time and its difference.
KernelTable kernelTable(const RunSet& set, KernelGrouping grouping, const std::vector<KernelGroup>& groups,
                        bool allFigures);

/// Rich text with every figure of a group. Its links are "timeline:RUN", by index.
QString describeKernelGroup(const RunSet& set, const KernelGroup& group);

} // namespace stepscope::ui
