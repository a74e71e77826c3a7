#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

// Commands describe their options as data, so that only main.cpp includes CLI11, which is slow to compile.
namespace stepscope::cli {

enum ExitStatus { Done = 0, Failed = 1, WrongUsage = 2, GateTripped = 3 };

struct Option {
    std::string names; ///< "-o,--output", or "RUN" for a positional one.
    std::string help;
    std::variant<bool*, std::int64_t*, double*, std::string*, std::vector<std::string>*> target;
    bool required = false;
    std::vector<std::string> choices;
};

struct Command {
    std::string name;
    std::string help;
    std::vector<Option> options; ///< Their targets live in state that `run` owns.
    std::function<int()> run;    ///< Returns the exit status. May throw Error or UsageError.
};

Command openCommand();
Command finetuneCommand();
Command recordCommand();
Command fetchCommand();
Command importCommand();
Command listCommand();
Command showCommand();
Command compareCommand();
Command reportCommand();
Command exportCommand();
Command sweepCommand();
Command estimateCommand();
Command whatIfCommand();
Command tuneCommand();
Command doctorCommand();

} // namespace stepscope::cli
