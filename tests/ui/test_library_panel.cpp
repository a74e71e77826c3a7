#include "core/jobs/export_runs.h"
#include "core/store/run_file.h"
#include "tests/ui/window_driver.h"
#include "ui/charts/chart_views.h"
#include "ui/pages/library_delegate.h"

#include <QApplication>
#include <QClipboard>
#include <QDropEvent>
#include <QMimeData>
#include <QTest>

#include <set>

using namespace stepscope;
using namespace stepscope::test;
using namespace stepscope::ui;

namespace {

Capture runWaiting(const std::string& name, int milliseconds) {
    return StagedRun{.name = name, .dataWait = milliseconds * millisecond}.capture();
}

void drop(const WindowDriver& app, const std::vector<std::filesystem::path>& paths) {
    QList<QUrl> urls;
    for (const auto& path : paths) {
        urls << QUrl::fromLocalFile(qt(path.string()));
    }
    QMimeData files;
    files.setUrls(urls);
    QDragEnterEvent enter({600, 300}, Qt::CopyAction, &files, Qt::LeftButton, {});
    QDropEvent release({600, 300}, Qt::CopyAction, &files, Qt::LeftButton, {});
    QApplication::sendEvent(&app.window(), &enter);
    QApplication::sendEvent(&app.window(), &release);
    WindowDriver::settle();
}

} // namespace

class LibraryPanelTest : public QObject {
    Q_OBJECT

private slots:
    void firstLaunchOffersThreeThingsAndNewRunsAppear() {
        WindowDriver app;
        app.restart();
        QVERIFY(app.shows("Run the demo") && app.shows("Open a file"));
        VERIFY_CONTAINS(app.text("Library hint"), "No runs yet");
        app.save(runWaiting("from-the-terminal", 60));
        QTRY_COMPARE(app.listedRuns(), QStringList{"from-the-terminal"});
        app.click("Record a script");
        QVERIFY(app.shows("Training command"));
    }

    void runsAreSearchedSortedRenamedAndTagged() {
        WindowDriver app;
        const auto path = app.save(runWaiting("run-10", 20));
        app.showRuns({runWaiting("run-9", 60), runWaiting("other", 40)});
        app.trigger("Untick all");
        app.enter("Sort runs", "Name");
        QCOMPARE(app.listedRuns(), QStringList({"other", "run-9", "run-10"}));
        app.enter("Sort runs", "s/it");
        QCOMPARE(app.listedRuns(), QStringList({"run-10", "other", "run-9"}));

        app.clickRun("run-9", true);
        app.clickRun("other", true);
        QCOMPARE(app.listedRuns(), QStringList({"run-9", "other", "run-10"}));

        app.clickRun("run-10", false);
        app.trigger("Notes and tags…");
        app.enter("Tags", "lora, 夜間,");
        app.enter("Notes", "It's the one with 'pinned' memory");
        app.click("Save");
        QCOMPARE(readRunHeader(path).labels, (Labels{"It's the one with 'pinned' memory", {"lora", "夜間"}}));
        app.enter("Search runs", "PINNED 夜間");
        QCOMPARE(app.listedRuns(), QStringList{"run-10"});
        app.enter("Search runs", "nothing");
        VERIFY_CONTAINS(app.text("Library hint"), "No run matches");
        app.enter("Search runs", "");

        app.window().activateWindow();
        app.clickRun("other", false);
        app.trigger("Rename");
        auto* editor = app.find<QWidget>("library").findChild<QLineEdit*>();
        QTest::keyClicks(editor, "better");
        QTest::keyClick(editor, Qt::Key_Return);
        QTRY_VERIFY(app.text("Verdict").startsWith("better is 1.25x faster than run-9"));
        QAbstractItemModel& model = *app.find<QAbstractItemView>("library").model();
        QVERIFY(!model.setData(model.index(1, 0), "run-9"));
        VERIFY_CONTAINS(app.text("Notice text"), "already has a run called run-9");
    }

    void aSweepIsGroupedAndNamesKeepWhatDiffers() {
        const std::string start = "llama-3-8b-instruct-finetune-on-support-tickets-";
        WindowDriver app;
        for (const std::string& name : std::vector<std::string>{
                 "s batch=4 threads=1 r1", "s batch=8 threads=1 r1", start + "bf16-packed-with-lora-rank-16",
                 start + "fp32-packed-with-lora-rank-16"}) {
            app.save(runWaiting(name, 10));
        }
        app.restart();
        app.enter("Sort runs", "Name");
        QCOMPARE(app.listedRuns().mid(2), QStringList{"s"});
        app.clickRun("s", false);
        app.clickRun("s batch=8 threads=1 r1", true);
        const auto& model = dynamic_cast<LibraryModel&>(*app.find<QAbstractItemView>("library").model());
        const auto label = [&](int row) {
            return fittedLabel(model.rowAt(row), QFontMetrics(uiFont(13, true)), 190);
        };
        QCOMPARE(label(0), "batch=8 r1");
        VERIFY_CONTAINS(label(1), "bf16");
        VERIFY_CONTAINS(label(2), "fp32");
        QCOMPARE(model.rowAt(3).sweepSize, 1);
        QCOMPARE(label(4), "batch=4 r1");
        app.clickRun("s", false);
        QCOMPARE(model.rowCount(), 4);
        app.enter("Search runs", "batch=4");
        QCOMPARE(app.listedRuns(), QStringList({"s", "s batch=4 threads=1 r1"}));
    }

    void backRetracesThePagesAndFindSearchesTheCurrentOne() {
        WindowDriver app;
        app.showRuns({runWaiting("one", 60)});
        const auto& tabs = app.find<QTabBar>("Pages");
        app.goTo(MainWindow::Kernels);
        app.goTo(MainWindow::Timeline);
        QTest::keyClick(&app.window(), Qt::Key_F, Qt::ControlModifier);
        QVERIFY(app.find<QWidget>("Timeline page")
                    .isAncestorOf(qobject_cast<QLineEdit*>(QApplication::focusWidget())));
        QTest::keyClick(&app.window(), Qt::Key_F, Qt::ControlModifier);
        QVERIFY(app.find<QWidget>("Search runs").hasFocus());
        app.click("Back");
        QCOMPARE(tabs.currentIndex(), MainWindow::Kernels);
        QTest::keyClick(&app.window(), Qt::Key_Left, Qt::AltModifier);
        QCOMPARE(tabs.currentIndex(), MainWindow::Overview);
        QVERIFY(!app.find<QWidget>("Back").isEnabled());
    }

    void deleteCanBeUndoneUntilTheWindowCloses() {
        WindowDriver app;
        app.showRuns({runWaiting("kept", 60), runWaiting("dropped", 10)});
        app.trigger("Delete");
        QCOMPARE(app.listedRuns(), QStringList{"kept"});
        QVERIFY(!app.library().find("dropped"));
        app.click("Undo");
        QVERIFY(app.text("Verdict").startsWith("dropped is 2.00x faster"));
        app.clickRun("dropped", false);
        app.trigger("Delete");
        app.restart();
        QCOMPARE(std::distance(std::filesystem::recursive_directory_iterator(app.library().folder()), {}), 1);
    }

    void eightRunsKeepTheirColoursAndTheLayoutIsRemembered() {
        std::vector<Capture> runs;
        while (runs.size() < 9) {
            runs.push_back(
                runWaiting("run-" + std::to_string(runs.size()), 90 - 10 * static_cast<int>(runs.size())));
        }
        WindowDriver app;
        app.showRuns(runs);
        VERIFY_CONTAINS(app.text("Notice text"), "Up to eight runs");
        const auto colours = [&] {
            QMap<QString, QRgb> byName;
            for (const ShownRun& run : app.window().workspace().runs().runs) {
                const SeriesData& chart =
                    app.find<SeriesView>("GPU utilisation (from kernels) of " + qt(run.name())).series();
                byName[qt(run.name())] = Theme::current().of(chart.lines.front().key.ink).rgb();
            }
            return byName;
        };
        auto before = colours();
        QCOMPARE(std::set(before.begin(), before.end()).size(), 8U);
        QVERIFY(app.text("Verdict").startsWith("run-7 gains the most"));
        app.clickRun("run-1", true);
        app.clickRun("run-5", false);
        app.trigger("Use as baseline");
        before.remove("run-1");
        QCOMPARE(colours(), before);

        app.trigger("Dark theme");
        app.goTo(MainWindow::Settings);
        app.restart();
        QVERIFY(app.shows("Settings table") && Theme::current().dark);
        QCOMPARE(app.window().workspace().runs().runs.size(), 7U);
        QCOMPARE(app.window().workspace().runs().runs.front().name(), "run-5");
    }

    void droppedFilesOpenAndBadOnesAreNamed() {
        WindowDriver app;
        const auto outside = app.folder() / "carried home.stepscope";
        const auto trace = app.folder() / "trace.json";
        const auto bad = app.folder() / "notes.txt";
        writeRunFile(outside, runWaiting("carried", 60));
        exportRuns(app.library(), {outside.string()}, ExportFormat::Chrome, trace);
        writeWholeFile(bad, "not a trace", IfExists::Refuse);
        app.restart();
        drop(app, {outside});
        drop(app, {trace, bad});
        QCOMPARE(app.listedRuns(), QStringList({"carried", "trace"}));
        QCOMPARE(app.window().workspace().runs().runs.size(), 2U);
        VERIFY_CONTAINS(app.text("Notice text"), "notes.txt");
        drop(app, {trace});
        QCOMPARE(app.listedRuns().size(), 2);

        app.clickRun("carried", false);
        app.trigger("Delete");
        QCOMPARE(app.listedRuns(), QStringList{"trace"});
        QVERIFY(std::filesystem::exists(outside));
    }

    void aRunDeletedElsewhereLeavesTheViewWithAWord() {
        WindowDriver app;
        app.showRuns({runWaiting("kept", 60), runWaiting("lost", 10)});
        std::filesystem::remove(app.library().find("lost").value());
        app.goTo(MainWindow::Timeline);
        QTRY_COMPARE(app.window().workspace().runs().runs.size(), 1U);
        VERIFY_CONTAINS(app.text("Notice text"), "lost is no longer shown");
        QTRY_COMPARE(app.listedRuns(), QStringList{"kept"});
    }

    void aPastedLogBecomesARun() {
        WindowDriver app;
        app.restart();
        QApplication::clipboard()->setText("nothing of use");
        app.trigger("Paste a console log");
        QVERIFY(app.text("Notice text").startsWith("The pasted text "));
        QApplication::clipboard()->setText("100%|#####| 200/200 [01:40<00:00,  2.00it/s]\n{'train_runtime': "
                                           "100.0, 'train_steps_per_second': 2.0}\n");
        app.trigger("Paste a console log");
        VERIFY_CONTAINS(app.text("Verdict"), "500 ms");
    }

    void longWorkCanBeCancelled() {
        WindowDriver app;
        app.restart();
        Background work;
        std::optional<QString> failure;
        const auto endless = [](Task& task) -> Background::Delivery {
            while (true) {
                task.report(0.5);
                QThread::msleep(5);
            }
        };
        work.start("Importing", endless, [&](const QString& message) { failure = message; });
        QTRY_VERIFY(app.shows("Background work"));
        QCOMPARE(app.find<QProgressBar>("Share done").value(), 50);
        app.click("Cancel");
        QVERIFY(failure == QString() && !work.busy());
    }

    void theResnetPairShowsItsSawtooth() {
        SKIP_WITHOUT_RECORDINGS();
        WindowDriver app;
        app.restart();
        const auto traces = recordingsFolder() / "kineto";
        drop(app, {traces / "resnet50_v100_workers0.json.gz", traces / "resnet50_v100_workers4.json.gz"});
        VERIFY_CONTAINS(app.text("Figures of resnet50_v100_workers0"), "60.6%");
        VERIFY_CONTAINS(app.text("Verdict"), "faster than workers0");
        const auto longWaits = [&](const QString& run) {
            return std::ranges::count_if(
                app.find<SeriesView>("GPU utilisation (from kernels) of " + run).series().dips,
                [](const Band& dip) { return dip.key.label == "Waiting for data" && widthOf(dip.x) > 0.03; });
        };
        QVERIFY(longWaits("resnet50_v100_workers0") >= 5);
        QVERIFY(longWaits("resnet50_v100_workers4") <= 1);
    }
};

QTEST_MAIN(LibraryPanelTest)
#include "test_library_panel.moc"
