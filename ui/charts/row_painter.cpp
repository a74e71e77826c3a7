#include "ui/charts/row_painter.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "ui/charts/series_painter.h"

namespace stepscope::ui {
namespace {

constexpr int rowLineHeight = 15;
constexpr int rowLabelPixels = 10;
constexpr int stripLabelWidth = 42;
constexpr int stripRightMargin = 4;
constexpr int kernelIndent = 14;

QString foldedNotes(const RunRows& rows) {
    return qt(joined(rows.folded, "\n"));
}

/// White or black, whichever reads better on it.
QColor inkOn(const QColor& ground) {
    return qGray(ground.rgb()) < 140 ? QColor(Qt::white) : Theme::light().text;
}

QString ownAxisNote(const SeriesData& data, Range view) {
    if (data.axis.kind() == AxisKind::Steps) {
        return qt("own axis: steps " + formatCount(std::llround(std::ceil(view.low))) + " to " +
                  formatCount(std::llround(std::floor(view.high))));
    }
    return qt("own axis: " + (view.low == 0 ? "0" : formatDuration(view.low)) + " to " +
              formatDuration(view.high));
}

/// As many parts to a line as fit.
QStringList inLines(const QStringList& parts, const QString& separator, int width) {
    QStringList lines;
    for (const QString& part : parts) {
        const QString longer = lines.value(lines.size() - 1) + separator + part;
        if (!lines.isEmpty() && QFontMetrics(uiFont(11)).horizontalAdvance(longer) < width) {
            lines.back() = longer;
        } else {
            lines << part;
        }
    }
    return lines;
}

} // namespace

QRect stripArea(const QRect& cell, bool hasNote) {
    return cell.adjusted(stripLabelWidth, hasNote ? rowLineHeight : 6, -stripRightMargin, -5);
}

QRect RowColumns::Placed::inner(int top, int height) const {
    return column->chart == RowChart::Kernels
               ? cell(top, height).adjusted(kernelIndent, 0, 0, 0)
               : cell(top, height).adjusted(stripLabelWidth, 0, -stripRightMargin, 0);
}

RowColumns::RowColumns(const RunRows& rows, int left, int width) : rows_(rows), right_(left + width) {
    const auto weightOf = [](const RowColumn& column) {
        return std::array{42, 30, 28}[static_cast<std::size_t>(column.chart)];
    };
    int weights = 0;
    for (const RowColumn& column : rows.columns) {
        weights += weightOf(column);
    }
    for (const RowColumn& column : rows.columns) {
        const int own = (right_ - left) * weightOf(column) / weights;
        placed_.push_back({&column, left, own});
        left += own;
        weights -= weightOf(column);
    }
}

int RowColumns::legendsHeight() const {
    int height = 0;
    for (const Placed& place : placed_) {
        height = std::max(height, RowColumns::axisHeight +
                                      legendHeight(place.column->legend, place.inner(0, 0).width()));
    }
    return height;
}

QRect RowColumns::notesArea(int top) const {
    if (rows_.folded.empty()) {
        return {0, top, right_, 0};
    }
    const QRect text =
        QFontMetrics(uiFont(11)).boundingRect({0, 0, right_, 0}, Qt::TextWordWrap, foldedNotes(rows_));
    return {0, top, right_, text.height() + 4};
}

int RowColumns::footHeight() const {
    return legendsHeight() + notesArea(0).height();
}

int RowPainter::drawText(const QString& text, const QRect& area, const QFont& font, const QColor& colour,
                         Qt::TextElideMode elide) const {
    const QFontMetrics metrics(font);
    const QString shown = metrics.elidedText(text.simplified(), elide, area.width());
    painter_.setFont(font);
    painter_.setPen(colour);
    painter_.drawText(area, Qt::AlignVCenter | Qt::TextSingleLine | Qt::TextDontClip, shown);
    return metrics.horizontalAdvance(shown);
}

void RowPainter::drawTitles(const RowColumns& columns, int top) const {
    for (const RowColumns::Placed& place : columns.placed()) {
        const QString title = qt(place.column->title);
        QRect area = place.inner(top, RowColumns::titleHeight - 2);
        // A long title starts above the axis's labels.
        const int excess = QFontMetrics(uiFont(12, true)).horizontalAdvance(title) + 1 - area.width();
        area.setLeft(std::clamp(area.left() - excess, std::min(place.left + 6, area.left()), area.left()));
        drawText(title, area, uiFont(excess > stripLabelWidth ? 11 : 12, true), theme_.text);
    }
}

void RowPainter::drawRule(int y, int width) const {
    painter_.fillRect(QRectF(0, y, width, 1), theme_.grid);
}

void RowPainter::drawAxis(const std::vector<Tick>& ticks, Range view, const QRect& area) const {
    painter_.fillRect(QRectF(area.left(), area.top(), area.width(), 1), theme_.border);
    const QFont font = uiFont(rowLabelPixels);
    int free = std::numeric_limits<int>::min();
    for (const Tick& tick : ticks) {
        const int x = area.left() + qRound((tick.value - view.low) / widthOf(view) * (area.width() - 1));
        const int width = QFontMetrics(font).horizontalAdvance(qt(tick.label)) + 1;
        const int left = std::min(x - width / 2, area.right() + 1 - width);
        painter_.fillRect(QRectF(x, area.top(), 1, 3), theme_.muted);
        if (left >= free) {
            free = left + 5 + drawText(qt(tick.label), {left, area.top() + 4, width, 13}, font, theme_.muted);
        }
    }
}

void RowPainter::drawFoot(const RowColumns& columns, int top,
                          const std::function<std::optional<Range>(RowChart)>& viewOf) const {
    const RunRows& rows = columns.rows();
    for (const RowColumns::Placed& place : columns.placed()) {
        const QRect area = place.inner(top, RowColumns::axisHeight);
        const int ticks = area.width() / 64;
        if (const RowChart chart = place.column->chart; chart == RowChart::Kernels) {
            const Range view{0, rows.longestStack};
            drawAxis(ticksFor(view, Unit::Seconds, ticks), view, area);
        } else if (const SeriesData* data = firstWithValues(rows.series(chart))) {
            const Range view = viewOf(chart).value_or(data->extent);
            drawAxis(axisTicksFor(view, data->axis.kind(), ticks), view, area);
        }
        drawLegend(painter_, theme_, place.column->legend, area.bottomLeft() + QPoint(0, 1), area.width());
    }
    painter_.setFont(uiFont(11));
    painter_.setPen(theme_.muted);
    painter_.drawText(columns.notesArea(top + columns.legendsHeight()),
                      Qt::AlignBottom | Qt::TextWordWrap | Qt::TextDontClip, foldedNotes(rows));
}

int RowPainter::drawName(const RunCaption& caption, const QRect& area, int pixels) const {
    constexpr int dotRoom = 14;
    painter_.save();
    painter_.setRenderHint(QPainter::Antialiasing);
    painter_.setPen(Qt::NoPen);
    painter_.setBrush(theme_.run(caption.colour));
    painter_.drawEllipse(QPointF(area.left() + 4.5, QRectF(area).center().y()), 4.5, 4.5);
    painter_.restore();
    return dotRoom + drawText(qt(caption.label), area.adjusted(dotRoom, 0, 0, 0), uiFont(pixels, true),
                              theme_.text, Qt::ElideMiddle);
}

void RowPainter::drawCaption(const RunCaption& caption, const QRect& area) const {
    QRect line(area.left(), area.top(), area.width(), 17);
    drawName(caption, line, 13);
    line.translate(0, line.height());
    const int speedWidth = drawText(qt(caption.speed), line, uiFont(14, true), theme_.text);
    const QFont font = uiFont(caption.tone == Tone::Muted ? 11 : 12, caption.tone != Tone::Muted);
    QRect beside = line.adjusted(speedWidth + 7, 1, 0, 1);
    if (QFontMetrics(font).horizontalAdvance(qt(caption.standing)) >= beside.width()) {
        beside = line = {area.left(), line.bottom() + 1, area.width(), rowLineHeight};
    }
    drawText(qt(caption.standing), beside, font, theme_.of(Ink{caption.tone}));

    line = {area.left(), line.bottom() + 1, area.width(), rowLineHeight};
    const int room = (area.bottom() + 2 - line.top()) / rowLineHeight;
    QStringList lines =
        inLines(qt(joined(caption.figures, "\n")).split('\n', Qt::SkipEmptyParts), " · ", area.width());
    const QStringList setup = inLines(qt(caption.setup).split(", "), ", ", area.width());
    // The setup comes before the lesser figures.
    lines = lines.first(std::min<qsizetype>(lines.size(), std::max(room - 1, 1)));
    lines << (lines.size() + setup.size() <= room ? setup : QStringList(qt(caption.setup)));
    for (const QString& text : lines.first(std::clamp<qsizetype>(room, 0, lines.size()))) {
        drawText(text, line, uiFont(11), theme_.muted, Qt::ElideMiddle);
        line.translate(0, rowLineHeight);
    }
}

void RowPainter::drawCaptionLine(const RunCaption& caption, const QRect& area) const {
    constexpr int gap = 9;
    QRect rest = area;
    rest.setLeft(rest.left() + gap + drawName(caption, area.adjusted(0, 0, -area.width() / 2, 0), 11));
    rest.setLeft(rest.left() + gap + drawText(qt(caption.speed), rest, uiFont(11, true), theme_.text));
    if (!caption.standing.empty()) {
        rest.setLeft(rest.left() + gap +
                     drawText(qt(caption.standing), rest, uiFont(11, caption.tone != Tone::Muted),
                              theme_.of(Ink{caption.tone})));
    }
    std::vector<std::string> facts = caption.figures;
    const auto line = [&] {
        return qt(joined(facts, " · ") + (facts.empty() || caption.setup.empty() ? "" : " · ") +
                  caption.setup);
    };
    while (facts.size() > 1 && QFontMetrics(uiFont(10)).horizontalAdvance(line()) >= rest.width()) {
        facts.pop_back();
    }
    drawText(line(), rest, uiFont(10), theme_.muted);
}

void RowPainter::drawReason(const std::string& whyEmpty, const QRect& area) const {
    painter_.setFont(uiFont(11));
    painter_.setPen(theme_.muted);
    painter_.drawText(area, Qt::AlignVCenter | Qt::TextWordWrap, qt(whyEmpty));
}

void RowPainter::drawSeries(const SeriesData& data, Range view, const QRect& cell,
                            const std::optional<std::string>& note) const {
    const QRect area = stripArea(cell, note.has_value());
    if (!data.hasValues()) {
        drawReason(data.whyEmpty, {area.left(), cell.top(), area.width(), cell.height()});
        return;
    }
    const QFont font = uiFont(rowLabelPixels);
    if (note) {
        QStringList parts{data.hasOwnAxis ? ownAxisNote(data, view) : "", qt(*note)};
        parts.removeAll("");
        drawText(parts.join(" · "), {area.left(), cell.top() + 1, area.width(), rowLineHeight - 1}, font,
                 theme_.muted);
    }
    const SeriesPainter series(painter_, data, theme_, area, view);
    series.paintBands();
    const std::vector<Tick> ticks = ticksFor(SeriesPainter::yRangeOf(data), data.unit, area.height() / 25);
    const double spacing =
        ticks.size() > 1 ? series.pixelY(ticks[0].value) - series.pixelY(ticks[1].value) : 0;
    painter_.setFont(font);
    painter_.setPen(theme_.muted);
    for (const Tick& tick : ticks) {
        const double y = std::round(series.pixelY(tick.value));
        if (data.dips.empty() || tick.value == 0) {
            painter_.fillRect(QRectF(area.left(), y, area.width(), 1), theme_.grid);
        }
        // Zero goes without saying where the next row's top label would crowd it.
        constexpr int labelHeight = 12;
        const bool crowded = area.height() < 56 && tick.value == 0;
        if (!crowded && (spacing > 1.5 * labelHeight || (&ticks.back() - &tick) % 2 == 0)) {
            const double top =
                std::clamp<double>(y - labelHeight / 2.0, cell.top(), cell.bottom() + 1 - labelHeight);
            painter_.drawText(QRectF(cell.left(), top, stripLabelWidth - 4, labelHeight),
                              Qt::AlignRight | Qt::AlignVCenter | Qt::TextDontClip, qt(tick.label));
        }
    }
    series.paintValues();
}

void RowPainter::drawKernels(const KernelStack& stack, double longest, const QRect& cell,
                             const std::optional<std::string>& note) const {
    const QRect area = cell.adjusted(kernelIndent, 0, 0, 0);
    if (stack.parts.empty()) {
        drawReason(stack.whyEmpty, area);
        return;
    }
    const int thickness = std::clamp(area.height() - rowLineHeight - 12, 14, 36);
    const int top = area.top() + (area.height() - thickness - rowLineHeight - 1) / 2;
    QRect line(area.left(), top, area.width(), rowLineHeight);
    const auto& largest = *std::ranges::max_element(stack.parts, {}, &KernelStack::Part::seconds);
    line.setLeft(line.left() + 6 +
                 drawText(qt(formatDuration(stack.total)), line, uiFont(11, true), theme_.text));
    drawText(note ? qt(lowercase(*note))
                  : qt(formatPercent(largest.seconds / stack.total) + " " + lowercase(largest.key.label)),
             line, uiFont(11), theme_.muted);

    QRectF part(area.left(), line.bottom() + 2, 0, thickness);
    painter_.setFont(uiFont(rowLabelPixels));
    for (const auto& [key, seconds, text] : stack.parts) {
        part = {part.right(), part.top(), seconds / longest * area.width(), part.height()};
        painter_.fillRect(part, theme_.of(key.ink));
        for (const std::string& label :
             {key.label + " " + formatDuration(seconds), formatDuration(seconds)}) {
            if (painter_.fontMetrics().horizontalAdvance(qt(label)) + 4 < part.width()) {
                painter_.setPen(inkOn(theme_.of(key.ink)));
                painter_.drawText(part, Qt::AlignCenter | Qt::TextDontClip, qt(label));
                break;
            }
        }
    }
}

void RowPainter::drawCharts(const RowColumns& columns, std::size_t run, int top, int height) const {
    const RunRows& rows = columns.rows();
    for (const RowColumns::Placed& place : columns.placed()) {
        const RowColumn& column = *place.column;
        if (column.chart == RowChart::Kernels) {
            drawKernels(rows.kernels[run], rows.longestStack, place.cell(top, height), column.noteOn(run));
        } else {
            const SeriesData& data = *rows.series(column.chart)[run];
            drawSeries(data, data.extent, place.cell(top, height), column.noteOn(run));
        }
    }
}

} // namespace stepscope::ui
