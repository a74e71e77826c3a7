#include "ui/report/report.h"

#include "core/base/resources.h"
#include "core/report/metrics.h"
#include "core/report/output_file.h"
#include "ui/charts/bar_chart.h"
#include "ui/charts/series_chart.h"
#include "ui/models/prose.h"
#include "ui/report/page_flow.h"

#include <QBuffer>
#include <QDate>
#include <QPdfWriter>

namespace stepscope::ui {
namespace {

constexpr std::array reportMethod{
    "A step is one optimizer update, timed from the end of the one before. Step time (s/it) is the mean, "
    "because a median hides stalls. Warm-up and profiled steps are left out, unless there are no others.",
    "Phases divide the host's wall time and sum to the step time. A GPU works alongside the host, so its "
    "kernel time is a separate figure. Kernels belong to the step that launched them.",
    "Runs are compared per real token where both know it, else per sample, else per step. The 95% interval "
    "comes from the runs' own steps; where it includes 1, the verdict is no clear difference.",
    "Categories, precision and tensor-core use are read from kernel names. Savings are estimates. What was "
    "not measured is shown as such, and never as zero.",
};

class ReportWriter {
public:
    ReportWriter(const RunSet& set, PageFlow& flow) : set_(set), runs_(set.analyses()), flow_(flow) {
        for (const ShownRun& run : set.runs) {
            colours_.push_back(theme_.run(run.colour));
        }
    }

    void write() {
        writeAnswer();
        writeCharts();
        writeDevices();
        writeGaps();
        writeFindings();
        writeExpectedSpeed();
        writeSection("Settings as observed", settingsTable(runs_));
        constexpr std::size_t topKernels = 15;
        writeSection("Top " + qt(kernelNoun(runs_)).toLower() + "s", topKernelTable(runs_, topKernels));
        writeSection("Environment", environmentTable(runs_));
        writeMethod();
    }

private:
    void addAll(const QStringList& blocks) {
        for (const QString& block : blocks) {
            flow_.addText(block);
        }
    }

    void addRunName(const ShownRun& run) {
        if (set_.runs.size() > 1) {
            flow_.addText(Prose::paragraph(prose_.runName(run), 10, 12), true);
        }
    }

    void writeSection(const QString& heading, const TextTable& table) {
        if (!table.rows.empty()) {
            flow_.addHeading(heading);
            flow_.addTable(table, colours_);
        }
    }

    void writeAnswer() {
        const QString scope = set_.hasSelection() ? " · Figures cover a selected range" : "";
        flow_.addText(Prose::paragraph(
            prose_.muted("TRAINING SPEED REPORT · " + QDate::currentDate().toString(Qt::ISODate) + scope), 0,
            10));
        flow_.addText(Prose::paragraph("&nbsp;", 0, 6));
        addAll(prose_.verdict(set_));
        addAll(prose_.leadingFindings(set_, 3));
        if (const auto& speed = runs_.front()->expected.speed; speed && runs_.size() == 1) {
            flow_.addText(
                Prose::paragraph(prose_.muted("Expected speed: ") + prose_.sentence(speed->verdict), 6));
        }
        if (set_.runs.size() > 2) {
            flow_.addCharts({std::make_shared<BarChart>(rankingBars(set_, theme_))}, {}, 1);
        }
        flow_.addTable(figureTable(runs_), colours_);
    }

    void writeCharts() {
        const int columns = set_.runs.size() == 1 ? 1 : 2;
        const std::vector<ChartRow> rows = chartRows(set_, {}, theme_);
        for (std::size_t first = 0; first < set_.runs.size(); first += 2) {
            for (const ChartRow& row : rows) {
                std::vector<std::shared_ptr<Chart>> charts;
                QStringList captions;
                for (std::size_t run = first; run < std::min(first + 2, row.size()); ++run) {
                    constexpr int plotHeight = 128;
                    auto chart = std::make_shared<SeriesChart>(plotHeight);
                    chart->setData(row[run]);
                    charts.push_back(std::move(chart));
                    captions << prose_.runName(set_.runs[run]) + "<br>" +
                                    prose_.muted(html(describeSetup(set_.runs[run].whole())));
                }
                flow_.addCharts(charts,
                                &row == &rows.front() || set_.runs.size() > 2 ? captions : QStringList(),
                                columns);
            }
        }
        const auto categories = std::make_shared<BarChart>(categoryBars(set_, theme_));
        flow_.addCharts({categories}, {}, 1);
        writeSection("Phases", phaseTable(runs_));
    }

    void writeDevices() {
        bool first = true;
        for (const ShownRun& run : set_.runs) {
            const Summary& summary = run.analysis().summary;
            if (summary.ranks.size() < 2 && summary.devices.size() < 2 && !summary.sawtooth) {
                continue;
            }
            if (std::exchange(first, false)) {
                flow_.addHeading("Ranks and devices");
            }
            addRunName(run);
            if (summary.sawtooth) {
                flow_.addText(Prose::paragraph(html(describeSawtooth(*summary.sawtooth))));
            }
            flow_.addTable(rankTable(summary));
            flow_.addTable(deviceTable(summary));
        }
    }

    void writeGaps() {
        bool first = true;
        for (const Comparison& comparison : set_.comparisons) {
            const TextTable table = gapTable(comparison);
            if (table.rows.empty() && set_.runs.size() == 2) {
                continue;
            }
            if (std::exchange(first, false)) {
                flow_.addHeading("Where the difference comes from");
            }
            if (set_.runs.size() > 2) {
                flow_.addText(Prose::paragraph("<b>" + html(comparison.headline) + "</b> " +
                                                   prose_.sentence(comparison.explanation) + " " +
                                                   prose_.muted(html(describeSpeedup(comparison))),
                                               10),
                              !table.rows.empty());
            }
            flow_.addTable(table);
        }
    }

    void writeFindings() {
        flow_.addHeading("Findings and fixes");
        for (std::size_t run = 0; run < set_.runs.size(); ++run) {
            addRunName(set_.runs[run]);
            addAll(prose_.findings(set_, run));
        }
    }

    void writeExpectedSpeed() {
        flow_.addHeading("Expected speed");
        for (const ShownRun& run : set_.runs) {
            addRunName(run);
            const SpeedJudgement& expected = run.analysis().expected;
            if (expected.speed) {
                addAll(prose_.expectedSpeed(*expected.speed));
                flow_.addTable(alternativesTable(*expected.speed));
            } else {
                flow_.addText(Prose::paragraph(prose_.muted(prose_.sentence(expected.whyUnknown))));
            }
        }
    }

    void writeMethod() {
        flow_.addHeading("Method");
        for (const char* text : reportMethod) {
            flow_.addText(Prose::paragraph(text, 4));
        }
        QStringList names;
        for (std::size_t index = 0; index < runs_.size(); ++index) {
            names << prose_.runName(set_.runs[index]);
            const QStringList caveats = caveatsOf(*runs_[index]);
            // Neighbours with the same caveats share them.
            if (index + 1 < runs_.size() && caveatsOf(*runs_[index + 1]) == caveats) {
                continue;
            }
            if (runs_.size() > 1) {
                flow_.addText(Prose::paragraph(std::exchange(names, {}).join("<br>"), 10, 12), true);
            }
            addAll(caveats);
        }
    }

    [[nodiscard]] QStringList caveatsOf(const Analysis& run) const {
        QStringList caveats = prose_.caveats(run);
        if (const std::string& basis = run.summary.steps.basis; !basis.empty()) {
            caveats.prepend(Prose::paragraph("Steps in the figures: " + html(basis), 4));
        }
        return caveats;
    }

    const RunSet& set_;
    const Analyses runs_;
    PageFlow& flow_;
    const Theme& theme_ = Theme::light();
    const Prose prose_{theme_, Prose::Medium::Paper};
    std::vector<QColor> colours_;
};

QString reportTitle(const RunSet& set) {
    QStringList names;
    for (const ShownRun& run : set.runs) {
        names << run.name();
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
    ReportWriter(set, flow).write();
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
