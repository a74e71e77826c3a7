#include "core/trace/cost_table.h"

#include <numeric>

namespace stepscope {

CostTable::Row& CostTable::rowAt(const CodeLocator::Spot& spot, const Operator& op) {
    // A loop over changing shapes could make a row for each call.
    constexpr std::size_t maxRowsWithShapes = 20'000;
    Key key{spot.place, spot.phase, spot.recomputed, op.caller, op.name, op.shapes};
    const bool keepsShapes = rows_.size() < maxRowsWithShapes || rows_.contains(key);
    std::get<5>(key) = keepsShapes ? op.shapes : 0;
    const auto [entry, isNew] = rows_.try_emplace(key);
    if (isNew && keepsShapes && op.work != nullptr) {
        entry->second.cost.flops = op.work->flops;
        entry->second.cost.bytes = op.work->bytes;
    }
    return entry->second;
}

void CostTable::addHostTime(const CodeLocator::Spot& spot, const Operator& op, Span piece, Nanos idle) {
    const auto step = static_cast<std::size_t>(
        std::ranges::count_if(steps_, [&](Span each) { return each.end <= piece.start; }));
    if (step < steps_.size()) {
        Row& row = rowAt(spot, op);
        row.host.at(step) += toSeconds(piece.length());
        row.idle.at(step) += toSeconds(idle);
        if (!pieces_.empty() && pieces_.back().second == &row && pieces_.back().first.end == piece.start) {
            pieces_.back().first.end = piece.end;
        } else {
            pieces_.emplace_back(piece, &row);
        }
    }
}

/// One pause of the thread could pass for a slow line, so each operator at each place gets its median over
/// the steps. Shapes can differ from step to step, so they share it by their totals.
void CostTable::takeMedians(StepTimes Row::*times, double CodeCost::*result) {
    const auto withoutShapes = [](Key key) {
        std::get<5>(key) = 0;
        return key;
    };
    const auto totalOf = [](const StepTimes& each) { return std::accumulate(each.begin(), each.end(), 0.0); };
    for (auto first = rows_.begin(); first != rows_.end();) {
        StepTimes sums{};
        auto end = first;
        for (; end != rows_.end() && withoutShapes(end->first) == withoutShapes(first->first); ++end) {
            std::ranges::transform(sums, end->second.*times, sums.begin(), std::plus<>());
        }
        const double total = totalOf(sums);
        std::ranges::sort(sums, std::greater<>());
        for (; first != end; ++first) {
            first->second.cost.*result =
                total > 0 ? sums.at(steps_.size() / 2) * totalOf(first->second.*times) / total : 0;
        }
    }
}

std::vector<CostStretch> CostTable::moveInto(CodeProfile& profile, const std::vector<CodePlace>& places,
                                             const NameTable& names) {
    takeMedians(&Row::host, &CodeCost::host);
    takeMedians(&Row::idle, &CodeCost::idle);
    std::map<std::size_t, std::size_t> kept;
    for (auto& [key, row] : rows_) {
        const auto& [place, phase, recomputed, caller, name, shapes] = key;
        CodeCost& cost = row.cost;
        if (cost.host + cost.device + cost.calls <= 0) {
            continue;
        }
        const auto [entry, isNew] = kept.try_emplace(place, profile.places.size());
        if (isNew) {
            profile.places.push_back(places[place]);
        }
        constexpr std::string_view engine = "autograd::engine::evaluate_function: ";
        const auto nameOf = [&](std::uint32_t index) {
            return names[index].substr(names[index].starts_with(engine) ? engine.size() : 0);
        };
        cost.place = entry->second;
        cost.phase = phase;
        cost.recomputed = recomputed;
        cost.caller = nameOf(caller);
        cost.name = nameOf(name);
        cost.shapes = names[shapes];
        for (double* total :
             {&cost.calls, &cost.callerCalls, &cost.events, &cost.device, &cost.transfers, &cost.syncs}) {
            *total /= steps();
        }
        row.index = static_cast<std::int32_t>(profile.costs.size());
        profile.costs.push_back(std::move(cost));
    }
    std::vector<CostStretch> stretches;
    stretches.reserve(pieces_.size());
    for (const auto& [span, row] : pieces_) {
        stretches.push_back({span, row->index});
    }
    std::ranges::stable_sort(stretches, {}, [](const CostStretch& stretch) { return stretch.span.start; });
    return stretches;
}

} // namespace stepscope
