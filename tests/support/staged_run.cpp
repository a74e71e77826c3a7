#include "tests/support/staged_run.h"

#include "core/run/spans.h"
#include "core/trace/kernel_names.h"

#include <cmath>

namespace stepscope::test {
namespace {

constexpr Nanos stagedCompute = 40 * millisecond;
constexpr std::uint32_t stagedKinds = 4;

enum StagedName : std::uint32_t {
    FirstKernel = 1,
    FirstOperator = 5,
    Layer = 9,
    LaunchCall,
    Inputs,
    FirstPhase
};

struct StagedTracks {
    Track phases;
    Track operators;
    Track launches;
    Track stream;
};

void addStagedKernels(const StagedRun& staged, const Step& step, StagedTracks& tracks, Run& run) {
    const Nanos slot = stagedCompute / staged.kernelsPerStep;
    for (int kernel = 0; kernel < staged.kernelsPerStep; ++kernel) {
        const Nanos start = step.end() - stagedCompute + kernel * slot;
        const std::uint32_t kind = static_cast<std::uint32_t>(kernel) % stagedKinds;
        const std::int64_t correlation = std::ssize(tracks.launches.intervals) + 1;
        tracks.operators.intervals.push_back({start, slot / 2, 0, Layer, 0, step.index});
        tracks.operators.intervals.push_back(
            {start + slot / 50, slot / 4, 0, FirstOperator + kind, Inputs, step.index});
        tracks.launches.intervals.push_back(
            {start + slot / 25, slot / 50, correlation, LaunchCall, 0, step.index});
        tracks.stream.intervals.push_back(
            {start + slot / 10, slot * 9 / 10, correlation, FirstKernel + kind, 0, step.index});
    }
    const std::int64_t calls = staged.kernelsPerStep / static_cast<int>(stagedKinds);
    for (std::uint32_t kind = 0; kind < stagedKinds; ++kind) {
        run.kernelTotals.push_back({step.rank, step.index, kind, calls, calls * (slot * 9 / 10)});
    }
    run.gpuGaps.push_back({step.rank, step.rank, step.start, staged.dataWait, IdleCause::Data});
}

Step stagedStep(const StagedRun& staged, int rank, std::int32_t index, Track& phases) {
    Step step{.rank = rank, .index = index, .duration = staged.dataWait + stagedCompute};
    step.start = second + index * step.duration;
    step.role = index < 2 ? StepRole::Warmup : StepRole::Clean;
    step.samples = 32;
    step.memoryBytes = std::int64_t{4} << 30U;
    step.loss = 2 / std::sqrt(1.0 + index);
    Nanos start = step.start;
    for (const auto& [phase, time] : {std::pair{Phase::Data, staged.dataWait},
                                      {Phase::Forward, 10 * millisecond},
                                      {Phase::Backward, 25 * millisecond},
                                      {Phase::Optimizer, 5 * millisecond}}) {
        step.host[phase] = time;
        phases.intervals.push_back(
            {start, time, 0, FirstPhase + static_cast<std::uint32_t>(phase), 0, index});
        start += time;
    }
    if (index >= staged.steps - staged.capturedSteps) {
        step.role = StepRole::Profiled;
        step.gpu = StepGpu{.busy = stagedCompute * 9 / 10};
        step.gpu->idle[IdleCause::Data] = staged.dataWait;
        step.gpu->idle[IdleCause::Launch] = stagedCompute / 10;
    }
    return step;
}

void addStagedRank(const StagedRun& staged, int rank, Capture& capture) {
    Run& run = capture.run;
    run.devices.push_back({"cuda", "NVIDIA A100-SXM4-40GB", "GPU-" + std::to_string(rank), rank,
                           std::int64_t{40} << 30U, true});
    StagedTracks tracks{{TrackKind::Phases, rank, {}, "Phases"},
                        {TrackKind::Operators, rank, {}, "Thread 1"},
                        {TrackKind::Launches, rank, {}, "Thread 1"},
                        {TrackKind::GpuStream, rank, rank, "Stream 7"}};
    for (std::int32_t index = 0; index < staged.steps; ++index) {
        const Step& step = run.steps.emplace_back(stagedStep(staged, rank, index, tracks.phases));
        if (step.gpu) {
            addStagedKernels(staged, step, tracks, run);
        }
        run.gpuSamples.push_back(
            {.time = step.end() - 1, .device = rank, .utilisationPercent = 36.0 + rank, .powerWatts = 200.0});
    }
    if (const SpanSet busy = spansOf(tracks.stream.intervals); !busy.empty()) {
        const Span window{run.steps.back().end() - staged.capturedSteps * run.steps.back().duration,
                          run.steps.back().end()};
        run.gpuActivity.push_back({rank, rank, window.start, window.end, totalLength(busy),
                                   coverageOf(busy, window, window.length() / 4000)});
    }
    for (Track* track : {&tracks.phases, &tracks.operators, &tracks.launches, &tracks.stream}) {
        if (!track->intervals.empty()) {
            capture.timeline.tracks.push_back(std::move(*track));
        }
    }
}

} // namespace

Capture StagedRun::capture() const {
    Capture result;
    Run& run = result.run;
    run.info = {.name = name,
                .kind = RunKind::Record,
                .source = "python train.py",
                .startedUnix = 1'700'000'000 * second,
                .ranks = ranks};
    run.settings["device"].observed = "cuda:0";
    run.settings["precision"] = {precision, precision, "--precision"};
    run.settings["batch_size"].observed = std::int64_t{32};
    run.settings["loader_workers"].observed = std::int64_t{dataWait > 10 * millisecond ? 0 : 4};
    run.facts["version.torch"] = "2.4.0";

    std::vector<std::string>& names = result.timeline.names;
    names.insert(
        names.end(),
        {precision == "fp32" ? "ampere_sgemm_128x64_nn" : "ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_nn",
         "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>>(int)",
         "void softmax_warp_forward<float, float, float, 7, false>(float*)",
         "void at::native::multi_tensor_apply_kernel<FusedAdamMathFunctor<float, 4>>(float)", "aten::mm",
         "aten::add", "aten::_softmax", "aten::_fused_adamw_", "layer", "cudaLaunchKernel", "fp32[32,768]"});
    for (const Phase phase : allOf<Phase>()) {
        names.emplace_back(keyOf(phase));
    }
    for (std::uint32_t kind = 0; capturedSteps > 0 && kind < stagedKinds; ++kind) {
        run.kernels.push_back(classifyKernel(names[FirstKernel + kind]));
    }
    for (int rank = 0; rank < ranks; ++rank) {
        addStagedRank(*this, rank, result);
    }
    return result;
}

} // namespace stepscope::test
