#include "core/report/series.h"
#include "core/run/steps.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>
#include <functional>

namespace stepscope {
namespace {

constexpr double missingSample = std::numeric_limits<double>::quiet_NaN();

/// Builds the charts of one run.
class SeriesBuilder {
public:
    SeriesBuilder(const ShownRun& shown, const ChartOptions& options, bool stepAxesPossible)
        : shown_(shown), run_(shown.whole()), steps_(firstRankSteps(run_)), options_(options),
          stepAxesPossible_(stepAxesPossible) {}

    [[nodiscard]] SeriesData utilisation() const {
        const Utilisation* view = chosenUtilisation(*shown_.loaded, options_);
        if (view == nullptr || view->lines.empty()) {
            return unmeasured("Utilisation", "the run has no GPU kernels and no NVML or CPU samples");
        }
        const bool window = view->source == UtilisationSource::Kernels;
        SeriesData data = frame(std::string(labelOf(view->source)), Unit::Percent, AxisKind::Time,
                                window || steps_.empty() ? view->start : runStart());
        data.y = {0, 100};
        if (window || steps_.empty()) {
            data.extent = {data.axis.toX(view->start), data.axis.toX(view->end)};
        }
        for (const UtilisationLine& source : view->lines) {
            Line& line = data.lines.emplace_back(Line{{source.label, colour()}, {}, source.percent});
            for (const double seconds : source.seconds) {
                line.x.push_back(data.axis.toX(std::llround(seconds * 1e9)));
            }
        }
        applyGpuChoice(data);
        if (window) {
            data.marks.clear();
        }
        if (view == &shown_.loaded->utilisation.front()) {
            addDips(data);
        }
        return data;
    }

    [[nodiscard]] SeriesData stepBars() const {
        if (options_.metric != StepMetric::StepTime) {
            const Summary& summary = shown_.loaded->analysis.summary;
            return options_.metric == StepMetric::Samples
                       ? throughput("Samples/s", &Step::samples, summary.samplesPerStep)
                       : throughput("Real tokens/s", &Step::tokens, summary.tokensPerStep);
        }
        const std::string title = "Step time (s/it) by phase";
        if (steps_.empty()) {
            return unmeasured(title, "the recording times no single step");
        }
        SeriesData data = frame(title, Unit::Seconds, AxisKind::Steps, runStart());
        for (const Phase phase : allOf<Phase>()) {
            if (std::ranges::any_of(steps_,
                                    [phase](const Step& step) { return step.exposed()[phase] > 0; })) {
                StackLayer& layer =
                    data.stack.emplace_back(StackLayer{{std::string(labelOf(phase)), {phase}}, {}});
                layer.values.reserve(steps_.size());
                for (const Step& step : steps_) {
                    layer.values.push_back(static_cast<float>(toSeconds(step.exposed()[phase])));
                }
            }
        }
        fitBars(data);
        return data;
    }

    [[nodiscard]] SeriesData memory() const {
        SeriesData data = byStep("Memory", Unit::Bytes, &Step::memoryBytes);
        if (data.whyEmpty.empty()) {
            return data;
        }
        return byGpuSample("Memory", Unit::Bytes, &GpuSample::memoryBytes);
    }

    [[nodiscard]] SeriesData power() const {
        return byGpuSample("GPU power", Unit::Watts, &GpuSample::powerWatts);
    }

    [[nodiscard]] SeriesData loss() const { return byStep("Loss", Unit::Plain, &Step::loss); }

private:
    [[nodiscard]] Ink colour() const { return {shown_.colour}; }
    [[nodiscard]] Nanos runStart() const { return steps_.empty() ? 0 : steps_.front().start; }

    [[nodiscard]] SeriesData unmeasured(const std::string& title, const std::string& reason) const {
        return {.title = title, .whyEmpty = "Not measured: " + reason + ".", .run = shown_.loaded};
    }

    /// The axis, the step boundaries and the marks, with no values yet.
    [[nodiscard]] SeriesData frame(const std::string& title, Unit unit, AxisKind natural,
                                   Nanos origin) const {
        AxisKind kind = options_.axis == AxisChoice::Steps ? AxisKind::Steps : natural;
        if (options_.axis == AxisChoice::Time || (natural == AxisKind::Time && !stepAxesPossible_)) {
            kind = AxisKind::Time;
        }
        SeriesData data{.title = title, .run = shown_.loaded, .axis = {kind, steps_, origin}, .unit = unit};
        if (steps_.empty()) {
            return data;
        }
        for (const Step& step : steps_) {
            data.stepEdges.push_back(kind == AxisKind::Steps ? step.index - 0.5 : data.axis.toX(step.start));
        }
        data.stepEdges.push_back(kind == AxisKind::Steps ? steps_.back().index + 0.5
                                                         : data.axis.toX(steps_.back().end()));
        data.extent = {data.stepEdges.front(), data.stepEdges.back()};
        addMarks(data);
        return data;
    }

    void addMarks(SeriesData& data) const {
        for (std::size_t index = 0; index < steps_.size(); ++index) {
            const StepRole role = steps_[index].role;
            if (role == StepRole::Clean) {
                continue;
            }
            if (index == 0 || steps_[index - 1].role != role) {
                const Ink shade = {role == StepRole::Profiled ? Tone::Accent : Tone::Muted, 0.1};
                data.marks.push_back({{data.stepEdges[index], 0}, {std::string(labelOf(role)), shade}});
            }
            data.marks.back().x.high = data.stepEdges[index + 1];
        }
    }

    void addDips(SeriesData& data) const {
        const auto only = static_cast<std::size_t>(std::max(options_.gpu, 0));
        const GpuActivity* chosen =
            options_.gpu >= 0 && only < run_.gpuActivity.size() ? &run_.gpuActivity[only] : nullptr;
        for (const GpuGap& gap : run_.gpuGaps) {
            if (chosen == nullptr || (gap.rank == chosen->rank && gap.device == chosen->device)) {
                data.dips.push_back({{data.axis.toX(gap.start), data.axis.toX(gap.start + gap.duration)},
                                     {std::string(labelOf(gap.cause)), {gap.cause, 0.55}}});
            }
        }
        std::ranges::sort(data.dips, {}, [](const Band& band) { return band.x.low; });
    }

    /// The first line's points, each averaged with the other lines' latest values.
    static Line meanLine(const std::vector<Line>& lines) {
        Line mean = lines.front();
        for (std::size_t point = 0; point < mean.x.size(); ++point) {
            double total = 0;
            int count = 0;
            for (const Line& line : lines) {
                const auto next = std::ranges::upper_bound(line.x, mean.x[point]) - line.x.begin();
                if (next > 0 && std::isfinite(line.y[static_cast<std::size_t>(next - 1)])) {
                    total += line.y[static_cast<std::size_t>(next - 1)];
                    ++count;
                }
            }
            mean.y[point] = count > 0 ? total / count : missingSample;
        }
        return mean;
    }

    void applyGpuChoice(SeriesData& data) const {
        const auto count = static_cast<int>(data.lines.size());
        if (count > 1 && options_.gpu == ChartOptions::allGpus) {
            for (int index = 0; index < count; ++index) {
                // Shades of the run's own colour, which no other run has.
                data.lines[static_cast<std::size_t>(index)].key.ink.strength = 1 - 0.6 * index / (count - 1);
            }
            data.title += fmt::format(", each of {}", count);
            return;
        }
        if (count > 1) {
            const bool one = options_.gpu >= 0 && options_.gpu < count;
            Line line = one ? data.lines[static_cast<std::size_t>(options_.gpu)] : meanLine(data.lines);
            data.title += one ? ", " + line.key.label : fmt::format(", mean of {}", count);
            data.lines = {std::move(line)};
        }
        data.lines.front().filled = true;
    }

    /// A first step can take a hundred times the rest, so warm-up does not set the scale.
    void fitBars(SeriesData& data) const {
        const bool onlyWarmup =
            std::ranges::all_of(steps_, [](const Step& step) { return step.role == StepRole::Warmup; });
        for (std::size_t index = 0; index < steps_.size(); ++index) {
            double total = 0;
            for (const StackLayer& layer : data.stack) {
                total += layer.values[index];
            }
            if (onlyWarmup || steps_[index].role != StepRole::Warmup) {
                data.y.high = std::max(data.y.high, total);
            }
        }
    }

    [[nodiscard]] SeriesData throughput(const std::string& title, std::optional<std::int64_t> Step::*count,
                                        std::optional<double> usual) const {
        if (steps_.empty() || !usual) {
            return unmeasured(title, "the recording does not hold these counts");
        }
        std::vector<std::optional<double>> totals(steps_.size());
        for (const Step& step : run_.steps) {
            const auto index = static_cast<std::size_t>(step.index - steps_.front().index);
            if (const auto& value = step.*count; value && index < totals.size()) {
                totals[index] = totals[index].value_or(0) + static_cast<double>(*value);
            }
        }
        SeriesData data = frame(title, Unit::Plain, AxisKind::Steps, runStart());
        StackLayer& layer = data.stack.emplace_back(StackLayer{{{}, colour()}, {}});
        for (std::size_t index = 0; index < steps_.size(); ++index) {
            const Step& step = steps_[index];
            const bool real = step.role != StepRole::Stub && step.duration > 0;
            layer.values.push_back(
                real ? static_cast<float>(totals[index].value_or(*usual) / toSeconds(step.duration)) : 0);
        }
        fitBars(data);
        return data;
    }

    static void fitLines(SeriesData& data) {
        for (const Line& line : data.lines) {
            for (const double value : line.y) {
                if (std::isfinite(value)) {
                    data.y = {std::min(data.y.low, value), std::max(data.y.high, value)};
                }
            }
        }
    }

    template <typename Number>
    [[nodiscard]] SeriesData byStep(const std::string& title, Unit unit,
                                    std::optional<Number> Step::*field) const {
        SeriesData data = frame(title, unit, AxisKind::Steps, runStart());
        Line line{{{}, colour()}, {}, {}};
        for (std::size_t index = 0; index < steps_.size(); ++index) {
            if (const auto& value = steps_[index].*field; value && !std::isnan(*value)) {
                line.x.push_back((data.stepEdges[index] + data.stepEdges[index + 1]) / 2);
                line.y.push_back(static_cast<double>(*value));
            }
        }
        if (line.x.empty()) {
            return unmeasured(title, "the steps do not hold it");
        }
        data.lines.push_back(std::move(line));
        fitLines(data);
        return data;
    }

    template <typename Number>
    [[nodiscard]] SeriesData byGpuSample(const std::string& title, Unit unit,
                                         std::optional<Number> GpuSample::*field) const {
        // Memory uses the step axis, because it shares a row with runs that recorded it for each step.
        SeriesData data =
            frame(title, unit, unit == Unit::Bytes ? AxisKind::Steps : AxisKind::Time, runStart());
        const bool anyUsed = std::ranges::any_of(
            run_.devices, [](const Device& device) { return device.used && device.kind != "cpu"; });
        std::map<int, Line> lines;
        for (const GpuSample& sample : run_.gpuSamples) {
            const auto device = static_cast<std::size_t>(sample.device);
            const bool used = !anyUsed || (device < run_.devices.size() && run_.devices[device].used);
            if (const auto& value = sample.*field; used && value && !std::isnan(*value)) {
                lines[sample.device].x.push_back(data.axis.toX(sample.time));
                lines[sample.device].y.push_back(static_cast<double>(*value));
            }
        }
        if (lines.empty()) {
            return unmeasured(title, "the run has no NVML samples of it");
        }
        for (auto& [device, line] : lines) {
            line.key = {fmt::format("GPU {}", data.lines.size()), colour()};
            data.lines.push_back(std::move(line));
        }
        if (steps_.empty()) {
            data.extent = {data.lines.front().x.front(), data.lines.front().x.back()};
        }
        applyGpuChoice(data);
        fitLines(data);
        return data;
    }

    const ShownRun& shown_;
    const Run& run_;
    std::span<const Step> steps_;
    const ChartOptions& options_;

    bool stepAxesPossible_;
};

void addToLegend(std::vector<LegendEntry>& legend, const LegendEntry& key) {
    if (!key.label.empty() && std::ranges::find(legend, key.label, &LegendEntry::label) == legend.end()) {
        legend.push_back(key);
    }
}

ChartRow onSharedAxes(std::vector<SeriesData> charts) {
    std::optional<Range> extent;
    Range y;
    std::vector<LegendEntry> legend;
    for (const SeriesData& data : charts) {
        if (data.whyEmpty.empty()) {
            const Range others = extent.value_or(data.extent);
            extent = {std::min(others.low, data.extent.low), std::max(others.high, data.extent.high)};
            y = {std::min(y.low, data.y.low), std::max(y.high, data.y.high)};
        }
        for (const StackLayer& layer : data.stack) {
            addToLegend(legend, layer.key);
        }
        std::map<std::string, double> idle;
        for (const Band& dip : data.dips) {
            // A cause too brief to see needs no entry.
            constexpr double visibleShare = 0.01;
            idle[dip.key.label] += widthOf(dip.x);
            if (idle[dip.key.label] > visibleShare * widthOf(data.extent)) {
                addToLegend(legend, dip.key);
            }
        }
    }
    ChartRow row;
    for (SeriesData& data : charts) {
        data.extent = extent && widthOf(*extent) > 0 ? *extent : Range{0, 1};
        data.y = widthOf(y) > 0 ? y : Range{0, 1};
        data.legend = legend;
        row.push_back(std::make_shared<SeriesData>(std::move(data)));
    }
    return row;
}

} // namespace

const Utilisation* chosenUtilisation(const LoadedRun& run, const ChartOptions& options) {
    const auto& views = run.utilisation;
    if (views.empty()) {
        return nullptr;
    }
    const bool skipWindow =
        options.wholeRun && views.size() > 1 && views[0].source == UtilisationSource::Kernels;
    return &views[skipWindow ? 1 : 0];
}

std::vector<ChartRow> chartRows(const RunSet& set, const ChartOptions& options) {
    const bool allHaveSteps =
        std::ranges::none_of(set.runs, [](const ShownRun& run) { return run.whole().steps.empty(); });
    std::vector<ChartRow> rows;
    for (const auto& [wanted, build] : {std::pair{true, &SeriesBuilder::utilisation},
                                        {true, &SeriesBuilder::stepBars},
                                        {options.memory, &SeriesBuilder::memory},
                                        {options.power, &SeriesBuilder::power},
                                        {options.loss, &SeriesBuilder::loss}}) {
        if (!wanted) {
            continue;
        }
        std::vector<SeriesData> charts;
        charts.reserve(set.runs.size());
        for (const ShownRun& run : set.runs) {
            charts.push_back(std::invoke(build, SeriesBuilder(run, options, allHaveSteps)));
        }
        rows.push_back(onSharedAxes(std::move(charts)));
    }
    return rows;
}

} // namespace stepscope
