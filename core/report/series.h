#pragma once

#include "core/report/run_axis.h"
#include "core/report/run_set.h"

// What charts show, apart from how they are drawn.
namespace stepscope {

enum class Unit { Seconds, Percent, Bytes, Watts, Plain };

enum class Tone { Accent, Muted, Good, Bad };

/// A colour by its meaning, which each medium's palette resolves.
struct Ink {
    std::variant<int, Phase, IdleCause, KernelCategory, Tone> hue; ///< A number is a run's colour.
    double strength = 1;                                           ///< Below 1, a blend into the background.
};

struct LegendEntry {
    std::string label;
    Ink ink;
};

struct Line {
    LegendEntry key;
    std::vector<double> x;
    std::vector<double> y; ///< NaN where a sample is missing.
    bool filled = false;
};

struct StackLayer {
    LegendEntry key;
    std::vector<float> values; ///< One a bar.
};

/// A coloured stretch behind the data.
struct Band {
    Range x;
    LegendEntry key;
    const Dip* dip = nullptr; ///< In the chart's run.
};

/// One run's chart over time or steps.
struct SeriesData {
    std::string title;    ///< "GPU utilisation (from NVML), mean of 8".
    std::string quantity; ///< "GPU utilisation".
    std::string whyEmpty; ///< Set where the run did not measure this.
    std::shared_ptr<const LoadedRun> run;
    RunAxis axis;
    Unit unit = Unit::Plain;
    Range extent{0, 1}; ///< Like y and the legend, shared by all runs of a row.
    Range y{0, 0};
    std::vector<LegendEntry> legend;

    std::vector<Line> lines;
    std::vector<double> stepEdges; ///< One more than there are steps.
    std::vector<StackLayer> stack; ///< Bars between the edges. Without any, the edges show as boundaries.
    std::vector<Band> dips;        ///< By start, like marks.
    std::vector<Band> marks;       ///< Warm-up and profiled steps.
    bool hasOwnAxis = false;       ///< On the x axis of the other runs it would be a sliver.
    bool isOverlay = false;        ///< Its lines are several runs'. The axis is that of `run`.

    [[nodiscard]] bool hasValues() const { return run && whyEmpty.empty(); }
    /// The dip at x, else the nearest within `slack` of it, else null.
    [[nodiscard]] const Band* dipNear(double x, double slack) const;
};

/// One kind of chart for every run, on shared axes.
using ChartRow = std::vector<std::shared_ptr<const SeriesData>>;

enum class ChartKind { Utilisation, Steps, Memory, Power, Loss };
enum class StepMetric { StepTime, Samples, Tokens };
enum class AxisChoice { Natural, Time, Steps }; ///< Natural: samples over time, and steps by step.

struct ChartOptions {
    static constexpr int averageGpus = -2;
    static constexpr int allGpus = -1;

    StepMetric metric = StepMetric::StepTime;
    AxisChoice axis = AxisChoice::Natural;
    int gpu = averageGpus; ///< Else an index into Utilisation::lines.
    bool wholeRun = false; ///< Prefer sampled utilisation to the captured window's.
};

ChartRow chartsOf(const RunSet& set, ChartKind kind, const ChartOptions& options);

/// The first that has values on the shared axes. Null where no run measured it.
const SeriesData* firstWithValues(const ChartRow& charts);

/// The charts as one, with a line in each run's colour.
std::shared_ptr<const SeriesData> overlayOf(const RunSet& set, const ChartRow& charts);

/// The view of utilisation that the options ask for; null where the run has none.
const Utilisation* chosenUtilisation(const LoadedRun& run, const ChartOptions& options);

} // namespace stepscope
