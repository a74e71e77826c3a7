#include "app/cli/progress_line.h"

#include "core/journal/journal_writer.h"

#include <cstdio>
#include <cstdlib>
#include <unistd.h>

namespace stepscope::cli {
namespace {

constexpr Nanos loggedProgressInterval = 10 * second;

bool canRewriteLines() {
    const char* terminal = std::getenv("TERM");
    return isatty(STDERR_FILENO) == 1 && terminal != nullptr && std::string_view(terminal) != "dumb";
}

} // namespace

ProgressLine::ProgressLine() : onTerminal_(canRewriteLines()) {}

ProgressLine::~ProgressLine() {
    clear();
}

void ProgressLine::show(const Progress& progress) {
    if (onTerminal_) {
        // Wrapping is off for this line: a wrapped line could not be rewritten.
        std::fprintf(stderr, "\r\033[K\033[?7l%s\033[?7h", describe(progress).c_str());
        visible_ = true;
        return;
    }
    const Nanos now = monotonicNow();
    if (progress.stage != lastStage_ || now - lastPrinted_ >= loggedProgressInterval) {
        std::fprintf(stderr, "%s\n", describe(progress).c_str());
        lastStage_ = progress.stage;
        lastPrinted_ = now;
    }
}

void ProgressLine::clear() {
    if (visible_) {
        std::fputs("\r\033[K", stderr);
        visible_ = false;
    }
}

} // namespace stepscope::cli
