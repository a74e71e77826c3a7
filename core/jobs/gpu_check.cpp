#include "core/jobs/gpu_check.h"

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/jobs/job.h"
#include "core/launch/kept_journals.h"
#include "core/launch/runtime.h"

#include <algorithm>
#include <cstdlib>

namespace stepscope {
namespace {

using CheckResults = std::vector<CheckResult>;

constexpr int markerSteps = 360;
constexpr int steadySteps = 32;
constexpr int finetuneSteps = 16;

// Small, but with the head size of real models, since that decides which attention kernel runs.
constexpr const char* smallSizes = R"("vocab_size": 2048, "hidden_size": 128, "num_hidden_layers": 2,
    "num_attention_heads": 2, "intermediate_size": 512, "d_ff": 512)";

struct CheckCancelled : Error {
    using Error::Error;
};

struct CheckPart {
    std::string name;
    std::function<CheckResults(const Library& evidence)> run;
};

Run finishedRun(const Job& job, const Library& evidence, const std::string& name) {
    JobResult result = runJob(job, evidence.destination({}, {}, name));
    if (result.outcome.status == RunStatus::Cancelled) {
        throw CheckCancelled("The check was cancelled.");
    }
    if (!result.isSaved || result.outcome.status != RunStatus::Complete) {
        throw Error("The training did not finish. " +
                    (result.isSaved ? result.outcome.message : result.problem));
    }
    return std::move(result.run);
}

Job workloadJob(const std::string& scenario, int steps, const std::string& kernels) {
    return {RecordRequest{.command = {requireRuntimePython(), pythonPackageFolder() / "gpu_workload.py",
                                      scenario, std::to_string(steps)},
                          .stepLimit = steps,
                          .kernels = kernels}};
}

CheckResults checkCollector(const Library& evidence) {
    const auto record = [&](const std::string& kernels) {
        return finishedRun(workloadJob("markers", markerSteps, kernels), evidence, "kernels-" + kernels);
    };
    // The order is off, on, on, off, so that drift from a warming GPU cancels out.
    std::vector<Run> bare{record("off")};
    const std::vector<Run> collected{record("cupti"), record("cupti")};
    bare.push_back(record("off"));
    const Run& run = collected.front();
    return {checkKernelsInSteps(run), checkGraphs(run),          checkNvmlAgainstKernels(run),
            checkHandover(run),       checkAgainstProfiler(run), checkOverhead(bare, collected)};
}

CheckPart steadyPart(const std::string& scenario, const std::string& kernels,
                     const std::vector<CheckResult (*)(const Run&)>& checks) {
    const std::string name = kernels == "window" ? scenario : scenario + "-" + kernels;
    return {name, [=](const Library& evidence) {
                const Run run = finishedRun(workloadJob(scenario, steadySteps, kernels), evidence, name);
                CheckResults results;
                for (const auto check : checks) {
                    results.push_back(check(run));
                    results.back().name += " (" + name + ")";
                }
                return results;
            }};
}

FinetuneSpec specOnGpu(const std::string& precision, const std::string& kernels) {
    return {.device = "cuda", .precision = precision, .kernels = kernels, .steps = finetuneSteps};
}

CheckPart precisionPart(const std::string& precision) {
    const std::string name = "finetune-" + precision;
    return {name, [=](const Library& evidence) -> CheckResults {
                const std::string title = "Fine-tune in " + precision;
                const CheckResult tooOld{title, std::nullopt, "It needs an Ampere GPU or newer."};
                const FinetuneSpec spec = specOnGpu(precision, "cupti");
                try {
                    const Run run = finishedRun({spec}, evidence, name);
                    const bool lacksTf32 =
                        precision == "tf32" && run.factNumber(FactKey::ComputeCapability).value_or(8) < 8;
                    return {lacksTf32 ? tooOld : checkFinetune(title, run, spec)};
                } catch (const Error& error) {
                    if (contains(error.what(), "Ampere")) {
                        return {tooOld};
                    }
                    throw;
                }
            }};
}

CheckPart familyPart(const std::string& modelType, const std::string& kernels) {
    const std::string name = "finetune-" + modelType;
    return {name, [=](const Library& evidence) {
                FinetuneSpec spec = specOnGpu("fp16", kernels);
                spec.model = evidence.folder() / (modelType + ".json");
                writeWholeFile(spec.model, R"({"model_type": ")" + modelType + "\", " + smallSizes + "}",
                               IfExists::Replace);
                return CheckResults{checkFinetune("Fine-tune of " + modelType + " with --kernels " + kernels,
                                                  finishedRun({spec}, evidence, name), spec)};
            }};
}

CheckResults checkEngines(const Library& evidence) {
    CheckResults results;
    std::map<std::string, Run> runs;
    for (const std::string engine : {"libtorch", "loop", "trainer"}) {
        FinetuneSpec spec = specOnGpu("fp32", "cupti");
        spec.engine = engine;
        runs[engine] = finishedRun({spec}, evidence, "engine-" + engine);
        results.push_back(checkFinetune("The " + engine + " engine", runs[engine], spec));
    }
    results.push_back(checkAgainstTrainer(runs["libtorch"], runs["trainer"]));
    return results;
}

std::vector<CheckPart> allCheckParts() {
    return {
        steadyPart("healthy", "window", {checkStepTime, checkBusyTime, checkKernelCounts, checkNoWarning}),
        steadyPart("runs-ahead", "window", {checkStepTime, checkBusyTime, checkKernelCounts, checkNoWarning}),
        steadyPart("side-stream", "window",
                   {checkStepTime, checkBusyTime, checkKernelCounts, checkNoWarning}),
        steadyPart("last-device", "window",
                   {checkStepTime, checkBusyTime, checkKernelCounts, checkOtherGpusUntouched}),
        steadyPart("graph-replay", "window", {checkStepTime, checkKernelCounts, checkNoWarning}),
        steadyPart("hidden-loader", "window", {checkStepTime, checkLoaderNotBlamed}),
        steadyPart("exposed-loader", "window",
                   {checkStepTime, checkBusyTime, checkKernelCounts, checkLoaderBlamed}),
        steadyPart("exposed-loader", "off", {checkStepTime, checkLoaderBlamed}),
        steadyPart("exposed-loader", "cupti",
                   {checkStepTime, checkBusyTime, checkKernelCounts, checkKernelsInSteps}),
        steadyPart("runs-ahead", "cupti-all",
                   {checkStepTime, checkBusyTime, checkKernelCounts, checkKernelsInSteps}),
        {"collector", checkCollector},
        precisionPart("fp32"),
        precisionPart("fp16"),
        precisionPart("bf16"),
        precisionPart("tf32"),
        familyPart("bert", "window"),
        familyPart("gpt2", "cupti-all"),
        familyPart("t5", "off"),
        familyPart("llama", "window"),
        {"engines", checkEngines}};
}

} // namespace

std::vector<std::string> gpuCheckParts() {
    std::vector<std::string> names;
    std::ranges::transform(allCheckParts(), std::back_inserter(names), &CheckPart::name);
    return names;
}

std::string gpuCheckObstacle(const DoctorReport& diagnosis) {
    if (diagnosis.torchSeesGpu) {
        return {};
    }
    const std::string problems = joined(diagnosis.problems, " ");
    return diagnosis.gpus.empty() ? std::string(trimmed("there is no NVIDIA GPU here. " + problems))
                                  : problems;
}

void runGpuCheck(const GpuCheckPlan& plan, const std::function<void(const CheckResult&)>& report) {
    if (!plan.journals.empty()) {
        setenv(keptJournalsVariable, plan.journals.c_str(), 1);
    }
    for (const CheckPart& part : allCheckParts()) {
        if (!plan.parts.empty() && std::ranges::count(plan.parts, part.name) == 0) {
            continue;
        }
        try {
            std::ranges::for_each(part.run(Library(plan.folder)), report);
        } catch (const CheckCancelled&) {
            throw;
        } catch (const Error& error) {
            // Time on a GPU is scarce, so the other parts still run after one fails.
            report({part.name, false, error.what()});
        }
    }
}

} // namespace stepscope
