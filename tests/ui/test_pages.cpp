#include "core/jobs/estimate.h"
#include "tests/ui/window_driver.h"
#include "ui/models/chart_text.h"

#include <QApplication>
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

} // namespace

class PagesTest : public QObject {
    Q_OBJECT

private slots:
    void settingsMarkMismatchesAndHideWhatIsAlike() {
        std::vector<Capture> runs = slowAndFast();
        runs[0].run.settings["precision"].requested = "fp16";
        WindowDriver app;
        app.showRuns(runs);
        app.follow("Findings", "evidence:0/0");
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

    void tickedChangesArePredictedBesideTheMeasuredStep() {
        WindowDriver app;
        app.showRuns({StagedRun().capture()});
        app.goTo(MainWindow::WhatIf);
        VERIFY_CONTAINS(app.text("Prediction"), "Tick changes");
        QVERIFY(!app.find<QWidget>("Even ranks").isEnabled());
        VERIFY_CONTAINS(app.text("Even ranks alone"), "one rank");
        app.find<QCheckBox>("No wait for data").click();
        VERIFY_CONTAINS(app.text("Prediction"), "Predicted: about 40");
        VERIFY_CONTAINS(app.text("Prediction"), "against the measured 100 ms");
        app.enter("More changes", "<b>=1");
        VERIFY_CONTAINS(app.text("Prediction"), "<b>");
    }

    void memoryIsShownForTheRunsThatHaveIt() {
        std::vector<Capture> runs = slowAndFast();
        WindowDriver app;
        app.showRuns({runs[0]});
        app.goTo(MainWindow::Memory);
        VERIFY_CONTAINS(app.text("Empty state"), "No allocations were captured");

        constexpr double mebibyte = 1 << 20;
        MemoryProfile& memory = runs[1].run.memory;
        memory.atPeak = {{MemoryRole::Activations, "<i>mlp", {"/code/net.py", 30, "feed"}, 300 * mebibyte}};
        memory.curve = {{0, Phase::Forward, {}}, {millisecond, Phase::Forward, {}}};
        memory.curve.back().bytes[MemoryRole::Activations] = 300 * mebibyte;
        app.showRuns({runs[1]});
        app.goTo(MainWindow::Memory);
        VERIFY_CONTAINS(app.text("Holders"), "<i>mlp at net.py:30");
        VERIFY_CONTAINS(app.text("Memory at the peak"), "300 MiB");
    }

    void estimateFollowsTheForm() {
        WindowDriver app;
        app.restart();
        app.trigger("Estimate…");
        const ExpectedSpeed expected = estimateSpeed({.model = "bert", .batch = 32, .steps = 10'000},
                                                     app.text("Device to estimate for").toStdString());
        QCOMPARE(app.text("Floor"), qt(formatValue(expected.floor, Unit::Seconds)));
        app.enter("--batch", "64");
        QTRY_COMPARE(app.text("Floor"), qt(formatValue(2 * expected.floor, Unit::Seconds)));
        app.enter("--model", "/no/such/folder");
        QTRY_VERIFY(app.shows("Estimate problem"));
        VERIFY_CONTAINS(app.text("Estimate problem"), "/no/such/folder");
    }
};

QTEST_MAIN(PagesTest)
#include "test_pages.moc"
