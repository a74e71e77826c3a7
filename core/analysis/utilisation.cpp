#include "core/analysis/utilisation.h"

#include "core/analysis/sampled_load.h"
#include "core/run/steps.h"

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

constexpr std::size_t maxPoints = 4000;

/// Means of equal groups of points, leaving out the missing ones.
UtilisationLine thinned(UtilisationLine line, std::size_t limit) {
    const std::size_t group = (line.seconds.size() + limit - 1) / limit;
    if (group <= 1) {
        return line;
    }
    UtilisationLine result{line.label};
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
    }
    return result;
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
        const SpanSet unknown = steps > 0 ? uncapturedSteps(run, activity.rank) : SpanSet();
        Nanos time = coverage.start;
        for (const std::uint8_t level : coverage.bins) {
            line.seconds.push_back(toSeconds(time + coverage.binWidth / 2));
            const bool known =
                lengthWithin(unknown, {time, time + coverage.binWidth}) <= coverage.binWidth / 2;
            line.percent.push_back(known ? 100.0 * level / Coverage::full : NAN);
            time += coverage.binWidth;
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
        lines[static_cast<std::size_t>(sample.device)].seconds.push_back(toSeconds(sample.time));
        lines[static_cast<std::size_t>(sample.device)].percent.push_back(
            sample.utilisationPercent.value_or(NAN));
    }
    for (std::size_t id = 0; id < lines.size(); ++id) {
        const bool measured =
            std::ranges::any_of(lines[id].percent, [](double level) { return !std::isnan(level); });
        if (measured && (isTrainingGpu(run, static_cast<int>(id)) || run.deviceKind() != DeviceKind::Cuda)) {
            lines[id].label = deviceLabel(run, id);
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
        line.seconds.push_back(toSeconds(sample.time));
        line.percent.push_back(sample.runCores ? std::min(100.0, 100 * *sample.runCores / cores) : NAN);
    }
    view.lines.push_back(thinned(std::move(line), maxPoints));
    return view;
}

} // namespace

std::vector<Utilisation> utilisationViews(const Run& run) {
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
    return views;
}

} // namespace stepscope
