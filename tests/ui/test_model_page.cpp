#include "tests/ui/window_driver.h"

#include <QTest>
#include <QTreeWidget>

using namespace stepscope;
using namespace stepscope::test;
using namespace stepscope::ui;

namespace {

/// A model of two parts, of which attention takes this share of each pass.
Capture modelRun(const std::string& name, double attentionShare) {
    Capture capture = StagedRun{.name = name}.capture();
    CodeProfile& code = capture.run.code;
    code.modules = {
        {"Net", "Net", "", 1, 1}, {"attention", "Attention", "Net", 1, 1}, {"mlp", "Mlp", "Net", 1, 1}};
    code.places = {{"attention", {"/code/net.py", 10, "attend"}}, {"mlp", {"/code/net.py", 30, "feed"}}};
    code.source = {{{"/code/net.py", 10}, "scores = attend(query) if a<b else '<img src=x>'"},
                   {{"/code/net.py", 30}, "return project(states)"}};
    for (const auto& [phase, time] : {std::pair(Phase::Forward, 0.010), std::pair(Phase::Backward, 0.025)}) {
        for (const std::size_t place : {0U, 1U}) {
            code.costs.push_back({.place = place,
                                  .phase = phase,
                                  .caller = "aten::mm",
                                  .name = "aten::mm",
                                  .calls = 1,
                                  .callerCalls = 1,
                                  .device = time * (place == 0 ? attentionShare : 1 - attentionShare)});
        }
    }
    return capture;
}

QTreeWidgetItem& moduleRow(const WindowDriver& app, const QString& name) {
    return *app.find<QTreeWidget>("Modules").findItems(name, Qt::MatchStartsWith | Qt::MatchRecursive).at(0);
}

} // namespace

class ModelPageTest : public QObject {
    Q_OBJECT

private slots:
    void choosingAModuleNarrowsTheSourceToIt() {
        WindowDriver app;
        app.showRuns({modelRun("run", 0.8)});
        app.goTo(MainWindow::Model);
        QCOMPARE(moduleRow(app, "attention").text(1), "8.00 ms");
        QCOMPARE(moduleRow(app, "attention").text(2), "20.0 ms");
        VERIFY_CONTAINS(app.text("Source lines"), "project(states)");

        app.find<QTreeWidget>("Modules").setCurrentItem(&moduleRow(app, "attention"));
        VERIFY_CONTAINS(app.text("Source lines"), "src=x>");
        QVERIFY(!app.text("Source lines").contains("project(states)"));
        app.click("Whole model");
        VERIFY_CONTAINS(app.text("Source lines"), "project(states)");
    }

    void theTreeShowsTheChangeFromTheBaseline() {
        WindowDriver app;
        app.showRuns({modelRun("before", 0.8), modelRun("after", 0.4)});
        app.goTo(MainWindow::Model);
        app.enter("Run shown", "after");
        QCOMPARE(moduleRow(app, "attention").text(1), "4.00 ms");
        QCOMPARE(moduleRow(app, "mlp").text(4), "+14.0 ms");
    }

    void linesWithoutStoredSourceKeepTheirTime() {
        Capture capture = modelRun("run", 0.8);
        capture.run.code.source.clear();
        WindowDriver app;
        app.showRuns({capture});
        app.goTo(MainWindow::Model);
        VERIFY_CONTAINS(app.text("Source lines"), "source not stored");
        VERIFY_CONTAINS(app.text("Source lines"), "28.0");
    }
};

QTEST_MAIN(ModelPageTest)
#include "test_model_page.moc"
