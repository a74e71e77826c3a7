#include "app/cli/commands.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/resources.h"
#include "core/base/suggestion.h"
#include "core/base/text.h"
#include "core/report/text_layout.h"

#include <CLI/CLI.hpp>

#include <csignal>

namespace stepscope::cli {
namespace {

using Words = std::vector<std::string>;

void addOption(CLI::App& parser, const Option& option) {
    CLI::Option* added = std::visit(
        [&]<typename Type>(Type* target) {
            if constexpr (std::is_same_v<Type, bool>) {
                return parser.add_flag(option.names, *target, option.help);
            } else if constexpr (std::is_same_v<Type, Words>) {
                return parser.add_option(option.names, *target, option.help)
                    ->allow_extra_args(!option.names.starts_with('-'));
            } else {
                return parser.add_option(option.names, *target, option.help)
                    ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
            }
        },
        option.target);
    added->required(option.required);
    if (!option.choices.empty()) {
        added->check(CLI::IsMember(option.choices));
    }
}

const Command& findCommand(const std::vector<Command>& commands, const std::string& name) {
    Words names;
    for (const Command& command : commands) {
        if (command.name == name) {
            return command;
        }
        names.push_back(command.name);
    }
    const std::string suggestion = didYouMean(name, names);
    throw UsageError("There is no " + std::string(name.starts_with('-') ? "option " : "command ") + name +
                     "." + (suggestion.empty() ? " The commands are " + listed(names) + "." : suggestion));
}

/// Runs before CLI11, which would report a misspelt required flag as a missing one.
void refuseUnknownFlags(const Command& command, const Words& words) {
    Words flags{"--help"};
    for (const Option& option : command.options) {
        for (const std::string_view name : splitAt(option.names, ',')) {
            flags.emplace_back(name);
        }
    }
    for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
        const std::string flag = word->substr(0, word->find('='));
        if (flag.starts_with("--") && std::ranges::count(flags, flag) == 0) {
            throw UsageError(command.name + " has no option " + flag + "." + didYouMean(flag, flags) +
                             (command.name == "record" || command.name == "tune"
                                  ? " The script's own flags go after --."
                                  : ""));
        }
    }
}

/// A recorded command reaches its program word for word, which CLI11 does not promise: it drops empty words
/// and splits bracketed ones.
void takeVerbatimCommand(const Command& command, Words& words) {
    const auto option = std::ranges::find(command.options, "COMMAND", &Option::names);
    const auto dashes = std::ranges::find(words, "--");
    if (option != command.options.end() && dashes != words.end()) {
        std::get<Words*>(option->target)->assign(dashes + 1, words.end());
        words.erase(dashes, words.end());
    }
}

std::string overview(const std::vector<Command>& commands) {
    std::vector<TextRow> rows;
    rows.reserve(commands.size());
    for (const Command& command : commands) {
        rows.push_back({command.name, command.help});
    }
    return "Stepscope says why a training run is slow, whether its speed is normal, and why two runs "
           "differ.\n\n"
           "Usage: stepscope [COMMAND] [OPTIONS]\n\n" +
           tabulated(rows, "ll") +
           "\nWith no command it opens the window. stepscope COMMAND --help lists a command's options.\n";
}

int runCommand(const Command& command, Words words) {
    takeVerbatimCommand(command, words);
    refuseUnknownFlags(command, words);
    CLI::App parser(command.help, "stepscope " + command.name);
    for (const Option& option : command.options) {
        addOption(parser, option);
    }
    try {
        std::ranges::reverse(words);
        parser.parse(words);
    } catch (const CLI::CallForHelp&) {
        printText(parser.help());
        return Done;
    } catch (const CLI::ParseError& error) {
        throw UsageError(std::string(error.what()) + ". See stepscope " + command.name + " --help.");
    }
    return command.run();
}

int dispatch(const Words& words) {
    const std::vector<Command> commands{
        openCommand(),  finetuneCommand(), recordCommand(),  fetchCommand(),  importCommand(),
        listCommand(),  showCommand(),     compareCommand(), reportCommand(), exportCommand(),
        sweepCommand(), estimateCommand(), whatIfCommand(),  tuneCommand(),   doctorCommand()};
    if (words.empty()) {
        return runCommand(findCommand(commands, "open"), {});
    }
    if (words[0] == "--version") {
        printText("Stepscope " + std::string(productVersion()) + "\n");
        return Done;
    }
    if (words[0] == "help" && words.size() > 1) {
        return runCommand(findCommand(commands, words[1]), {"--help"});
    }
    if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
        printText(overview(commands));
        return Done;
    }
    return runCommand(findCommand(commands, words[0]), {words.begin() + 1, words.end()});
}

int fail(const std::string& message, int status) {
    printText("stepscope: " + message + "\n", stderr);
    return status;
}

} // namespace
} // namespace stepscope::cli

int main(int count, char** arguments) {
    using namespace stepscope;
    // With SIGXFSZ handled, a write past the file size limit returns an error instead of killing us.
    // SIG_IGN would do that too, but a recorded script would inherit it.
    std::signal(SIGXFSZ, [](int) {});
    try {
        const int status = cli::dispatch({arguments + 1, arguments + count});
        const bool written = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
        return written ? status
                       : cli::fail("cannot write to standard output: " + lastSystemError(), cli::Failed);
    } catch (const UsageError& error) {
        return cli::fail(error.what(), cli::WrongUsage);
    } catch (const std::bad_alloc&) {
        return cli::fail("out of memory", cli::Failed);
    } catch (const std::exception& error) {
        return cli::fail(error.what(), cli::Failed);
    }
}
