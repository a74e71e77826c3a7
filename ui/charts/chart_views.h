#pragma once

#include "ui/charts/bar_chart.h"
#include "ui/charts/series_chart.h"
#include "ui/widgets/pan_zoom_widget.h"

namespace stepscope::ui {

class ChartLinks;

class BarView : public QWidget {
public:
    explicit BarView(const QString& name);

    void setData(BarData bars);

protected:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    BarChart chart_;
};

/// A chart whose zoom, pan, crosshair and selection go through `links`.
class SeriesView : public PanZoomWidget {
public:
    SeriesView(ChartLinks& links, std::size_t row, std::size_t run);

    void setData(std::shared_ptr<const SeriesData> values);
    [[nodiscard]] const SeriesData& series() const { return chart_.data(); }
    [[nodiscard]] std::optional<double> crosshair() const { return crosshair_; }

    [[nodiscard]] Range view() const override { return chart_.view(); }
    void requestView(Range view) override;
    [[nodiscard]] QRect dataArea() const override { return dataArea_; }

protected:
    [[nodiscard]] double minViewWidth() const override;
    void resetView() override;
    void selectRange(Range range) override;
    void hoverAt(std::optional<QPoint> position) override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    friend class ChartLinks;

    void fit();
    void paintCrosshair(QPainter& painter, double x) const;

    ChartLinks& links_;
    std::size_t row_;
    std::size_t run_;
    SeriesChart chart_;
    QRect dataArea_;
    std::optional<double> crosshair_;
    std::optional<Span> selection_;
};

/// Keeps a grid of charts in step. The runs of a row share an x range; rows, whose axes may differ, follow
/// each other through the clock of the run that the user touched.
class ChartLinks {
public:
    /// Receives the selected stretch of each run's clock, in the order of the runs.
    std::function<void(const std::vector<Span>&)> onSelect;

    void add(SeriesView* view) { views_.push_back(view); }
    void clear() { views_.clear(); }
    [[nodiscard]] SeriesView* at(std::size_t row, std::size_t run) const;

    void setView(const SeriesView& source, Range view);
    void showSpan(std::size_t row, std::size_t run, Span span);
    void resetViews();
    void setCrosshair(const SeriesView& source, std::optional<double> x);
    void select(const SeriesView& source, Range range) const;
    void showSelections(const RunSet& set);

private:
    std::vector<SeriesView*> views_;
};

} // namespace stepscope::ui
