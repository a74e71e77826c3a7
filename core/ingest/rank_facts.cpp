#include "core/ingest/rank_facts.h"

#include "core/base/statistics.h"

namespace stepscope {
namespace {

struct OtherHost {
    std::vector<const Journal*> journals;
    std::vector<const Journal*> trainers;
};

std::optional<double> numberIn(const Journal& journal, const FactName& name) {
    const auto found = journal.facts.find(name.text);
    return found != journal.facts.end() ? toNumber(found->second) : std::nullopt;
}

/// The median during steps, which one odd sample cannot move.
template <typename Number>
std::optional<double> usualSample(const OtherHost& host, std::optional<Number> CpuSample::*field) {
    const std::vector<Step>& steps = host.trainers.front()->steps;
    std::vector<double> values;
    for (const Journal* journal : host.journals) {
        for (const CpuSample& sample : journal->cpuSamples) {
            const auto& value = sample.*field;
            if (value && sample.time >= steps.front().end() && sample.time <= steps.back().end()) {
                values.push_back(static_cast<double>(*value));
            }
        }
    }
    return values.size() > 1 ? std::optional(medianOf(std::move(values))) : std::nullopt;
}

void addFactsOfHost(Run& run, const OtherHost& host) {
    const auto factOfHost = [&](FactKey::Id key) {
        std::optional<double> value;
        for (const Journal* journal : host.journals) {
            value = std::max(value, numberIn(*journal, key));
        }
        return value;
    };
    const auto memory = factOfHost(FactKey::MemoryBytes);
    const auto available = usualSample(host, &CpuSample::availableMemoryBytes);
    const std::array<std::pair<FactKey::Id, std::optional<double>>, 6> facts{{
        {FactKey::LocalRanks, static_cast<double>(host.trainers.size())},
        {FactKey::UsableCores, factOfHost(FactKey::UsableCores)},
        {FactKey::RunCores, usualSample(host, &CpuSample::runCores)},
        {FactKey::OtherCores, usualSample(host, &CpuSample::otherCores)},
        {FactKey::MemoryBytes, memory},
        {FactKey::UsedMemoryBytes, memory && available ? std::optional(*memory - *available) : std::nullopt},
    }};
    for (const Journal* trainer : host.trainers) {
        for (const auto& [key, value] : facts) {
            if (value) {
                run.setFact({key, std::to_string(trainer->rank.value_or(0))}, *value);
            }
        }
    }
}

} // namespace

void addFactsOfRanks(Run& run, const std::vector<Journal>& journals, const std::string& firstHost) {
    std::map<std::string, OtherHost> hosts;
    for (const Journal& journal : journals) {
        const bool isRank = journal.rank && !journal.steps.empty();
        if (const auto wait = numberIn(journal, FactKey::CoreWaitShare); wait && isRank) {
            run.setFact({FactKey::CoreWaitShare, std::to_string(*journal.rank)}, *wait);
        }
        if (journal.host != firstHost) {
            hosts[journal.host].journals.push_back(&journal);
            if (isRank) {
                hosts[journal.host].trainers.push_back(&journal);
            }
        }
    }
    for (const auto& [name, host] : hosts) {
        if (!host.trainers.empty()) {
            addFactsOfHost(run, host);
        }
    }
}

} // namespace stepscope
