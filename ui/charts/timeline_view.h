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

/// A stretch that the reader asked about, such as a dip.
struct TimelineMark {
    std::size_t run = 0;
    int rank = 0;
    Span span;
};

/// Runs stacked on one axis, under a ruler and a strip that shows where in the whole run the view is.
class TimelineView : public PanZoomWidget {
public:
    TimelineView();

    std::function<void()> onPick;
    std::function<void()> onMark;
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

    [[nodiscard]] const std::optional<TimelineMark>& marked() const { return marked_; }
    void mark(std::optional<TimelineMark> mark);
    /// Pans, zooms and scrolls until the marked stretch is plain to see.
    void revealMark();
    /// The row on which the mouse was last pressed, as its run and rank.
    [[nodiscard]] std::optional<std::pair<std::size_t, int>> takePressedRank() {
        return std::exchange(pressed_, std::nullopt);
    }
    [[nodiscard]] QRect areaOf(const TimelineRow& row) const;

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
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    static constexpr int gutterWidth = 156;
    static constexpr int stripHeight = 16;
    static constexpr int rulerBottom = stripHeight + 22;
    static constexpr int scrollBarWidth = 12;

    [[nodiscard]] Range spanning(Span (RunTimeline::*part)() const) const;
    [[nodiscard]] Range extent() const { return spanning(&RunTimeline::extent); }
    [[nodiscard]] const TimelineRow* rowAt(int y) const;
    [[nodiscard]] const TimelineRow* rowOfTrack(std::size_t run, std::size_t track) const;
    [[nodiscard]] const Interval* intervalAt(const TimelineRow& row, QPoint position) const;
    [[nodiscard]] TrackInterval itemOf(const TimelineRow& row, const Interval& interval) const;
    void markIdleTime(const TimelineRow& row, Nanos time);
    void toggle(const TimelineRow& row);
    void keepInView(const TimelineRow& first, const TimelineRow& last);
    void centreOn(double x, double width) { requestView({x - width / 2, x + width / 2}); }
    void fitScrollBar();
    void pickNeighbour(int direction);
    void paintHeader(QPainter& painter) const;
    void paintRowLabel(QPainter& painter, const TimelineRow& row) const;
    void paintPick(QPainter& painter) const;
    void paintRanges(QPainter& painter) const;

    std::vector<PlacedRun> runs_;
    TimelineFilter filter_;
    std::vector<TimelineRow> rows_;
    TimelinePainter rowPainter_;
    QScrollBar* scrollBar_ = new QScrollBar(Qt::Vertical, this);
    Range view_{0, 1};
    std::optional<TimelinePick> picked_;
    std::optional<TimelineMark> marked_;
    std::optional<std::pair<std::size_t, int>> pressed_;
    /// The top and bottom of rows that stay in view through resizes, until the reader scrolls.
    std::optional<std::pair<int, int>> kept_;
};

} // namespace stepscope::ui
