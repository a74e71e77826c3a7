#include "core/report/ticks.h"
#include "tests/support/traced_run.h"
#include "tests/ui/window_driver.h"
#include "ui/charts/chart_views.h"

#include <QApplication>
#include <QCheckBox>
#include <QRandomGenerator>
#include <QTest>
#include <QToolTip>

using namespace stepscope;
using namespace stepscope::test;
using namespace stepscope::ui;

namespace {

const QString sawtoothOf = "GPU utilisation (from kernels) of ";
const QString stepsOf = "Step time (s/it) by phase of ";

std::vector<Capture> slowAndFast() {
    return {StagedRun{.name = "slow"}.capture(),
            StagedRun{.name = "fast", .dataWait = 10 * millisecond, .precision = "bf16"}.capture()};
}

std::vector<Capture> everFaster(std::size_t count) {
    std::vector<Capture> runs;
    while (runs.size() < count) {
        runs.push_back(StagedRun{.name = "run-" + std::to_string(runs.size()),
                                 .dataWait = static_cast<Nanos>(90 - 10 * runs.size()) * millisecond}
                           .capture());
    }
    return runs;
}

QPoint pointAt(const PanZoomWidget& widget, double x) {
    return {qRound(widget.pixelAt(x)), widget.dataArea().center().y()};
}

void dragAcross(PanZoomWidget& widget, Range range, Qt::KeyboardModifiers keys) {
    const QPoint to = pointAt(widget, range.high);
    QTest::mousePress(&widget, Qt::LeftButton, keys, pointAt(widget, range.low));
    QTest::mouseMove(&widget, to);
    QTest::mouseRelease(&widget, Qt::LeftButton, keys, to);
    WindowDriver::settle();
}

bool near(double value, double expected) {
    return std::abs(value - expected) <= 0.01 * std::abs(expected) + 1e-9;
}

bool isWhollyInView(const QWidget& widget) {
    return widget.visibleRegion().boundingRect() == widget.rect();
}

/// What the window asks of the timeline from now on.
std::shared_ptr<std::vector<TimelinePlace>> watchRequests(const WindowDriver& app) {
    auto places = std::make_shared<std::vector<TimelinePlace>>();
    QObject::connect(&app.window().workspace(), &Workspace::timelineRequested,
                     [places](const TimelinePlace& place) { places->push_back(place); });
    return places;
}

} // namespace

class OverviewTest : public QObject {
    Q_OBJECT

private slots:
    void theVerdictLeadsAndRowsShareAxes() {
        WindowDriver app;
        app.showRuns(slowAndFast());
        QVERIFY(app.text("Verdict").startsWith("fast is 2.00x faster than slow."));
        VERIFY_CONTAINS(app.text("Figures of slow"),
                        "slow 0.100 s/it baseline GPU busy 36.0%, 320 samples/s");
        VERIFY_CONTAINS(app.text("Figures of fast"), "fast 0.0500 s/it 2.00x faster");
        VERIFY_CONTAINS(app.text("Kernels of fast"), "Matrix multiply 9.00 ms");
        QCOMPARE(app.text("Runs side by side").count("Backward"), 1);
        VERIFY_CONTAINS(app.text("Findings"), "Fix:");

        const SeriesData& slow = app.find<SeriesView>(stepsOf + "slow").series();
        const SeriesData& fast = app.find<SeriesView>(stepsOf + "fast").series();
        QCOMPARE(readoutAt(slow, 5), "Step 5: 100 ms");
        QCOMPARE(readoutAt(fast, 5), "Step 5: 50.0 ms");
        QCOMPARE(fast.y.high, slow.y.high);
        VERIFY_CONTAINS(detailsAt(slow, 1), "Warm-up step");
        VERIFY_CONTAINS(detailsAt(slow, 21), "Profiled step");
        QCOMPARE(readoutAt(app.find<SeriesView>(sawtoothOf + "slow").series(), 0.03), "Step 20: 0%");
        QCOMPARE(app.find<SeriesView>(sawtoothOf + "slow").view().high,
                 app.find<SeriesView>(sawtoothOf + "fast").view().high);

        const SeriesData& overlay = app.find<SeriesView>("Step time (s/it), run by run").series();
        QVERIFY(near(overlay.lines.at(0).y[5], 0.1) && near(overlay.lines.at(1).y[5], 0.05));
        QVERIFY(app.window().minimumSizeHint().width() <= 1280 &&
                app.window().minimumSizeHint().height() <= 720);
        app.click("Kernels of fast");
        QVERIFY(app.shows("Kernel table"));
    }

    void theVerdictAndAllRowsFitWithoutScrolling_data() {
        QTest::addColumn<QSize>("size");
        QTest::addColumn<int>("runs");
        QTest::newRow("three on a laptop") << QSize(1280, 720) << 3;
        QTest::newRow("five on a laptop") << QSize(1366, 768) << 5;
        QTest::newRow("eight on a desktop") << QSize(1920, 1080) << 8;
    }

    void theVerdictAndAllRowsFitWithoutScrolling() {
        QFETCH(QSize, size);
        QFETCH(int, runs);
        WindowDriver app;
        app.showRuns(everFaster(static_cast<std::size_t>(runs)));
        app.window().resize(size);
        WindowDriver::settle();
        QVERIFY(isWhollyInView(app.find<QWidget>("Verdict")));
        QVERIFY(isWhollyInView(app.find<QWidget>("Runs side by side")));
        for (int run = 0; run < runs; ++run) {
            for (const QString& part : {sawtoothOf, stepsOf, QString("Kernels of ")}) {
                const QWidget& chart = app.find<QWidget>(part + "run-" + QString::number(run));
                QVERIFY(isWhollyInView(chart) && chart.height() >= 60 && chart.width() >= 200);
            }
        }
    }

    void aLiveRunComesIntoView() {
        std::vector<Capture> runs = everFaster(7);
        WindowDriver app;
        app.showRuns(runs);
        app.click("Figures of run-0");
        app.window().jobs().add({.command = "record", .arguments = {"--", "sleep", "600"}, .name = "live"});
        QTRY_VERIFY_WITH_TIMEOUT(app.shows("Figures of live"), 120'000);
        WindowDriver::settle();
        VERIFY_CONTAINS(app.text("Figures of live"), "running");
        QVERIFY(isWhollyInView(app.find<QWidget>(stepsOf + "live")));
        app.window().jobs().cancelAll();
        app.waitForJobs();
    }

    void aShortCaptureBesideALongRunHasItsOwnAxis() {
        WindowDriver app;
        app.showRuns({StagedRun{.name = "short"}.capture(),
                      StagedRun{.name = "long", .steps = 2000, .capturedSteps = 0}.capture()});
        auto& captured = app.find<SeriesView>(sawtoothOf + "short");
        auto& sampled = app.find<SeriesView>("GPU utilisation (from NVML) of long");
        QVERIFY(near(captured.view().high, 0.4) && near(sampled.view().high, 200));
        captured.requestView({0.1, 0.3});
        QVERIFY(near(app.find<SeriesView>(stepsOf + "short").view().low, 20.5) &&
                near(sampled.view().high, 200));
    }

    void unlikeRunsGetNoSpeedUpAndNoParts() {
        std::vector<Capture> runs = slowAndFast();
        runs[0].run.settings["parameters"].observed = std::int64_t{25'000'000};
        runs[1].run.settings["parameters"].observed = std::int64_t{1'300'000'000};
        WindowDriver app;
        app.showRuns(runs);
        VERIFY_CONTAINS(app.text("Figures of fast"), "s/it not comparable");
        QVERIFY(!app.text("Gap and expected speed").contains("Part of the gap"));
    }

    void aRowExpandsAndStaysSoWhenRunsChange() {
        WindowDriver app;
        app.showRuns(slowAndFast());
        QVERIFY(!app.shows("Step time"));
        app.click("Figures of fast");
        QCOMPARE(app.text("Step time"), "50.0 ms");
        QCOMPARE(app.text("Tokens/s"), "not measured");
        VERIFY_CONTAINS(app.find<QWidget>("Tokens/s").toolTip(), "does not hold token counts");
        VERIFY_CONTAINS(app.text("Time by name"), "s16816gemm");
        app.find<SeriesView>(stepsOf + "slow").requestView({4, 9});
        QCOMPARE(app.find<SeriesView>(stepsOf + "fast, in full").view().low, 4);
        app.clickRun("slow", true);
        QVERIFY(app.shows("Details of fast"));
        app.click("Figures of fast");
        QVERIFY(!app.shows("Details of fast"));
    }

    void longNamesKeepThePartThatDiffers() {
        const std::string start = "distilbert-base-uncased-imdb-sentiment-";
        const std::string end = "-cosine-schedule-with-warmup-final-try";
        WindowDriver app;
        app.showRuns({StagedRun{.name = start + "fp32" + end}.capture(),
                      StagedRun{.name = start + "bf16" + end, .dataWait = 10 * millisecond}.capture()});
        QVERIFY(app.text("Verdict").startsWith("bf16 is 2.00x faster than fp32."));
        const QString caption = qt("Figures of " + start + "bf16" + end);
        QVERIFY(app.text(caption).startsWith("bf16 0.0500 s/it"));
        VERIFY_CONTAINS(app.find<QWidget>(caption).toolTip(), qt(start + "bf16" + end));
    }

    void whatFillsAFastRunIsNotAmongTheSmallerOnes() {
        Capture big = StagedRun{.name = "big"}.capture();
        Capture small = StagedRun{.name = "small"}.capture();
        for (const KernelCategory category : allOf<KernelCategory>()) {
            const bool tiny = isCopy(category);
            Run& run = category == KernelCategory::Collective ? small.run : big.run;
            const Nanos time = category == KernelCategory::Collective ? 20 * millisecond
                               : tiny                                 ? 4000
                                                                      : second;
            run.kernelTotals.insert(run.kernelTotals.end(),
                                    {0, 23, static_cast<std::uint32_t>(run.kernels.size()), 1, time});
            run.kernels.push_back({.name = std::string(keyOf(category)), .category = category});
        }
        WindowDriver app;
        app.showRuns({big, small});
        VERIFY_CONTAINS(app.text("Kernels of small"), "Collective 5.00 ms");
        VERIFY_CONTAINS(app.text("Kernels of big"), "2 smaller ones 2.00 µs");
    }

    void everyDipHasAColourALegendEntryAndACause() {
        WindowDriver app;
        app.showRuns({TracedRun{}.capture()});
        auto& chart = app.find<SeriesView>(sawtoothOf + "traced");
        const QImage image = chart.grab().toImage();
        QCOMPARE(chart.series().dips.size(), 6U);
        for (const Band& dip : chart.series().dips) {
            const double middle = (dip.x.low + dip.x.high) / 2;
            QCOMPARE(image.pixelColor(pointAt(chart, middle)), Theme::current().of(dip.key.ink));
            VERIFY_CONTAINS(app.text("Runs side by side"), qt(dip.key.label));
            VERIFY_CONTAINS(detailsAt(chart.series(), middle), qt(dip.key.label));
        }
        QTest::mouseMove(app.window().windowHandle(), chart.mapTo(&app.window(), pointAt(chart, 0.165)));
        VERIFY_CONTAINS(QToolTip::text(), "zero_grad");
        QCOMPARE(chart.series().axis.toX(chart.series().run->analysis.run.steps.front().start), 0);
    }

    void aDipLeadsToTheTimelineByClickOrKeys() {
        WindowDriver app;
        app.showRuns({StagedRun{}.capture(), TracedRun{}.capture()});
        const auto places = watchRequests(app);
        auto& chart = app.find<SeriesView>(sawtoothOf + "traced");
        const auto lastCovers = [&](double x) {
            const Nanos time = chart.series().axis.toTime(x);
            return places->back().run == 1 && places->back().span.start < time &&
                   time < places->back().span.end;
        };
        QTest::mouseClick(&chart, Qt::LeftButton, {}, pointAt(chart, 0.185));
        QVERIFY(places->empty());
        QTest::mouseClick(&chart, Qt::LeftButton, {}, pointAt(chart, 0.165));
        WindowDriver::settle();
        QVERIFY(places->size() == 1 && lastCovers(0.165) && places->back().span.length() < 15 * millisecond);
        QVERIFY(app.shows("Timeline tracks"));

        app.goTo(MainWindow::Overview);
        for (const auto key :
             {Qt::Key_Period, Qt::Key_Period, Qt::Key_Period, Qt::Key_Comma, Qt::Key_Return}) {
            QTest::keyClick(&chart, key);
        }
        QVERIFY(places->size() == 2 && lastCovers(0.065));
        VERIFY_CONTAINS(chart.accessibleDescription(), "zero_grad");
    }

    void aLogWithoutATimelineSaysWhatIsKnownAndFoldsTheRest() {
        Capture log;
        log.run.info.name = "log";
        log.run.devices.push_back({.kind = "cuda", .name = "Tesla T4", .used = true});
        for (int sample = 0; sample < 40; ++sample) {
            log.run.gpuSamples.push_back(
                {.time = sample * second, .utilisationPercent = sample % 10 == 5 ? 20 : 95});
        }
        WindowDriver app;
        app.showRuns({log});
        const auto places = watchRequests(app);
        auto& chart = app.find<SeriesView>("GPU utilisation (from NVML) of log");
        const Range dip = chart.series().dips.at(1).x;
        QTest::mouseClick(&chart, Qt::LeftButton, {}, pointAt(chart, (dip.low + dip.high) / 2));
        QVERIFY(places->empty());
        VERIFY_CONTAINS(QToolTip::text(), "1.00 s at 20%");
        VERIFY_CONTAINS(QToolTip::text(), "has no timeline");
        QVERIFY(!app.shows(stepsOf + "log") && !app.shows("Kernels of log") && chart.width() > 600);
        VERIFY_CONTAINS(app.text("Runs side by side"), "Not measured: the recording times no single step.");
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
        VERIFY_CONTAINS(app.text("Runs side by side"), "Real tokens/s. Not measured");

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
            app.click(extra);
        }
        QCOMPARE(readoutAt(app.find<SeriesView>("Loss of pair").series(), 0.35), "Step 3: 1.00");
        QCOMPARE(readoutAt(app.find<SeriesView>("GPU power, GPU 1 of pair").series(), 1.05),
                 "Step 10: 200 W");
        QVERIFY(isWhollyInView(app.find<QWidget>("Memory of pair")));
    }

    void zoomCrosshairAndEvidenceAreLinked() {
        WindowDriver app;
        app.showRuns(slowAndFast());
        auto& sawtooth = app.find<SeriesView>(sawtoothOf + "slow");
        auto& otherSteps = app.find<SeriesView>(stepsOf + "fast");
        sawtooth.requestView({0.1, 0.3});
        QCOMPARE(app.find<SeriesView>(sawtoothOf + "fast").view().low, 0.1);
        QVERIFY(near(otherSteps.view().low, 20.5) && near(otherSteps.view().high, 22.5));
        dragAcross(sawtooth, {0.25, 0.15}, {});
        QVERIFY(near(otherSteps.view().low, 21.5));
        QTest::keyClick(&sawtooth, Qt::Key_0);
        QCOMPARE(otherSteps.view().low, -0.5);

        QTest::mouseMove(app.window().windowHandle(),
                         otherSteps.mapTo(&app.window(), pointAt(otherSteps, 22)));
        QVERIFY(readoutAt(sawtooth.series(), sawtooth.crosshair().value()).startsWith("Step 22"));

        app.follow("Findings", "evidence:0");
        QVERIFY(sawtooth.hasFocus() || app.find<SeriesView>(stepsOf + "slow").hasFocus());
    }

    void aSelectedRangeRecomputesFiguresAndTables() {
        Capture capture = StagedRun{.name = "run"}.capture();
        for (Step& step : capture.run.steps) {
            step.samples = step.index < 10 ? 16 : 64;
        }
        WindowDriver app;
        app.showRuns({capture});
        dragAcross(app.find<SeriesView>(stepsOf + "run"), {3.6, 8.4}, Qt::ShiftModifier);
        VERIFY_CONTAINS(app.text("Figures of run"), "160 samples/s");
        VERIFY_CONTAINS(app.text("Kernels of run"), "holds no captured kernels");
        VERIFY_CONTAINS(app.text("Selection text"), "5 steps");
        app.goTo(MainWindow::Kernels);
        VERIFY_CONTAINS(app.text("Empty state"), "holds no captured kernels");
        app.click("Clear selection");
        QCOMPARE(app.rows("Kernel table").size(), 4);
    }

    void aSharedFindingIsListedOnceWithEachRunsLinks() {
        WindowDriver app;
        app.showRuns(everFaster(3));
        QCOMPARE(app.text("Findings").count("Load in the background"), 1);
        app.follow("Findings", "evidence:2/0");
        VERIFY_CONTAINS(QApplication::focusWidget()->accessibleName(), "of run-2");
    }

    void tabFollowsTheReadingOrderAndShowsTheFocus() {
        WindowDriver app;
        app.showRuns(slowAndFast());
        app.trigger("Dark theme");
        auto& loss = app.find<QCheckBox>("Loss");
        const QPoint edge(loss.width() / 2, 0);
        QVERIFY(loss.grab().toImage().pixelColor(edge) != Theme::current().accent);
        loss.setFocus(Qt::TabFocusReason);
        QCOMPARE(loss.grab().toImage().pixelColor(edge), Theme::current().accent);
        QStringList visited;
        while (visited.size() < 9) {
            QTest::keyClick(QApplication::focusWidget(), Qt::Key_Tab);
            visited << QApplication::focusWidget()->accessibleName();
        }
        QCOMPARE(visited, QStringList({"Figures of slow", sawtoothOf + "slow", stepsOf + "slow",
                                       "Kernels of slow", "Figures of fast", sawtoothOf + "fast",
                                       stepsOf + "fast", "Kernels of fast", "Findings"}));
    }

    void aRunWithNothingInItSaysWhatIsMissing() {
        Capture empty;
        empty.run.info = {.name = "<b>empty</b>", .status = RunStatus::Failed, .statusMessage = "No <data>"};
        WindowDriver app;
        app.showRuns({empty, StagedRun{.capturedSteps = 0}.capture()});
        VERIFY_CONTAINS(app.text("Verdict"), "<b>empty</b>");
        VERIFY_CONTAINS(app.text("Verdict"), "No <data>");
        VERIFY_CONTAINS(app.text("Figures of <b>empty</b>"), "No steps timed failed");
        VERIFY_CONTAINS(app.text("Utilisation of <b>empty</b>"), "Not measured");
        app.click("Figures of <b>empty</b>");
        app.click("Loss");
        app.clickRun("staged", true);
        VERIFY_CONTAINS(app.text("Runs side by side"), "--kernels window");
        VERIFY_CONTAINS(app.text("Loss of <b>empty</b>"), "Not measured");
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

QTEST_MAIN(OverviewTest)
#include "test_overview.moc"
