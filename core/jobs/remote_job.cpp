#include "core/jobs/remote_job.h"

#include "core/base/error.h"
#include "core/base/secrets.h"
#include "core/base/shell_words.h"
#include "core/launch/remote_agent.h"
#include "core/library/open_run.h"
#include "core/store/run_file.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <random>

namespace stepscope {
namespace {

struct RemotePlace {
    std::string host;
    std::string folder;
};

/// As scp reads it: an IPv6 address is in brackets.
RemotePlace parseRemotePlace(const std::string& text) {
    const std::size_t bracket = text.find('[') < text.find(':') ? text.find(']') : 0;
    const std::size_t colon = text.find(':', bracket);
    RemotePlace place{text.substr(0, colon), colon == std::string::npos ? "" : text.substr(colon + 1)};
    std::erase_if(place.host, [](char letter) { return letter == '[' || letter == ']'; });
    // Before version 9.6, ssh pastes the name unquoted into a ProxyCommand.
    const auto isPlain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               std::string_view("._-@:%+").find(static_cast<char>(letter)) != std::string_view::npos;
    };
    if (place.host.empty() || place.host.starts_with('-') || !std::ranges::all_of(place.host, isPlain)) {
        throw UsageError(
            "'" + text +
            "' is not a host. Write HOST, USER@HOST or HOST:FOLDER; ports and keys go in ~/.ssh/config.");
    }
    return place;
}

JobResult followAndFinish(RemoteAgent& agent, Recording& recording, const std::string& host,
                          const std::filesystem::path& runFile) {
    const std::optional<ExitResult> outcome = agent.follow(recording);
    JobResult result{
        .outcome = outcome.value_or(ExitResult{
            .status = RunStatus::Interrupted,
            .message = fmt::format(
                "The connection to {} ended, and the training there goes on. For the rest, run: {}", host,
                shellJoin({"stepscope", "fetch", runFile})),
            .exitStatus = 1})};
    result.run = recording.finish(result.outcome.status, result.outcome.message);
    result.isStillRemote = !outcome;
    const auto reason = std::ranges::find(result.run.notes, "no_steps", &Note::code);
    result.problem = !outcome ? result.outcome.message : reason != result.run.notes.end() ? reason->text : "";
    return result;
}

} // namespace

JobResult recordOnHost(const RecordRequest& request, const Destination& destination) {
    const RemotePlace place = parseRemotePlace(request.host);
    std::random_device random;
    const std::string remoteRun = fmt::format("{:08x}{:08x}", random(), random());
    Recording recording(destination.path, destination.name, RunKind::Record,
                        maskedCommandLine(request.command));
    recording.journal().fact(FactKey::RemoteHost, request.host);
    recording.journal().fact(FactKey::RemoteRun, remoteRun);
    recording.journal().stage("Connecting to " + place.host);
    std::optional<RemoteAgent> agent;
    try {
        const std::string& program = request.command.front();
        const bool isPython = std::filesystem::path(program).filename().string().starts_with("python");
        agent.emplace(place.host, isPython ? program : "", request.kernels.starts_with("cupti"));
        agent->start(remoteRun, {{"command", request.command},
                                 {"folder", place.folder},
                                 {"steps", request.stepLimit.value_or(0)},
                                 {"kernels", request.kernels},
                                 {"omits_source", request.omitsSource},
                                 {"applied", request.applied},
                                 {"trial", request.trial}});
    } catch (const std::exception&) {
        recording.discard();
        throw;
    }
    recording.journal().stage("Starting on " + place.host);
    if (agent->collectorLoads() == true) {
        recording.journal().fact(FactKey::Collector, request.kernels);
    } else if (agent->collectorLoads()) {
        recording.journal().note("collector_absent",
                                 "The CUPTI collector did not run: this build of it does not load on " +
                                     place.host + ", or another tool holds its place.");
    }
    JobResult result = followAndFinish(*agent, recording, place.host, recording.runFile());
    if (!result.isStillRemote) {
        agent->release();
    }
    return result;
}

JobResult fetchFromHost(const std::filesystem::path& runFile) {
    const Run partial = openRun(Library::standard(), runFile);
    const std::string host = partial.factText(FactKey::RemoteHost);
    if (host.empty()) {
        failOn(runFile, "was not recorded with --on, so there is nothing to fetch");
    }
    if (partial.info.status != RunStatus::Interrupted) {
        failOn(runFile,
               partial.info.status == RunStatus::Running ? "is still being followed" : "is whole already");
    }
    const RemotePlace place = parseRemotePlace(host);
    RemoteAgent agent(place.host, "", false);
    agent.attach(partial.factText(FactKey::RemoteRun));
    const TemporaryFolder scratch;
    Recording recording(scratch.path() / runFile.filename(), partial.info.name, partial.info.kind,
                        partial.info.source);
    for (const FactName name : {FactKey::RemoteHost, FactKey::RemoteRun, FactKey::Collector}) {
        if (const std::string text = partial.factText(name); !text.empty()) {
            recording.journal().fact(name, text);
        }
    }
    JobResult result = followAndFinish(agent, recording, place.host, runFile);
    if (!result.isStillRemote || result.run.steps.size() > partial.steps.size()) {
        writeRunFile(runFile, readCapture(recording.runFile()), IfExists::Replace,
                     readRunHeader(runFile).labels);
    }
    if (!result.isStillRemote) {
        agent.release();
    }
    return result;
}

} // namespace stepscope
