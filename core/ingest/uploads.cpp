#include "core/ingest/uploads.h"

#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/run/steps.h"
#include "core/trace/correlation_index.h"
#include "core/trace/kernel_names.h"

namespace stepscope {
namespace {

struct Uploads {
    SpanSet onHost;  ///< The calls, with the wait that ends a blocking one.
    SpanSet exposed; ///< Where a call or its copy went on and the GPU did nothing else.
};

Uploads uploadsBetweenPhases(const Trace& trace, const PhaseLine& phases) {
    const auto isWait =
        trace.names.map([](std::string_view name) { return contains(name, "StreamSynchronize"); });
    // Nearly all calls launch a kernel, and those need no lookup.
    const auto launchesKernel =
        trace.names.map([](std::string_view name) { return contains(name, "LaunchKernel"); });
    const CorrelationIndex copies(trace.intervalsNamed({TrackKind::GpuStream}, isUpload));
    const SpanSet otherWork =
        trace.spansNamed({TrackKind::GpuStream}, [](std::string_view name) { return !isUpload(name); });
    std::vector<Span> calls;
    std::vector<Span> callsAndCopies;
    for (const Track* track : trace.tracksOf(TrackKind::Launches)) {
        for (auto call = track->intervals.begin(); call != track->intervals.end(); ++call) {
            const Interval* copy = launchesKernel[call->name] ? nullptr : copies.find(*call);
            if (copy != nullptr && phaseAt(phases, call->start) == Phase::Other) {
                const bool blocks = call + 1 != track->intervals.end() && isWait[call[1].name] &&
                                    call[1].start - call->end() < millisecond;
                calls.push_back({call->start, call[blocks ? 1 : 0].end()});
                callsAndCopies.insert(callsAndCopies.end(), {calls.back(), Span{copy->start, copy->end()}});
            }
        }
    }
    std::vector<Span> inPhases;
    std::ranges::transform(phases, std::back_inserter(inPhases), &PhaseSpan::span);
    return {subtract(unite(std::move(calls)), unite(std::move(inPhases))),
            subtract(unite(std::move(callsAndCopies)), otherWork)};
}

void moveToTransfer(Step& step, double onHost, double exposed) {
    const auto move = [](PhaseTimes& times, double wanted) {
        const Nanos time = std::min(static_cast<Nanos>(wanted), times[Phase::Other]);
        times[Phase::Other] -= time;
        times[Phase::Transfer] += time;
    };
    move(step.host, onHost);
    if (step.deviceTiming) {
        move(step.deviceTiming->exposed, exposed);
    }
}

void separateByKernels(std::span<Step> steps, PhaseLine& phases, const Trace& trace) {
    const Uploads uploads = uploadsBetweenPhases(trace, phases);
    const auto onHost = [&](const Step& step) {
        return static_cast<double>(lengthWithin(uploads.onHost, step.hostSpan()));
    };
    const auto exposed = [&](const Step& step) {
        return static_cast<double>(lengthWithin(uploads.exposed, {step.start, step.end()}));
    };
    std::vector<double> hostTimes;
    std::vector<double> exposedTimes;
    for (const Step* step : trace.capturedAmong(steps)) {
        hostTimes.push_back(onHost(*step));
        exposedTimes.push_back(exposed(*step));
    }
    const double usualOnHost = medianOf(std::move(hostTimes));
    const double usualExposed = medianOf(std::move(exposedTimes));
    for (Step& step : steps) {
        const bool captured = holdsMiddle(trace.covered, step);
        moveToTransfer(step, captured ? onHost(step) : usualOnHost, captured ? exposed(step) : usualExposed);
    }
    for (const Span call : uploads.onHost) {
        phases.push_back({call, Phase::Transfer});
    }
    std::ranges::sort(phases, {}, [](const PhaseSpan& entry) { return entry.span.start; });
}

void separateBySamples(std::span<Step> steps, double uploading, double waiting, double all) {
    for (Step& step : steps) {
        // A read waits for work that the GPU has to do anyway, and so has no part in the exposed time.
        moveToTransfer(step, static_cast<double>(step.host[Phase::Other]) * uploading / all,
                       static_cast<double>(step.exposed()[Phase::Other]) * uploading / (all - waiting));
    }
}

} // namespace

void separateUploads(Run& run, int rank, PhaseLine& phases, const std::optional<Trace>& trace) {
    if (run.deviceKind() == DeviceKind::Unknown || run.deviceKind() == DeviceKind::Cpu) {
        return;
    }
    double uploading = 0;
    double waiting = 0;
    double all = 0;
    for (SourceSample& site : run.sourceSamples) {
        if (site.rank == rank && site.phase == Phase::Other) {
            all += toSeconds(site.time);
            waiting += site.waitsForDevice() ? toSeconds(site.time) : 0;
            if (site.uploads()) {
                uploading += toSeconds(site.time);
                site.phase = Phase::Transfer;
            }
        }
    }
    const std::span<Step> steps = stepsOfRank(run, rank);
    if (trace && trace->hasDeviceWork() && steps.back().deviceTiming) {
        separateByKernels(steps, phases, *trace);
    } else if (uploading > 0 && !run.factOn(FactKey::GraphReplays)) {
        separateBySamples(steps, uploading, waiting, all);
    }
}

} // namespace stepscope
