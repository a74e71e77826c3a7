#include "ui/report/report.h"

#include "core/base/resources.h"
#include "core/jobs/try_fix.h"
#include "core/report/metrics.h"
#include "core/report/output_file.h"
#include "core/report/verdict_blocks.h"
#include "ui/charts/bar_chart.h"
#include "ui/charts/series_chart.h"
#include "ui/models/prose.h"
#include "ui/report/page_flow.h"

#include <QBuffer>
#include <QDate>
#include <QPdfWriter>

namespace stepscope::ui {
namespace {

class PaperLayout {
public:
    PaperLayout(const RunSet& set, PageFlow& flow) : set_(set), flow_(flow) {}

    void write(const Document& document) {
        const QString scope = set_.hasSelection() ? " · Figures cover a selected range" : "";
        flow_.addText(Prose::paragraph(
            prose_.muted("TRAINING SPEED REPORT · " + QDate::currentDate().toString(Qt::ISODate) + scope), 0,
            10));
        flow_.addText(Prose::paragraph("&nbsp;", 0, 6));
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
    void operator()(const BarData& bars) { flow_.addCharts({std::make_shared<BarChart>(bars)}, {}, 1); }

    void operator()(const TextTable& table) {
        std::vector<QColor> colours;
        for (std::size_t run = 0; table.hasRunColumns && run < set_.runs.size(); ++run) {
            colours.push_back(Theme::light().run(set_.runs[run].colour));
        }
        flow_.addTable(table, colours);
    }

    /// Two runs side by side, and further pairs below.
    void operator()(const std::vector<ChartRow>& rows) {
        constexpr int plotHeight = 128;
        for (std::size_t first = 0; first < set_.runs.size(); first += 2) {
            for (const ChartRow& row : rows) {
                std::vector<std::shared_ptr<Chart>> charts;
                QStringList captions;
                for (std::size_t run = first; run < std::min(first + 2, row.size()); ++run) {
                    auto chart = std::make_shared<SeriesChart>(plotHeight);
                    chart->setData(row[run]);
                    charts.push_back(std::move(chart));
                    captions << prose_.phrases(runLabel(set_.runs[run])) + "<br>" +
                                    prose_.muted(html(describeSetup(set_.runs[run].whole())));
                }
                const bool hasCaptions = &row == &rows.front() || set_.runs.size() > 2;
                flow_.addCharts(charts, hasCaptions ? captions : QStringList(),
                                set_.runs.size() == 1 ? 1 : 2);
            }
        }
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

void writeReport(const RunSet& set, const std::filesystem::path& path, Paper paper, IfExists ifExists) {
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
    PaperLayout(set, flow).write(buildDocument(set, paperOutline, describeTriedFix));
    const int pages = flow.paginate();
    {
        Canvas canvas(pdf);
        for (int index = 0; index < pages; ++index) {
            if (index > 0) {
                pdf.newPage();
            }
            flow.drawPage(canvas, index);
            drawFooter(canvas.painter(), page, reportTitle(set), index, pages);
        }
    }
    writeOutputFile(path, ifExists,
                    [&](std::ostream& out) { out.write(bytes.data().constData(), bytes.size()); });
}

} // namespace stepscope::ui
