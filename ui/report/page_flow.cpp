#include "ui/report/page_flow.h"

#include "core/base/units.h"
#include "ui/models/prose.h"

#include <QAbstractTextDocumentLayout>
#include <QTextBlock>
#include <QTextDocument>

namespace stepscope::ui {
namespace {

constexpr int bodyPixels = 11;
constexpr int tablePixels = 10;
constexpr int columnGap = 16;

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

} // namespace

void PageFlow::addText(const QString& richText, bool keepWithNext) {
    const auto document = setText(richText, width(), bodyPixels);
    // A document ignores the margin above its first paragraph.
    const double above = document->firstBlock().blockFormat().topMargin();
    blocks_.push_back({above + document->size().height(),
                       [document, above](Canvas& canvas) {
                           drawText(canvas.painter(), *document, {0, above});
                       },
                       keepWithNext});
}

void PageFlow::addHeading(const QString& text) {
    addText(Prose::paragraph("<b>" + text.toHtmlEscaped() + "</b>", 18, 14), true);
}

void PageFlow::addTableRow(const QStringList& cells, const std::vector<double>& widths, bool numeric,
                           std::optional<std::size_t> header) {
    constexpr double padding = 3;
    constexpr double gap = 10;
    const double above = header ? padding : 3 * padding;
    std::vector<std::pair<std::shared_ptr<QTextDocument>, double>> placed;
    double left = 0;
    double height = 0;
    for (const double columnWidth : widths) {
        const bool first = placed.empty();
        const auto document = setText(cells[std::ssize(placed)], columnWidth - (first ? 0 : gap), tablePixels,
                                      numeric && !first ? Qt::AlignRight : Qt::AlignLeft);
        placed.emplace_back(document, left + (first ? 0 : gap));
        height = std::max(height, document->size().height() + above + padding);
        left += columnWidth;
    }
    const auto draw = [=](Canvas& canvas) {
        for (const auto& [document, x] : placed) {
            drawText(canvas.painter(), *document,
                     {x, header ? above : height - padding - document->size().height()});
        }
        canvas.painter().fillRect(QRectF(0, height - 0.5, left, 0.5),
                                  header ? Theme::light().border : Theme::light().muted);
    };
    blocks_.push_back({height, draw, !header, header});
}

void PageFlow::addTable(const TextTable& table, const std::vector<QColor>& colours) {
    constexpr std::size_t maxColumns = 4;
    const std::size_t values = table.header.size() - 1;
    const std::size_t parts = (values + maxColumns - 1) / maxColumns;
    for (std::size_t part = 0; part < parts && !table.rows.empty(); ++part) {
        const std::size_t count = (values + parts - 1) / parts;
        const double each =
            width() * std::min(table.numeric ? 0.26 : 0.38, 0.76 / static_cast<double>(count));
        std::vector<double> widths{width() - each * static_cast<double>(count)};
        std::vector<std::size_t> columns{0};
        for (std::size_t column = 1 + part * count; column <= std::min(values, (part + 1) * count);
             ++column) {
            columns.push_back(column);
            widths.push_back(each);
        }
        QStringList titles;
        for (const std::size_t column : columns) {
            const bool hasColour = column > 0 && column <= colours.size();
            titles << (hasColour ? coloured("●", colours[column - 1]) + "&nbsp;" : "") + "<b>" +
                          shortened(qt(table.header[column]), 80).toHtmlEscaped() + "</b>";
        }
        const std::size_t header = blocks_.size();
        addTableRow(titles, widths, table.numeric, {});
        for (const auto& row : table.rows) {
            QStringList cells;
            for (const std::size_t column : columns) {
                cells << tableCell(row[column]);
            }
            addTableRow(cells, widths, table.numeric, header);
            constexpr std::size_t shortTable = 10;
            blocks_.back().keepWithNext = table.rows.size() <= shortTable && &row != &table.rows.back();
        }
    }
}

void PageFlow::addCharts(const std::vector<std::shared_ptr<Chart>>& charts, const QStringList& captions,
                         int columns) {
    constexpr int above = 8;
    const int each = (width() - columnGap * (columns - 1)) / columns;
    std::vector<std::shared_ptr<QTextDocument>> documents;
    int captionHeight = 0;
    for (const QString& caption : captions) {
        documents.push_back(setText(caption, each, bodyPixels));
        captionHeight = std::max(captionHeight, qCeil(documents.back()->size().height()) + 2);
    }
    int height = 0;
    for (const auto& chart : charts) {
        height = std::max(height, chart->heightFor(each));
    }
    const auto draw = [=](Canvas& canvas) {
        for (std::size_t index = 0; index < charts.size(); ++index) {
            const int left = static_cast<int>(index) * (each + columnGap);
            if (index < documents.size()) {
                drawText(canvas.painter(), *documents[index], QPointF(left, above));
            }
            charts[index]->draw(canvas, {left, above + captionHeight, each, height});
        }
    };
    blocks_.push_back({static_cast<double>(above + captionHeight + height), draw});
}

int PageFlow::paginate() {
    pages_ = {{}};
    double used = 0;
    for (std::size_t index = 0; index < blocks_.size(); ++index) {
        double needed = blocks_[index].height;
        for (std::size_t next = index; blocks_[next].keepWithNext && next + 1 < blocks_.size(); ++next) {
            needed += blocks_[next + 1].height;
        }
        if (used > 0 && used + needed > body_.height()) {
            pages_.emplace_back();
            used = 0;
            if (const auto header = blocks_[index].tableHeader) {
                pages_.back().push_back(*header);
                used = blocks_[*header].height;
            }
        }
        pages_.back().push_back(index);
        used += blocks_[index].height;
    }
    return static_cast<int>(pages_.size());
}

void PageFlow::drawPage(Canvas& canvas, int page) const {
    QPainter& painter = canvas.painter();
    double top = 0;
    for (const std::size_t index : pages_.at(static_cast<std::size_t>(page))) {
        const Piece& block = blocks_[index];
        // Only a block taller than a whole page can overflow; it shrinks to fit.
        const double scale = std::min(1.0, (body_.height() - top) / std::max(block.height, 1.0));
        painter.save();
        painter.translate(0, top);
        painter.scale(scale, scale);
        block.draw(canvas);
        painter.restore();
        top += block.height * scale;
    }
}

} // namespace stepscope::ui
