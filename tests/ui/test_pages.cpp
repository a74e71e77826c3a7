#include "core/jobs/estimate.h"
#include "tests/ui/window_driver.h"
#include "ui/charts/chart_views.h"
#include "ui/models/ticks.h"

#include <QApplication>
#include <QRandomGenerator>
#include <QTableView>
#include <QTest>

using namespace stepscope;
using namespace stepscope::test;
using namespace stepscope::ui;

namespace {

std::vector<Capture> slowAndFast() {
    return {StagedRun{.name = "slow"}.capture(),
            StagedRun{.name = "fast", .dataWait = 10 * millisecond, .precision = "bf16"}.capture()};
}

void dragAcross(PanZoomWidget& widget, Range range, Qt::KeyboardModifiers keys) {
    const int y = widget.dataArea().center().y();
    const QPoint to(qRound(widget.pixelAt(range.high)), y);
    QTest::mousePress(&widget, Qt::LeftButton, keys, {qRound(widget.pixelAt(range.low)), y});
    QTest::mouseMove(&widget, to);
    QTest::mouseRelease(&widget, Qt::LeftButton, keys, to);
    WindowDriver::settle();
}

bool near(double value, double expected) {
    return std::abs(value - expected) <= 0.01 * std::abs(expected) + 1e-9;
}

} // namespace

class PagesTest : public QObject {
    Q_OBJECT

private slots:
    void overviewLeadsWithTheVerdictAndSharesAxes() {
        WindowDriver app;
        app.showRuns(slowAndFast());
        QVERIFY(app.text("Verdict").startsWith("fast is 2.00x faster than slow."));
        QCOMPARE(app.text("Step time"), "100 ms");
        QCOMPARE(app.text("Samples/s"), "320");
        QCOMPARE(app.text("Tokens/s"), "not measured");
        VERIFY_CONTAINS(app.find<QWidget>("Tokens/s").toolTip(), "does not hold token counts");
        VERIFY_CONTAINS(app.text("Time by category"), "Matrix multiply 9.00 ms 9.00 ms");
        VERIFY_CONTAINS(app.text("Findings"), "Fix:");

        const SeriesData& slow = app.find<SeriesView>("Step time (s/it) by phase of slow").series();
        const SeriesData& fast = app.find<SeriesView>("Step time (s/it) by phase of fast").series();
        QCOMPARE(readoutAt(slow, 5), "Step 5: 100 ms");
        QCOMPARE(readoutAt(fast, 5), "Step 5: 50.0 ms");
        QCOMPARE(fast.y.high, slow.y.high);
        VERIFY_CONTAINS(detailsAt(slow, 1), "Warm-up step");
        VERIFY_CONTAINS(detailsAt(slow, 21), "Profiled step");
        const SeriesData& sawtooth = app.find<SeriesView>("GPU utilisation (from kernels) of slow").series();
        QCOMPARE(readoutAt(sawtooth, 0.03), "Step 20: 0%");
        VERIFY_CONTAINS(detailsAt(sawtooth, 0.03), "Waiting for data");
        QVERIFY(app.window().minimumSizeHint().width() <= 1280 &&
                app.window().minimumSizeHint().height() <= 720);
    }

    void chartsSwitchMetricAxisAndGpus() {
        WindowDriver app;
        app.showRuns({StagedRun{.name = "pair", .ranks = 2}.capture()});
        VERIFY_CONTAINS(app.text("Gap and expected speed"), "Exposed communication 0 100 ms 60.0 ms 36.0 ms");
        app.enter("Step chart shows", "samples/s");
        QCOMPARE(readoutAt(app.find<SeriesView>("Samples/s of pair").series(), 5), "Step 5: 640");
        app.enter("Horizontal axis", "Time axis");
        QCOMPARE(readoutAt(app.find<SeriesView>("Samples/s of pair").series(), 0.55), "Step 5: 640");
        app.enter("Step chart shows", "tokens/s");
        VERIFY_CONTAINS(app.text("Real tokens/s of pair"), "Not measured");

        app.enter("Utilisation covers", "Whole run");
        QVERIFY(near(
            app.find<SeriesView>("GPU utilisation (from NVML), mean of 2 of pair").series().lines[0].y[3],
            36.5));
        app.enter("GPUs shown", "All GPUs");
        QCOMPARE(app.find<SeriesView>("GPU utilisation (from NVML), each of 2 of pair").series().lines.size(),
                 2U);
        app.enter("GPUs shown", "GPU 1");
        QCOMPARE(readoutAt(app.find<SeriesView>("GPU utilisation (from NVML), GPU 1 of pair").series(), 1.05),
                 "Step 10: 37%");
        for (const char* extra : {"Memory", "Power", "Loss"}) {
            app.window().findChild<QCheckBox*>(extra)->click();
        }
        WindowDriver::settle();
        QCOMPARE(readoutAt(app.find<SeriesView>("Loss of pair").series(), 0.35), "Step 3: 1.00");
        QCOMPARE(readoutAt(app.find<SeriesView>("GPU power, GPU 1 of pair").series(), 1.05),
                 "Step 10: 200 W");
        QVERIFY(app.shows("Memory of pair"));
    }

    void zoomCrosshairAndEvidenceAreLinked() {
        WindowDriver app;
        app.showRuns(slowAndFast());
        auto& sawtooth = app.find<SeriesView>("GPU utilisation (from kernels) of slow");
        auto& otherSteps = app.find<SeriesView>("Step time (s/it) by phase of fast");
        sawtooth.requestView({0.1, 0.3});
        QCOMPARE(app.find<SeriesView>("GPU utilisation (from kernels) of fast").view().low, 0.1);
        QVERIFY(near(otherSteps.view().low, 20.5) && near(otherSteps.view().high, 22.5));
        dragAcross(sawtooth, {0.25, 0.15}, {});
        QVERIFY(near(otherSteps.view().low, 21.5));
        QTest::keyClick(&sawtooth, Qt::Key_0);
        QCOMPARE(otherSteps.view().low, -0.5);

        QTest::mouseMove(app.window().windowHandle(),
                         otherSteps.mapTo(&app.window(), QPoint(qRound(otherSteps.pixelAt(22)),
                                                                otherSteps.dataArea().center().y())));
        QVERIFY(readoutAt(sawtooth.series(), sawtooth.crosshair().value()).startsWith("Step 22"));

        app.follow("Verdict", "evidence:0");
        QVERIFY(sawtooth.hasFocus() || app.find<SeriesView>("Step time (s/it) by phase of slow").hasFocus());
    }

    void aSelectedRangeRecomputesFiguresAndTables() {
        Capture capture = StagedRun{.name = "run"}.capture();
        for (Step& step : capture.run.steps) {
            step.samples = step.index < 10 ? 16 : 64;
        }
        WindowDriver app;
        app.showRuns({capture});
        dragAcross(app.find<SeriesView>("Step time (s/it) by phase of run"), {3.6, 8.4}, Qt::ShiftModifier);
        QCOMPARE(app.text("Samples/s"), "160");
        VERIFY_CONTAINS(app.text("Selection text"), "5 steps");
        app.goTo(MainWindow::Kernels);
        VERIFY_CONTAINS(app.text("Empty state"), "holds no captured kernels");
        app.click("Clear selection");
        QCOMPARE(app.rows("Kernel table").size(), 4);
    }

    void settingsMarkMismatchesAndHideWhatIsAlike() {
        std::vector<Capture> runs = slowAndFast();
        runs[0].run.settings["precision"].requested = "fp16";
        WindowDriver app;
        app.showRuns(runs);
        app.follow("Verdict", "evidence:0/0");
        QVERIFY(app.rows("Settings table").contains("Batch size |  | 32 |  | 32"));
        QVERIFY(app.find<QTableView>("Settings table").currentIndex().data().toString() == "Precision");
        app.click("Differences only");
        QCOMPARE(app.rows("Settings table"),
                 QStringList({"Precision | fp16 | ≠ fp32 | bf16 | bf16", "Loader workers |  | 0 |  | 4"}));
    }

    void runsWithLittleInThemSayWhatIsMissing() {
        Capture empty;
        empty.run.info = {.name = "<b>empty</b>", .status = RunStatus::Failed, .statusMessage = "No <data>"};
        WindowDriver app;
        app.showRuns({StagedRun{.capturedSteps = 0}.capture(), empty});
        VERIFY_CONTAINS(app.text("Verdict"), "<b>empty</b>: failed. No <data>");
        VERIFY_CONTAINS(app.text("Utilisation of <b>empty</b>"), "Not measured");
        app.goTo(MainWindow::Timeline);
        VERIFY_CONTAINS(app.text("Details"), "only steps and phases");
        app.goTo(MainWindow::Kernels);
        VERIFY_CONTAINS(app.text("Empty state"), "--kernels window");
    }

    void estimateFollowsTheForm() {
        WindowDriver app;
        app.restart();
        app.trigger("Estimate…");
        const ExpectedSpeed expected = estimateSpeed({.model = "bert", .batch = 32, .steps = 10'000},
                                                     app.text("Device to estimate for").toStdString());
        QCOMPARE(app.text("Floor"), formatValue(expected.floor, Unit::Seconds));
        app.enter("--batch", "64");
        QTRY_COMPARE(app.text("Floor"), formatValue(2 * expected.floor, Unit::Seconds));
        app.enter("--model", "/no/such/folder");
        QTRY_VERIFY(app.shows("Estimate problem"));
        VERIFY_CONTAINS(app.text("Estimate problem"), "/no/such/folder");
    }

    void axesRoundTripAndTicksAreReadable() {
        const Run run = StagedRun{}.capture().run;
        QRandomGenerator random(1);
        for (const AxisKind kind : {AxisKind::Time, AxisKind::Steps}) {
            const RunAxis axis(kind, run.steps, second);
            for (int trial = 0; trial < 500; ++trial) {
                const Nanos time = random.bounded(qint64{5 * second});
                QVERIFY(std::abs(axis.toTime(axis.toX(time)) - time) <= 1);
            }
        }
        QCOMPARE(ticksFor({0, 0.1748}, Unit::Seconds, 4)[1].label, "50 ms");
        QCOMPARE(ticksFor({0, 36'000}, Unit::Seconds, 5)[1].label, "2 h");
        QCOMPARE(stepTicksFor({99'990.5, 100'001}, 2)[0].label, "step 99,995");
    }
};

QTEST_MAIN(PagesTest)
#include "test_pages.moc"
