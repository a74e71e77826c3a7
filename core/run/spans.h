#pragma once

#include "core/run/timeline.h"

#include <span>

namespace stepscope {

/// [start, end)
struct Span {
    Nanos start = 0;
    Nanos end = 0;

    [[nodiscard]] Nanos length() const { return end - start; }
    bool operator==(const Span&) const = default;
};

/// In order, none empty and none touching another.
using SpanSet = std::vector<Span>;

SpanSet unite(std::vector<Span> spans);
SpanSet spansOf(std::span<const Interval> intervals);
SpanSet subtract(const SpanSet& from, const SpanSet& removed);
Nanos totalLength(const SpanSet& spans);
/// How much of the window the spans cover.
Nanos lengthWithin(const SpanSet& spans, Span window);

Coverage coverageOf(const SpanSet& spans, Span window, Nanos binWidth);

} // namespace stepscope
