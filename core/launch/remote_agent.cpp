#include "core/launch/remote_agent.h"

#include "core/base/error.h"
#include "core/base/secrets.h"
#include "core/base/shell_words.h"
#include "core/base/text.h"
#include "core/launch/child_process.h"
#include "core/launch/runtime.h"

#include <fmt/format.h>
#include <fstream>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace stepscope {
namespace {

constexpr std::size_t maxMessageBytes = std::size_t{1} << 26U;

// In braces, so that the shell has read all of it before any of it reads the connection.
constexpr const char* bootstrapScript = R"({{
cache=${{XDG_CACHE_HOME:-$HOME/.cache}}/stepscope/remote
agent=$cache/{version}
for python in python3 python python3.14 python3.13 python3.12 python3.11 python3.10 python3.9 {python} ""; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 9))' </dev/null 2>/dev/null && break
done
[ -n "$python" ] || {{ echo; echo '{{"error": "it has no Python 3.9 or later on PATH"}}'; exit; }}
echo
if [ ! -d "$agent" ]; then
    mkdir -p "$agent.$$" || exit
    echo '{{"upload": true}}'
    head -c {size} | tar -xzmf - --no-same-owner -C "$agent.$$" || exit
    mv -T "$agent.$$" "$agent" 2>/dev/null || rm -r "$agent.$$"
fi
exec "$python" -I -c 'import sys; sys.path.insert(0, sys.argv[1]); from stepscope.remote.agent import main; main()' "$agent/python"
}}
)";

struct AgentArchive {
    std::string version;
    std::string bytes;
};

AgentArchive packAgent(bool withCollector) {
    const std::filesystem::path collector = supportFolder() / "libstepscope-collector.so";
    const TemporaryFolder scratch;
    const std::filesystem::path archive = scratch.path() / "agent.tar.gz";
    // Without times and owners, equal files give equal bytes, and so one version.
    ChildCommand tar{.label = "tar",
                     .arguments = {"tar", "-chzf", archive, "--sort=name", "--mtime=@0", "--owner=0",
                                   "--group=0", "--exclude=__pycache__", "-C", supportFolder(),
                                   "python/stepscope"}};
    if (withCollector && std::filesystem::exists(collector)) {
        tar.arguments.push_back(collector.filename());
    }
    if (const ChildEnd end = runToEnd(tar, 60 * second); end.exitStatus != 0) {
        throw Error("The recorder cannot be packed for the host. " + exitResultOf(tar, end, {}).message);
    }
    std::string bytes = readFileStart(archive, maxMessageBytes);
    return {fmt::format("{:016x}", std::hash<std::string>{}(bytes)), std::move(bytes)};
}

/// An empty object for a line that is not ours, such as a greeting from a start-up file.
nlohmann::json parseReply(const std::string& line) {
    nlohmann::json reply = nlohmann::json::parse(line, nullptr, false);
    return reply.is_object() ? reply : nlohmann::json::object();
}

void appendReceived(const std::filesystem::path& folder, const std::string& name, std::string_view bytes) {
    if (name == "stdout" || name == "stderr") {
        appendAll(name == "stdout" ? STDOUT_FILENO : STDERR_FILENO, bytes);
    } else if (!name.starts_with('.') && !contains(name, "/") && name != ownerFileName) {
        std::ofstream file(folder / name, std::ios::binary | std::ios::app);
        if (!(file << bytes << std::flush)) {
            failOn(folder / name, "cannot be written: " + lastSystemError());
        }
    }
}

} // namespace

RemoteAgent::RemoteAgent(std::string host, const std::string& python, bool withCollector)
    : host_(std::move(host)) {
    const AgentArchive archive = packAgent(withCollector);
    connection_.send(
        fmt::format(bootstrapScript, fmt::arg("version", archive.version),
                    fmt::arg("python", python.starts_with("~/") ? "~/" + shellJoin({python.substr(2)})
                                                                : shellJoin({python})),
                    fmt::arg("size", archive.bytes.size())));
    for (nlohmann::json reply; !reply.contains("ready");) {
        reply = parseReply(awaitLine());
        if (reply.contains("upload")) {
            connection_.send(archive.bytes);
        }
    }
}

void RemoteAgent::start(const std::string& run, nlohmann::json command) {
    command["run"] = run;
    request(command);
    ownsCommand_ = true;
}

void RemoteAgent::attach(const std::string& run) {
    request({{"run", run}});
}

void RemoteAgent::request(const nlohmann::json& message) {
    connection_.send(message.dump() + "\n");
    for (nlohmann::json reply; !reply.contains("started");) {
        reply = parseReply(awaitLine());
        if (reply.contains("collector")) {
            collectorLoads_ = reply["collector"] == true;
        }
    }
}

bool RemoteAgent::receiveMore() {
    while (const auto signal = signals_.next()) {
        if (!ownsCommand_ || signal->number == SIGHUP) {
            return false;
        }
        const bool insists = signal->number == SIGTERM && ++terminations_ >= 2;
        connection_.send(fmt::format("{}\n", insists ? SIGKILL : signal->number));
    }
    const auto bytes = connection_.receive(second, signals_.descriptor());
    received_ += bytes.value_or("");
    return bytes && received_.size() < maxMessageBytes;
}

std::optional<std::string> RemoteAgent::nextLine() {
    while (!contains(received_, "\n")) {
        if (!receiveMore()) {
            return std::nullopt;
        }
    }
    std::string line = received_.substr(0, received_.find('\n'));
    received_.erase(0, line.size() + 1);
    return line;
}

std::string RemoteAgent::awaitLine() {
    const auto line = nextLine();
    if (!line) {
        throw Error("The connection to " + host_ + " ended before anything began. `ssh " +
                    shellJoin({host_}) + "` must work, and from the window it must ask for no password.");
    }
    if (const nlohmann::json reply = parseReply(*line); reply.contains("error")) {
        throw Error(host_ + ": " + maskSecrets(reply.value("error", "")) + ".");
    }
    return *line;
}

std::optional<ExitResult> RemoteAgent::follow(Recording& recording) {
    while (const auto line = nextLine()) {
        const nlohmann::json reply = parseReply(*line);
        if (reply.contains("exit")) {
            return ExitResult{.status =
                                  fromKey<RunStatus>(reply.value("status", "")).value_or(RunStatus::Failed),
                              .message = maskSecrets(reply.value("message", "")),
                              .exitStatus = reply.value("exit", 1)};
        }
        const auto size = reply.value("size", std::size_t{0});
        while (received_.size() < size) {
            if (!receiveMore()) {
                return std::nullopt;
            }
        }
        if (size > 0) {
            appendReceived(recording.journalFolder(), reply.value("file", "."),
                           std::string_view(received_).substr(0, size));
            received_.erase(0, size);
        }
    }
    return std::nullopt;
}

} // namespace stepscope
