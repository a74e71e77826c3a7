#pragma once

#include "core/trace/trace.h"

namespace stepscope {

/// The host's ProfilerStep#N ranges, in order: the earliest for each N.
std::vector<Span> markedSteps(const Trace& trace);

/// Whether a marker is the near-empty one that a profiler opens just before it stops.
bool isStubStep(const std::vector<Span>& steps, std::size_t index);

struct InferredSteps {
    std::vector<Span> steps;
    std::string method; ///< Completes "inferred from ...".
};

/// For a trace without markers. Empty where neither optimizer calls nor repetition show steps.
InferredSteps inferSteps(const Trace& trace);

bool isBackwardOperator(std::string_view name);

/// From the trace's annotations, then from where its operators lie around them.
PhaseLine findPhases(const Trace& trace, const std::vector<Span>& steps);

} // namespace stepscope
