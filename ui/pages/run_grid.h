#pragma once

#include "ui/charts/row_painter.h"
#include "ui/pages/run_details.h"

namespace stepscope::ui {

/// The runs side by side: a row each, between the columns' titles and their shared axes and legends.
class RunGrid : public QWidget {
public:
    explicit RunGrid(ChartLinks& links);

    Handler onShowKernels;
    /// Rows or details have come or gone.
    Handler onWidgetsChanged;

    /// `set` must last until the next call.
    void showRuns(const RunSet& set, RunRows rows);
    /// The rows are as tall as fills this, within limits. Their details come on top.
    void fitInto(int height);
    void redrawAxes();

    [[nodiscard]] SeriesView& strip(std::size_t run, RowChart chart) const;
    [[nodiscard]] QWidget& captionOf(std::size_t run) const;
    /// In the order in which they are read.
    [[nodiscard]] QWidgetList tabStops() const;

protected:
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;

private:
    class Cell;

    struct Row {
        Cell* caption = nullptr;
        std::array<SeriesView*, 2> strips{};
        Cell* kernels = nullptr;
        RunDetails* details = nullptr; ///< Null unless the row is expanded.

        [[nodiscard]] QWidget* cell(RowChart chart) const;
    };

    void addRow();
    void fillRow(std::size_t run);
    void drawCaption(QPainter& painter, std::size_t run) const;
    [[nodiscard]] int captionWidth() const;
    [[nodiscard]] RowColumns columns() const { return {data_, captionWidth(), width() - captionWidth()}; }
    void placeRows();

    ChartLinks& links_;
    const RunSet* set_ = nullptr;
    RunRows data_;
    std::vector<Row> rows_;
    std::vector<std::filesystem::path> paths_; ///< Of the rows' runs.
    int wantedHeight_ = 0;
    int footTop_ = 0;
};

} // namespace stepscope::ui
