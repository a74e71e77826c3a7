#pragma once

#include "ui/charts/timeline_painter.h"
#include "ui/widgets/pan_zoom_widget.h"

#include <QScrollBar>

namespace stepscope::ui {

struct TimelinePick {
    std::size_t run = 0;
    TrackInterval item;
    std::optional<TrackInterval> launcher;
};

/// Runs stacked on one axis, under a ruler and a strip that shows where in the whole run the view is.
class TimelineView : public PanZoomWidget {
public:
    TimelineView();

    std::function<void()> onPick;
    std::function<void(const std::vector<Span>&)> onSelect;
    std::function<void(const QString&)> onProblem;

    /// Call arrange() after changing them.
    [[nodiscard]] std::vector<PlacedRun>& runs() { return runs_; }
    void arrange(const TimelineFilter& filter);
    [[nodiscard]] const std::vector<TimelineRow>& rows() const { return rows_; }

    [[nodiscard]] const std::optional<TimelinePick>& picked() const { return picked_; }
    void pick(std::size_t run, const TrackInterval& item);
    void clearPick();
    /// Pans, zooms and scrolls until the picked interval is plain to see.
    void revealPick();
    /// Where an interval was last drawn; empty if its row is hidden.
    [[nodiscard]] QRectF boxOf(std::size_t run, const TrackInterval& item) const;

    void showWholeRun() { requestView(extent()); }
    void resetView() override;
    [[nodiscard]] Range view() const override { return view_; }
    void requestView(Range view) override;
    [[nodiscard]] QRect dataArea() const override;

protected:
    [[nodiscard]] double minViewWidth() const override { return 2e-7; }
    void selectRange(Range range) override;
    void hoverAt(std::optional<QPoint> position) override;
    void clickAt(QPoint position) override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    [[nodiscard]] Range spanning(Span (RunTimeline::*part)() const) const;
    [[nodiscard]] Range extent() const { return spanning(&RunTimeline::extent); }
    [[nodiscard]] QRect areaOf(const TimelineRow& row) const;
    [[nodiscard]] const TimelineRow* rowAt(int y) const;
    [[nodiscard]] const TimelineRow* rowOfTrack(std::size_t run, std::size_t track) const;
    [[nodiscard]] const Interval* intervalAt(const TimelineRow& row, QPoint position) const;
    void centreOn(double x, double width) { requestView({x - width / 2, x + width / 2}); }
    void fitScrollBar();
    void pickNeighbour(int direction);
    void paintHeader(QPainter& painter) const;
    void paintRowLabel(QPainter& painter, const TimelineRow& row) const;
    void paintPick(QPainter& painter) const;

    std::vector<PlacedRun> runs_;
    TimelineFilter filter_;
    std::vector<TimelineRow> rows_;
    TimelinePainter rowPainter_;
    QScrollBar* scrollBar_ = new QScrollBar(Qt::Vertical, this);
    Range view_{0, 1};
    std::optional<TimelinePick> picked_;
};

/// An interval's name, length, step and inputs, as rich text.
QString describeInterval(const RunTimeline& timeline, const TrackInterval& item);

} // namespace stepscope::ui
