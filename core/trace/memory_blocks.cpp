#include "core/trace/memory_blocks.h"

#include <utility>

namespace stepscope {
namespace {

struct BlockChange {
    Nanos time = 0;
    double bytes = 0;
    const MemoryBlock* block = nullptr;
};

/// Keeps only demands that no other exceeds in every part.
void addDemand(std::vector<MemoryDemand>& demands, MemoryDemand demand) {
    constexpr std::size_t maxDemands = 400;
    const auto covers = [](const MemoryDemand& one, const MemoryDemand& other) {
        return one.fixed >= other.fixed && one.linear >= other.linear && one.quadratic >= other.quadratic;
    };
    if (std::ranges::any_of(demands, [&](const MemoryDemand& each) { return covers(each, demand); })) {
        return;
    }
    std::erase_if(demands, [&](const MemoryDemand& each) { return covers(demand, each); });
    demands.push_back(demand);
    // Neighbours in time are alike, so the larger of each part stands for both.
    if (demands.size() == maxDemands) {
        for (std::size_t index = 0; index < maxDemands / 2; ++index) {
            const MemoryDemand one = demands[2 * index];
            const MemoryDemand other = demands[2 * index + 1];
            demands[index] = {std::max(one.fixed, other.fixed), std::max(one.linear, other.linear),
                              std::max(one.quadratic, other.quadratic)};
        }
        demands.resize(maxDemands / 2);
    }
}

} // namespace

std::vector<MemoryHolder> mergedHolders(const std::vector<MemoryHolder>& holders) {
    std::map<std::tuple<MemoryRole, std::string, SourceLine>, double> totals;
    for (const MemoryHolder& holder : holders) {
        totals[{holder.role, holder.module, holder.line}] += holder.bytes;
    }
    std::vector<MemoryHolder> merged;
    for (const auto& [key, bytes] : totals) {
        if (bytes > 0) {
            merged.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), bytes});
        }
    }
    std::ranges::stable_sort(merged, std::greater<>(), &MemoryHolder::bytes);
    return merged;
}

MemoryProfile profileOfBlocks(const std::vector<MemoryBlock>& blocks, Span span, const PhaseLine& phases) {
    constexpr std::ptrdiff_t bins = 500;
    std::vector<BlockChange> changes;
    for (const MemoryBlock& block : blocks) {
        if (block.life.end > std::max(span.start, block.life.start) && block.life.start < span.end) {
            changes.push_back({std::max(block.life.start, span.start), block.holder.bytes, &block});
            changes.push_back({std::min(block.life.end, span.end), -block.holder.bytes, &block});
        }
    }
    std::ranges::stable_sort(changes, {}, &BlockChange::time);

    MemoryProfile profile;
    const std::ptrdiff_t binWidth = std::ssize(changes) / bins + 1;
    MemoryPoint now;
    MemoryPoint peak;
    MemoryDemand demand;
    std::ptrdiff_t lastBin = -1;
    // A bin of allocations keeps its highest point.
    const auto addPoint = [&](std::ptrdiff_t bin) {
        if (std::exchange(lastBin, bin) != bin) {
            profile.curve.push_back(now);
        } else if (now.bytes.sum() > profile.curve.back().bytes.sum()) {
            profile.curve.back() = now;
        }
    };
    for (auto change = changes.begin(); change != changes.end() && change->time < span.end; ++change) {
        // Sums of large sizes are not exact.
        for (double* total : {&now.bytes[change->block->holder.role], &(demand.*change->block->part)}) {
            *total = std::max(0.0, *total + change->bytes);
        }
        if (change + 1 == changes.end() || change[1].time > change->time) {
            now.time = change->time - span.start;
            now.phase = phaseAt(phases, change->time);
            peak = now.bytes.sum() > peak.bytes.sum() ? now : peak;
            addPoint((change - changes.begin()) / binWidth);
            addDemand(profile.demands, demand);
        }
    }
    if (!profile.curve.empty()) {
        profile.curve.push_back({span.length(), now.phase, now.bytes});
    }
    for (const MemoryBlock& block : blocks) {
        if (block.life.start <= span.start + peak.time && span.start + peak.time < block.life.end) {
            profile.atPeak.push_back(block.holder);
        }
    }
    profile.atPeak = mergedHolders(profile.atPeak);
    return profile;
}

} // namespace stepscope
