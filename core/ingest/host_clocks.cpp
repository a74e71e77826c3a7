#include "core/ingest/host_clocks.h"

#include "core/base/statistics.h"

namespace stepscope {
namespace {

/// By step, since the journal's start: when the gradients had been exchanged. A GPU's host runs ahead of
/// that, so there the device's end of the step stands in.
std::map<std::int32_t, Nanos> exchangeEnds(const Journal& journal) {
    std::map<std::int32_t, Nanos> ends;
    for (const Step& step : journal.steps) {
        Nanos end = step.end();
        forEachPhaseIn(journal.phases, step.hostSpan(),
                       [&end](Span piece, Phase phase) { end = phase == Phase::Backward ? piece.end : end; });
        const auto reading = journal.deviceReadings.find(step.index);
        if (reading != journal.deviceReadings.end() || journal.deviceReadings.empty()) {
            ends[step.index] = (journal.deviceReadings.empty() ? end : reading->second.end) - journal.started;
        }
    }
    return ends;
}

} // namespace

void alignHostClocks(std::vector<Journal>& journals) {
    std::map<std::string, const Journal*> firstRankByHost;
    const Journal* reference = nullptr;
    for (const Journal& journal : journals) {
        if (journal.rank && !journal.steps.empty()) {
            const Journal*& first = firstRankByHost.try_emplace(journal.host, &journal).first->second;
            first = journal.rank < first->rank ? &journal : first;
            reference = reference == nullptr || journal.rank < reference->rank ? &journal : reference;
        }
    }
    if (firstRankByHost.size() < 2) {
        return;
    }
    const auto referenceEnds = exchangeEnds(*reference);
    for (const auto& [host, first] : firstRankByHost) {
        std::vector<double> differences;
        for (const auto& [step, end] : exchangeEnds(*first)) {
            if (const auto match = referenceEnds.find(step); match != referenceEnds.end()) {
                differences.push_back(static_cast<double>(match->second - end));
            }
        }
        // Equal ranks on two hosts are two attempts, not two parts of one.
        if (differences.empty() || first->rank == reference->rank) {
            continue;
        }
        const Nanos correction =
            reference->startedUnix - first->startedUnix + std::llround(medianOf(differences));
        for (Journal& journal : journals) {
            if (journal.host == host) {
                journal.clockCorrection = correction;
                journal.startedUnix += correction;
            }
        }
    }
    std::ranges::stable_sort(journals, {}, &Journal::startedUnix);
}

} // namespace stepscope
