#include "core/base/error.h"
#include "core/base/shell_words.h"
#include "core/launch/runtime.h"
#include "core/store/run_file.h"
#include "tests/ui/window_driver.h"
#include "ui/charts/chart_views.h"
#include "ui/models/command_words.h"

#include <QMessageBox>
#include <QRandomGenerator>
#include <QTest>

using namespace stepscope;
using namespace stepscope::test;
using namespace stepscope::ui;

#define SKIP_WITHOUT_WORKER()                                                                                \
    if (!siblingProgram("stepscope-worker"))                                                                 \
    QSKIP("This build has no worker.")

namespace {

constexpr int jobPatience = 300'000;

void startFinetune(const WindowDriver& app, const QMap<QString, QString>& fields) {
    if (!app.shows("New run dialog")) {
        app.click("New run");
    }
    app.enter("--device", "cpu");
    for (const auto& [field, value] : fields.asKeyValueRange()) {
        app.enter(field, value);
    }
    app.click("Start");
}

void answerQuestion(const QString& button) {
    QTimer::singleShot(0, [button] {
        const auto buttons = qobject_cast<QMessageBox*>(QApplication::activeModalWidget())->buttons();
        (*std::ranges::find(buttons, button, &QAbstractButton::text))->click();
    });
}

std::size_t stepsOnShow(const WindowDriver& app) {
    const RunSet& set = app.window().workspace().runs();
    return set.runs.empty() ? 0 : set.runs.back().whole().steps.size();
}

} // namespace

class JobsTest : public QObject {
    Q_OBJECT

private slots:
    void twoFinetunesAreComparedAfterARestartAndExported() {
        SKIP_WITHOUT_WORKER();
        WindowDriver app;
        app.restart();
        for (const QString precision : {"fp32", "bf16"}) {
            startFinetune(app, {{"--precision", precision},
                                {"--steps", "14"},
                                {"--seq-len", "32"},
                                {"Run name", "tiny " + precision}});
            app.waitForJobs();
            QVERIFY(!app.shows("New run dialog") && !app.shows("Job"));
        }
        app.trigger("Untick all");
        app.restart();
        app.clickRun("tiny fp32", true);
        app.clickRun("tiny bf16", true);

        const RunSet& set = app.window().workspace().runs();
        QCOMPARE(set.runs[1].whole().observedText(SettingKey::Precision), "bf16");
        const QString headline = qt(set.comparisons.at(0).headline);
        QVERIFY(app.text("Verdict").startsWith(headline));
        QCOMPARE(
            app.find<SeriesView>("Step time (s/it) by phase of tiny bf16").series().stack[0].values.size(),
            14U);
        QVERIFY(app.shows("CPU utilisation of tiny fp32"));
        VERIFY_CONTAINS(app.text("Kernels of tiny fp32"), "Matrix multiply");

        WindowDriver::answerWith(app.folder() / "report");
        app.click("Export PDF");
        VERIFY_CONTAINS(pdfText(app.folder() / "report.pdf", 1), headline);
        VERIFY_CONTAINS(pdfText(app.folder() / "report.pdf"), "Precision fp32 bf16");

        app.trigger("Re-run with changes…");
        VERIFY_CONTAINS(app.text("Command line"), "--seq-len 32 --steps 14 --precision bf16");
    }

    void aRunningJobIsShownLiveAndCancelKeepsItsSteps() {
        SKIP_WITHOUT_WORKER();
        WindowDriver app;
        app.restart();
        startFinetune(app, {{"--steps", "1000000"}});
        QTRY_VERIFY_WITH_TIMEOUT(app.text("Job progress").contains(" left"), jobPatience);
        QTRY_VERIFY_WITH_TIMEOUT(stepsOnShow(app) > 0, jobPatience);
        const std::size_t earlier = stepsOnShow(app);
        QTRY_VERIFY_WITH_TIMEOUT(stepsOnShow(app) > earlier, jobPatience);
        VERIFY_CONTAINS(app.text("Verdict"), "still running");

        answerQuestion("Keep running");
        QVERIFY(!app.window().close() && app.window().jobs().busy());
        app.click("Cancel job");
        app.waitForJobs();
        QTRY_VERIFY_WITH_TIMEOUT(app.text("Verdict").contains(": cancelled"), jobPatience);
        QVERIFY(stepsOnShow(app) > earlier);
    }

    void aBadRequestBringsTheFormBackWithTheCause() {
        SKIP_WITHOUT_WORKER();
        WindowDriver app;
        app.restart();
        startFinetune(app, {{"--model", "/no/such/model"}});
        app.waitForJobs();
        VERIFY_CONTAINS(app.text("New run problem"), "/no/such/model");
        QCOMPARE(app.text("--model"), "/no/such/model");
        QVERIFY(app.library().list().empty());
        app.enter("--device", "gpu");
        VERIFY_CONTAINS(app.text("New run problem"), "--device");
        QVERIFY(!app.find<QWidget>("Start").isEnabled());
    }

    void aSpecificationIsSavedAndLoaded() {
        WindowDriver app;
        app.restart();
        app.click("New run");
        app.click("More options");
        app.enter("--lora-rank", "4");
        WindowDriver::answerWith(app.folder() / "spec.json");
        app.click("Save");
        app.restart();
        app.click("New run");
        WindowDriver::answerWith(app.folder() / "spec.json");
        app.click("Load");
        QCOMPARE(app.text("--lora-rank"), "4");
        QCOMPARE(app.text("Command line"), "stepscope finetune --model distilbert-tiny --lora-rank 4");
    }

    void theLargestBatchCanBeAskedFor() {
        WindowDriver app;
        app.restart();
        app.click("New run");
        app.enter("--batch", "3");
        app.click("Find the largest batch that fits");
        QCOMPARE(app.text("Command line"), "stepscope finetune --model distilbert-tiny --batch max");
        QVERIFY(!app.find<QWidget>("--batch").isEnabled());
    }

    void aScriptIsRecordedWithItsOutputInViewAndClosingAsksFirst() {
        WindowDriver app;
        writeWholeFile(app.folder() / "my train.py", R"(
import os, sys, time, torch
print("10%\r100% " + os.environ["GREETING"] + " " + sys.argv[1])
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
while True:
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
    time.sleep(0.02)
)",
                       IfExists::Refuse);
        app.restart();
        app.trigger("Record a script…");
        app.enter("Training command", "python train.py | tee log");
        app.click("Start recording");
        VERIFY_CONTAINS(app.text("Record problem"), "without a shell");

        app.enter("Training command",
                  "GREETING=hello " + qt(shellJoin({runtimePython().string()})) + " 'my train.py' \"a <b>\"");
        app.enter("Working folder", qt(app.folder().string()));
        app.enter("Recording name", "mine");
        app.click("Start recording");
        QTRY_VERIFY_WITH_TIMEOUT(stepsOnShow(app) >= 5, jobPatience);
        QVERIFY(!app.shows("New run dialog") && !app.shows("Job output"));
        app.click("Output");
        QVERIFY(app.text("Job output").startsWith("100% hello a <b>"));
        answerQuestion("End it and close");
        app.restart();
        const RunHeader saved = readRunHeader(app.library().find("mine").value());
        QVERIFY(saved.info.status == RunStatus::Cancelled && saved.stepCount >= 5);
    }

    void aRecordedScriptIsFixedAndTunedOnlyAfterTheCommandIsShown() {
        WindowDriver app;
        writeWholeFile(app.folder() / "train.py", R"(
import time, torch
torch.set_num_threads(1)
torch.autograd.set_detect_anomaly(True)
model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(8)))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, fused=True)
for _ in range(40):
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
)",
                       IfExists::Refuse);
        app.restart();
        app.trigger("Record a script…");
        app.enter("Training command", qt(shellJoin({runtimePython().string(), "train.py"})));
        app.enter("Working folder", qt(app.folder().string()));
        app.click("Start recording");
        app.waitForJobs();

        const auto& findings = app.window().workspace().runs().runs.at(0).analysis().findings;
        const auto finding = std::ranges::find(findings, "debug_mode", &Finding::id);
        app.follow("Findings", QString("fix:0/%1").arg(finding - findings.begin()));
        VERIFY_CONTAINS(app.text("Command to start"), "--apply anomaly_detection=false");
        QVERIFY(!app.window().jobs().busy());
        app.click("Start recording");
        app.waitForJobs();
        VERIFY_CONTAINS(app.text("Verdict"), "Tried fix:");

        app.click("Tune");
        VERIFY_CONTAINS(app.text("Command to start"), "stepscope tune --budget 600");
        VERIFY_CONTAINS(app.text("Command to start"), "train.py");
        QVERIFY(!app.window().jobs().busy());
        app.enter("Recording name", "tuned");
        app.enter("Budget", "1");
        app.click("Start tuning");
        app.waitForJobs();
        VERIFY_CONTAINS(app.text("Job output"), "anomaly_detection=false");
        QVERIFY(app.library().find("tuned-before"));
    }

    void aSweepIsQueuedRankedAndCompared() {
        SKIP_WITHOUT_WORKER();
        WindowDriver app;
        app.restart();
        app.trigger("Sweep…");
        app.enter("Options to vary", "bacth=2,4");
        VERIFY_CONTAINS(app.text("Sweep problem"), "--batch");
        for (const auto& [field, value] :
             {std::pair{"Options to vary", "batch=2,4"}, {"Repeats", "1"}, {"--steps", "8"}}) {
            app.enter(field, value);
        }
        app.click("Start sweep");
        QCOMPARE(app.rows("Sweep table").size(), 2);
        QVERIFY(!app.window().jobs().waitingNames().isEmpty());
        app.waitForJobs();
        QCOMPARE(app.rows("Sweep table").filter("| 1 of 1 |").size(), 2);
        QVERIFY(app.text("Sweep ranking").startsWith(app.rows("Sweep table").front().section(" | ", 0, 0)));
        app.click("Compare these runs");
        const RunSet& set = app.window().workspace().runs();
        QCOMPARE(set.runs.at(0).whole().observedText(SettingKey::BatchSize) +
                     set.runs.at(1).whole().observedText(SettingKey::BatchSize),
                 "24");
    }

    void aFixIsTriedAndJudged() {
        SKIP_WITHOUT_WORKER();
        WindowDriver app;
        app.restart();
        app.click("New run");
        app.click("More options");
        app.find<QCheckBox>("--grad-checkpointing").click();
        startFinetune(app, {{"--steps", "12"}, {"--seq-len", "32"}, {"Run name", "slow"}});
        app.waitForJobs();
        app.window().workspace().setBaseline(app.save(StagedRun{.name = "other"}.capture()));
        WindowDriver::settle();
        const RunSet& set = app.window().workspace().runs();
        const auto& findings = set.runs.at(1).analysis().findings;
        const auto finding = std::ranges::find(findings, "grad_checkpointing", &Finding::id);
        QVERIFY(finding != findings.end());
        app.follow("Findings", QString("fix:1/%1").arg(finding - findings.begin()));
        VERIFY_CONTAINS(app.text("Fix to try"),
                        "Checkpointing: on to off; saves " + qt(formatTimeRange(finding->savingPerStep)));
        QVERIFY(!app.window().jobs().busy() && app.window().workspace().ticked().size() == 2);
        app.enter("--seq-len", "16");
        QCOMPARE(app.text("Fix to try"), "Sequence length: 32 to 16; Checkpointing: on to off");
        app.enter("--seq-len", "32");
        app.click("Start");
        app.waitForJobs();
        QCOMPARE(app.window().workspace().runs().runs.at(2).name(), "slow-fixed");
        VERIFY_CONTAINS(app.text("Verdict"), "Tried fix:");
    }

    void theDemoOpensCompared() {
        SKIP_WITHOUT_WORKER();
        WindowDriver app;
        app.restart();
        app.click("Run the demo");
        app.waitForJobs();
        const RunSet& set = app.window().workspace().runs();
        QCOMPARE(set.runs.size(), 2U);
        QVERIFY(set.runs[1].whole().info.status == RunStatus::Complete);
        QVERIFY(set.comparisons[0].settingsChanged == std::vector<std::string>{"grad_checkpointing"});
        QVERIFY(app.text("Verdict").startsWith(qt(set.comparisons[0].headline)));
    }

    void splittingUndoesShellQuoting() {
        const std::string alphabet = "a '\"\\$~/|=\n";
        QRandomGenerator random(1);
        for (int trial = 0; trial < 300; ++trial) {
            std::vector<std::string> words(1 + random.bounded(3U));
            for (std::string& word : words) {
                word.resize(random.bounded(6U));
                std::ranges::generate(
                    word, [&] { return alphabet[random.bounded(static_cast<quint32>(alphabet.size()))]; });
            }
            QCOMPARE(splitCommand(qt(shellJoin(words))), toWords(words));
        }
        QVERIFY_THROWS_EXCEPTION(UsageError, splitCommand("python 'train.py"));
    }
};

QTEST_MAIN(JobsTest)
#include "core/report/metrics.h"
#include "test_jobs.moc"
