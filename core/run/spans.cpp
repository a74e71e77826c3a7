#include "core/run/spans.h"

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

SpanSet::const_iterator firstEndingAfter(const SpanSet& spans, Nanos time) {
    return std::ranges::upper_bound(spans, time, {}, &Span::end);
}

} // namespace

SpanSet unite(std::vector<Span> spans) {
    if (!std::ranges::is_sorted(spans, {}, &Span::start)) {
        std::ranges::sort(spans, {}, &Span::start);
    }
    std::size_t kept = 0;
    for (const Span span : spans) {
        if (span.length() <= 0) {
            continue;
        }
        if (kept > 0 && span.start <= spans[kept - 1].end) {
            spans[kept - 1].end = std::max(spans[kept - 1].end, span.end);
        } else {
            spans[kept++] = span;
        }
    }
    spans.resize(kept);
    return spans;
}

SpanSet spansOf(std::span<const Interval> intervals) {
    std::vector<Span> spans;
    spans.reserve(intervals.size());
    for (const Interval& interval : intervals) {
        spans.push_back({interval.start, interval.end()});
    }
    return unite(std::move(spans));
}

SpanSet subtract(const SpanSet& from, const SpanSet& removed) {
    SpanSet result;
    for (Span rest : from) {
        for (auto cut = firstEndingAfter(removed, rest.start); cut != removed.end() && cut->start < rest.end;
             ++cut) {
            if (cut->start > rest.start) {
                result.push_back({rest.start, cut->start});
            }
            rest.start = cut->end;
        }
        if (rest.length() > 0) {
            result.push_back(rest);
        }
    }
    return result;
}

Nanos totalLength(const SpanSet& spans) {
    Nanos total = 0;
    for (const Span& span : spans) {
        total += span.length();
    }
    return total;
}

Nanos lengthWithin(const SpanSet& spans, Span window) {
    Nanos total = 0;
    for (auto span = firstEndingAfter(spans, window.start); span != spans.end() && span->start < window.end;
         ++span) {
        total += std::min(span->end, window.end) - std::max(span->start, window.start);
    }
    return total;
}

Coverage coverageOf(const SpanSet& spans, Span window, Nanos binWidth) {
    Coverage coverage{.start = window.start, .binWidth = std::max<Nanos>(binWidth, 1)};
    auto first = firstEndingAfter(spans, window.start);
    for (Nanos start = window.start; start < window.end; start += coverage.binWidth) {
        const Nanos end = start + coverage.binWidth;
        Nanos covered = 0;
        for (auto span = first; span != spans.end() && span->start < end; ++span) {
            covered += std::max<Nanos>(0, std::min(span->end, end) - std::max(span->start, start));
            first = span;
        }
        const double share = static_cast<double>(covered) / static_cast<double>(coverage.binWidth);
        // Any work at all must stay visible.
        const long level = std::max<long>(std::lround(share * Coverage::full), covered > 0 ? 1 : 0);
        coverage.bins.push_back(static_cast<std::uint8_t>(level));
    }
    return coverage;
}

} // namespace stepscope
