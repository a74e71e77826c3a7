#include "core/analysis/findings/rule.h"

#include <algorithm>
#include <cmath>

namespace stepscope::findings {

RuleResult threadOversubscription(const Evidence& evidence) {
    const Run& run = evidence.run;
    const auto threads = run.observedNumber("threads");
    const double cores = run.factNumber("usable_cores").value_or(0);
    if (!threads || cores <= 0) {
        return needsRecording("its threads and cores");
    }
    const double ranks = std::max(1.0, run.factNumber("local_ranks").value_or(1));
    const double total = *threads * ranks;
    if (total <= std::ceil(cores) || *threads <= 1) {
        return NothingFound();
    }
    const double fitting = std::max(1.0, std::floor(cores / ranks));
    const double threaded = evidence.onCpu ? evidence.computeTime() + evidence.phases[Phase::Optimizer]
                                           : evidence.exposed(evidence.phases[Phase::Data], IdleCause::Data);
    const double most = std::min(0.95, 1 - 0.5 * cores / total);
    const Range saving{0.2 * most * threaded, most * threaded};
    return Finding{
        .severity = total >= 1.5 * cores && evidence.onCpu ? Severity::Warning : Severity::Hint,
        .summary = fmt::format("{:.0f} threads share {} usable {}.", total, toText(cores),
                               cores == 1 ? "core" : "cores"),
        .evidence = fmt::format("PyTorch uses {:.0f} threads{}, while affinity and the container's quota "
                                "allow {}. Threads that wait for a core hold up the others.",
                                *threads, ranks > 1 ? fmt::format(" in each of {:.0f} processes", ranks) : "",
                                toText(cores)),
        .fix = evidence.pick(
            {.builtIn = fmt::format("Run with --threads {:.0f}.", fitting),
             .otherwise = fmt::format("Call torch.set_num_threads({0:.0f}), or set OMP_NUM_THREADS={0:.0f}.",
                                      fitting)}),
        .savingPerStep = saving,
        .focus = {.view = Focus::View::Settings, .setting = "threads"}};
}

} // namespace stepscope::findings
