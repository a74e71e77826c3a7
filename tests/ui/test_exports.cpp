#include "core/base/error.h"
#include "core/report/csv.h"
#include "core/report/markdown.h"
#include "core/store/run_file.h"
#include "tests/ui/window_driver.h"
#include "ui/charts/chart_views.h"
#include "ui/report/report.h"

#include <QClipboard>
#include <QPushButton>
#include <QSemaphore>
#include <QTest>
#include <QThreadPool>
#include <QXmlStreamReader>

#include <sstream>

using namespace stepscope;
using namespace stepscope::test;
using namespace stepscope::ui;

namespace {

RunSet setOf(const std::vector<StagedRun>& staged) {
    std::vector<ShownRun> runs;
    runs.reserve(staged.size());
    for (const StagedRun& run : staged) {
        runs.push_back({.loaded = loadedRun({}, run.capture().run), .colour = static_cast<int>(runs.size())});
    }
    return RunSet(runs);
}

/// The words that reach into the page's margins.
QStringList wordsOutsideMargins(const std::filesystem::path& pdf) {
    constexpr double margin = 28;
    QXmlStreamReader xml(outputOf("pdftotext", {"-bbox", qt(pdf.string()), "-"}));
    QRectF body;
    QStringList outside;
    while (!xml.atEnd()) {
        const auto number = [&](const char* name) { return xml.attributes().value(name).toDouble(); };
        if (xml.readNext() == QXmlStreamReader::StartElement && xml.name() == u"page") {
            body = QRectF(0, 0, number("width"), number("height"))
                       .adjusted(margin + 15, margin, -margin - 15, -margin);
        } else if (xml.isStartElement() && xml.name() == u"word" &&
                   !(body.contains(number("xMin"), number("yMin")) &&
                     body.contains(number("xMax"), number("yMax")))) {
            outside << xml.readElementText();
        }
    }
    return xml.hasError() ? QStringList{xml.errorString()} : outside;
}

} // namespace

class ExportsTest : public QObject {
    Q_OBJECT

private slots:
    void theFirstPageAnswersAndTheRestFollows() {
        const ScratchFolder scratch;
        const auto pdf = scratch.path() / "report.pdf";
        const RunSet set =
            setOf({{.name = "workers-0"}, {.name = "workers-4", .dataWait = 10 * millisecond}});
        writeReport(set, pdf, Paper::A4);
        for (const QString part :
             {"workers-4 is 2.00x faster than workers-0.", "Loader workers 0 4", "workers-0 0.100 s/it",
              "GPU utilisation (from kernels)", "Step time (s/it) by phase", "Kernel time a step",
              "Matrix multiply", "s/it: Seconds per iteration", "GPU busy: The share", "Fix:", "Page 1 of"}) {
            VERIFY_CONTAINS(pdfText(pdf, 1), part);
        }
        qsizetype place = 0;
        const QString text = pdfText(pdf);
        for (const char* section :
             {"Findings and fixes", "Step time 100 ms 50.0 ms", "by category", "Top kernels",
              "Expected speed", "Loader workers (changed) 0 4", "Environment", "Method"}) {
            place = text.indexOf(section, place);
            QVERIFY2(place > 0, section);
        }
        for (const char* shared : {"Steps in the figures", "torch.autocast", "Seconds per iteration",
                                   "Not checked: busy machine", "2.4.0"}) {
            QVERIFY2(text.count(shared) == 1, shared);
        }
        VERIFY_CONTAINS(outputOf("pdfinfo", {qt(pdf.string())}), "(A4)");
        QVERIFY2(!readFile(pdf).empty() && readFile(pdf).find("/Subtype /Image") == std::string::npos,
                 "Charts must be vectors.");
    }

    void nothingIsClippedWithEightLongForeignNames() {
        std::vector<StagedRun> runs;
        while (runs.size() < 8) {
            runs.push_back(
                {.name = "学習率の実験 проверка <i>" + std::string(90, 'w') + std::to_string(runs.size()),
                 .dataWait = static_cast<Nanos>(80 - 10 * runs.size()) * millisecond});
        }
        const ScratchFolder scratch;
        const auto pdf = scratch.path() / "eight.pdf";
        writeReport(setOf(runs), pdf, Paper::Letter);
        VERIFY_CONTAINS(outputOf("pdfinfo", {qt(pdf.string())}), "(letter)");
        VERIFY_CONTAINS(pdfText(pdf), "学習率の実験 проверка <i>");
        QCOMPARE(pdfText(pdf, 1).count(QRegularExpression(R"(w\d [\d.]+ s/it)")), 8);
        VERIFY_CONTAINS(pdfText(pdf, 1), "Fix:");
        VERIFY_CONTAINS(pdfText(pdf),
                        "Step time 120 ms 110 ms 100 ms 90.0 ms 80.0 ms 70.0 ms 60.0 ms 50.0 ms");
        QCOMPARE(wordsOutsideMargins(pdf), QStringList());
    }

    void aLongRunMakesASmallReport() {
        const ScratchFolder scratch;
        writeReport(setOf({{.steps = 100'000, .capturedSteps = 5'000}}), scratch.path() / "long.pdf",
                    Paper::A4);
        QVERIFY(std::filesystem::file_size(scratch.path() / "long.pdf") < 250'000);
    }

    void givingUpAtAnyPointLeavesNoFile() {
        const ScratchFolder scratch;
        const RunSet set = setOf({{}});
        for (const double limit : {0.0, 0.6, 1.0}) {
            QVERIFY_THROWS_EXCEPTION(Error, writeReport(set, scratch.path() / "report.pdf", Paper::A4,
                                                        IfExists::Replace, [limit](double done) {
                                                            if (done >= limit) {
                                                                throw Error("Cancelled");
                                                            }
                                                        }));
            QVERIFY(std::filesystem::is_empty(scratch.path()));
        }
    }

    void theWindowWritesThePdfInTheBackgroundAndCanCancel() {
        WindowDriver app;
        app.showRuns({StagedRun{}.capture()});
        // With every thread taken, the export lasts until it is cancelled.
        QThreadPool& pool = backgroundThreads();
        const auto gate = std::make_shared<QSemaphore>();
        for (int thread = 0; thread < pool.maxThreadCount(); ++thread) {
            pool.start([gate] { gate->tryAcquire(1, 120'000); });
        }
        WindowDriver::answerWith(app.folder() / "cancelled.pdf");
        app.find<QPushButton>("Export PDF").click();
        QTRY_VERIFY_WITH_TIMEOUT(app.shows("Background work"), 60'000);
        app.find<QWidget>("Background work").findChild<QPushButton*>("Cancel")->click();
        gate->release(pool.maxThreadCount());
        pool.waitForDone();
        QVERIFY(!std::filesystem::exists(app.folder() / "cancelled.pdf"));

        WindowDriver::answerWith(app.folder() / "whole.pdf");
        app.click("Export PDF");
        VERIFY_CONTAINS(pdfText(app.folder() / "whole.pdf", 1), "staged 0.100 s/it");
    }

    void aChartIsSavedAsPngAndSvg() {
        WindowDriver app;
        app.showRuns({StagedRun{}.capture()});
        const auto& chart = app.find<SeriesView>("Step time (s/it) by phase of staged");
        for (QAction* save : chart.actions()) {
            WindowDriver::answerWith(app.folder() / "chart");
            save->trigger();
        }
        const QImage image(qt((app.folder() / "chart.png").string()));
        SeriesChart saved(1);
        saved.setData(std::make_shared<SeriesData>(chart.series()));
        const QRect plot = saved.dataArea(QRect({}, image.size() / 2).adjusted(12, 12, -12, -12));
        const QPoint inDataWait(plot.left() + qRound(plot.width() * 5.5 / 24), plot.bottom() - 8);
        QCOMPARE(image.pixelColor(inDataWait * 2), Theme::current().of(Phase::Data));
        VERIFY_CONTAINS(qt(readFile(app.folder() / "chart.svg")), ">Backward</text>");
    }

    void theWindowExportsTablesAndASummary() {
        WindowDriver app;
        app.showRuns({StagedRun{}.capture()});
        auto* menu = app.window().findChild<QMenu*>("Export steps as CSV");
        emit menu->aboutToShow();
        WindowDriver::answerWith(app.folder() / "steps.csv");
        app.trigger("staged…");
        QCOMPARE(qt(readFile(app.folder() / "steps.csv")).section('\n', 4, 4),
                 "0,3,clean,1.3,0.1,0.06,0,0.01,0.025,0.005,0,0,0,0,0,0,,,,,,,,,,,,,32,,,4294967296,1,"
                 ",0.06,0,0.01,0.025,0.005,0,0,0,0,0,0");
        app.trigger("Copy Markdown summary");
        VERIFY_CONTAINS(QApplication::clipboard()->text(), "| Step time | 100 ms |");
    }

    void csvCellsStayText() {
        Summary summary;
        summary.kernels.push_back(
            {.kernel = {.name = "=cmd(\"a\",\nb)"}, .shortName = "@x", .count = 2, .time = 0.5});
        std::ostringstream out;
        writeKernelsCsv(summary, out);
        QCOMPARE(qt(out.str()).section('\n', 1), "\"'=cmd(\"\"a\"\",\nb)\",'@x,other,,,2,0.5,,\n");
    }

    void markdownHoldsNoPathsOrSecrets_data() {
        QTest::addColumn<QString>("text");
        QTest::addColumn<QString>("expected");
        QTest::newRow("file") << "in load (/home/ada/project/data.py:12)."
                              << "in load (data.py:12).";
        QTest::newRow("flag") << "--out=/mnt/acme/runs/ --x"
                              << "--out=runs --x";
        QTest::newRow("home") << "cd /home/ada"
                              << "cd ~";
        QTest::newRow("spaces") << "at /home/ada/My Secret Work/train.py line 3"
                                << "at train.py line 3";
        QTest::newRow("windows") << R"(C:\Users\ada\train.py)"
                                 << "train.py";
        QTest::newRow("relative") << "../acme/train.py and ~/x/y"
                                  << "train.py and y";
        QTest::newRow("bucket") << "s3://acme-private/data/train.csv"
                                << "train.csv";
        QTest::newRow("secret") << "--api-key=abc123"
                                << "--api-key=***";
        QTest::newRow("units") << "0.2 s/it, 9 tokens/s, 1 / 2, org/model"
                               << "0.2 s/it, 9 tokens/s, 1 / 2, org/model";
    }

    void markdownHoldsNoPathsOrSecrets() {
        QFETCH(QString, text);
        QFETCH(QString, expected);
        QCOMPARE(qt(withoutPrivateParts(text.toStdString())), expected);
    }

    void markdownKeepsNamesAsText() {
        Run run = StagedRun{.name = "a|b <img> *c*"}.capture().run;
        run.addNote("lost", "/home/ada/trace.json is cut short");
        const QString text = qt(markdownSummary(RunSet::of(analyse(run))));
        VERIFY_CONTAINS(text, R"(| Figure | a\|b \<img\> \*c\* |)");
        VERIFY_CONTAINS(text, "**Note:** trace.json is cut short");
    }

    void aChromeTraceImportsWithTheSameKernels_data() {
        QTest::addColumn<QString>("recording");
        QTest::newRow("staged") << "";
        for (const char* name : {"resnet50_v100_workers0.json.gz", "gpt_h100_8ranks",
                                 "resnet18_mi300x_no_steps.json.gz", "no_gpu_events.json.gz"}) {
            QTest::newRow(name) << name;
        }
    }

    void aChromeTraceImportsWithTheSameKernels() {
        QFETCH(QString, recording);
        if (!recording.isEmpty()) {
            SKIP_WITHOUT_RECORDINGS();
        }
        const WindowDriver app;
        const auto source = recording.isEmpty() ? app.save(StagedRun{.ranks = 2}.capture())
                                                : recordingsFolder() / "kineto" / toPath(recording);
        exportRuns(app.library(), {source.string()}, ExportFormat::Chrome, app.folder() / "again.json");
        const auto kernelsOf = [&](const std::filesystem::path& path) {
            std::map<std::string, std::tuple<KernelCategory, std::int64_t, Nanos>> kernels;
            for (const KernelRow& row : summarise(openRun(app.library(), path.string())).kernels) {
                kernels[row.kernel.name] = {row.kernel.category, row.count, std::llround(row.time * 1e9)};
            }
            return kernels;
        };
        QVERIFY(!kernelsOf(source).empty());
        QVERIFY(kernelsOf(app.folder() / "again.json") == kernelsOf(source));
    }

    void anExportNeverReplacesARun() {
        const WindowDriver app;
        const auto other = app.save(StagedRun{.name = "other"}.capture());
        app.save(StagedRun{}.capture());
        QVERIFY_THROWS_EXCEPTION(
            Error, exportRuns(app.library(), {"staged"}, ExportFormat::StepsCsv, other, IfExists::Replace));
        QCOMPARE(readRunHeader(other).info.name, "other");
    }
};

QTEST_MAIN(ExportsTest)
#include "test_exports.moc"
