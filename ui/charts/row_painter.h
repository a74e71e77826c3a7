#pragma once

#include "ui/charts/legend.h"
#include "ui/models/chart_text.h"

#include <functional>

// The runs' rows, for the window and the PDF. No widget is involved, so any thread may draw them.
namespace stepscope::ui {

/// Where the data goes in a cell of the first two columns.
QRect stripArea(const QRect& cell, bool hasNote);

/// Shares a width among the columns. `rows` must outlive this.
class RowColumns {
public:
    static constexpr int titleHeight = 22;
    static constexpr int axisHeight = 19;

    struct Placed {
        const RowColumn* column = nullptr;
        int left = 0;
        int width = 0;

        [[nodiscard]] QRect cell(int top, int height) const { return {left, top, width, height}; }
        /// Without the y axis's labels.
        [[nodiscard]] QRect inner(int top, int height) const;
    };

    RowColumns(const RunRows& rows, int left, int width);

    [[nodiscard]] const RunRows& rows() const { return rows_; }
    [[nodiscard]] const std::vector<Placed>& placed() const { return placed_; }
    /// For the x axes, the legends and the notes on folded columns.
    [[nodiscard]] int footHeight() const;
    [[nodiscard]] int legendsHeight() const;
    [[nodiscard]] QRect notesArea(int top) const;

private:
    const RunRows& rows_;
    int right_;
    std::vector<Placed> placed_;
};

class RowPainter {
public:
    RowPainter(QPainter& painter, const Theme& theme) : painter_(painter), theme_(theme) {}

    void drawTitles(const RowColumns& columns, int top) const;
    void drawRule(int y, int width) const;
    /// `viewOf` is empty for a chart's whole extent.
    void drawFoot(const RowColumns& columns, int top,
                  const std::function<std::optional<Range>(RowChart)>& viewOf) const;

    /// As many of the figures as have room.
    void drawCaption(const RunCaption& caption, const QRect& area) const;
    void drawCaptionLine(const RunCaption& caption, const QRect& area) const;
    void drawSeries(const SeriesData& data, Range view, const QRect& cell,
                    const std::optional<std::string>& note) const;
    void drawKernels(const KernelStack& stack, double longest, const QRect& cell,
                     const std::optional<std::string>& note) const;
    /// All of one run's, unzoomed.
    void drawCharts(const RowColumns& columns, std::size_t run, int top, int height) const;

private:
    /// Elides it to the area. Returns its width.
    int drawText(const QString& text, const QRect& area, const QFont& font, const QColor& colour,
                 Qt::TextElideMode elide = Qt::ElideRight) const;
    /// Returns its width.
    int drawName(const RunCaption& caption, const QRect& area, int pixels) const;
    void drawReason(const std::string& whyEmpty, const QRect& area) const;
    void drawAxis(const std::vector<Tick>& ticks, Range view, const QRect& area) const;

    QPainter& painter_;
    const Theme& theme_;
};

} // namespace stepscope::ui
