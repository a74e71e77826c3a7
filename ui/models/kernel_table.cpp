#include "core/base/units.h"
#include "ui/models/run_tables.h"

#include <algorithm>
#include <set>

namespace stepscope::ui {
namespace {

struct Work {
    double time = 0;
    double calls = 0;
};

/// The kernels that share one row of the table.
struct KernelGroup {
    QString name;
    QString fullName;
    std::vector<std::optional<Work>> ofRun;
    std::map<KernelCategory, double> categories;
    std::set<QString> precisions;
    double tensorCoreTime = 0;
    double knownTime = 0; ///< Of kernels whose use of tensor cores is known.
};

void addToGroup(KernelGroup& group, std::size_t run, const KernelRow& row) {
    const Work before = group.ofRun[run].value_or(Work{});
    group.ofRun[run] = {before.time + row.timePerStep, before.calls + row.callsPerStep};
    group.categories[row.kernel.category] += row.timePerStep;
    if (!row.kernel.precision.empty()) {
        group.precisions.insert(qt(row.kernel.precision));
    }
    if (row.kernel.tensorCores) {
        // A kernel too short to time still counts.
        const double weight = std::max(row.timePerStep, 1e-12);
        group.knownTime += weight;
        group.tensorCoreTime += *row.kernel.tensorCores ? weight : 0;
    }
}

std::vector<KernelGroup> groupKernels(const RunSet& set, KernelGrouping grouping,
                                      const std::vector<std::vector<KernelRow>>& byOperator) {
    std::vector<KernelGroup> groups;
    std::map<std::string, std::size_t> places;
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        const bool byCategory = grouping == KernelGrouping::Category;
        for (const KernelRow& row : grouping == KernelGrouping::Operator
                                        ? byOperator.at(run)
                                        : set.runs[run].analysis().summary.kernels) {
            const std::string key = byCategory ? std::string(labelOf(row.kernel.category)) : row.kernel.name;
            const auto [place, added] = places.emplace(key, groups.size());
            if (added) {
                groups.push_back({qt(byCategory ? key : row.shortName), qt(key)});
                groups.back().ofRun.resize(set.runs.size());
            }
            addToGroup(groups[place->second], run, row);
        }
    }
    return groups;
}

Cell tensorCoreCell(const KernelGroup& group) {
    if (group.knownTime == 0) {
        return {.tooltip = "Not known from the name, or not a matrix multiply or convolution."};
    }
    if (group.tensorCoreTime == 0 || group.tensorCoreTime == group.knownTime) {
        return {group.tensorCoreTime > 0 ? "yes" : "no"};
    }
    return {qt(formatPercent(group.tensorCoreTime / group.knownTime))};
}

Cell differenceCell(const std::optional<Work>& baseline, const std::optional<Work>& work) {
    const Theme& theme = Theme::current();
    if (!baseline && !work) {
        return {};
    }
    const double before = baseline.value_or(Work{}).time;
    const double change = work.value_or(Work{}).time - before;
    Cell cell{qt(formatDurationChange(change)), change};
    if (!baseline || !work) {
        cell.text += work ? " (new)" : " (gone)";
    }
    constexpr double noticeable = 0.05;
    cell.colour = theme.muted;
    if (std::abs(change) > noticeable * before) {
        cell.colour = change > 0 ? theme.bad : theme.good;
    }
    return cell;
}

std::vector<Cell> describingCells(const KernelGroup& group, KernelGrouping grouping) {
    std::vector<Cell> cells{{.text = group.name, .tooltip = group.fullName}};
    if (grouping != KernelGrouping::Category) {
        const auto main =
            std::ranges::max_element(group.categories, {}, [](const auto& entry) { return entry.second; });
        cells.push_back({.text = qt(labelOf(main->first)), .colour = Theme::current().muted});
    }
    cells.push_back({QStringList(group.precisions.begin(), group.precisions.end()).join(", ")});
    cells.push_back(tensorCoreCell(group));
    return cells;
}

std::vector<TableColumn> kernelColumns(const RunSet& set, KernelGrouping grouping) {
    const QString period = qt(kernelPeriod(set.analyses()));
    std::vector<TableColumn> columns;
    if (grouping != KernelGrouping::Category) {
        columns.push_back({grouping == KernelGrouping::Operator ? "Operator" : qt(kernelNoun(set.analyses())),
                           "Hover over a name to see all of it."});
    }
    columns.push_back({"Category", "The kind of work, read from the name."});
    columns.push_back(
        {"Precision", "Read from the name or from the operator's inputs. Empty where neither says."});
    columns.push_back({"Tensor cores",
                       "Whether the name shows use of tensor cores; for a group, the share of "
                       "the time for which that is known."});
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        columns.push_back(runColumn(set, run, period == "a step" ? "Time a step" : "Time",
                                    "Time " + period + ", a rank. For operators it is self time.", true));
        columns.push_back(runColumn(set, run, "Calls", "Calls " + period + ", a rank.", true));
        if (run > 0) {
            columns.push_back(
                runColumn(set, run, "Difference", "This run's time minus the baseline's.", true));
        }
    }
    return columns;
}

double maxTime(const KernelGroup& group) {
    double result = 0;
    for (const auto& work : group.ofRun) {
        result = std::max(result, work.value_or(Work{}).time);
    }
    return result;
}

} // namespace

TableColumn runColumn(const RunSet& set, std::size_t run, const QString& title, const QString& definition,
                      bool numeric) {
    return {title, qt(set.runs[run].name()) + ": " + definition, numeric,
            Theme::current().run(set.runs[run].colour),
            set.runs.size() > 1 ? qt(set.runs[run].name()) : QString()};
}

Table kernelTable(const RunSet& set, KernelGrouping grouping,
                  const std::vector<std::vector<KernelRow>>& byOperator) {
    const Theme& theme = Theme::current();
    std::vector<KernelGroup> groups = groupKernels(set, grouping, byOperator);
    std::ranges::stable_sort(groups, std::greater{}, maxTime);
    const auto measured = [&](std::size_t run) { return !set.runs[run].analysis().summary.kernels.empty(); };
    const double scale = groups.empty() ? 1 : std::max(maxTime(groups.front()), 1e-12);
    Table table{kernelColumns(set, grouping), {}};
    for (const KernelGroup& group : groups) {
        std::vector<Cell>& row = table.rows.emplace_back(describingCells(group, grouping));
        for (std::size_t run = 0; run < set.runs.size(); ++run) {
            if (const auto& work = group.ofRun[run]) {
                const bool whole = std::abs(work->calls - std::round(work->calls)) < 1e-6;
                row.push_back({.text = qt(formatDuration(work->time)),
                               .number = work->time,
                               .bar = work->time / scale});
                row.push_back(
                    {.text = qt(whole ? formatCount(std::llround(work->calls)) : formatNumber(work->calls)),
                     .number = work->calls,
                     .colour = theme.muted});
            } else {
                row.push_back({.text = measured(run) ? "not run" : notMeasured, .colour = theme.muted});
                row.emplace_back();
            }
            if (run > 0) {
                const bool comparable = measured(0) && measured(run);
                row.push_back(comparable ? differenceCell(group.ofRun[0], group.ofRun[run]) : Cell{});
            }
        }
    }
    return table;
}

} // namespace stepscope::ui
