#pragma once

#include "core/jobs/job.h"

// A job on several nodes has a recorder on each. They keep their parts in one shared folder, and the last to
// end makes the run of them. None waits for another, so a folder that is not shared gives a run on each node.
namespace stepscope {

struct NodeGroup {
    std::string id; ///< The same in each member, and fit for a file's name.
    std::int64_t size = 0;
};

/// From what srun or torchrun told this process, or from the command's own count of nodes.
std::optional<NodeGroup> nodeGroupOf(const std::vector<std::string>& command);

struct NodeResult {
    JobResult job; ///< Of the whole run, where this member saved it.
    std::filesystem::path runFile;
};

/// `name` and `output` are as for Library::destination.
NodeResult recordAsNode(const RecordRequest& request, const NodeGroup& group, const Library& library,
                        const std::string& name, const std::filesystem::path& output);

} // namespace stepscope
