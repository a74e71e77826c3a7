#include "app/cli/run_summary.h"

#include "core/base/shell_words.h"
#include "core/report/plain_text.h"
#include "core/report/text_layout.h"

namespace stepscope::cli {

void printRunSummary(Run run, const std::filesystem::path& savedAt) {
    const RunSet set = RunSet::of(analyse(std::move(run)));
    printText("\n" + plainText(buildDocument(set, summaryOutline)) + "\nSaved to " + savedAt.string() +
                  "\nFor all figures: " + shellJoin({"stepscope", "show", savedAt.string()}) + "\n",
              stderr);
}

} // namespace stepscope::cli
