#include "core/jobs/node_group.h"

#include "core/base/error.h"
#include "core/jobs/record_job.h"
#include "core/library/open_run.h"

#include <fmt/format.h>
#include <sys/stat.h>

namespace stepscope {
namespace {

std::int64_t countIn(const char* text) {
    return text != nullptr ? std::strtoll(text, nullptr, 10) : 0;
}

/// torchrun's, Accelerate's or DeepSpeed's flag. An elastic "2:4" counts as 4.
std::int64_t nodesAskedFor(const std::vector<std::string>& command) {
    for (std::size_t index = 0; index < command.size(); ++index) {
        const std::size_t equals = command[index].find('=');
        const std::string flag = command[index].substr(0, equals);
        if (flag == "--nnodes" || flag == "--num_machines" || flag == "--num-machines" ||
            flag == "--num_nodes") {
            const std::string value = equals != std::string::npos  ? command[index].substr(equals + 1)
                                      : index + 1 < command.size() ? command[index + 1]
                                                                   : "";
            return countIn(value.substr(value.find(':') + 1).c_str());
        }
    }
    return 0;
}

/// Making a folder is atomic on every file system, and no cache can give a stale answer to it.
bool takeTicket(const std::filesystem::path& group, std::string_view kind, std::int64_t number) {
    if (::mkdir((group / fmt::format(".{}-{}", kind, number)).c_str(), 0777) == 0) {
        return true;
    }
    if (errno != EEXIST) {
        failOn(group, "cannot be written: " + lastSystemError());
    }
    return false;
}

/// This member's file, in the first folder that has room. A full one was left by a job that was killed.
std::filesystem::path joinGroup(const std::filesystem::path& stem, const NodeGroup& group) {
    for (int attempt = 1;; ++attempt) {
        const std::filesystem::path folder = fmt::format("{}.nodes-{}-{}", stem.string(), group.id, attempt);
        std::error_code ignored; // The ticket reports the same fault.
        std::filesystem::create_directories(folder, ignored);
        for (std::int64_t member = 0; member < group.size; ++member) {
            if (takeTicket(folder, "joined", member)) {
                return folder / fmt::format("node-{}.stepscope", member);
            }
        }
    }
}

/// Returns whether all who joined have now left.
bool leaveGroup(const std::filesystem::path& folder) {
    std::int64_t left = 0;
    while (!takeTicket(folder, "left", left)) {
        ++left;
    }
    return takeTicket(folder, "joined", left + 1);
}

} // namespace

std::optional<NodeGroup> nodeGroupOf(const std::vector<std::string>& command) {
    const auto number = [](const char* variable) { return countIn(std::getenv(variable)); };
    if (std::getenv("TORCHELASTIC_RUN_ID") != nullptr && number("WORLD_SIZE") > 1) {
        return NodeGroup{std::to_string(number("MASTER_PORT")), number("WORLD_SIZE")};
    }
    if (number("SLURM_STEP_NUM_TASKS") > 1) {
        return NodeGroup{fmt::format("{}.{}", number("SLURM_JOB_ID"), number("SLURM_STEP_ID")),
                         number("SLURM_STEP_NUM_TASKS")};
    }
    const std::int64_t nodes = nodesAskedFor(command);
    return nodes > 1 ? std::optional(NodeGroup{std::to_string(number("SLURM_JOB_ID")), nodes}) : std::nullopt;
}

NodeResult recordAsNode(const RecordRequest& request, const NodeGroup& group, const Library& library,
                        const std::string& name, const std::filesystem::path& output) {
    const std::string defaultName = defaultRecordName(request.command);
    const Destination wanted = library.destination(name, output, defaultName);
    // A default name's number can differ between members, so the folder's name has none.
    const std::string title = name.empty() && output.empty() ? defaultName : wanted.name;
    const std::filesystem::path part =
        joinGroup(std::filesystem::absolute(wanted.path).parent_path() /
                      (title == defaultName ? title : wanted.path.stem().string()),
                  group);
    const std::filesystem::path folder = part.parent_path();
    const std::filesystem::path archive = std::filesystem::path(part).replace_extension(".zip");

    NodeResult result{recordScript(request, {title, part, wanted.shelter}, archive)};
    JobResult& job = result.job;
    if (!job.isSaved && job.outcome.started) {
        return result;
    }
    const auto save = [&](const std::filesystem::path& source) {
        result.runFile = importRun(library, source, name, output).path;
        job.run = openRun(library, result.runFile);
        std::filesystem::remove_all(source);
    };
    try {
        // Hidden from import, but kept until the whole run is safe.
        if (job.isSaved) {
            std::filesystem::rename(part, folder / ("." + part.filename().string()));
        }
        // srun also starts tasks that have nothing to do with each other.
        if (!job.run.steps.empty() &&
            job.run.observedNumber(SettingKey::WorldSize).value_or(1) <= job.run.info.ranks) {
            save(archive);
        }
        const bool isLast = leaveGroup(folder);
        if (isLast && filesIn(folder, 0).empty()) {
            std::filesystem::remove_all(folder);
        } else if (isLast) {
            save(folder);
        } else if (result.runFile.empty() && job.isSaved) {
            job.problem =
                fmt::format("This node's part is in {}. The last node to end saves the run; if a node was "
                            "killed, import that folder.",
                            folder.string());
        }
    } catch (const std::runtime_error& error) {
        // Not rethrown: a batch script would mistake our exit status for a failure of the training.
        job.problem = fmt::format("The run is not saved: {} Its parts are in {}, which import reads.",
                                  error.what(), folder.string());
    }
    job.isSaved = !result.runFile.empty();
    return result;
}

} // namespace stepscope
