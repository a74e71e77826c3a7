#include "ui/charts/timeline_load.h"

#include "core/analysis/dips.h"
#include "ui/models/theme.h"

#include <cmath>
#include <numeric>

namespace stepscope::ui {
namespace {

Nanos columnEdge(Span span, int column, int count) {
    return span.start + std::llround(static_cast<double>(span.length()) * column / count);
}

/// The mean of the known points in each column.
std::vector<LoadColumn> curveColumns(const UtilisationLine& line, Span span, int count, QRgb colour) {
    std::vector<LoadColumn> columns;
    std::size_t first = 0;
    for (int column = 0; column < count; ++column) {
        const Nanos start = columnEdge(span, column, count);
        const Nanos end = std::max(columnEdge(span, column + 1, count), start + 1);
        double total = 0;
        double known = 0;
        for (std::size_t point = first; point < line.percent.size() && line.edges[point] < end; ++point) {
            first = point;
            const auto shared = static_cast<double>(std::min(end, line.edges[point + 1]) -
                                                    std::max(start, line.edges[point]));
            if (shared > 0 && !std::isnan(line.percent[point])) {
                total += shared * line.percent[point];
                known += shared;
            }
        }
        columns.push_back({known > 0 ? static_cast<float>(total / known / 100) : NAN, colour});
    }
    return columns;
}

/// Empty while the curve's own points are fine enough.
std::vector<LoadColumn> finerColumns(const PlacedRun& run, const TimelineRow& row, Span span, int count,
                                     QRgb colour) {
    constexpr int binPixels = 8;
    const Nanos binWidth = span.length() * binPixels / count + 1;
    if (row.activity == nullptr || row.curve->percent.empty() || row.curve->spanOf(0).length() <= binWidth) {
        return {};
    }
    if (isTooDense(run.timeline->reader(), row.streams, span)) {
        return loadColumns(row.activity->coverage, span, count, colour);
    }
    // Bins keep their places in time, or the curve would shimmer in a pan.
    const Span window{(span.start / binWidth - 1) * binWidth, span.end + binWidth};
    const SpanSet busy = spansOf(mergedIntervals(run.timeline->reader(), row.streams, window));
    return loadColumns(coverageOf(busy, window, binWidth), span, count, colour);
}

template <typename Visit>
void forEachDipIn(const TimelineRow& row, const QRect& area, Span span, const Visit& visit) {
    const auto pixelOf = [&](Nanos time) {
        return area.left() +
               area.width() * std::clamp(toSeconds(time - span.start) / toSeconds(span.length()), 0.0, 1.0);
    };
    for (const UtilisationLine* line : {row.samples, row.curve}) {
        for (const Dip& dip : line != nullptr ? std::span(line->dips) : std::span<const Dip>()) {
            if (dip.cause && dip.span.end > span.start && dip.span.start < span.end &&
                row.curveAt(std::midpoint(dip.span.start, dip.span.end)) == line) {
                const double left = pixelOf(dip.span.start);
                visit(dip, QRectF(left, area.top(), pixelOf(dip.span.end) - left, area.height() - 1));
            }
        }
    }
}

} // namespace

bool isTooDense(TimelineReader& reader, const std::vector<std::size_t>& tracks, Span span) {
    constexpr std::int64_t maxSparseCount = 40'000;
    constexpr std::int64_t maxInView = 12'000;
    std::int64_t all = 0;
    std::int64_t inView = 0;
    for (const std::size_t track : tracks) {
        all += reader.tracks()[track].count;
        inView += reader.count(track, span.start, span.end);
    }
    return all > maxSparseCount && inView > maxInView;
}

std::vector<Interval> mergedIntervals(TimelineReader& reader, const std::vector<std::size_t>& tracks,
                                      Span span) {
    std::vector<Interval> all;
    for (const std::size_t track : tracks) {
        std::vector<Interval> more = reader.intervals(track, span.start, span.end);
        if (all.empty()) {
            all = std::move(more);
        } else {
            std::ranges::inplace_merge(all, all.insert(all.end(), more.begin(), more.end()), {},
                                       &Interval::start);
        }
    }
    return all;
}

std::vector<LoadColumn> loadColumns(const Coverage& coverage, Span span, int count, QRgb colour) {
    std::vector<LoadColumn> columns(static_cast<std::size_t>(count), {0, colour});
    const auto binAt = [&](int column) {
        return static_cast<std::ptrdiff_t>(std::floor(
            toSeconds(columnEdge(span, column, count) - coverage.start) / toSeconds(coverage.binWidth)));
    };
    for (int column = 0; column < count; ++column) {
        const std::ptrdiff_t first = binAt(column);
        const std::ptrdiff_t end = std::max(binAt(column + 1), first + 1);
        const auto at = [&](std::ptrdiff_t bin) {
            return coverage.bins.begin() + std::clamp<std::ptrdiff_t>(bin, 0, std::ssize(coverage.bins));
        };
        columns[static_cast<std::size_t>(column)].share =
            static_cast<float>(std::accumulate(at(first), at(end), std::int64_t{0})) /
            static_cast<float>((end - first) * Coverage::full);
    }
    return columns;
}

void paintLoad(QPainter& painter, const QRectF& area, const std::vector<LoadColumn>& columns) {
    const int height = std::max(qRound(area.height()), 1);
    const auto width = static_cast<int>(columns.size());
    QImage image(width, height, QImage::Format_ARGB32_Premultiplied);
    image.fill(Qt::transparent);
    auto* const pixels = reinterpret_cast<QRgb*>(image.bits());
    for (int x = 0; x < width; ++x) {
        const auto [share, colour] = columns[static_cast<std::size_t>(x)];
        const int filled = share > 0 ? std::clamp(qRound(share * static_cast<float>(height)), 1, height) : 0;
        for (int y = height - filled; y < height; ++y) {
            pixels[y * width + x] = colour;
        }
    }
    painter.drawImage(area, image);
}

QColor dipColour(IdleCause cause) {
    return Theme::current().tint(Theme::current().of(cause), cause == IdleCause::Other ? 0.5 : 0.3);
}

void paintDips(QPainter& painter, const TimelineRow& row, const QRect& area, Span span) {
    forEachDipIn(row, area, span, [&](const Dip& dip, const QRectF& box) {
        painter.fillRect(box, dipColour(dip.cause.value_or(IdleCause::Other)));
    });
}

void paintUtilisation(QPainter& painter, const PlacedRun& run, const TimelineRow& row, const QRect& area,
                      Span span) {
    const Theme& theme = Theme::current();
    const int count = area.width();
    const QRgb colour = theme.tint(theme.run(run.colour), 0.7).rgb();
    std::vector<LoadColumn> columns = curveColumns(*row.curve, span, count, colour);
    const std::vector<LoadColumn> finer = finerColumns(run, row, span, count, colour);
    const std::vector<LoadColumn> sampled =
        row.samples != nullptr
            ? curveColumns(*row.samples, span, count, theme.tint(theme.run(run.colour), 0.4).rgb())
            : std::vector<LoadColumn>();
    for (std::size_t column = 0; column < columns.size(); ++column) {
        const std::vector<LoadColumn>& better = std::isnan(columns[column].share) ? sampled : finer;
        columns[column] = better.empty() ? columns[column] : better[column];
    }
    painter.fillRect(area.left(), area.top(), area.width(), 1, theme.grid);
    painter.fillRect(area.left(), area.bottom(), area.width(), 1, theme.border);
    paintDips(painter, row, area, span);
    paintLoad(painter, area.adjusted(0, 0, 0, -1), columns);
    painter.setFont(uiFont(11));
    painter.setPen(theme.text);
    forEachDipIn(row, area, span, [&](const Dip& dip, const QRectF& box) {
        constexpr double minLabelledWidth = 50;
        constexpr double maxLabelledPercent = 50;
        if (box.width() >= minLabelledWidth && dip.percent <= maxLabelledPercent) {
            if (const QString label = qt(causeLabel(dip));
                painter.fontMetrics().horizontalAdvance(label) + 6 <= box.width()) {
                painter.drawText(box.adjusted(0, 1, 0, 0), Qt::AlignHCenter | Qt::AlignTop, label);
            }
        }
    });
}

} // namespace stepscope::ui
