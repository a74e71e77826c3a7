#include "core/analysis/line_times.h"

#include "core/analysis/cost_scaling.h"
#include "core/run/steps.h"

#include <algorithm>

namespace stepscope {
namespace {

class LineTotals {
public:
    void add(const CodePlace& place, Phase phase, double time, bool inWorker = false) {
        if (time > 0 && !place.line.file.empty()) {
            Entry& entry = entries_[{place.line, place.library, inWorker}];
            entry.phases[phase] += time;
            entry.byModule[place.module] += time;
        }
    }

    void share(const std::vector<const SourceSample*>& samples, Phase phase, double time,
               bool inWorker = false) {
        double sampled = 0;
        for (const SourceSample* sample : samples) {
            sampled += toSeconds(sample->time);
        }
        for (const SourceSample* sample : samples) {
            add({.line = {sample->file, sample->line, sample->function},
                 .library = {.function = sample->callee}},
                phase, time * toSeconds(sample->time) / sampled, inWorker);
        }
    }

    [[nodiscard]] std::vector<LineTime> longestFirst() const {
        std::vector<LineTime> lines;
        for (const auto& [key, entry] : entries_) {
            const auto& [line, library, inWorker] = key;
            const auto module =
                std::ranges::max_element(entry.byModule, {}, [](const auto& each) { return each.second; });
            lines.push_back({{module->first, line, library}, inWorker, entry.phases, entry.phases.sum()});
        }
        std::ranges::stable_sort(lines, std::greater<>(), &LineTime::time);
        return lines;
    }

private:
    struct Entry {
        PhaseSeconds phases;
        std::map<std::string, double> byModule;
    };

    std::map<std::tuple<SourceLine, SourceLine, bool>, Entry> entries_;
};

} // namespace

double workerRestartTime(const Run& run) {
    return run.factNumber(FactKey::WorkerRestarts).value_or(0) *
           run.factNumber(FactKey::WorkerRestartSeconds).value_or(0) /
           std::max(1.0, static_cast<double>(firstRankSteps(run).size()) - 1);
}

std::vector<LineTime> lineTimes(const Run& run, const Summary& summary, const std::vector<CostTime>& costs) {
    LineTotals totals;
    PhaseSeconds rest = summary.exposedPhases.value_or(PhaseSeconds());
    for (std::size_t index = 0; index < costs.size(); ++index) {
        const CodeCost& cost = run.code.costs[index];
        rest[cost.phase] -= costs[index].total();
        totals.add(run.code.places[cost.place], cost.phase, costs[index].total());
    }
    // The training process only waits for its workers, so the wait goes to what they were doing.
    if (!run.workerSamples.empty() && run.observedNumber(SettingKey::LoaderWorkers) > 0) {
        std::vector<const SourceSample*> samples(run.workerSamples.size());
        std::ranges::transform(run.workerSamples, samples.begin(),
                               [](const SourceSample& sample) { return &sample; });
        const double restarts = workerRestartTime(run);
        const double fetching = restarts > rest[Phase::Data] / 2 ? 0 : rest[Phase::Data] - restarts;
        totals.share(samples, Phase::Data, fetching, true);
        rest[Phase::Data] -= fetching;
    }
    for (const Phase phase : allOf<Phase>()) {
        totals.share(samplesThatPlace(run, phase), phase, rest[phase]);
    }
    // Without a window, samples still cover the part of the forward phase that lies outside modules: the
    // loss.
    if (costs.empty() && !run.steps.empty()) {
        std::vector<const SourceSample*> samples;
        double sampled = 0;
        for (const SourceSample& sample : run.sourceSamples) {
            if (sample.phase == Phase::Forward && sample.rank == run.steps.front().rank && sample.time > 0 &&
                !sample.waitsForDevice()) {
                samples.push_back(&sample);
                sampled += toSeconds(sample.time) / static_cast<double>(firstRankSteps(run).size());
            }
        }
        totals.share(samples, Phase::Forward, std::min(sampled, rest[Phase::Forward]));
    }
    return totals.longestFirst();
}

} // namespace stepscope
