#include "core/jobs/finetune_job.h"

#include "core/base/error.h"
#include "core/base/secrets.h"
#include "core/base/small_json.h"
#include "core/jobs/finetune/engine_command.h"
#include "core/jobs/finetune/preparation.h"
#include "core/jobs/finetune/spec_file.h"
#include "core/jobs/finetune/tuned_model.h"
#include "core/launch/runtime.h"
#include "core/sampler/machine.h"
#include "core/spec/presets.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

void journalRequests(const FinetuneSpec& spec, JournalWriter& journal) {
    const auto request = [&](SettingKey key, const Value& value) {
        journal.requested(key, value, infoOf(key).flag);
    };
    journal.fact(FactKey::PlannedSteps, spec.steps);
    journal.fact(FactKey::FinetuneSpec, maskSecrets(specToText(spec)));
    request(SettingKey::Device, spec.device);
    request(SettingKey::Precision, spec.precision);
    request(SettingKey::BatchSize, spec.batch);
    request(SettingKey::GradAccum, spec.gradAccum);
    request(SettingKey::GradCheckpointing, spec.gradCheckpointing);
    journal.requested(SettingKey::Optimizer, spec.optimizer == "sgd" ? "SGD" : "AdamW", "--optimizer");
    request(SettingKey::LoaderWorkers, spec.loaderWorkers);
    request(SettingKey::Compiled, spec.compile);
    request(SettingKey::WorldSize, spec.processes * spec.machines);
    request(SettingKey::Engine, spec.engine);
    journal.observed(SettingKey::Engine, spec.engine);
    if (spec.padding == "max") {
        request(SettingKey::PaddedLength, spec.sequenceLength);
    }
    if (spec.pinMemory) {
        request(SettingKey::PinMemory, true);
    }
    if (spec.threads > 0) {
        request(SettingKey::Threads, spec.threads);
    }
    if (!spec.attention.empty()) {
        journal.requested(SettingKey::Attention, spec.attention == "fused" ? "sdpa" : "eager", "--attention");
    }
}

bool trainsOnCpu(const FinetuneSpec& spec) {
    std::error_code ignored;
    const bool hasDriver =
        std::filesystem::exists("/dev/nvidiactl", ignored) || std::filesystem::exists("/dev/dxg", ignored);
    return spec.device == "cpu" || (spec.device == "auto" && !hasDriver);
}

bool lacksItsEngine(const FinetuneSpec& spec) {
    return spec.engine == "libtorch" && !siblingProgram("stepscope-worker");
}

std::string engineSubstitution() {
    return "This installation has no LibTorch worker, so the loop engine trains, on the PyTorch of " +
           runtimePython().string() + ".";
}

/// Thrown where the user cancels while the job is being prepared.
struct PreparationCancelled : std::exception {
    ExitResult outcome;

    explicit PreparationCancelled(ExitResult cancelled) : outcome(std::move(cancelled)) {}
};

ExitResult prepareAndTrain(const FinetuneSpec& spec, Recording& recording, Supervisor& supervisor) {
    const auto runStep = [&](const std::string& stage, const ChildCommand& command) {
        recording.journal().stage(stage);
        ExitResult outcome = supervisor.run(command);
        if (outcome.status == RunStatus::Cancelled) {
            throw PreparationCancelled(std::move(outcome));
        }
        return outcome.message;
    };
    try {
        if (const auto installer = runtimeInstaller()) {
            if (const std::string failure = runStep("Looking for PyTorch", *installer); !failure.empty()) {
                throw Error(failure);
            }
        }
        const PreparedJob job =
            prepareJob(spec, std::filesystem::absolute(recording.journalFolder()) / ".job", runStep);
        for (const std::string& note : job.notes) {
            recording.journal().note("finetune_data", note);
        }
        recording.journal().stage("Starting PyTorch");
        ExitResult outcome = supervisor.runTraining(engineCommand(job), spec.kernels);
        if (std::filesystem::exists(job.folder / "no_cuda.txt")) {
            recording.journal().note("no_cuda", readSmallFile(job.folder / "no_cuda.txt"));
        }
        if (outcome.status == RunStatus::Failed && std::filesystem::exists(job.folder / "error.txt")) {
            outcome.message = maskSecrets(readSmallFile(job.folder / "error.txt"));
        }
        if (outcome.status == RunStatus::Complete && !spec.saveTo.empty()) {
            completeTunedModel(job);
        }
        return outcome;
    } catch (const PreparationCancelled& cancelled) {
        return cancelled.outcome;
    }
}

} // namespace

FinetuneSpec withAbsolutePaths(FinetuneSpec spec) {
    const auto resolve = [](std::string& path) { path = std::filesystem::absolute(path).lexically_normal(); };
    std::error_code ignored;
    if (!presetConfig(spec.model) && std::filesystem::exists(spec.model, ignored)) {
        resolve(spec.model);
    }
    if (std::filesystem::exists(spec.data, ignored)) {
        resolve(spec.data);
    }
    if (!spec.saveTo.empty()) {
        resolve(spec.saveTo);
    }
    return spec;
}

JobResult runFinetune(const FinetuneSpec& requested, const Destination& destination,
                      const ProgressListener& listener) {
    validate(requested);
    FinetuneSpec spec = withAbsolutePaths(requested);
    locateModel(spec.model);
    checkDataExists(spec);
    const TunedModelFolder tunedModel(spec.saveTo);

    Recording recording(destination.path, destination.name, RunKind::Finetune, finetuneCommandLine(spec));
    if (lacksItsEngine(spec)) {
        spec.engine = "loop";
        recording.journal().note("finetune_engine", engineSubstitution());
    }
    journalRequests(spec, recording.journal());
    Supervisor supervisor(recording, listener);
    JobResult result;
    try {
        result.outcome = prepareAndTrain(spec, recording, supervisor);
    } catch (const std::exception& error) {
        if (supervisor.progress().stepsDone == 0) {
            supervisor.discard();
            throw;
        }
        result.outcome = {.status = RunStatus::Failed, .message = error.what(), .exitStatus = 1};
    }
    // Death by a signal does not mean that the request was bad, so that run is kept as evidence.
    const bool refused = result.outcome.status == RunStatus::Failed && result.outcome.exitStatus < 128;
    if (refused && supervisor.progress().stepsDone == 0 && !result.outcome.outOfMemory) {
        supervisor.discard();
        throw Error(result.outcome.message);
    }
    result.run = supervisor.finish(result.outcome);
    return result;
}

std::vector<std::string> finetuneWarnings(const FinetuneSpec& spec) {
    std::vector<std::string> warnings;
    if (lacksItsEngine(spec)) {
        warnings.push_back(engineSubstitution());
    }
    if (spec.data.empty() && spec.padding != "max") {
        warnings.emplace_back(
            "Generated samples all have --seq-len tokens, so --padding changes nothing without --data.");
    }
    if (spec.pinMemory) {
        warnings.emplace_back(
            "--pin-memory changes nothing: batches are always pinned for a GPU, and never for the CPU.");
    }
    if (!trainsOnCpu(spec)) {
        return warnings;
    }
    const Machine machine;
    if (spec.precision == "tf32") {
        warnings.emplace_back("tf32 exists only on NVIDIA GPUs. On the CPU this will run in fp32.");
    } else if (spec.precision != "fp32" &&
               machine.fastPrecisions().find(spec.precision) == std::string::npos) {
        warnings.push_back(fmt::format("This CPU has no {} instructions. PyTorch emulates them, which can be "
                                       "tens of times slower than fp32.",
                                       spec.precision));
    }
    if (static_cast<double>(spec.threads * spec.processes) > machine.usableCores()) {
        warnings.push_back(fmt::format("{} threads on {:g} usable cores will be slow.",
                                       spec.threads * spec.processes, machine.usableCores()));
    }
    return warnings;
}

std::string defaultFinetuneName(const FinetuneSpec& spec) {
    std::string model = spec.model;
    while (model.size() > 1 && model.back() == '/') {
        model.pop_back();
    }
    const std::filesystem::path path = model;
    model = path.extension() == ".json" ? path.stem() : path.filename();
    return (model.empty() || model.starts_with('.') ? "model" : model) + "-" + spec.precision;
}

std::string finetuneCommandLine(const FinetuneSpec& spec) {
    std::vector<std::string> words = toArguments(spec);
    words.insert(words.begin(), {"stepscope", "finetune"});
    return maskedCommandLine(words);
}

std::optional<FinetuneSpec> specOfRun(const Run& run) {
    const std::string text = run.factText(FactKey::FinetuneSpec);
    try {
        return text.empty() ? std::nullopt : std::optional(specFromText(text, run.info.name));
    } catch (const Error&) {
        // The run comes from a version with other options.
        return std::nullopt;
    }
}

} // namespace stepscope
