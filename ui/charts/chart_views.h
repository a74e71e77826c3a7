#pragma once

#include "ui/charts/bar_chart.h"
#include "ui/charts/series_chart.h"
#include "ui/widgets/pan_zoom_widget.h"

#include <QPointer>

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

/// A chart whose zoom, pan, crosshair and selection go through `links`. A click on a dip opens it; comma and
/// full stop go from dip to dip, and Enter opens the one reached, else the longest in view.
class SeriesView : public PanZoomWidget {
public:
    enum class Form {
        Strip, ///< A cell of a run's row, which has the title, the x axis and the legend drawn for it.
        Full
    };

    SeriesView(ChartLinks& links, ChartKind kind, Form form);

    /// `run` is the one whose axis the chart has. A strip has room for a note only where it is given one.
    void setData(std::shared_ptr<const SeriesData> values, std::size_t run,
                 std::optional<std::string> note = {});
    [[nodiscard]] const SeriesData& series() const { return *data_; }
    [[nodiscard]] std::optional<double> crosshair() const { return crosshair_; }

    [[nodiscard]] Range view() const override;
    void requestView(Range view) override;
    [[nodiscard]] QRect dataArea() const override;

protected:
    [[nodiscard]] double minViewWidth() const override;
    void resetView() override;
    void selectRange(Range range) override;
    void hoverAt(std::optional<QPoint> position) override;
    void clickAt(QPoint position) override;
    void keyPressEvent(QKeyEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    friend class ChartLinks;

    [[nodiscard]] double slack() const;
    void showDetails(double x);
    void stepToDip(bool forward);
    void open(const Band* band);
    void paintCrosshair(QPainter& painter, double x) const;

    ChartLinks& links_;
    ChartKind kind_;
    std::size_t run_ = 0;
    std::shared_ptr<const SeriesData> data_ = std::make_shared<SeriesData>();
    std::unique_ptr<SeriesChart> chart_; ///< Null for a strip.
    std::optional<std::string> note_;
    std::optional<double> crosshair_;
};

/// Keeps charts in step. Those of one kind share an x range; the kinds, whose axes may differ, follow each
/// other through the clock of the run that the user touched.
class ChartLinks {
public:
    /// Receives the selected stretch of each run's clock, in the order of the runs.
    std::function<void(const std::vector<Span>&)> onSelect;
    std::function<void(std::size_t run, const Dip&)> onOpenDip;
    std::function<void()> onViewChanged;

    void add(SeriesView* view);
    /// Empty where the kind is not on show.
    void setCharts(ChartKind kind, ChartRow charts) { charts_[kind] = std::move(charts); }
    void showSelections(const RunSet& set);

    /// Of the shared axis, or of the chart's own if it has one. Empty for the whole extent, which may still
    /// grow.
    [[nodiscard]] std::optional<Range> viewOf(ChartKind kind, const SeriesData* chart = nullptr) const;
    [[nodiscard]] std::optional<Span> selectionOf(std::size_t run) const;

    void setView(const SeriesView& source, Range view);
    /// Zooms to the stretch, and puts the crosshair in its middle.
    void showSpan(const SeriesView& source, Span span);
    void resetViews();
    void setCrosshair(const SeriesView& source, std::optional<double> x);
    void select(const SeriesView& source, Range range) const;

private:
    /// The path is empty for the shared axis.
    using AxisKey = std::pair<ChartKind, std::filesystem::path>;

    static AxisKey keyOfAxis(ChartKind kind, const SeriesData* chart);
    /// Null where the run has no values of that kind.
    [[nodiscard]] const SeriesData* chartOf(ChartKind kind, std::size_t run) const;
    void redraw();

    std::vector<QPointer<SeriesView>> views_;
    std::map<ChartKind, ChartRow> charts_;
    std::map<AxisKey, Range> ranges_;
    std::vector<std::optional<Span>> selections_;
};

} // namespace stepscope::ui
