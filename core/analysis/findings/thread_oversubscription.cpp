#include "core/analysis/findings/rule.h"

#include <algorithm>
#include <cmath>

namespace stepscope::findings {

RuleResult threadOversubscription(const Evidence& evidence) {
    const Run& run = evidence.run;
    const auto threads = run.observedNumber(SettingKey::Threads);
    const double cores = run.factNumber(FactKey::UsableCores).value_or(0);
    if (!threads || cores <= 0) {
        return needsRecording("its threads and cores");
    }
    const double ranks = std::max(1.0, run.factNumber(FactKey::LocalRanks).value_or(1));
    const double total = *threads * ranks;
    if (total <= std::ceil(cores) || *threads <= 1) {
        return NothingFound();
    }
    const double fitting = std::max(1.0, std::floor(cores / ranks));
    // A thread that spins while it waits for the others can take as long again as its work.
    const double fittingShare = cores / total / 2;
    return Finding{
        .severity = total >= 1.5 * cores && evidence.onCpu ? Severity::Warning : Severity::Hint,
        .summary = fmt::format("{:.0f} threads share {} usable {}.", total, toText(cores),
                               cores == 1 ? "core" : "cores"),
        .evidence = fmt::format("PyTorch uses {:.0f} threads{}, while affinity and the container's quota "
                                "allow {}. Threads that wait for a core hold up the others.",
                                *threads, ranks > 1 ? fmt::format(" in each of {:.0f} processes", ranks) : "",
                                toText(cores)),
        .fix = {{{SettingKey::Threads, static_cast<std::int64_t>(fitting)}}},
        .edit = atMost(evidence.onCpu ? computeScaled(std::max(evidence.floorShare(), fittingShare))
                                      : phaseScaled(Phase::Data, fittingShare)),
        .focus = {.view = Focus::View::Settings, .setting = std::string(keyOf(SettingKey::Threads))}};
}

} // namespace stepscope::findings
