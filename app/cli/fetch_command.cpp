#include "app/cli/commands.h"
#include "app/cli/run_summary.h"
#include "core/base/error.h"
#include "core/jobs/remote_job.h"

namespace stepscope::cli {

Command fetchCommand() {
    const auto reference = std::make_shared<std::string>();
    return {.name = "fetch",
            .help = "Bring home the rest of a run from `record --on` whose connection ended",
            .options = {{"RUN", "The run, by name or path", reference.get(), true}},
            .run = [reference] {
                const std::filesystem::path path = Library::standard().find(*reference).value_or(*reference);
                JobResult result = fetchFromHost(std::filesystem::absolute(path));
                if (result.isStillRemote) {
                    throw Error(result.problem);
                }
                printRunSummary(std::move(result.run), path);
                return Done;
            }};
}

} // namespace stepscope::cli
