#include "core/ingest/device_clock.h"

namespace stepscope {
namespace {

/// Makes the times add up to the duration. What is missing goes to `other`; an excess comes off the phases in
/// proportion to how far they lie above their floor.
PhaseTimes fitted(PhaseTimes times, Nanos duration, const PhaseTimes& floor) {
    PhaseTimes spare;
    for (const Phase phase : allOf<Phase>()) {
        spare[phase] = std::max<Nanos>(times[phase] - floor[phase], 0);
    }
    Nanos excess = times.sum() - duration;
    Nanos spareLeft = spare.sum();
    for (const Phase phase : allOf<Phase>()) {
        if (excess > 0 && spare[phase] > 0) {
            const double share = static_cast<double>(spare[phase]) / static_cast<double>(spareLeft);
            spareLeft -= spare[phase];
            const Nanos cut = std::clamp(static_cast<Nanos>(share * static_cast<double>(excess)),
                                         std::min(excess - spareLeft, spare[phase]), spare[phase]);
            times[phase] -= cut;
            excess -= cut;
        }
    }
    times[Phase::Other] -= excess;
    return times;
}

} // namespace

void putStepsOnDeviceClock(Journal& journal) {
    if (journal.deviceReadings.empty()) {
        return;
    }
    const auto& last = *journal.deviceReadings.rbegin();
    std::erase_if(journal.steps,
                  [&](const Step& step) { return step.index > last.first && step.start < last.second.end; });
    Nanos lastEnd = -timeLimit;
    for (Step& step : journal.steps) {
        const Span onHost = step.hostSpan();
        const auto found = journal.deviceReadings.find(step.index);
        const Journal::DeviceReading reading =
            found != journal.deviceReadings.end() ? found->second : Journal::DeviceReading{0, step.host};
        step.start = std::max(onHost.start, lastEnd);
        step.duration = std::clamp<Nanos>(std::max(onHost.end, reading.end) - step.start, 0, durationLimit);
        const PhaseTimes exposed = fitted(reading.spans, step.duration, {});
        // A host that ran ahead waits for this step later; one that took longer waited for earlier steps.
        step.host = fitted(step.host, step.duration, exposed);
        step.deviceTiming = {onHost, exposed};
        lastEnd = step.end();
    }
}

} // namespace stepscope
