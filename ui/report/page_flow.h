#pragma once

#include "core/report/tables.h"

#include <QPainter>

#include <functional>

namespace stepscope::ui {

/// Stacks blocks of text, table rows and charts on pages. No block is ever cut by a page break.
class PageFlow {
public:
    explicit PageFlow(QSize body) : body_(body) {}

    [[nodiscard]] int width() const { return body_.width(); }

    void addText(const QString& richText, bool keepWithNext = false);
    void addHeading(const QString& text);
    /// The header repeats after a break. `colours` are those of the columns after the first.
    void addTable(const TextTable& table, const std::vector<QColor>& colours = {});
    /// `draw` gets the height that the figure is given: the most of `heights`, unless the first page lacks
    /// room.
    void addFigure(Range heights, std::function<void(QPainter&, double)> draw);
    /// Makes all that has been added fit on one page: figures give way first, and then everything shrinks.
    void fitOnFirstPage();

    /// Breaks the blocks into pages, and returns how many there are.
    int paginate();
    /// At the painter's origin.
    void drawPage(QPainter& painter, int page) const;

private:
    struct Piece {
        double height = 0;
        std::function<void(QPainter&, double height)> draw;
        bool keepWithNext = false;
        std::optional<std::size_t> tableHeader; ///< The block to repeat if this one starts a page.
        double spare = 0;                       ///< How much of its height it can give up.
        double scale = 1;

        [[nodiscard]] double room() const { return height * scale; }
    };

    void addTableRow(const QStringList& cells, const std::vector<double>& widths, bool numeric, int pixels,
                     std::optional<std::size_t> header);

    QSize body_;
    std::vector<Piece> blocks_;
    std::vector<std::vector<std::size_t>> pages_;
};

} // namespace stepscope::ui
