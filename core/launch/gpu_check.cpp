#include "core/launch/gpu_check.h"

#include "core/launch/finetune_job.h"
#include "core/launch/record_job.h"
#include "core/launch/runtime.h"
#include "core/run/error.h"
#include "core/run/text.h"

#include <algorithm>

namespace stepscope {
namespace {

Destination evidenceNamed(const GpuCheckPlan& plan, const std::string& name) {
    return Library(plan.folder).destination({}, {}, name);
}

Run recordWorkload(const GpuCheckPlan& plan, const std::string& kernels) {
    const RecordRequest request{.command = {requireRuntimePython(), pythonPackageFolder() / "gpu_workload.py",
                                            plan.device, std::to_string(plan.width),
                                            std::to_string(plan.steps)},
                                .stepLimit = plan.steps,
                                .kernels = kernels};
    RecordResult result = recordScript(request, evidenceNamed(plan, "kernels-" + kernels));
    if (!result.run || result.run->info.status != RunStatus::Complete) {
        throw Error("The check's training with --kernels " + kernels + " did not finish. " +
                    (result.run ? result.run->info.statusMessage : result.problem));
    }
    return std::move(*result.run);
}

/// Through the built-in fine-tune, so that the worker's handover is tried too.
CheckResult checkPrecision(const GpuCheckPlan& plan, const std::string& precision) {
    const std::string name = "Fine-tune in " + precision;
    FinetuneSpec spec;
    spec.model = "distilbert-tiny";
    spec.device = plan.device;
    spec.precision = precision;
    spec.steps = 16;
    spec.kernels = "cupti";
    FinetuneResult result;
    try {
        result = runFinetune(spec, evidenceNamed(plan, "finetune-" + precision));
    } catch (const Error& error) {
        return {name, contains(error.what(), "Ampere") ? std::nullopt : std::optional(false), error.what()};
    }
    if (result.outcome.status == RunStatus::Cancelled) {
        throw Error(result.outcome.message);
    }
    const Run& run = result.run;
    const auto captured =
        std::ranges::count_if(run.steps, [](const Step& step) { return step.gpu.has_value(); });
    return {name, run.observedText("precision") == precision && captured == spec.steps,
            "It ran in " + run.observedText("precision") + " on " + run.observedText("device") +
                ", with kernels in " + std::to_string(captured) + " of " + std::to_string(spec.steps) +
                " steps."};
}

} // namespace

std::string gpuCheckObstacle(const Diagnosis& diagnosis) {
    if (diagnosis.torchSeesGpu) {
        return {};
    }
    const std::string problems = joined(diagnosis.problems, " ");
    return diagnosis.gpus.empty() ? std::string(trimmed("there is no NVIDIA GPU here. " + problems))
                                  : problems;
}

void runGpuCheck(const GpuCheckPlan& plan, const std::function<void(const CheckResult&)>& report) {
    std::vector<Run> bare{recordWorkload(plan, "off")};
    std::vector<Run> collected{recordWorkload(plan, "cupti")};
    for (const auto check :
         {checkKernelsInSteps, checkGraphs, checkNvmlAgainstKernels, checkHandover, checkAgainstProfiler}) {
        report(check(collected.front()));
    }
    // In the other order, so that a GPU that warms up favours neither.
    collected.push_back(recordWorkload(plan, "cupti"));
    bare.push_back(recordWorkload(plan, "off"));
    report(checkOverhead(bare, collected));

    report(checkPrecision(plan, "fp32"));
    report(checkPrecision(plan, "fp16"));
    const CheckResult bf16 = checkPrecision(plan, "bf16");
    report(bf16);
    report(bf16.passed.has_value()
               ? checkPrecision(plan, "tf32")
               : CheckResult{"Fine-tune in tf32", std::nullopt, "It needs an Ampere GPU or newer."});
}

} // namespace stepscope
