#include "core/ingest/process_trace.h"

#include "core/base/error.h"
#include "core/import/chrome_trace.h"
#include "core/ingest/spool_trace.h"
#include "core/trace/trace_steps.h"

namespace stepscope {
namespace {

/// The profiler's clock is Unix time. If that was set during the run, the first step's marker ties the
/// clocks.
void alignWithSteps(Trace& trace, const Run& run, const Journal& journal, std::int64_t firstStep) {
    trace.shift(journal.clockCorrection - run.info.startedUnix);
    const std::vector<Span> markers = markedSteps(trace);
    const auto first = std::ranges::lower_bound(journal.steps, firstStep, {}, &Step::index);
    if (markers.empty() || first == journal.steps.end()) {
        return;
    }
    const Nanos middle = markers.front().start + markers.front().length() / 2;
    const Span onHost = first->hostSpan();
    Nanos shift = middle < onHost.start || middle > onHost.end ? onHost.end - markers.front().end : 0;
    const std::size_t whole = markers.size() - (isStubStep(markers, markers.size() - 1) ? 1 : 0);
    const auto last = first + std::min(static_cast<std::ptrdiff_t>(whole), journal.steps.end() - first) - 1;
    // A marker opens after its step begins. A host that runs ahead has steps shorter than the clocks' error.
    for (auto step = first; step <= last; ++step) {
        shift =
            std::max(shift, step->hostSpan().start - markers[static_cast<std::size_t>(step - first)].start);
    }
    trace.shift(shift);
    trace.covered = unite({{onHost.start, last->hostSpan().end}});
    if (first->deviceTiming) {
        trace.disturbed = unite({onHost});
    }
}

} // namespace

std::optional<Trace> readProcessTraces(Run& run, const std::vector<Journal*>& processes) {
    std::optional<Trace> all;
    const auto add = [&](Trace trace) {
        if (all) {
            all->absorb(std::move(trace));
        } else {
            all = std::move(trace);
        }
    };
    for (const Journal* journal : processes) {
        const auto noteLoss = [&](const std::string& subject, std::string_view message) {
            const std::size_t folder =
                std::min(journal->path.parent_path().string().size() + 1, message.size());
            run.addNote("unreadable_trace", subject + " is lost: " + std::string(message.substr(folder)));
        };
        try {
            if (std::optional<Trace> collected = readCollectorSpool(run, *journal)) {
                add(std::move(*collected));
            }
        } catch (const Error& error) {
            noteLoss("The collector's capture", error.what());
        }
        for (const Journal::TraceFile& file : journal->traces) {
            try {
                Trace trace = readChromeTrace(file.path);
                if (!journal->code.moments.empty()) {
                    trace.code = journal->code;
                }
                trace.heldTensors = journal->heldTensors;
                alignWithSteps(trace, run, *journal, file.firstStep);
                if (all && all->hasDeviceWork() && !trace.hasDeviceWork()) {
                    // Its steps would otherwise count as captured, and so as idle.
                    trace.covered.clear();
                    run.addNote(
                        "window_without_kernels",
                        "A window of the profiler has no GPU work, so its steps have no kernel figures.");
                }
                add(std::move(trace));
            } catch (const Error& error) {
                noteLoss("The profiler's window", error.what());
            }
        }
    }
    return all;
}

} // namespace stepscope
