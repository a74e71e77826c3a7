#include "tests/support/traced_run.h"
#include "tests/ui/window_driver.h"
#include "ui/charts/timeline_view.h"

#include <QTableView>
#include <QTest>
#include <QTextBrowser>

using namespace stepscope;
using namespace stepscope::test;
using namespace stepscope::ui;

namespace {

using Kind = TimelineRow::Kind;

TimelineView& timelineOf(const WindowDriver& app) {
    return app.find<TimelineView>("Timeline tracks");
}

TimelineView& openTimeline(WindowDriver& app, const std::vector<Capture>& runs) {
    app.showRuns(runs);
    app.goTo(MainWindow::Timeline);
    return timelineOf(app);
}

const TimelineRow& rowNamed(const TimelineView& view, const QString& label, std::size_t run = 0) {
    const auto row = std::ranges::find_if(
        view.rows(), [&](const TimelineRow& other) { return other.run == run && other.label == label; });
    if (row == view.rows().end()) {
        throw std::runtime_error("No row is called " + label.toStdString());
    }
    return *row;
}

QPoint pointOn(const TimelineView& view, const TimelineRow& row, double seconds) {
    return {qRound(view.pixelAt(seconds)), view.areaOf(row).center().y()};
}

void clickOn(TimelineView& view, QPoint point) {
    QTest::mouseClick(&view, Qt::LeftButton, {}, point);
    WindowDriver::settle();
}

/// The share of a row's pixels between two times that are not blank.
double inkedShare(TimelineView& view, const TimelineRow& row, Range seconds) {
    const QImage image = view.grab().toImage();
    const QRect area = view.areaOf(row);
    double inked = 0;
    double all = 0;
    for (int x = qRound(view.pixelAt(seconds.low)); x < qRound(view.pixelAt(seconds.high)); ++x) {
        for (int y = area.top(); y < area.bottom(); ++y) {
            inked += image.pixelColor(x, y) != Theme::current().surface ? 1 : 0;
            ++all;
        }
    }
    return inked / all;
}

bool isInView(const TimelineView& view, const TimelineRow& row) {
    return view.dataArea().contains(view.areaOf(row));
}

} // namespace

class TimelineTest : public QObject {
    Q_OBJECT

private slots:
    void aDipOpensAPageThatWasNeverShown() {
        WindowDriver app;
        app.showRuns({StagedRun{.name = "a"}.capture(), StagedRun{.name = "b"}.capture(),
                      StagedRun{.name = "c"}.capture(), TracedRun{}.capture()});
        Workspace& workspace = app.window().workspace();
        const Dip dip = *workspace.runs().runs[3].loaded->utilisation.front().mean.dipAt(165 * millisecond);
        // The second request comes while the timeline is still loading, and wins.
        emit workspace.timelineRequested({0, 0, {0, second}, {}});
        emit workspace.timelineRequested({3, dip.rank, dip.span, {}});
        WindowDriver::settle();
        TimelineView& view = timelineOf(app);
        QCOMPARE(view.marked().value().run, 3U);
        QVERIFY(view.view().low < 0.161 && view.view().high > 0.169 && widthOf(view.view()) < 0.04);
        QVERIFY(isInView(view, rowNamed(view, "GPU utilisation", 3)));
        QVERIFY(isInView(view, rowNamed(view, "GPU 0, stream 7", 3)));
        VERIFY_CONTAINS(app.text("Range"), "in step 1.");
        VERIFY_CONTAINS(
            app.text("Range"),
            "Cause of the dip: launch overhead. The host was in Optimizer.zero_grad: aten::zero_.");
        VERIFY_CONTAINS(app.rows("Range kernels").join('\n'), "FillFunctor (vectorized_elementwise_kernel)");
        app.click("Close the range");
        QVERIFY(!view.marked() && !app.shows("Range"));
    }

    void aClickOnADipAGapOrAStepMarksIt() {
        WindowDriver app;
        TimelineView& view = openTimeline(app, {TracedRun{}.capture()});
        clickOn(view, pointOn(view, rowNamed(view, "GPU utilisation"), 0.165));
        VERIFY_CONTAINS(app.text("Range"), "Optimizer.zero_grad");
        clickOn(view, pointOn(view, rowNamed(view, "GPU 0, stream 7"), 0.215));
        VERIFY_CONTAINS(app.text("Range"), "30.0 ms in step 2. The GPU was busy for 0");
        VERIFY_CONTAINS(app.text("Range"), "waiting for data. The host was in enumerate(DataLoader).");
        QCOMPARE(app.text("No kernels in the range"), "No kernel ran in this range.");
        clickOn(view, pointOn(view, rowNamed(view, "Steps"), 0.15));
        VERIFY_CONTAINS(app.text("Range"), "100 ms in step 1. The GPU was busy for 60.5% of it.");
        QCOMPARE(app.rows("Range kernels").size(), 3);

        auto& table = app.find<QTableView>("Range kernels");
        table.selectRow(2);
        table.setFocus();
        QTest::keyClick(&table, Qt::Key_Return);
        WindowDriver::settle();
        QCOMPARE(view.picked().value().item.interval.start, 160 * millisecond);
        view.setFocus();
        QTest::keyClick(&view, Qt::Key_Escape);
        QVERIFY(!app.shows("Range"));
    }

    void aSelectionShorterThanAStepListsItsKernels() {
        WindowDriver app;
        TimelineView& view = openTimeline(app, {StagedRun{}.capture(), TracedRun{}.capture()});
        const TimelineRow& row = rowNamed(view, "Steps", 1);
        const QPoint end = pointOn(view, row, 0.169);
        QTest::mousePress(&view, Qt::LeftButton, Qt::ShiftModifier, pointOn(view, row, 0.161));
        QTest::mouseMove(&view, end);
        QTest::mouseRelease(&view, Qt::LeftButton, Qt::ShiftModifier, end);
        WindowDriver::settle();
        QCOMPARE(app.text("Range of"), "traced");
        VERIFY_CONTAINS(app.text("Range"), "Optimizer.zero_grad");
        QCOMPARE(app.rows("Range kernels").size(), 1);
        app.enter("Range of", "staged");
        VERIFY_CONTAINS(app.text("Range"), "in step 21");
        QVERIFY(app.rows("Range kernels").front().startsWith("CUDAFunctor_add") ||
                app.rows("Range kernels").front().startsWith("ampere_sgemm"));
        app.goTo(MainWindow::Kernels);
        VERIFY_CONTAINS(app.rows("Kernel table").join('\n'), "FillFunctor");
        app.enter("Group kernels", "By operator");
        VERIFY_CONTAINS(app.rows("Kernel table").join('\n'), "aten::zero_");
    }

    void aRangeOutsideTheCaptureIsNotCalledIdle() {
        WindowDriver app;
        app.showRuns({StagedRun{}.capture()});
        emit app.window().workspace().timelineRequested({0, 0, {1500 * millisecond, 1550 * millisecond}, {}});
        WindowDriver::settle();
        QCOMPARE(app.text("Range"),
                 "50.0 ms in step 5. NVML read 36%. The host was in Data. Host: Data 50.0 ms");
        QCOMPARE(app.text("No kernels in the range"), "No kernels were captured in this range.");
    }

    void anIdleGpuIsNotDrawnSolid() {
        WindowDriver app;
        TimelineView& view = openTimeline(app, {TracedRun{}.capture()});
        const TimelineRow& stream = rowNamed(view, "GPU 0, stream 7");
        QVERIFY(inkedShare(view, stream, {0.135, 0.155}) > 0.9);
        const double fills = inkedShare(view, stream, {0.161, 0.169});
        QVERIFY2(fills > 0 && fills < 0.15, qPrintable(QString::number(fills)));
    }

    void theLegendHasEveryColourOnce() {
        WindowDriver app;
        TimelineView& view = openTimeline(app, {TracedRun{}.capture()});
        const QImage image = view.grab().toImage();
        const QTextDocument& legend = *app.find<QTextBrowser>("Details").document();
        QSet<QRgb> seen;
        for (const auto& [label, row, seconds] : {std::tuple{"Data", "Phases", 0.128},
                                                  {"Backward", "Phases", 0.198},
                                                  {"Matrix multiply", "GPU 0, stream 7", 0.159},
                                                  {"Waiting for data", "GPU utilisation", 0.103}}) {
            const QColor drawn = image.pixelColor(pointOn(view, rowNamed(view, row), seconds));
            QTextCursor swatch = legend.find(QString("■ ") + label);
            swatch.setPosition(swatch.selectionStart() + 1);
            QCOMPARE(swatch.charFormat().foreground().color().rgb(), drawn.rgb());
            QVERIFY(!seen.contains(drawn.rgb()));
            seen.insert(drawn.rgb());
        }
    }

    void eightRanksFitALaptop() {
        WindowDriver app;
        TimelineView& view = openTimeline(app, {TracedRun{.ranks = 8, .stalledRank = 5}.capture()});
        app.window().resize(1366, 768);
        WindowDriver::settle();
        QCOMPARE(app.text("Rows shown"), "One row a GPU");
        clickOn(view, pointOn(view, rowNamed(view, "Rank 5, GPU 5"), 0.145));
        QCOMPARE(app.text("Range of"), "Rank 5");
        QCOMPARE(std::ranges::count(view.rows(), Kind::Gpu, &TimelineRow::kind), 8);
        for (const TimelineRow& row : view.rows()) {
            QVERIFY2(isInView(view, row), qPrintable(row.label));
        }
        clickOn(view, pointOn(view, rowNamed(view, "Rank 2, GPU 2"), 0.145));
        VERIFY_CONTAINS(app.text("Details"), "Launched by aten::linear");
        clickOn(view, {20, view.areaOf(rowNamed(view, "Rank 2, GPU 2")).center().y()});
        QCOMPARE(rowNamed(view, "Operators").rank, 2);
        app.enter("Rows shown", "Host and GPU");
        QCOMPARE(std::ranges::count(view.rows(), Kind::Utilisation, &TimelineRow::kind), 8);
    }

    void aSearchFindsAKernelAndItsOperator() {
        WindowDriver app;
        TimelineView& view = openTimeline(
            app, {StagedRun{.name = "slow"}.capture(),
                  StagedRun{.name = "fast", .dataWait = 10 * millisecond, .precision = "bf16"}.capture()});
        // Both runs count from the start of their first captured step.
        QCOMPARE(view.runs()[0].origin, second + 2000 * millisecond);
        QCOMPARE(view.runs()[1].origin, second + 1000 * millisecond);
        const double whole = widthOf(view.view());
        QTest::keyClick(&view, Qt::Key_W);
        QVERIFY(std::abs(widthOf(view.view()) / whole - 0.75) < 0.01);
        const double before = view.view().low;
        QTest::keyClick(&view, Qt::Key_A);
        QVERIFY(view.view().low < before);

        app.enter("Search names", "S16816");
        QTest::keyClick(&app.find<QWidget>("Search names"), Qt::Key_Return);
        WindowDriver::settle();
        QCOMPARE(view.picked().value().run, 1U);
        VERIFY_CONTAINS(app.text("Details"), "4.50 ms · Matrix multiply · launched in step 20");
        VERIFY_CONTAINS(app.text("Details"), "Launched by aten::mm");
        app.follow("Details", "launcher");
        VERIFY_CONTAINS(app.text("Details"), "inputs fp32[32,768]");
    }

    void overlappingKernelsAllShow() {
        Capture capture = StagedRun{}.capture();
        std::vector<Interval>& kernels = capture.timeline.tracks.back().intervals;
        kernels[0].duration *= 3;
        const TrackInterval covered{capture.timeline.tracks.size() - 1, kernels[1]};
        WindowDriver app;
        TimelineView& view = openTimeline(app, {capture});
        const QPoint place = view.boxOf(0, covered).center().toPoint();
        QCOMPARE(view.grab().toImage().pixelColor(place), Theme::current().of(KernelCategory::Elementwise));
        clickOn(view, place);
        QCOMPARE(view.picked().value().item.interval, covered.interval);
    }
};

QTEST_MAIN(TimelineTest)
#include "test_timeline.moc"
