#include "app/cli/commands.h"
#include "core/base/shell_words.h"
#include "core/base/text.h"
#include "core/jobs/record_job.h"
#include "core/jobs/tune/tune_report.h"
#include "core/report/plain_text.h"
#include "core/report/text_layout.h"

#include <iostream>
#include <unistd.h>

namespace stepscope::cli {
namespace {

constexpr int interruptedStatus = 130;

struct TuneOptions {
    TuneRequest request;
    std::string allowed = "precision";
    bool json = false;
};

void tell(const std::string& line) {
    printText(wrapped(line.starts_with(' ') ? "  " : "", std::string(trimmed(line))), stderr);
}

TuneResult tuneOrAsk(TuneRequest& request) {
    try {
        return tune(request, Library::standard(), tell);
    } catch (const CannotContain& refusal) {
        std::string answer;
        if (isatty(STDIN_FILENO) != 0) {
            printText(refusal.what() + std::string(" Run them anyway? [y/N] "), stderr);
            std::getline(std::cin, answer);
        }
        if (!lowercase(answer).starts_with('y')) {
            throw Error(refusal.what() + std::string(" To allow that, add --uncontained."));
        }
    }
    request.mayBeUncontained = true;
    return tune(request, Library::standard(), tell);
}

/// Lines to copy are never wrapped.
std::string whatToDo(const TuneRequest& request, const TuneResult& result) {
    std::vector<std::string> report{"stepscope", "report"};
    std::ranges::transform(result.saved, std::back_inserter(report), &Destination::name);
    if (!result.best) {
        return "\nThe baseline is saved:\n  " + shellJoin({"stepscope", "show", report.back()}) + "\n";
    }
    return "\nIn your script\n  " + joined(result.linesToPaste, "\n  ") +
           "\n\nOr run the whole job unchanged\n  " + applyCommandLine(request.script, result.best->changes) +
           "\n\nBefore and after\n  " + shellJoin(report) + " -o tuned.pdf\n";
}

int runTune(TuneOptions options) {
    TuneRequest& request = options.request;
    if (request.script.command.empty()) {
        throw UsageError("Name the command to tune, as in: stepscope tune -- python train.py");
    }
    if (std::isnan(request.budgetSeconds) || request.budgetSeconds <= 0) {
        throw UsageError("--budget takes a number of seconds above 0.");
    }
    request.allowed = fromKey<Learning>(options.allowed).value_or(Learning::Precision);
    request.name = request.name.empty() ? defaultRecordName(request.script.command) : request.name;
    tell(trialNotice);
    const TuneResult result = tuneOrAsk(request);
    if (result.saved.empty()) {
        tell("Cancelled before the baseline had ended.");
    } else if (options.json) {
        printJson(tuneJson(request, result));
    } else {
        printText("\n" + plainText(tuneDocument(request, result)) + whatToDo(request, result));
    }
    return result.isCancelled ? interruptedStatus : Done;
}

} // namespace

Command tuneCommand() {
    const auto options = std::make_shared<TuneOptions>();
    TuneRequest& request = options->request;
    return {
        .name = "tune",
        .help = "Find and prove faster settings for your script, unchanged: tune -- python train.py",
        .options = {{"--budget", "Seconds to search for (600)", &request.budgetSeconds},
                    {.names = "--allow",
                     .help = "The most that learning may change (precision)",
                     .target = &options->allowed,
                     .choices = {"identical", "rounding", "precision", "draws"}},
                    {"--on", "Tune on HOST or in HOST:FOLDER, through your own ssh", &request.script.host},
                    {"--name", "The start of the saved runs' names", &request.name},
                    {"--uncontained", "Run trials even where nothing can contain their writes",
                     &request.mayBeUncontained},
                    {"--json", "Print JSON", &options->json},
                    {"COMMAND", "After --: the command that starts the training", &request.script.command}},
        .run = [options] { return runTune(*options); }};
}

} // namespace stepscope::cli
