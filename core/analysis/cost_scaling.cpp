#include "core/analysis/cost_scaling.h"

#include <algorithm>

namespace stepscope {
namespace {

/// The profiler costs about the same for each event, so it inflates small operators and Python, and not large
/// operators. No more than this is put down to it; any further difference is the machine's.
constexpr double maxCostOfEvent = 3e-6;
/// Beyond this the window did not see what makes the phase long, and the rest is placed nowhere.
constexpr double maxScale = 2;

void fitHostTimes(const CodeProfile& code, const std::vector<std::size_t>& rows, double target,
                  std::vector<CostTime>& times) {
    double profiled = 0;
    double events = 0;
    for (const std::size_t row : rows) {
        profiled += times[row].host;
        events += code.costs[row].events;
    }
    const double costOfEvent = events > 0 ? std::clamp((profiled - target) / events, 0.0, maxCostOfEvent) : 0;
    double left = 0;
    for (const std::size_t row : rows) {
        double& time = times[row].host;
        time = std::max(time - costOfEvent * code.costs[row].events, time / 10);
        left += time;
    }
    for (const std::size_t row : rows) {
        times[row].host *= left > 0 ? std::min(target / left, maxScale) : 0;
    }
}

} // namespace

std::vector<const SourceSample*> samplesThatPlace(const Run& run, Phase phase) {
    std::vector<const SourceSample*> samples;
    const bool isTraced = phase == Phase::Forward || phase == Phase::Backward || phase == Phase::Optimizer;
    for (const SourceSample& sample : run.sourceSamples) {
        if (!isTraced && sample.phase == phase && sample.time > 0 && !run.steps.empty() &&
            sample.rank == run.steps.front().rank &&
            (run.deviceKind() == DeviceKind::Cpu || !sample.waitsForDevice())) {
            samples.push_back(&sample);
        }
    }
    return samples;
}

std::vector<CostTime> scaleToCleanSteps(const Run& run, const Summary& summary) {
    const bool onDevice = !run.gpuActivity.empty();
    std::vector<CostTime> times;
    EnumArray<Phase, std::vector<std::size_t>> rowsOf;
    PhaseSeconds launched;
    for (const CodeCost& cost : run.code.costs) {
        rowsOf[cost.phase].push_back(times.size());
        launched[cost.phase] += cost.device;
        times.push_back({cost.device, onDevice ? cost.idle : cost.host});
    }
    // A trace's phases are the host's, which say nothing of the kernels that each one launched.
    if (onDevice && !summary.onDeviceClock) {
        return times;
    }
    for (const Phase phase : allOf<Phase>()) {
        const double exposed = summary.exposedPhases.value_or(PhaseSeconds())[phase];
        for (const std::size_t row : rowsOf[phase]) {
            times[row].device *= launched[phase] > exposed ? exposed / launched[phase] : 1;
        }
        const bool isSampled = !samplesThatPlace(run, phase).empty();
        fitHostTimes(run.code, rowsOf[phase], isSampled ? 0 : std::max(0.0, exposed - launched[phase]),
                     times);
    }
    return times;
}

} // namespace stepscope
