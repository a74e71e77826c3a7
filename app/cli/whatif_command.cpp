#include "app/cli/commands.h"
#include "core/analysis/replay/changes.h"
#include "core/library/open_run.h"
#include "core/report/plain_text.h"
#include "core/report/predictions.h"
#include "core/report/text_layout.h"

namespace stepscope::cli {
namespace {

struct WhatIfOptions {
    std::string run;
    std::vector<std::string> changes;
    bool json = false;
};

int runWhatIf(const WhatIfOptions& options) {
    const Edit edit = editOf(options.changes);
    const Analysis analysis = analyse(openRun(Library::standard(), options.run));
    const Prediction prediction = predict(analysis.baseline(), edit);
    if (options.json) {
        printJson(whatIfJson(analysis, prediction));
    } else if (options.changes.empty()) {
        printText(plainText({{"",
                              {Paragraph{{{describeReplay(*analysis.fitted) +
                                           " Name a change with --change KEY=VALUE."}}}}}}));
    } else {
        printText(plainText({{"", whatIfBlocks(analysis, prediction)}}));
    }
    return Done;
}

} // namespace

Command whatIfCommand() {
    const auto options = std::make_shared<WhatIfOptions>();
    return {"whatif",
            "Predict the step time after a change, by replaying the step",
            {{"RUN", "A run's name or file, or anything that import reads", &options->run, true},
             {"--change",
              "KEY=VALUE, such as loader_workers=4, precision=bf16, gpu=H100 or data=0; repeat it to combine",
              &options->changes},
             {"--json", "Print JSON", &options->json}},
            [options] { return runWhatIf(*options); }};
}

} // namespace stepscope::cli
