#include "tests/support/traced_run.h"

#include "core/trace/capture_builder.h"

namespace stepscope::test {
namespace {

Trace traceOfRank(int rank, bool stalls) {
    Trace trace;
    trace.rank = rank;
    trace.listedDevices[rank] = {.kind = "cuda", .name = "NVIDIA A100-SXM4-40GB"};
    std::int64_t correlation = 0;
    const auto onHost = [&](TrackKind kind, const std::string& name, Nanos start, Nanos duration) {
        trace.track(kind, {}, "Thread 1")
            .intervals.push_back(
                {start, duration, kind == TrackKind::Launches ? correlation : 0, trace.names.intern(name)});
    };
    const auto launch = [&](const std::string& kernel, Nanos start, Nanos duration) {
        ++correlation;
        onHost(TrackKind::Launches, "cudaLaunchKernel", start, 5 * microsecond);
        trace.track(TrackKind::GpuStream, rank, "Stream 7")
            .intervals.push_back({start, duration, correlation, trace.names.intern(kernel)});
    };
    for (int step = 0; step < 3; ++step) {
        const auto at = [step](Nanos milliseconds) {
            return (100 * Nanos{step} + milliseconds) * millisecond;
        };
        onHost(TrackKind::Annotations, "ProfilerStep#" + std::to_string(step), at(0), 100 * millisecond);
        onHost(TrackKind::Annotations, "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", at(0),
               30 * millisecond);
        onHost(TrackKind::Operators, "aten::linear", at(30), 30 * millisecond);
        launch("ampere_sgemm_128x64_nn", at(30), (stalls ? 1 : 30) * millisecond);
        onHost(TrackKind::Annotations, "Optimizer.zero_grad#SGD.zero_grad", at(60), 10 * millisecond);
        for (Nanos start = at(60); start < at(70); start += 200 * microsecond) {
            onHost(TrackKind::Operators, "aten::zero_", start, 150 * microsecond);
            launch("void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>>(int)",
                   start, 10 * microsecond);
        }
        onHost(TrackKind::Operators, "autograd::engine::evaluate_function: AddmmBackward0", at(70),
               30 * millisecond);
        launch("ampere_sgemm_128x64_nt", at(70), 30 * millisecond);
    }
    trace.sort();
    return trace;
}

} // namespace

Capture TracedRun::capture() const {
    std::vector<Trace> traces;
    traces.reserve(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) {
        traces.push_back(traceOfRank(rank, rank == stalledRank));
    }
    Capture result = captureOfTraces(std::move(traces));
    result.run.info.name = name;
    return result;
}

} // namespace stepscope::test
