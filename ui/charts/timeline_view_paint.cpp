#include "core/base/error.h"
#include "core/base/units.h"
#include "core/report/metrics.h"
#include "ui/charts/timeline_view.h"
#include "ui/models/chart_text.h"

namespace stepscope::ui {

void TimelineView::paintHeader(QPainter& painter) const {
    const Theme& theme = Theme::current();
    const QRect area = dataArea();
    const auto fillStrip = [&, whole = extent()](Range part, int inset, const QColor& colour) {
        const double left =
            std::clamp((part.low - whole.low) / widthOf(whole) * area.width(), 0.0, area.width() - 3.0);
        const double length =
            std::clamp(widthOf(part) / widthOf(whole) * area.width(), 3.0, area.width() - left);
        painter.fillRect(QRectF(area.left() + left, inset + 2, length, stripHeight - 2 * inset), colour);
    };
    fillStrip(extent(), 4, theme.grid);
    fillStrip(spanning(&RunTimeline::window), 4, theme.tint(theme.muted, 0.45));
    fillStrip(view_, 6, theme.accent);
    painter.setFont(uiFont(11));
    painter.setPen(theme.muted);
    painter.drawText(QRect(12, 2, gutterWidth, stripHeight), Qt::AlignVCenter, "Whole run");
    painter.drawText(QRect(12, stripHeight, gutterWidth, rulerBottom - stripHeight), Qt::AlignVCenter,
                     qt(formatDuration(widthOf(view_))) + " in view");
    for (const Tick& tick : ticksFor(view_, Unit::Seconds, area.width() / 130)) {
        const double x = pixelAt(tick.value);
        painter.fillRect(QRectF(x, stripHeight + 6, 1, rulerBottom - stripHeight - 6), theme.border);
        if (x + painter.fontMetrics().horizontalAdvance(qt(tick.label)) + 4 < width()) {
            painter.drawText(QPointF(x + 4, rulerBottom - 6), qt(tick.label));
        }
    }
    painter.fillRect(0, rulerBottom - 1, width(), 1, theme.border);
}

void TimelineView::paintRowLabel(QPainter& painter, const TimelineRow& row) const {
    const Theme& theme = Theme::current();
    const PlacedRun& run = runs_[row.run];
    const QRect area = areaOf(row);
    painter.setPen(row.kind == TimelineRow::Kind::Track || row.kind == TimelineRow::Kind::Utilisation
                       ? theme.muted
                       : theme.text);
    if (row.kind == TimelineRow::Kind::RunName) {
        painter.fillRect(0, area.top(), width(), area.height(), theme.window);
        painter.fillRect(0, area.top(), 4, area.height(), theme.run(run.colour));
        painter.setFont(uiFont(13, true));
        QRect used;
        painter.drawText(QRect(12, area.top(), width(), area.height()), Qt::AlignVCenter | Qt::TextSingleLine,
                         painter.fontMetrics().elidedText(row.label, Qt::ElideMiddle, width() / 2), &used);
        painter.setFont(uiFont(12));
        painter.setPen(theme.muted);
        painter.drawText(QRect(used.right() + 12, area.top(), width(), area.height()),
                         Qt::AlignVCenter | Qt::TextSingleLine, qt(describeSetup(run.timeline->run())));
        return;
    }
    painter.setFont(uiFont(11, row.kind == TimelineRow::Kind::Steps ||
                                   (row.kind == TimelineRow::Kind::Gpu && marked_ &&
                                    marked_->run == row.run && marked_->rank == row.rank)));
    if (row.kind == TimelineRow::Kind::Gpu) {
        painter.fillRect(0, area.bottom() + 2, area.right(), 1, theme.grid);
    }
    const QRect box(12, area.top(), gutterWidth - 18,
                    row.kind == TimelineRow::Kind::Track ? 17 : area.height());
    painter.drawText(box, Qt::AlignVCenter,
                     painter.fontMetrics().elidedText(row.label, Qt::ElideRight, box.width() - 12));
    if (row.expandable) {
        const bool open = row.kind == TimelineRow::Kind::Track ? run.expanded.contains(row.track)
                                                               : run.openRanks.contains(row.rank);
        painter.drawText(box, Qt::AlignVCenter | Qt::AlignRight, open ? "−" : "+");
    }
}

void TimelineView::paintPick(QPainter& painter) const {
    painter.setClipRect(dataArea());
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(Theme::current().text, 1.5));
    const QRectF box = boxOf(picked_->run, picked_->item);
    painter.drawRect(box);
    if (const QRectF from = picked_->launcher ? boxOf(picked_->run, *picked_->launcher) : QRectF();
        !from.isEmpty() && !box.isEmpty()) {
        painter.drawRect(from);
        painter.drawLine(QPointF(from.center().x(), from.bottom()), box.topLeft());
    }
}

void TimelineView::paintRanges(QPainter& painter) const {
    const auto paintOver = [&](std::size_t run, Span span) {
        QRect rows;
        for (const TimelineRow& row : rows_) {
            rows |= row.run == run && row.kind != TimelineRow::Kind::RunName ? areaOf(row) : QRect();
        }
        rows.adjust(0, -4, 0, 3);
        painter.setClipRect(rows.intersected(dataArea()));
        const auto pixelOf = [&](Nanos time) { return std::clamp(pixelAt(runs_[run].toX(time)), -1e4, 1e4); };
        const QRectF box(QPointF(pixelOf(span.start), rows.top()),
                         QPointF(pixelOf(span.end), rows.bottom() + 1));
        // A frame, since a wash would change the colours that the legend explains.
        painter.fillRect(QRectF(box.left(), box.top(), box.width(), 3), Theme::current().accent);
        painter.fillRect(QRectF(box.left(), box.bottom() - 2, box.width(), 2), Theme::current().accent);
        for (const double edge : {box.left() - 2, box.right()}) {
            painter.fillRect(QRectF(edge, box.top(), 2, box.height()), Theme::current().accent);
        }
    };
    for (std::size_t run = 0; run < runs_.size(); ++run) {
        if (marked_ && marked_->run == run) {
            paintOver(run, marked_->span);
        } else if (const std::optional<Span>& selection = runs_[run].selection) {
            paintOver(run, *selection);
        }
    }
    painter.setClipRect(dataArea());
    paintSelection(painter, std::nullopt);
}

void TimelineView::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(rect(), Theme::current().surface);
    paintHeader(painter);
    painter.setClipRect(rect().adjusted(0, rulerBottom, 0, 0));
    for (TimelineRow& row : rows_) {
        if (!areaOf(row).intersects(dataArea())) {
            row.intervals = std::vector<Interval>();
            continue;
        }
        paintRowLabel(painter, row);
        try {
            if (row.kind != TimelineRow::Kind::RunName) {
                rowPainter_.paintRow(painter, runs_[row.run], row, areaOf(row), view_);
            }
        } catch (const Error& error) {
            painter.setPen(Theme::current().bad);
            painter.drawText(areaOf(row), Qt::AlignVCenter, error.what());
        }
    }
    paintRanges(painter);
    if (picked_) {
        paintPick(painter);
    }
}

} // namespace stepscope::ui
