#pragma once

#include <map>
#include <string>
#include <vector>

namespace stepscope {

/// A program to start. No shell is involved.
struct ChildCommand {
    std::string label;                  ///< The subject of messages about it: "The worker".
    std::vector<std::string> arguments; ///< The first is the program, looked up in PATH if it has no slash.
    std::map<std::string, std::string> environment; ///< Set on top of ours.
    std::vector<std::string> unsetEnvironment;
    /// The user's own command keeps our standard streams, and may take its time over Ctrl-C. Any other
    /// child reads nothing, has its output captured, and is killed if it lingers after a cancel.
    bool isUserCommand = false;
};

} // namespace stepscope
