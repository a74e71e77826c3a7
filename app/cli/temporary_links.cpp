#include "app/cli/commands.h"
namespace stepscope::cli {
__attribute__((weak)) Command openCommand() {
    return {"open", "Not built yet", {}, [] { return 1; }};
}
__attribute__((weak)) Command reportCommand() {
    return {"report", "Not built yet", {}, [] { return 1; }};
}
__attribute__((weak)) Command exportCommand() {
    return {"export", "Not built yet", {}, [] { return 1; }};
}
} // namespace stepscope::cli
