#include "ui/report/page_flow.h"

#include "core/base/units.h"
#include "ui/models/prose.h"

#include <QAbstractTextDocumentLayout>
#include <QTextBlock>
#include <QTextDocument>

namespace stepscope::ui {
namespace {

constexpr int bodyPixels = 11;

std::shared_ptr<QTextDocument> setText(const QString& richText, double width, int pixels,
                                       Qt::Alignment alignment = Qt::AlignLeft) {
    auto document = std::make_shared<QTextDocument>();
    QTextOption option(alignment);
    option.setWrapMode(QTextOption::WrapAtWordBoundaryOrAnywhere);
    option.setUseDesignMetrics(true);
    document->setDefaultTextOption(option);
    document->setDefaultFont(uiFont(pixels));
    document->setDocumentMargin(0);
    document->setHtml(richText);
    document->setTextWidth(width);
    return document;
}

void drawText(QPainter& painter, QTextDocument& document, QPointF place) {
    QAbstractTextDocumentLayout::PaintContext context;
    context.palette.setColor(QPalette::Text, Theme::light().text);
    painter.save();
    painter.translate(place);
    document.documentLayout()->draw(&painter, context);
    painter.restore();
}

QString tableCell(const std::string& text) {
    constexpr qsizetype maxLength = 240;
    const Prose prose(Prose::Medium::Paper);
    const QString cell = prose.sentence(shortened(qt(text), maxLength).toStdString());
    return text == notMeasured ? prose.muted(cell) : cell;
}

std::vector<double> columnWidths(const TextTable& table, double width) {
    const std::size_t values = table.header.size() - 1;
    // Plain numbers leave their room to the names. Runs' columns also hold changes, and titles of any length.
    const double ofNumbers = !table.hasRunColumns && values > 2 ? 0.14 : 0.26;
    const double each = width * std::min(table.numeric ? ofNumbers : 0.38,
                                         (values > 4 ? 0.8 : 0.76) / static_cast<double>(values));
    std::vector<double> widths(values + 1, each);
    widths.front() = width - each * static_cast<double>(values);
    return widths;
}

} // namespace

void PageFlow::addText(const QString& richText, bool keepWithNext) {
    const auto document = setText(richText, width(), bodyPixels);
    // A document ignores the margin above its first paragraph.
    const double above = document->firstBlock().blockFormat().topMargin();
    blocks_.push_back({above + document->size().height(),
                       [document, above](QPainter& painter, double) {
                           drawText(painter, *document, {0, above});
                       },
                       keepWithNext});
}

void PageFlow::addHeading(const QString& text) {
    addText(Prose::paragraph("<b>" + text.toHtmlEscaped() + "</b>", 14, 13), true);
}

void PageFlow::addTableRow(const QStringList& cells, const std::vector<double>& widths, bool numeric,
                           int pixels, std::optional<std::size_t> header) {
    constexpr double padding = 3;
    const double gap = pixels < 10 ? 5 : 10;
    const double above = header ? padding : 2 * padding;
    std::vector<std::pair<std::shared_ptr<QTextDocument>, double>> placed;
    double left = 0;
    double height = 0;
    for (const double columnWidth : widths) {
        const bool first = placed.empty();
        const auto document = setText(cells[std::ssize(placed)], columnWidth - (first ? 0 : gap), pixels,
                                      numeric && !first ? Qt::AlignRight : Qt::AlignLeft);
        placed.emplace_back(document, left + (first ? 0 : gap));
        height = std::max(height, document->size().height() + above + padding);
        left += columnWidth;
    }
    const auto draw = [=](QPainter& painter, double) {
        for (const auto& [document, x] : placed) {
            drawText(painter, *document, {x, header ? above : height - padding - document->size().height()});
        }
        painter.fillRect(QRectF(0, height - 0.5, left, 0.5),
                         header ? Theme::light().border : Theme::light().muted);
    };
    blocks_.push_back({height, draw, !header, header});
}

void PageFlow::addTable(const TextTable& table, const std::vector<QColor>& colours) {
    if (table.rows.empty()) {
        return;
    }
    const std::size_t values = table.header.size() - 1;
    const int pixels = values > 4 ? 9 : 10;
    const std::vector<double> widths = columnWidths(table, width());
    QStringList titles;
    for (std::size_t column = 0; column <= values; ++column) {
        const bool hasColour = column > 0 && column <= colours.size();
        titles << (hasColour ? coloured("●", colours[column - 1]) + "&nbsp;" : "") + "<b>" +
                      shortened(qt(table.header[column]), 80).toHtmlEscaped() + "</b>";
    }
    const std::size_t header = blocks_.size();
    addTableRow(titles, widths, table.numeric, pixels, {});
    const bool comparesTexts = table.hasRunColumns && !table.numeric && values > 1;
    for (const auto& row : table.rows) {
        QStringList cells;
        for (const std::string& text : row) {
            const bool differs = comparesTexts && !cells.isEmpty() && text != row[1] && text != notMeasured;
            cells << (differs ? "<b>" + tableCell(text) + "</b>" : tableCell(text));
            if (const qsizetype change = cells.back().indexOf(" (");
                table.numeric && values > 4 && cells.size() > 1 && change > 0) {
                // A narrow column would break the difference in its middle.
                cells.back() = cells.back().left(change) + "<br>" +
                               Prose(Prose::Medium::Paper).muted(cells.back().mid(change + 1));
            }
        }
        if (comparesTexts && std::equal(row.begin() + 2, row.end(), row.begin() + 1)) {
            const QString all = Prose(Prose::Medium::Paper).muted(values == 2 ? " in both" : " in all");
            addTableRow({cells[0], cells[1] + all}, {widths[0], width() - widths[0]}, false, pixels, header);
        } else {
            addTableRow(cells, widths, table.numeric, pixels, header);
        }
        constexpr std::size_t shortTable = 10;
        blocks_.back().keepWithNext = table.rows.size() <= shortTable && &row != &table.rows.back();
    }
}

void PageFlow::addFigure(Range heights, std::function<void(QPainter&, double)> draw) {
    blocks_.push_back({.height = heights.high, .draw = std::move(draw), .spare = heights.high - heights.low});
}

void PageFlow::fitOnFirstPage() {
    const double room = body_.height() - 1;
    double total = 0;
    for (const Piece& block : blocks_) {
        total += block.height;
    }
    for (Piece& block : blocks_) {
        const double cut = std::clamp(total - room, 0.0, block.spare);
        block.height -= cut;
        total -= cut;
    }
    for (Piece& block : blocks_) {
        block.scale = std::min(1.0, room / total);
    }
}

int PageFlow::paginate() {
    pages_ = {{}};
    double used = 0;
    for (std::size_t index = 0; index < blocks_.size(); ++index) {
        double needed = blocks_[index].room();
        for (std::size_t next = index; blocks_[next].keepWithNext && next + 1 < blocks_.size(); ++next) {
            needed += blocks_[next + 1].room();
        }
        if (used > 0 && used + needed > body_.height()) {
            pages_.emplace_back();
            used = 0;
            if (const auto header = blocks_[index].tableHeader) {
                pages_.back().push_back(*header);
                used = blocks_[*header].room();
            }
        }
        pages_.back().push_back(index);
        used += blocks_[index].room();
    }
    return static_cast<int>(pages_.size());
}

void PageFlow::drawPage(QPainter& painter, int page) const {
    double top = 0;
    for (const std::size_t index : pages_.at(static_cast<std::size_t>(page))) {
        const Piece& block = blocks_[index];
        // Only a block taller than a whole page can overflow; it shrinks to fit.
        const double scale = std::min(block.scale, (body_.height() - top) / std::max(block.height, 1.0));
        painter.save();
        painter.translate((1 - scale) * width() / 2, top);
        painter.scale(scale, scale);
        block.draw(painter, block.height);
        painter.restore();
        top += block.height * scale;
    }
}

} // namespace stepscope::ui
