#include "core/jobs/record_job.h"

#include "core/base/error.h"
#include "core/base/secrets.h"
#include "core/base/text.h"
#include "core/launch/runtime.h"

#include <algorithm>

namespace stepscope {
namespace {

constexpr const char* trialProgram = "import sys; sys.path.insert(0, sys.argv[1]); from "
                                     "stepscope.trial.containment import main; main()";

std::string anyPython(const std::vector<std::string>& command) {
    if (std::filesystem::path(command.front()).filename().string().starts_with("python")) {
        return command.front();
    }
    return std::filesystem::exists(runtimePython()) ? runtimePython().string() : "python3";
}

ChildCommand recordedCommand(const RecordRequest& request) {
    ChildCommand command{
        .label = "The script",
        .arguments = request.command,
        .environment = {{"PYTHONPATH", pythonPathWith(pythonPackageFolder() / "stepscope/_boot")},
                        {"STEPSCOPE_KERNELS", request.kernels}},
        .unsetEnvironment = {"STEPSCOPE_MAX_STEPS", "STEPSCOPE_APPLY", "STEPSCOPE_TRIAL"},
        .isUserCommand = true};
    if (request.omitsSource) {
        command.environment["STEPSCOPE_SOURCE"] = "off";
    }
    if (request.stepLimit) {
        command.environment["STEPSCOPE_MAX_STEPS"] = std::to_string(*request.stepLimit);
    }
    if (!request.applied.empty()) {
        command.environment["STEPSCOPE_APPLY"] = joined(request.applied, " ");
    }
    if (!request.trial.empty()) {
        command.environment["STEPSCOPE_TRIAL"] = request.trial;
        command.arguments.insert(command.arguments.begin(), {anyPython(request.command), "-I", "-c",
                                                             trialProgram, pythonPackageFolder()});
    }
    return command;
}

std::string whyNoSteps(const ProgressReader& journals, const ExitResult& outcome) {
    if (outcome.status == RunStatus::Cancelled) {
        return "The run was cancelled before its first optimizer step.";
    }
    if (outcome.status == RunStatus::Failed) {
        return "The command failed first. " + outcome.message;
    }
    if (journals.sawFact({FactKey::Version, "torch"})) {
        return "PyTorch was imported, but no torch.optim optimizer took a step.";
    }
    if (journals.sawFact({FactKey::Version, "python"})) {
        return "Python ran, but never imported torch.";
    }
    return "No Python process that imports torch loaded the recorder. It is loaded through PYTHONPATH, which "
           "`python -I`, `-E` and `-S` skip, and which sudo, ssh, containers and `PYTHONPATH=...` drop.";
}

/// Returns the reason, which the run then holds as a note.
std::string explainMissingSteps(Recording& recording, const ExitResult& outcome) {
    ProgressReader journals(recording.journalFolder());
    journals.poll();
    if (std::string recordersOwn = journals.note("no_steps"); !recordersOwn.empty()) {
        return recordersOwn;
    }
    const bool wereDeleted = !ownerOf(recording.journalFolder());
    std::string reason = wereDeleted ? "The steps are lost: " + recording.journalFolder().string() +
                                           " was deleted while the command ran. Keep the library out of "
                                           "folders that the command clears."
                                     : "No training step was seen. " + whyNoSteps(journals, outcome);
    recording.journal().note("no_steps", reason);
    return reason;
}

} // namespace

JobResult recordScript(const RecordRequest& request, const Destination& destination,
                       const std::filesystem::path& archive) {
    const ChildCommand command = recordedCommand(request);
    Recording recording(destination.path, destination.name, RunKind::Record,
                        maskedCommandLine(request.command), destination.shelter);
    if (request.stepLimit) {
        recording.journal().fact(FactKey::StepLimit, *request.stepLimit);
    }
    std::error_code gone;
    recording.journal().fact(FactKey::WorkingFolder,
                             maskSecrets(std::filesystem::current_path(gone).string()));
    Supervisor supervisor(recording);
    const ExitResult outcome = supervisor.runTraining(command, request.kernels);
    JobResult result{.outcome = outcome, .isSaved = false};
    if (!outcome.started) {
        supervisor.discard();
        result.problem = outcome.message;
        return result;
    }
    if (supervisor.progress().stepsDone == 0) {
        result.problem = explainMissingSteps(recording, outcome);
    }
    try {
        result.run = supervisor.finish(outcome, archive);
        result.isSaved = true;
    } catch (const Error& error) {
        // Not rethrown: a batch script would mistake our exit status for a failure of the training.
        result.problem = std::string("The command has ended, but its run is not saved. ") + error.what();
    }
    return result;
}

std::string defaultRecordName(const std::vector<std::string>& command) {
    const std::vector<std::string> words = maskSecrets(command);
    for (const std::string& word : words) {
        const bool isCode = word.find_first_of("\n;(=") != std::string::npos;
        if (!isCode && (word.ends_with(".py") || word.ends_with(".sh"))) {
            return std::filesystem::path(word).stem();
        }
    }
    const auto flag = std::ranges::find(words, "-m");
    const bool hasModule = flag != words.end() && std::next(flag) != words.end();
    const std::string name = std::filesystem::path(hasModule ? *std::next(flag) : words.at(0)).filename();
    return name.empty() ? "script" : name;
}

} // namespace stepscope
