#include "ui/models/kernel_table.h"

#include "core/analysis/operator_attribution.h"
#include "core/base/units.h"
#include "core/trace/distinct_kernel_names.h"
#include "ui/models/prose.h"

#include <algorithm>

namespace stepscope::ui {
namespace {

const Summary& summaryOf(const RunSet& set, std::size_t run) {
    return set.runs[run].analysis().summary;
}

/// A selected range in which the GPU did nothing has no kernels, and that is a measurement.
bool hasKernelFigures(const RunSet& set, std::size_t run) {
    return !summaryOf(set, run).kernels.empty() || summaryOf(set, run).gpu;
}

/// Time a step cannot be subtracted from time in a whole window.
bool differsFromBaseline(const RunSet& set, std::size_t run) {
    return run > 0 && hasKernelFigures(set, 0) && hasKernelFigures(set, run) &&
           (summaryOf(set, 0).capturedSteps > 0) == (summaryOf(set, run).capturedSteps > 0);
}

double timeOf(const std::optional<KernelWork>& work) {
    return work ? work->time : 0;
}

double maxTime(const KernelGroup& group) {
    return timeOf(std::ranges::max(group.ofRun, {}, timeOf));
}

void addToGroup(KernelGroup& group, std::size_t run, const KernelRow& row) {
    std::optional<KernelWork>& work = group.ofRun[run];
    if (!work && row.kernel.name != unknownOperator) {
        group.longestOfRun[run] = row.kernel.name;
    }
    (work ? *work : work.emplace()).add({row.timePerStep, row.callsPerStep, row.time, row.count});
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

KernelCategory mainCategory(const KernelGroup& group) {
    return std::ranges::max_element(group.categories, {}, [](const auto& entry) { return entry.second; })
        ->first;
}

QString precisionsOf(const KernelGroup& group) {
    return QStringList(group.precisions.begin(), group.precisions.end()).join(", ");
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

Cell differenceCell(const RunSet& set, const KernelGroup& group, std::size_t run) {
    const Theme& theme = Theme::current();
    const std::optional<KernelWork>& baseline = group.ofRun.front();
    const std::optional<KernelWork>& work = group.ofRun[run];
    if (!differsFromBaseline(set, run) || (!baseline && !work)) {
        return {};
    }
    const double change = timeOf(work) - timeOf(baseline);
    Cell cell{qt(formatDurationChange(change)), std::abs(change)};
    constexpr double noticeable = 0.05;
    cell.colour = theme.muted;
    if (std::abs(change) > noticeable * timeOf(baseline)) {
        cell.colour = change > 0 ? theme.bad : theme.good;
    }
    return cell;
}

/// Time, share, calls and time per call.
std::array<Cell, 4> figureCells(const RunSet& set, const KernelGroup& group, std::size_t run) {
    const QColor muted = Theme::current().muted;
    const std::optional<KernelWork>& work = group.ofRun[run];
    if (!work) {
        return {Cell{.text = hasKernelFigures(set, run) ? "not run" : notMeasured, .colour = muted}};
    }
    std::array cells{Cell{qt(formatDuration(work->time)), work->time}, Cell{}, Cell{}, Cell{}};
    if (const double all = summaryOf(set, run).categoryTimePerStep.sum(); all > 0) {
        cells[1] = {.text = qt(formatPercent(work->time / all)), .number = work->time / all, .colour = muted};
    }
    const bool whole = std::abs(work->calls - std::round(work->calls)) < 1e-6;
    cells[2] = {.text = qt(whole ? formatCount(std::llround(work->calls)) : formatNumber(work->calls)),
                .number = work->calls,
                .colour = muted};
    if (work->calls > 0) {
        const double each = work->time / work->calls;
        cells[3] = {.text = qt(formatDuration(each)), .number = each, .colour = muted};
    }
    return cells;
}

std::vector<Cell> runCells(const RunSet& set, const KernelGroup& group, bool allFigures, double scale) {
    std::vector<Cell> cells;
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        auto figures = figureCells(set, group, run);
        figures[0].bar = timeOf(group.ofRun[run]) / scale;
        cells.push_back(figures[0]);
        if (run > 0) {
            cells.push_back(differenceCell(set, group, run));
        }
        cells.insert(cells.end(), figures.begin() + 1, allFigures ? figures.end() : figures.begin() + 1);
    }
    return cells;
}

void addRunColumns(KernelTable& result, const RunSet& set, std::size_t run, bool allFigures) {
    const QString period = qt(kernelPeriod({&set.runs[run].analysis()}));
    const auto add = [&](const QString& title, const QString& definition) {
        result.table.columns.push_back(runColumn(set, run, title, definition, true));
        result.runOfColumn.emplace_back(run);
    };
    add(period == "a step" ? "Time a step" : "Time",
        "Time " + period + ", a rank. For operators it is self time.");
    if (run > 0) {
        add("Difference", "This run's time minus the baseline's. It sorts by size, whatever the sign.");
    }
    if (allFigures) {
        add("Share", "Of the time of all the run's kernels.");
        add("Calls", "Calls " + period + ", a rank.");
        add("Per call", "The mean time of one call.");
    }
}

void addTotals(Table& table, const RunSet& set, const std::vector<KernelGroup>& groups, bool allFigures) {
    KernelGroup total;
    total.ofRun.resize(set.runs.size());
    for (const KernelGroup& group : groups) {
        for (std::size_t run = 0; run < set.runs.size(); ++run) {
            if (std::optional<KernelWork>& sum = total.ofRun[run]; const auto& work = group.ofRun[run]) {
                (sum ? *sum : sum.emplace()).add(*work);
            }
        }
    }
    table.columns.front().total = "Total of " + qt(formatCount(std::ssize(groups), "row"));
    std::size_t column = 1;
    for (const Cell& cell : runCells(set, total, allFigures, 1)) {
        table.columns[column++].total = cell.number ? cell.text : QString();
    }
}

QString detailRow(const QString& first, const QStringList& figures) {
    const QString cell = "<td align=right style='padding:1px 0 1px 20px; white-space:nowrap'>";
    return "<tr><td style='padding:1px 0; white-space:nowrap'>" + first + "</td>" + cell +
           figures.join("</td>" + cell) + "</td></tr>";
}

} // namespace

void KernelWork::add(const KernelWork& other) {
    *this = {time + other.time, calls + other.calls, totalTime + other.totalTime,
             totalCalls + other.totalCalls};
}

bool KernelGroup::matches(const QString& text) const {
    return QStringList{name, fullName, qt(labelOf(mainCategory(*this))), precisionsOf(*this)}
        .join('\n')
        .contains(text, Qt::CaseInsensitive);
}

TableColumn runColumn(const RunSet& set, std::size_t run, const QString& title, const QString& definition,
                      bool numeric) {
    return {title, qt(set.runs[run].name()) + ": " + definition, numeric,
            Theme::current().run(set.runs[run].colour),
            set.runs.size() > 1 ? qt(set.runs[run].label) : QString()};
}

std::vector<KernelGroup> groupKernels(const RunSet& set, KernelGrouping grouping,
                                      const std::vector<std::vector<KernelRow>>& byOperator) {
    std::vector<KernelGroup> groups;
    std::vector<std::string> keys;
    std::map<std::string, std::size_t> places;
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        for (const KernelRow& row :
             grouping == KernelGrouping::Operator ? byOperator.at(run) : summaryOf(set, run).kernels) {
            const std::string key = grouping == KernelGrouping::Category
                                        ? std::string(labelOf(row.kernel.category))
                                        : row.kernel.name;
            const auto [place, added] = places.emplace(key, groups.size());
            if (added) {
                keys.push_back(key);
                KernelGroup& group = groups.emplace_back(KernelGroup{qt(key), qt(key)});
                group.ofRun.resize(set.runs.size());
                group.longestOfRun.resize(set.runs.size());
            }
            addToGroup(groups[place->second], run, row);
        }
    }
    if (grouping == KernelGrouping::Kernel) {
        const std::vector<std::string> names = distinctKernelNames(keys);
        for (std::size_t index = 0; index < groups.size(); ++index) {
            groups[index].name = qt(names[index]);
        }
    }
    std::ranges::stable_sort(groups, std::greater{}, [&](const KernelGroup& group) {
        double change = 0;
        for (std::size_t run = 1; run < set.runs.size(); ++run) {
            const double difference = std::abs(timeOf(group.ofRun[run]) - timeOf(group.ofRun.front()));
            change = std::max(change, differsFromBaseline(set, run) ? difference : 0);
        }
        return std::pair(change, maxTime(group));
    });
    return groups;
}

KernelTable kernelTable(const RunSet& set, KernelGrouping grouping, const std::vector<KernelGroup>& groups,
                        bool allFigures) {
    const Theme& theme = Theme::current();
    const bool byCategory = grouping == KernelGrouping::Category;
    const TableColumn category{"Category", "The kind of work, read from the name."};
    const TableColumn name{grouping == KernelGrouping::Operator ? "Operator" : qt(kernelNoun(set.analyses())),
                           "Click a row to see its whole name."};
    KernelTable result{{{byCategory ? category : name}, {}}, {std::nullopt}};
    std::vector<TableColumn>& columns = result.table.columns;
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        addRunColumns(result, set, run, allFigures);
    }
    if (set.runs.size() == 1) {
        result.sortedBy = 1;
    } else if (set.runs.size() == 2) {
        result.sortedBy =
            static_cast<int>(std::ranges::find(columns, "Difference", &TableColumn::title) - columns.begin());
    }
    columns.push_back(
        {"Precision", "Read from the name or from the operator's inputs. Empty where neither says."});
    columns.push_back({"Tensor cores",
                       "Whether the name shows use of tensor cores; for a group, the share of "
                       "the time for which that is known."});
    if (!byCategory) {
        columns.push_back(category);
    }
    result.runOfColumn.resize(columns.size());
    addTotals(result.table, set, groups, allFigures);

    double scale = 1e-12;
    for (const KernelGroup& group : groups) {
        scale = std::max(scale, maxTime(group));
    }
    for (const KernelGroup& group : groups) {
        std::vector<Cell>& row = result.table.rows.emplace_back();
        row.push_back(
            {.text = group.name, .tooltip = group.fullName, .swatch = theme.of(mainCategory(group))});
        std::ranges::move(runCells(set, group, allFigures, scale), std::back_inserter(row));
        row.push_back({precisionsOf(group)});
        row.push_back(tensorCoreCell(group));
        if (!byCategory) {
            row.push_back({.text = qt(labelOf(mainCategory(group))), .colour = theme.muted});
        }
    }
    return result;
}

QString describeKernelGroup(const RunSet& set, const KernelGroup& group) {
    const Prose prose(Prose::Medium::Window);
    QStringList facts{qt(labelOf(mainCategory(group))), precisionsOf(group).toHtmlEscaped()};
    if (const QString use = tensorCoreCell(group).text; !use.isEmpty()) {
        facts << "tensor cores: " + use;
    }
    facts.removeAll(QString());
    QString text = Prose::paragraph("<b>" + shortened(group.name, 160).toHtmlEscaped() + "</b> &nbsp; " +
                                        prose.muted(facts.join(" · ")),
                                    0);
    QStringList titles{"Time " + qt(kernelPeriod(set.analyses())),
                       "Difference",
                       "Share",
                       "Calls",
                       "Per call",
                       "All captured",
                       ""};
    std::ranges::transform(titles, titles.begin(), [&](const QString& title) { return prose.muted(title); });
    if (set.runs.size() == 1) {
        titles.removeAt(1);
    }
    text += "<table cellspacing=0 style='margin-top:4px'>" + detailRow("", titles);
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        QStringList figures;
        for (const Cell& cell : figureCells(set, group, run)) {
            figures << cell.text;
        }
        if (set.runs.size() > 1) {
            const Cell difference = differenceCell(set, group, run);
            figures.insert(1, coloured(difference.text, difference.colour));
        }
        if (const auto& work = group.ofRun[run]) {
            figures << qt(formatDuration(work->totalTime) + " in " + formatCount(work->totalCalls, "call"));
        }
        if (!group.longestOfRun[run].empty()) {
            figures << prose.link(QString("timeline:%1").arg(run), "Show on timeline");
        }
        text += detailRow(coloured("●&nbsp;", Theme::current().run(set.runs[run].colour)) +
                              shortened(qt(set.runs[run].label), 32).toHtmlEscaped(),
                          figures);
    }
    text += "</table>";
    if (group.fullName != group.name) {
        text += Prose::paragraph(prose.muted(shortened(group.fullName, 2000).toHtmlEscaped()), 6, 11);
    }
    return text;
}

} // namespace stepscope::ui
