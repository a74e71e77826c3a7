#include "core/report/run_rows.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/report/metrics.h"

#include <algorithm>
#include <tuple>

namespace stepscope {
namespace {

std::pair<std::string, Tone> standingOf(const RunSet& set, std::size_t run) {
    const RunStatus status = set.runs[run].whole().info.status;
    if (status == RunStatus::Running) {
        return {"running", Tone::Accent};
    }
    if (status == RunStatus::Failed) {
        return {"failed", Tone::Bad};
    }
    if (run == 0) {
        return {set.runs.size() > 1 ? "baseline" : "", Tone::Muted};
    }
    const Comparison& comparison = set.comparisons[run - 1];
    const bool isClear = comparison.comparable() && comparison.verdict != Verdict::NoClearDifference;
    const Tone tone = comparison.verdict == Verdict::Faster ? Tone::Good : Tone::Bad;
    return {shortVerdict(comparison), isClear ? tone : Tone::Muted};
}

std::vector<std::string> rowFigures(const Analysis& analysis) {
    std::vector<Metric> metrics = metricsOf(analysis);
    // The first is the step time.
    metrics.erase(metrics.begin());
    std::ranges::stable_partition(metrics, [](const Metric& metric) {
        return metric.label == "GPU busy" || metric.label == "CPU use";
    });
    std::vector<std::string> figures;
    for (const Metric& metric : metrics) {
        if (metric.headline && metric.value) {
            figures.push_back(metric.label.ends_with("/s") ? *metric.value + " " + lowercase(metric.label)
                                                           : metric.label + " " + *metric.value);
        }
    }
    return figures;
}

RunCaption captionOf(const RunSet& set, std::size_t run) {
    const ShownRun& shown = set.runs[run];
    const Summary& summary = shown.analysis().summary;
    RunCaption caption{.label = shown.label,
                       .colour = shown.colour,
                       .speed = shown.selection ? "No whole step" : "No steps timed",
                       .figures = rowFigures(shown.analysis()),
                       .setup = describeSetup(shown.whole())};
    std::tie(caption.standing, caption.tone) = standingOf(set, run);
    std::vector<std::string> lines{shown.name(), caption.setup};
    if (summary.steps.mean) {
        caption.speed = formatNumber(*summary.steps.mean) + " s/it";
        lines.push_back(describeSpeed(summary));
    }
    lines.push_back(run > 0 ? set.comparisons[run - 1].summary() : "");
    std::erase(lines, "");
    caption.explanation = joined(lines, "\n");
    return caption;
}

std::string whyNoKernels(const ShownRun& run) {
    if (run.whole().info.status == RunStatus::Running) {
        return "Kernels show here when the run has ended.";
    }
    if (!run.selection) {
        return "Not measured: no kernels or operators were captured.";
    }
    return run.analysis().summary.gpu ? "The GPU ran no kernels in the selected range."
                                      : "The selected range holds no captured kernels.";
}

KernelStack stackOf(const RunSet& set, std::size_t run, const BarData& categories) {
    const Analyses alone{&set.runs[run].analysis()};
    KernelStack stack{.title = kernelNoun(alone) + " time " +
                               (set.runs[run].selection && alone.front()->summary.capturedSteps == 0
                                    ? "in the selected range"
                                    : kernelPeriod(alone))};
    for (const BarGroup& group : categories.groups) {
        if (const Bar& bar = group.bars[run]; bar.value > 0) {
            stack.parts.push_back({{group.label, bar.ink}, bar.value, bar.text});
            stack.total += bar.value;
        }
    }
    stack.whyEmpty = stack.parts.empty() ? whyNoKernels(set.runs[run]) : "";
    return stack;
}

void addSeriesColumn(RunRows& rows, RowChart chart, bool isLive) {
    const ChartRow& charts = rows.series(chart);
    const SeriesData* first = firstWithValues(charts);
    if (first == nullptr && !isLive) {
        rows.folded.push_back(charts.front()->title + ". " + charts.front()->whyEmpty);
        return;
    }
    first = first != nullptr ? first : charts.front().get();
    const auto allStartWith = [&](const std::string& start) {
        return std::ranges::all_of(charts, [&](const auto& other) {
            return !other->hasValues() || other->title.starts_with(start);
        });
    };
    const std::array<std::string, 4> titles{first->title, first->title.substr(0, first->title.find(", ")),
                                            first->quantity, ""};
    const std::string& shared = *std::ranges::find_if(titles, allStartWith);
    RowColumn column{chart, shared.empty() ? "Utilisation" : shared, first->legend};
    bool differ = false;
    for (const auto& data : charts) {
        std::string note = data->hasValues() ? data->title.substr(shared.size()) : "";
        std::erase_if(note, [](char character) { return character == '(' || character == ')'; });
        note.erase(0, note.find_first_not_of(", "));
        differ = differ || !note.empty() || data->hasOwnAxis;
        column.notes.push_back(std::move(note));
    }
    column.notes.resize(differ ? charts.size() : 0);
    rows.columns.push_back(std::move(column));
}

void addKernelColumn(RunRows& rows, const RunSet& set, const BarData& categories, bool isLive) {
    // A selection that misses the kernels must not move the charts under the pointer.
    const bool captured = std::ranges::any_of(
        set.runs, [](const ShownRun& run) { return !run.loaded->analysis.summary.kernels.empty(); });
    if (!captured && !isLive) {
        rows.folded.push_back("Kernels. " + categories.whyEmpty);
        return;
    }
    RowColumn column{RowChart::Kernels};
    bool differ = false;
    for (const KernelStack& stack : rows.kernels) {
        if (!stack.parts.empty()) {
            differ = differ || (!column.title.empty() && column.title != stack.title);
            column.title = stack.title;
            rows.longestStack = std::max(rows.longestStack, stack.total);
        }
    }
    if (differ || column.title.empty()) {
        column.title = kernelNoun(set.analyses()) + " time";
    }
    if (differ) {
        std::ranges::transform(rows.kernels, std::back_inserter(column.notes), &KernelStack::title);
    }
    for (const BarGroup& group : categories.groups) {
        column.legend.push_back({group.label, group.bars.front().ink});
    }
    rows.columns.push_back(std::move(column));
}

} // namespace

RunRows runRows(const RunSet& set, const ChartOptions& options) {
    RunRows rows{.utilisation = chartsOf(set, ChartKind::Utilisation, options),
                 .steps = chartsOf(set, ChartKind::Steps, options)};
    if (set.runs.empty()) {
        return rows;
    }
    const BarData categories = categoryBars(set);
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        rows.captions.push_back(captionOf(set, run));
        rows.kernels.push_back(stackOf(set, run, categories));
    }
    const bool isLive = std::ranges::any_of(
        set.runs, [](const ShownRun& run) { return run.whole().info.status == RunStatus::Running; });
    addSeriesColumn(rows, RowChart::Utilisation, isLive);
    addSeriesColumn(rows, RowChart::Steps, isLive);
    addKernelColumn(rows, set, categories, isLive);
    return rows;
}

} // namespace stepscope
