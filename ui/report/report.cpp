#include "ui/report/report.h"

#include "core/base/resources.h"
#include "core/jobs/try_fix.h"
#include "core/report/output_file.h"
#include "core/report/paper.h"
#include "ui/charts/row_painter.h"
#include "ui/models/prose.h"
#include "ui/report/page_flow.h"

#include <QBuffer>
#include <QDate>
#include <QPdfWriter>

namespace stepscope::ui {
namespace {

constexpr double paperBarPitch = 17;

/// One bar a group.
void drawBars(QPainter& painter, const BarData& bars, double width) {
    const Theme& theme = Theme::light();
    const double labelWidth = width / 4;
    double longest = 1e-12;
    for (const BarGroup& group : bars.groups) {
        longest = std::max(longest, group.bars.front().value);
    }
    const double scale = (width * 5 / 6 - labelWidth) / longest;
    painter.setFont(uiFont(10));
    double top = 6;
    for (const BarGroup& group : bars.groups) {
        const Bar& bar = group.bars.front();
        const QRectF shape(labelWidth + bar.start * scale, top + 2, (bar.value - bar.start) * scale,
                           paperBarPitch - 6);
        painter.setPen(theme.text);
        painter.drawText(QRectF(0, top, labelWidth, paperBarPitch - 2), Qt::AlignVCenter, qt(group.label));
        painter.setPen(theme.muted);
        painter.drawText(QRectF(shape.right() + 5, top, width / 6, paperBarPitch - 2), Qt::AlignVCenter,
                         qt(bar.text));
        // Hatching prints unevenly, so a prediction is hollow and dashed.
        painter.setPen(QPen(theme.of(bar.ink), 1, bar.isPredicted ? Qt::DashLine : Qt::SolidLine));
        painter.setBrush(theme.tint(theme.of(bar.ink), bar.isPredicted ? 0.15 : 1));
        painter.drawRect(shape);
        top += paperBarPitch;
    }
    painter.setBrush(Qt::NoBrush);
}

class PaperLayout {
public:
    PaperLayout(const RunSet& set, PageFlow& flow) : set_(set), flow_(flow) {}

    void write(const PaperReport& report) {
        const QString scope = set_.hasSelection() ? " · Figures cover a selected range" : "";
        flow_.addText(Prose::paragraph(
            prose_.muted("TRAINING SPEED REPORT · " + QDate::currentDate().toString(Qt::ISODate) + scope), 0,
            10));
        flow_.addText(Prose::paragraph("&nbsp;", 0, 4));
        write(report.firstPage);
        flow_.fitOnFirstPage();
        write(report.rest);
    }

    void write(const Document& document) {
        for (const Section& section : document) {
            if (!section.title.empty()) {
                flow_.addHeading(qt(section.title));
            }
            for (const Block& block : section.blocks) {
                std::visit(*this, block);
            }
        }
    }

    void operator()(const Paragraph& paragraph) {
        flow_.addText(prose_.layOut(paragraph, set_), paragraph.role == Paragraph::Role::Subheading);
    }
    void operator()(const FindingEntry& entry) { flow_.addText(prose_.layOut(entry, set_)); }
    void operator()(const BarData& bars) {
        if (!bars.illustrates) {
            (*this)(asTable(bars));
            return;
        }
        const double height = paperBarPitch * static_cast<double>(bars.groups.size()) + 6;
        flow_.addFigure({height, height},
                        [bars, width = flow_.width()](QPainter& painter, double /*height*/) {
                            drawBars(painter, bars, width);
                        });
    }

    void operator()(const TextTable& table) {
        std::vector<QColor> colours;
        for (std::size_t run = 0; table.hasRunColumns && run < set_.runs.size(); ++run) {
            colours.push_back(Theme::light().run(set_.runs[run].colour));
        }
        flow_.addTable(table, colours);
    }

    /// Each run's figures are on a line above its charts, which then have the page's whole width.
    void operator()(const RunRows& rows) {
        constexpr int above = 14;
        constexpr int captionHeight = 20;
        const RowColumns columns(rows, 0, flow_.width());
        const int count = static_cast<int>(rows.captions.size());
        const int fixed = above + RowColumns::titleHeight + count * captionHeight + columns.footHeight();
        const auto draw = [rows, count, fixed, width = flow_.width()](QPainter& painter, double height) {
            const RowColumns placed(rows, 0, width);
            const RowPainter drawer(painter, Theme::light());
            const int each = (static_cast<int>(height) - fixed) / count;
            drawer.drawTitles(placed, above);
            int top = above + RowColumns::titleHeight;
            for (std::size_t run = 0; run < rows.captions.size(); ++run, top += captionHeight + each) {
                drawer.drawRule(top, width);
                drawer.drawCaptionLine(rows.captions[run], {0, top + 3, width, captionHeight - 3});
                drawer.drawCharts(placed, run, top + captionHeight, each);
            }
            drawer.drawFoot(placed, top, [](RowChart) { return std::nullopt; });
        };
        const int shown = rows.columns.empty() ? 0 : count;
        flow_.addFigure({fixed + shown * 44.0, fixed + shown * (count == 1 ? 150.0 : 110.0)}, draw);
    }

private:
    const RunSet& set_;
    PageFlow& flow_;
    const Prose prose_{Prose::Medium::Paper};
};

QString reportTitle(const RunSet& set) {
    QStringList names;
    for (const ShownRun& run : set.runs) {
        names << qt(run.name());
    }
    return names.join(set.runs.size() == 2 ? " against " : ", ");
}

void drawFooter(QPainter& painter, const QRect& area, const QString& title, int page, int pages) {
    painter.setFont(uiFont(9));
    painter.setPen(Theme::light().muted);
    const QString credit = QString("Stepscope %1 · %2").arg(qt(productVersion()), title);
    painter.drawText(area, Qt::AlignLeft | Qt::AlignBottom | Qt::TextSingleLine,
                     painter.fontMetrics().elidedText(credit, Qt::ElideRight, area.width() * 4 / 5));
    painter.drawText(area, Qt::AlignRight | Qt::AlignBottom,
                     QString("Page %1 of %2").arg(page + 1).arg(pages));
}

} // namespace

void writeReport(const RunSet& set, const std::filesystem::path& path, Paper paper, IfExists ifExists,
                 const std::function<void(double)>& onProgress) {
    QBuffer bytes;
    bytes.open(QIODevice::WriteOnly);
    QPdfWriter pdf(&bytes);
    // One unit on the page is one pixel of the window, so charts keep their proportions.
    pdf.setResolution(96);
    pdf.setPageSize(QPageSize(paper == Paper::A4 ? QPageSize::A4 : QPageSize::Letter));
    pdf.setPageMargins({16, 15, 16, 11}, QPageLayout::Millimeter);
    pdf.setTitle(reportTitle(set));
    pdf.setCreator("Stepscope " + qt(productVersion()));

    constexpr int footerHeight = 28;
    const QRect page(0, 0, pdf.width(), pdf.height());
    PageFlow flow(page.size() - QSize(0, footerHeight));
    PaperLayout(set, flow).write(paperReport(set, describeTriedFix));
    const int pages = flow.paginate();
    {
        QPainter painter(&pdf);
        for (int index = 0; index < pages; ++index) {
            onProgress((index + 1.0) / (pages + 1));
            if (index > 0) {
                pdf.newPage();
            }
            flow.drawPage(painter, index);
            drawFooter(painter, page, reportTitle(set), index, pages);
        }
    }
    onProgress(1);
    writeOutputFile(path, ifExists,
                    [&](std::ostream& out) { out.write(bytes.data().constData(), bytes.size()); });
}

} // namespace stepscope::ui
