#include "core/report/series.h"

#include "core/analysis/dips.h"
#include "core/run/steps.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>
#include <utility>

namespace stepscope {
namespace {

constexpr double missingSample = std::numeric_limits<double>::quiet_NaN();

/// Builds the charts of one run.
class SeriesBuilder {
public:
    SeriesBuilder(const ShownRun& shown, const ChartOptions& options, bool stepAxesPossible)
        : shown_(shown), run_(shown.whole()), steps_(firstRankSteps(run_)), options_(options),
          stepAxesPossible_(stepAxesPossible) {}

    [[nodiscard]] SeriesData build(ChartKind kind) const {
        switch (kind) {
        case ChartKind::Utilisation: return utilisation();
        case ChartKind::Steps: return stepBars();
        case ChartKind::Memory: return memory();
        case ChartKind::Power: return byGpuSample("GPU power", Unit::Watts, &GpuSample::powerWatts);
        case ChartKind::Loss: break;
        }
        return byStep("Loss", Unit::Plain, &Step::loss);
    }

private:
    [[nodiscard]] SeriesData utilisation() const {
        const Utilisation* view = chosenUtilisation(*shown_.loaded, options_);
        if (view == nullptr || view->lines.empty()) {
            return unmeasured("Utilisation", "the run has no GPU kernels and no NVML or CPU samples");
        }
        const bool window = view->source == UtilisationSource::Kernels;
        const Nanos sampledOrigin = steps_.empty() ? view->start : runStart();
        const Nanos origin = window ? captureOrigin(run_) : sampledOrigin;
        SeriesData data = frame(std::string(labelOf(view->source)), Unit::Percent, AxisKind::Time, origin);
        data.quantity = view->source == UtilisationSource::Cpu ? data.title : "GPU utilisation";
        data.y = {0, 100};
        // Their shades would pass for dips.
        data.marks.clear();
        if (window || steps_.empty()) {
            // Other ranks may begin before the first one's step.
            const Nanos start = window && origin < view->end ? std::max(view->start, origin) : view->start;
            data.extent = {data.axis.toX(start), data.axis.toX(view->end)};
        }
        for (const UtilisationLine& source : view->lines) {
            data.lines.push_back(lineOf(source, data.axis));
        }
        applyGpuChoice(data, [&] { return lineOf(view->mean, data.axis); });
        const bool one = options_.gpu >= 0 && options_.gpu < std::ssize(view->lines);
        for (const Dip& dip : (one ? view->lines[static_cast<std::size_t>(options_.gpu)] : view->mean).dips) {
            const Ink ink = dip.cause ? Ink{*dip.cause, 0.85} : Ink{Tone::Bad, 0.4};
            data.dips.push_back({{data.axis.toX(dip.span.start), data.axis.toX(dip.span.end)},
                                 {std::string(causeLabel(dip)), ink},
                                 &dip});
        }
        return data;
    }

    [[nodiscard]] Line lineOf(const UtilisationLine& source, const RunAxis& axis) const {
        Line line{{source.label, colour()}, {}, source.percent};
        for (const double seconds : source.seconds) {
            line.x.push_back(axis.toX(std::llround(seconds * 1e9)));
        }
        return line;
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
        data.quantity = "Step time (s/it)";
        EnumArray<Phase, std::vector<float>> times;
        for (std::size_t index = 0; index < steps_.size(); ++index) {
            const PhaseTimes& exposed = steps_[index].exposed();
            for (const Phase phase : allOf<Phase>()) {
                if (exposed[phase] > 0) {
                    times[phase].resize(steps_.size());
                    times[phase][index] = static_cast<float>(toSeconds(exposed[phase]));
                }
            }
        }
        for (const Phase phase : allOf<Phase>()) {
            if (!times[phase].empty()) {
                data.stack.push_back({{std::string(labelOf(phase)), {phase}}, std::move(times[phase])});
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

    [[nodiscard]] Ink colour() const { return {shown_.colour}; }
    [[nodiscard]] Nanos runStart() const { return steps_.empty() ? 0 : steps_.front().start; }

    [[nodiscard]] SeriesData unmeasured(const std::string& title, const std::string& reason) const {
        const bool live = run_.info.status == RunStatus::Running;
        return {.title = title,
                .quantity = title,
                .whyEmpty = live ? "Nothing yet: the run is still going." : "Not measured: " + reason + ".",
                .run = shown_.loaded};
    }

    /// The axis, the step boundaries and the marks, with no values yet.
    [[nodiscard]] SeriesData frame(const std::string& title, Unit unit, AxisKind natural,
                                   Nanos origin) const {
        AxisKind kind = options_.axis == AxisChoice::Steps ? AxisKind::Steps : natural;
        if (options_.axis == AxisChoice::Time || (natural == AxisKind::Time && !stepAxesPossible_)) {
            kind = AxisKind::Time;
        }
        SeriesData data{.title = title,
                        .quantity = title,
                        .run = shown_.loaded,
                        .axis = {kind, steps_, origin},
                        .unit = unit};
        if (steps_.empty()) {
            return data;
        }
        // One pass, because a long run's steps do not fit in any cache.
        const auto edgeAt = [&](double step, Nanos time) {
            return kind == AxisKind::Steps ? step - 0.5 : data.axis.toX(time);
        };
        data.stepEdges.reserve(steps_.size() + 1);
        StepRole before = StepRole::Clean;
        const auto addEdge = [&](double x, StepRole role) {
            data.stepEdges.push_back(x);
            if (before != StepRole::Clean) {
                data.marks.back().x.high = x;
            }
            if (std::exchange(before, role) != role && role != StepRole::Clean) {
                data.marks.push_back({{x, x}, markOf(role)});
            }
        };
        for (const Step& step : steps_) {
            addEdge(edgeAt(step.index, step.start), step.role);
        }
        addEdge(edgeAt(steps_.back().index + 1.0, steps_.back().end()), StepRole::Clean);
        data.extent = {data.stepEdges.front(), data.stepEdges.back()};
        return data;
    }

    static LegendEntry markOf(StepRole role) {
        const bool byProfiler = role == StepRole::Profiled || role == StepRole::AfterWindow;
        const bool faint = role == StepRole::AfterWindow || role == StepRole::Stub;
        return {std::string(labelOf(role)), {byProfiler ? Tone::Accent : Tone::Muted, faint ? 0.06 : 0.12}};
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

    template <typename Mean>
    void applyGpuChoice(SeriesData& data, const Mean& mean) const {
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
            Line line = one ? data.lines[static_cast<std::size_t>(options_.gpu)] : mean();
            data.title += one ? ", " + line.key.label : fmt::format(", mean of {}", count);
            data.lines = {std::move(line)};
        }
        data.lines.front().filled = true;
    }

    /// A first step can take a hundred times the rest, and so can the one that writes a profiler's trace.
    /// Neither sets the scale.
    void fitBars(SeriesData& data) const {
        const bool onlyWarmup =
            std::ranges::all_of(steps_, [](const Step& step) { return step.role == StepRole::Warmup; });
        const bool anyClean =
            std::ranges::any_of(steps_, [](const Step& step) { return step.role == StepRole::Clean; });
        for (std::size_t index = 0; index < steps_.size(); ++index) {
            double total = 0;
            for (const StackLayer& layer : data.stack) {
                total += layer.values[index];
            }
            const StepRole role = steps_[index].role;
            if ((onlyWarmup || role != StepRole::Warmup) && (!anyClean || role != StepRole::Profiled)) {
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
        applyGpuChoice(data, [&] { return meanLine(data.lines); });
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
    double widest = 0;
    for (const SeriesData& data : charts) {
        widest = std::max(widest, data.hasValues() ? widthOf(data.extent) : 0);
    }
    for (SeriesData& data : charts) {
        constexpr double sliver = 0.04;
        data.hasOwnAxis =
            data.hasValues() && widthOf(data.extent) > 0 && widthOf(data.extent) < sliver * widest;
        if (data.hasValues()) {
            y = {std::min(y.low, data.y.low), std::max(y.high, data.y.high)};
        }
        if (data.hasValues() && !data.hasOwnAxis) {
            const Range others = extent.value_or(data.extent);
            extent = {std::min(others.low, data.extent.low), std::max(others.high, data.extent.high)};
        }
        for (const StackLayer& layer : data.stack) {
            addToLegend(legend, layer.key);
        }
        for (const Band& dip : data.dips) {
            addToLegend(legend, dip.key);
        }
    }
    for (const SeriesData& data : charts) {
        for (const Band& mark : data.marks) {
            addToLegend(legend, mark.key);
        }
    }
    ChartRow row;
    for (SeriesData& data : charts) {
        if (!data.hasOwnAxis) {
            data.extent = extent && widthOf(*extent) > 0 ? *extent : Range{0, 1};
        }
        data.y = widthOf(y) > 0 ? y : Range{0, 1};
        data.legend = legend;
        row.push_back(std::make_shared<SeriesData>(std::move(data)));
    }
    return row;
}

/// The tops of the bars.
Line lineOfStack(const SeriesData& data) {
    Line line;
    for (std::size_t step = 0; step + 1 < data.stepEdges.size(); ++step) {
        line.x.push_back((data.stepEdges[step] + data.stepEdges[step + 1]) / 2);
        double& total = line.y.emplace_back(0);
        for (const StackLayer& layer : data.stack) {
            total += layer.values[step];
        }
    }
    return line;
}

} // namespace

const Band* SeriesData::dipNear(double x, double slack) const {
    const auto distance = [x](const Band& dip) { return std::max(dip.x.low - x, x - dip.x.high); };
    const auto nearest = std::ranges::min_element(dips, {}, distance);
    return nearest != dips.end() && distance(*nearest) <= slack ? &*nearest : nullptr;
}

const Utilisation* chosenUtilisation(const LoadedRun& run, const ChartOptions& options) {
    const auto& views = run.utilisation;
    if (views.empty()) {
        return nullptr;
    }
    const bool skipWindow =
        options.wholeRun && views.size() > 1 && views[0].source == UtilisationSource::Kernels;
    return &views[skipWindow ? 1 : 0];
}

ChartRow chartsOf(const RunSet& set, ChartKind kind, const ChartOptions& options) {
    const bool allHaveSteps =
        std::ranges::none_of(set.runs, [](const ShownRun& run) { return run.whole().steps.empty(); });
    std::vector<SeriesData> charts;
    charts.reserve(set.runs.size());
    for (const ShownRun& run : set.runs) {
        charts.push_back(SeriesBuilder(run, options, allHaveSteps).build(kind));
    }
    return onSharedAxes(std::move(charts));
}

const SeriesData* firstWithValues(const ChartRow& charts) {
    const auto found =
        std::ranges::find_if(charts, [](const auto& data) { return data->hasValues() && !data->hasOwnAxis; });
    return found == charts.end() ? nullptr : found->get();
}

std::shared_ptr<const SeriesData> overlayOf(const RunSet& set, const ChartRow& charts) {
    const SeriesData* first = firstWithValues(charts);
    if (first == nullptr || charts.size() == 1) {
        return charts.front();
    }
    SeriesData overlay{.title = first->quantity + ", run by run",
                       .quantity = first->quantity,
                       .run = first->run,
                       .axis = first->axis,
                       .unit = first->unit,
                       .extent = first->extent,
                       .y = first->y,
                       .isOverlay = true};
    for (std::size_t run = 0; run < charts.size(); ++run) {
        const SeriesData& data = *charts[run];
        const LegendEntry key{set.runs[run].label, {set.runs[run].colour}};
        if (!data.hasValues() || data.axis.kind() != first->axis.kind()) {
            const char* why = data.hasValues() ? " (has no steps)" : " (not measured)";
            overlay.legend.push_back({key.label + why, {Tone::Muted, 0.2}});
            continue;
        }
        overlay.legend.push_back(key);
        std::vector<Line> lines = data.stack.empty() ? data.lines : std::vector{lineOfStack(data)};
        for (Line& line : lines) {
            line.key = {key.label + (data.lines.size() > 1 ? ", " + line.key.label : ""),
                        {key.ink.hue, line.key.ink.strength}};
            line.filled = false;
            overlay.lines.push_back(std::move(line));
        }
    }
    return std::make_shared<SeriesData>(std::move(overlay));
}

} // namespace stepscope
