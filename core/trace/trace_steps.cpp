#include "core/trace/trace_steps.h"

#include "core/base/text.h"

#include <cmath>

namespace stepscope {
namespace {

template <typename Wanted>
std::vector<Interval> intervalsNamed(const Trace& trace, TrackKind kind, const Wanted& wanted) {
    const std::vector<bool> matches = trace.names.map(wanted);
    std::vector<Interval> found;
    for (const Track* track : trace.tracksOf(kind)) {
        std::ranges::copy_if(track->intervals, std::back_inserter(found),
                             [&](const Interval& interval) { return matches[interval.name]; });
    }
    std::ranges::stable_sort(found, {}, &Interval::start);
    return found;
}

std::vector<Span> between(const std::vector<Nanos>& boundaries) {
    std::vector<Span> steps;
    for (std::size_t index = 1; index < boundaries.size(); ++index) {
        const Span step{boundaries[index - 1], boundaries[index]};
        if (step.length() > 0 && step.length() <= durationLimit) {
            steps.push_back(step);
        }
    }
    return steps;
}

/// Optimizers that are called with no backward pass between them share one step.
std::vector<Span> stepsFromOptimizer(const Trace& trace) {
    const auto calls = intervalsNamed(trace, TrackKind::Annotations, [](std::string_view name) {
        return name.starts_with("Optimizer.step");
    });
    const SpanSet backward = trace.spansNamed({TrackKind::Operators}, isBackwardOperator);
    std::vector<Nanos> boundaries{trace.extent().value_or(Span{}).start};
    for (const Interval& call : calls) {
        const bool sameStep =
            boundaries.size() > 1 &&
            (call.start < boundaries.back() ||
             (!backward.empty() && lengthWithin(backward, {boundaries.back(), call.end()}) == 0));
        if (sameStep) {
            boundaries.back() = std::max(boundaries.back(), call.end());
        } else {
            boundaries.push_back(call.end());
        }
    }
    return between(boundaries);
}

bool evenlySpaced(const std::vector<std::size_t>& positions) {
    const auto period =
        static_cast<double>(positions.back() - positions.front()) / static_cast<double>(positions.size() - 1);
    return period >= 3 && std::ranges::adjacent_find(positions, [&](std::size_t one, std::size_t next) {
                              return std::abs(static_cast<double>(next - one) - period) > 0.05 * period;
                          }) == positions.end();
}

/// A model's layers repeat too. So the unit must hold a sign of training, or fill the stream exactly.
std::vector<Span> stepsFromRepetition(const Trace& trace, const std::vector<Interval>& stream) {
    std::map<std::uint32_t, std::vector<std::size_t>> positionsByName;
    for (std::size_t index = 0; index < stream.size(); ++index) {
        positionsByName[stream[index].name].push_back(index);
    }
    const std::vector<std::size_t>* anchor = nullptr;
    bool trains = false;
    for (const auto& [name, positions] : positionsByName) {
        if (positions.size() < 3) {
            continue;
        }
        trains =
            trains || containsAny(lowercase(trace.names[name]),
                                  {"adam", "sgd", "optim", "multi_tensor_apply", "backward", "bwd", "wgrad"});
        const bool spansStream = 2 * (positions.back() - positions.front()) >= stream.size();
        if (spansStream && evenlySpaced(positions) &&
            (anchor == nullptr ||
             std::pair(positions.size(), positions[0]) < std::pair(anchor->size(), anchor->at(0)))) {
            anchor = &positions;
        }
    }
    if (anchor == nullptr) {
        return {};
    }
    const std::size_t period = anchor->at(1) - anchor->at(0);
    const bool fillsStream = period * anchor->size() == stream.size();
    if (!fillsStream && !trains) {
        return {};
    }
    std::vector<Nanos> boundaries;
    for (const std::size_t position : *anchor) {
        boundaries.push_back(stream[position].start);
    }
    return between(boundaries);
}

} // namespace

std::vector<Span> markedSteps(const Trace& trace) {
    std::vector<bool> seen(trace.names.size());
    std::vector<Span> steps;
    for (const Interval& marker : intervalsNamed(trace, TrackKind::Annotations, [](std::string_view name) {
             return name.starts_with("ProfilerStep#");
         })) {
        if (!seen[marker.name]) {
            seen[marker.name] = true;
            steps.push_back({marker.start, marker.end()});
        }
    }
    return steps;
}

bool isStubStep(const std::vector<Span>& steps, std::size_t index) {
    return index > 0 && index + 1 == steps.size() &&
           steps[index].length() <
               std::ranges::min(std::span(steps).first(index), {}, &Span::length).length() / 20;
}

bool isBackwardOperator(std::string_view name) {
    if (name.starts_with("autograd::engine::") || name.starts_with("torch::autograd::")) {
        return true;
    }
    return name.substr(0, name.find_last_not_of("0123456789") + 1).ends_with("Backward");
}

InferredSteps inferSteps(const Trace& trace) {
    if (auto steps = stepsFromOptimizer(trace); !steps.empty()) {
        return {std::move(steps), "the optimizer's calls"};
    }
    const auto streams = trace.tracksOf(TrackKind::GpuStream);
    if (streams.empty()) {
        return {};
    }
    const Track* busiest =
        std::ranges::max(streams, {}, [](const Track* track) { return track->intervals.size(); });
    std::vector<Interval> kernels;
    std::ranges::copy_if(busiest->intervals, std::back_inserter(kernels), [&](const Interval& interval) {
        const auto stated = trace.statedCategories.find(interval.name);
        return stated == trace.statedCategories.end() || !isCopy(stated->second);
    });
    return {stepsFromRepetition(trace, kernels), "the kernels' repetition"};
}

} // namespace stepscope
