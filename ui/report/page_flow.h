#pragma once

#include "core/report/tables.h"
#include "ui/charts/chart.h"

#include <functional>

namespace stepscope::ui {

/// Stacks blocks of text, table rows and charts on pages. No block is ever cut by a page break.
class PageFlow {
public:
    explicit PageFlow(QSize body) : body_(body) {}

    [[nodiscard]] int width() const { return body_.width(); }

    void addText(const QString& richText, bool keepWithNext = false);
    void addHeading(const QString& text);
    /// Wide tables are split into several, each with the first column. The header repeats after a break.
    /// `colours` are those of the columns after the first.
    void addTable(const TextTable& table, const std::vector<QColor>& colours = {});
    /// Side by side, each under its caption, in `columns` equal widths.
    void addCharts(const std::vector<std::shared_ptr<Chart>>& charts, const QStringList& captions,
                   int columns);

    /// Breaks the blocks into pages, and returns how many there are.
    int paginate();
    /// At the canvas's origin.
    void drawPage(Canvas& canvas, int page) const;

private:
    struct Piece {
        double height = 0;
        std::function<void(Canvas&)> draw;
        bool keepWithNext = false;
        std::optional<std::size_t> tableHeader; ///< The block to repeat if this one starts a page.
    };

    void addTableRow(const QStringList& cells, const std::vector<double>& widths, bool numeric,
                     std::optional<std::size_t> header);

    QSize body_;
    std::vector<Piece> blocks_;
    std::vector<std::vector<std::size_t>> pages_;
};

} // namespace stepscope::ui
