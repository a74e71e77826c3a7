#include "core/analysis/utilisation.h"

#include "core/analysis/dips.h"
#include "core/analysis/sampled_load.h"
#include "core/run/steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stepscope {
namespace {

constexpr std::size_t maxPoints = 4000;

/// Means of equal groups of points, leaving out the missing ones.
UtilisationLine thinned(UtilisationLine line, std::size_t limit) {
    const std::size_t group = (line.seconds.size() + limit - 1) / limit;
    if (group <= 1) {
        return line;
    }
    UtilisationLine result{
        .label = line.label, .edges = {line.edges.front()}, .rank = line.rank, .device = line.device};
    for (std::size_t first = 0; first < line.seconds.size(); first += group) {
        const std::size_t end = std::min(first + group, line.seconds.size());
        double total = 0;
        double count = 0;
        for (std::size_t index = first; index < end; ++index) {
            total += std::isnan(line.percent[index]) ? 0 : line.percent[index];
            count += std::isnan(line.percent[index]) ? 0 : 1;
        }
        result.seconds.push_back((line.seconds[first] + line.seconds[end - 1]) / 2);
        result.percent.push_back(count > 0 ? total / count : NAN);
        result.edges.push_back(line.edges[end]);
    }
    return result;
}

/// A sample describes the time since the one before.
void addSample(UtilisationLine& line, Nanos time, double percent) {
    if (line.edges.empty()) {
        line.edges.push_back(time);
    }
    line.edges.push_back(std::max(time, line.edges.back()));
    line.seconds.push_back(toSeconds(time));
    line.percent.push_back(percent);
}

/// At the points of the line that lasts longest.
UtilisationLine meanOfLines(const std::vector<UtilisationLine>& lines) {
    UtilisationLine mean = *std::ranges::max_element(
        lines, {}, [](const UtilisationLine& line) { return line.edges.back() - line.edges.front(); });
    mean.label = "Mean of " + std::to_string(lines.size());
    for (std::size_t point = 0; point < mean.percent.size(); ++point) {
        double total = 0;
        double count = 0;
        for (const UtilisationLine& line : lines) {
            const double level = line.percentAt(std::midpoint(mean.edges[point], mean.edges[point + 1]));
            total += std::isnan(level) ? 0 : level;
            count += std::isnan(level) ? 0 : 1;
        }
        mean.percent[point] = count > 0 ? total / count : NAN;
    }
    return mean;
}

/// Devices are listed in the order of the ranks that use them.
int rankOfDevice(const Run& run, std::size_t device) {
    const std::vector<int> ranks = ranksOf(run);
    const auto trains = [](const Device& other) { return other.used && other.kind != "cpu"; };
    if (trains(run.devices[device]) && std::ranges::count_if(run.devices, trains) == std::ssize(ranks)) {
        return ranks[static_cast<std::size_t>(
            std::ranges::count_if(std::span(run.devices).first(device), trains))];
    }
    return ranks.empty() ? 0 : ranks.front();
}

/// A step whose kernels were not all captured is unknown, not idle.
SpanSet uncapturedSteps(const Run& run, int rank) {
    std::vector<Span> spans;
    for (const Step& step : stepsOfRank(run, rank)) {
        if (!step.gpu && step.role != StepRole::Stub) {
            spans.push_back({step.start, step.end()});
        }
    }
    return unite(std::move(spans));
}

Utilisation fromKernels(const Run& run) {
    Utilisation view{.source = UtilisationSource::Kernels, .start = timeLimit, .end = -timeLimit};
    const auto steps =
        std::ranges::count_if(firstRankSteps(run), [](const Step& step) { return step.gpu.has_value(); });
    // About fifty points a step show its dips, where finer ones would show each gap between two kernels.
    const std::size_t points = std::clamp<std::size_t>(static_cast<std::size_t>(steps) * 50, 300, maxPoints);
    for (const GpuActivity& activity : run.gpuActivity) {
        const Coverage& coverage = activity.coverage;
        const bool shared = std::ranges::count(run.gpuActivity, activity.rank, &GpuActivity::rank) > 1;
        const std::string device =
            (run.deviceKind() == DeviceKind::Xla ? "TPU " : "GPU ") + std::to_string(activity.device);
        UtilisationLine line{run.info.ranks > 1
                                 ? "Rank " + std::to_string(activity.rank) + (shared ? ", " + device : "")
                                 : device};
        line.rank = activity.rank;
        line.device = activity.device;
        line.edges = {coverage.start};
        const SpanSet unknown = steps > 0 ? uncapturedSteps(run, activity.rank) : SpanSet();
        Nanos time = coverage.start;
        for (const std::uint8_t level : coverage.bins) {
            line.seconds.push_back(toSeconds(time + coverage.binWidth / 2));
            const bool known =
                lengthWithin(unknown, {time, time + coverage.binWidth}) <= coverage.binWidth / 2;
            line.percent.push_back(known ? 100.0 * level / Coverage::full : NAN);
            time += coverage.binWidth;
            line.edges.push_back(time);
        }
        view.start = std::min(view.start, coverage.start);
        view.end = std::max(view.end, time);
        view.lines.push_back(thinned(std::move(line), points));
    }
    return view;
}

/// The steps, where there are some; start-up would squeeze them into a corner.
Utilisation overSamples(const Run& run, UtilisationSource source, Span sampled) {
    const std::span<const Step> steps = firstRankSteps(run);
    const Span shown = steps.empty() ? sampled : Span{steps.front().start, steps.back().end()};
    return {source, shown.start, shown.end};
}

Utilisation fromNvml(const Run& run) {
    Utilisation view =
        overSamples(run, UtilisationSource::Nvml, {run.gpuSamples.front().time, run.gpuSamples.back().time});
    std::vector<UtilisationLine> lines(run.devices.size());
    for (const GpuSample& sample : run.gpuSamples) {
        addSample(lines[static_cast<std::size_t>(sample.device)], sample.time,
                  sample.utilisationPercent.value_or(NAN));
    }
    for (std::size_t id = 0; id < lines.size(); ++id) {
        const bool measured =
            std::ranges::any_of(lines[id].percent, [](double level) { return !std::isnan(level); });
        if (measured && (isTrainingGpu(run, static_cast<int>(id)) || run.deviceKind() != DeviceKind::Cuda)) {
            lines[id].label = deviceLabel(run, id);
            lines[id].rank = rankOfDevice(run, id);
            lines[id].device = run.devices[id].index.value_or(0);
            view.lines.push_back(thinned(std::move(lines[id]), maxPoints));
        }
    }
    return view;
}

Utilisation fromCpuSamples(const Run& run, double cores) {
    Utilisation view =
        overSamples(run, UtilisationSource::Cpu, {run.cpuSamples.front().time, run.cpuSamples.back().time});
    UtilisationLine line{"CPU"};
    for (const CpuSample& sample : run.cpuSamples) {
        addSample(line, sample.time, sample.runCores ? std::min(100.0, 100 * *sample.runCores / cores) : NAN);
    }
    view.lines.push_back(thinned(std::move(line), maxPoints));
    return view;
}

} // namespace

double UtilisationLine::percentAt(Nanos time) const {
    const auto after = std::ranges::upper_bound(edges, time);
    return after == edges.begin() || after == edges.end()
               ? NAN
               : percent[static_cast<std::size_t>(after - edges.begin() - 1)];
}

const Dip* UtilisationLine::dipAt(Nanos time) const {
    const auto dip =
        std::ranges::upper_bound(dips, time, {}, [](const Dip& other) { return other.span.end; });
    return dip != dips.end() && dip->span.start <= time ? &*dip : nullptr;
}

std::vector<Utilisation> utilisationViews(const Run& run, TimelineSource* timeline) {
    std::vector<Utilisation> views;
    if (!run.gpuActivity.empty()) {
        views.push_back(fromKernels(run));
    }
    if (!run.gpuSamples.empty()) {
        views.push_back(fromNvml(run));
    }
    if (const double cores = run.factNumber(FactKey::UsableCores).value_or(0);
        !run.cpuSamples.empty() && cores > 0) {
        views.insert(run.deviceKind() == DeviceKind::Cpu ? views.begin() : views.end(),
                     fromCpuSamples(run, cores));
    }
    std::erase_if(views, [](const Utilisation& view) { return view.lines.empty(); });
    for (Utilisation& view : views) {
        view.mean = view.lines.size() > 1 ? meanOfLines(view.lines) : view.lines.front();
        if (view.source != UtilisationSource::Cpu) {
            addDips(view, run, timeline);
        }
    }
    return views;
}

Nanos captureOrigin(const Run& run) {
    const std::span<const Step> steps = firstRankSteps(run);
    for (const Step& step : steps) {
        if (step.gpu) {
            return step.start;
        }
    }
    // A CPU run's captured steps are known by their operators.
    for (const KernelTotal& total : run.kernelTotals) {
        if (total.step >= 0 && total.step < std::ssize(steps) && total.rank == steps.front().rank) {
            return steps[static_cast<std::size_t>(total.step)].start;
        }
    }
    if (!run.gpuActivity.empty()) {
        return std::ranges::min_element(run.gpuActivity, {}, &GpuActivity::first)->first;
    }
    return steps.empty() ? 0 : steps.front().start;
}

} // namespace stepscope
