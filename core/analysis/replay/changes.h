#pragma once

#include "core/analysis/replay/scenario.h"

namespace stepscope {

/// The edit for KEY=VALUE texts, as docs/what-if.md lists them. Throws UsageError for one that is malformed,
/// and Unpredictable for a setting that has no edit.
Edit editOf(const std::vector<std::string>& changes);
Edit editOf(const std::vector<Change>& changes);

} // namespace stepscope

// Each has a file in changes/, and may throw Unpredictable.
namespace stepscope::changes {

void loaderWorkers(Scenario& scenario, double workers);
void persistentWorkers(Scenario& scenario);
void pinMemory(Scenario& scenario);
void noSyncs(Scenario& scenario);
void precision(Scenario& scenario, Precision wanted);
void gpu(Scenario& scenario, const std::string& name);
void fusedOptimizer(Scenario& scenario);
void fusedAttention(Scenario& scenario);
void noCheckpointing(Scenario& scenario);
void batchSize(Scenario& scenario, double batch);
void gradAccum(Scenario& scenario, double microBatches);
void paddedLength(Scenario& scenario, double length);
void padding(Scenario& scenario, const std::string& mode);
void noSync(Scenario& scenario);
void evenRanks(Scenario& scenario);
void communication(Scenario& scenario, double share);
void worldSize(Scenario& scenario, double ranks);
/// Steps between evaluations or saves.
void interval(Scenario& scenario, Phase phase, double steps);
void module(Scenario& scenario, const std::string& path, double share);
void line(Scenario& scenario, const std::string& file, int number, double share);
/// Leaves a share of each of these costs, by index.
void costs(Scenario& scenario, const std::map<std::size_t, double>& shares);

/// The costs that write or read attention's scores, by index, and the most scores that one call has.
struct AttentionScores {
    std::vector<std::size_t> costs;
    double largest = 0;
    bool dropsOut = false;
};

AttentionScores attentionScores(const CodeProfile& code);

} // namespace stepscope::changes
