#include "core/base/small_json.h"
#include "core/base/text.h"
#include "core/finetune/host/cuda_driver.h"
#include "core/finetune/host/prefetcher.h"
#include "core/finetune/host/step_log.h"
#include "core/jobs/finetune/batch_plan.h"
#include "core/jobs/finetune/largest_batch.h"
#include "core/jobs/finetune/spec_file.h"
#include "core/jobs/sweep_results.h"
#include "core/jobs/try_fix.h"
#include "tests/support/files.h"

#include <QTest>

#include <atomic>
#include <random>
#include <set>
#include <sstream>

using namespace stepscope;
using namespace stepscope::finetune;

namespace {

using Numbers = std::vector<std::int64_t>;

TokenRows rowsOfLengths(const Numbers& lengths) {
    TokenRows rows;
    for (const std::int64_t length : lengths) {
        for (std::int32_t token = 1; token <= length; ++token) {
            rows.tokens.push_back(10 + token);
        }
        rows.endRow();
    }
    return rows;
}

template <typename Work>
std::string refusalOf(const Work& work) {
    try {
        work();
    } catch (const Error& error) {
        return error.what();
    }
    return "";
}

/// A GPU that gets as far as the test says. Marks are one millisecond apart.
struct PacedMark final : DeviceMark {
    PacedMark(std::int64_t queued, const std::int64_t& finished) : place(queued), done(finished) {}

    [[nodiscard]] bool reached() const override { return place < done; }
    [[nodiscard]] Nanos since(const DeviceMark& earlier) const override {
        return reached() ? (place - dynamic_cast<const PacedMark&>(earlier).place) * millisecond : -1;
    }

    std::int64_t place;
    const std::int64_t& done;
};

Analysis finetuneRun(const FinetuneSpec& spec, Nanos stepTime, double loss) {
    Analysis analysis;
    Run& run = analysis.run;
    run.facts["finetune_spec"] = specToText(spec);
    run.settings["device"].observed = "cuda:0";
    run.devices.push_back({.kind = "cuda", .name = "Tesla T4", .used = true});
    for (std::int32_t index = 0; index < 20; ++index) {
        Step& step = run.steps.emplace_back(Step{.index = index,
                                                 .start = index * stepTime,
                                                 .duration = stepTime,
                                                 .samples = spec.batch,
                                                 .loss = loss + 0.01 * (index % 3)});
        step.host[Phase::Forward] = stepTime;
    }
    return analyse(run);
}

} // namespace

class TestFinetuneParts : public QObject {
    Q_OBJECT

private slots:
    void everyOptionSurvivesFlagsAndFiles() {
        for (const FinetuneOption& option : finetuneOptions()) {
            FinetuneSpec spec;
            const bool isText = std::holds_alternative<std::string FinetuneSpec::*>(option.member);
            const bool isSwitch = std::holds_alternative<bool FinetuneSpec::*>(option.member);
            const std::string number =
                std::holds_alternative<double FinetuneSpec::*>(option.member) ? "1e-7" : "1000000000";
            setOption(spec, option.flag, isText ? "a \"b\"\\\n\u00e9" : isSwitch ? "on" : number);
            QVERIFY2(spec != FinetuneSpec(), option.flag.c_str());
            QVERIFY2(specFromArguments(toArguments(spec)) == spec, option.flag.c_str());
            QVERIFY2(specFromText(specToText(spec), "file") == spec, option.flag.c_str());
        }
    }

    void escapesInASpecificationAreDecoded() {
        QCOMPARE(specFromText(R"({"data": "a\/\u00e9\ud83d\ude00\t"})", "file").data, "a/\u00e9\U0001F600\t");
        QVERIFY(contains(refusalOf([] { specFromText(R"({"data": "C:\data"})", "file"); }), "backslash"));
    }

    void aMisspeltOptionGetsASuggestion() {
        QVERIFY(contains(refusalOf([] { specFromText(R"({"precison": "bf16"})", "my.json"); }),
                         "my.json: There is no option --precison. Did you mean --precision?"));
        QVERIFY(contains(refusalOf([] { parseSweepAxis("batch_size=1,2"); }), "Did you mean --batch?"));
        QVERIFY(!contains(refusalOf([] { finetuneOption("--zebra"); }), "Did you mean"));
        QVERIFY(contains(refusalOf([] { specFromText(R"({"batch": 1.5})", "my.json"); }), "whole number"));
    }

    void anEpochHasEveryExampleOnce() {
        const BatchOrder order = planBatches({.batch = 4, .steps = 5}, rowsOfLengths(Numbers(10, 3)));
        QCOMPARE(order.training.size(), 20U);
        QCOMPARE(std::set(order.training.begin(), order.training.begin() + 10).size(), 10U);
        QCOMPARE(std::set(order.training.begin() + 10, order.training.end()).size(), 10U);
        QCOMPARE(
            planBatches({.batch = 2, .steps = 5, .gradAccum = 2}, rowsOfLengths(Numbers(10, 3))).training,
            order.training);
    }

    void bucketsKeepTheSamplesAndGroupTheirLengths() {
        const TokenRows rows = rowsOfLengths({1, 9, 1, 9, 1, 9, 1, 9, 5, 5, 5, 5});
        const Numbers order = planBatches({.padding = "bucket", .batch = 4, .steps = 3}, rows).training;
        QCOMPARE(std::set(order.begin(), order.end()).size(), 12U);
        for (std::size_t index = 0; index < order.size(); ++index) {
            QCOMPARE(rows.row(order[index]).size(), rows.row(order[index / 4 * 4]).size());
        }
    }

    void heldOutExamplesAreNeverTrainedOn() {
        const BatchOrder order =
            planBatches({.batch = 4, .steps = 50, .evalEvery = 5}, rowsOfLengths(Numbers(30, 3)));
        QCOMPARE(order.evaluation.size(), 8U);
        QVERIFY(std::ranges::find_first_of(order.training, order.evaluation) == order.training.end());
    }

    void collationShiftsLabelsAndDecoderInputs() {
        finetune::Job job{
            .spec = {.padding = "longest", .batch = 2},
            .architecture = {.family = ModelFamily::Gpt2, .vocabulary = 99, .decoderStartToken = 7},
            .examples = {rowsOfLengths({3, 2}), rowsOfLengths({1, 2})}};
        const HostBatch causal = collate(job, {0, 1}, 5);
        QCOMPARE(causal.inputs, (Numbers{11, 12, 13, 11, 12, 0}));
        QCOMPARE(causal.labels, (Numbers{12, 13, -100, 12, -100, -100}));
        QCOMPARE(causal.shape.realTokens, 5);
        job.architecture.family = ModelFamily::T5;
        QCOMPARE(collate(job, {0, 1}, 0).labels, (Numbers{11, -100, 11, 12}));
        QCOMPARE(collate(job, {0, 1}, 0).decoderInputs, (Numbers{7, 11, 7, 11}));
    }

    void loaderWorkersRunAheadInOrder() {
        std::atomic<int> madeElsewhere = 0;
        Prefetcher<std::int64_t> loader(
            [&, here = std::this_thread::get_id()](std::int64_t index) {
                madeElsewhere += std::this_thread::get_id() != here ? 1 : 0;
                return index == 20 ? throw Error("bad batch") : index;
            },
            2, 3);
        QTRY_COMPARE(madeElsewhere.load(), 6);
        for (std::int64_t index = 0; index < 20; ++index) {
            QCOMPARE(loader.next(), index);
        }
        QCOMPARE(refusalOf([&] { loader.next(); }), "bad batch");
    }

    void deviceTimesAndLossAreReadOnlyOnceTheGpuGetsThere() {
        const test::ScratchFolder folder;
        JournalWriter journal(folder.path(), "worker");
        const auto written = [&] {
            return test::readFile(*std::filesystem::directory_iterator(folder.path()));
        };
        std::int64_t queued = 0;
        std::int64_t done = 0;
        int lossReads = 0;
        StepLog log(journal, [&](DeviceQueue queue) {
            return std::make_unique<PacedMark>(queue == DeviceQueue::Idle ? 0 : queued++, done);
        });
        for (int step = 0; step < 2; ++step) {
            for (const Phase phase : {Phase::Data, Phase::Forward, Phase::Backward, Phase::Forward}) {
                log.enter(phase);
            }
            log.count({.rows = 2, .length = 8, .realTokens = 11});
            log.endStep([&] { return ++lossReads; }, false);
        }
        QVERIFY(contains(written(), R"("samples":2,"tokens":11,"padded_tokens":16)"));
        QVERIFY(!contains(written(), "loss"));
        done = queued - 1;
        log.collect();
        QCOMPARE(lossReads, 1);
        QVERIFY(contains(
            written(),
            R"("device_ns":{"data":1000000,"forward":2000000,"backward":1000000,"other":1000000},"loss":1})"));
    }

    void anAnchorThatRunsLateDoesNotMoveAStepsEnd() {
        const test::ScratchFolder folder;
        JournalWriter journal(folder.path(), "worker");
        // Steps take 100 s, and the second anchor is reached 50 s after it was queued.
        const Numbers places{0, 0, 100'000, 50'000, 200'000};
        std::size_t next = 0;
        const std::int64_t done = places.back() + 1;
        StepLog log(journal,
                    [&](DeviceQueue) { return std::make_unique<PacedMark>(places.at(next++), done); });
        for (int step = 0; step < 2; ++step) {
            log.count({.rows = 1, .length = 1});
            log.endStep([] { return 0; }, false);
        }
        std::istringstream lines(test::readFile(*std::filesystem::directory_iterator(folder.path())));
        std::vector<double> ends;
        for (std::string line; std::getline(lines, line);) {
            if (contains(line, "device_end")) {
                ends.push_back(SmallJson::parse(line, "journal")["device_end"].number);
            }
        }
        QCOMPARE(ends.size(), 2U);
        QVERIFY(std::abs(ends[1] - ends[0] - 100 * second) < 10 * millisecond);
    }

    void theOldestGpuComesFromTheBuild() {
        const CudaGpu volta{.name = "V100", .capability = 70};
        QVERIFY(contains(whyGpuIsTooOld(volta, "arch=compute_100,code=sm_100;arch=compute_75,code=sm_75"),
                         "7.0, and this PyTorch needs 7.5"));
        QCOMPARE(whyGpuIsTooOld(volta, "arch=compute_90a,code=sm_90a;arch=compute_70,code=sm_70"), "");
        QCOMPARE(whyDriverIsTooOld({.cudaVersion = 12020}, 12060), "");
    }

    void theLargestBatchIsFoundInFewTrials() {
        for (const std::int64_t limit : {0, 1, 2, 7, 64, 1000, 5000}) {
            int trials = 0;
            const std::int64_t found = largestThatFits(4096, [&](std::int64_t batch) {
                ++trials;
                return batch <= limit;
            });
            QVERIFY(found <= limit && found >= std::min<std::int64_t>(limit, 4096) * 15 / 16);
            QVERIFY(trials <= 14);
        }
    }

    void sweepRoundsAlternateDirection() {
        const SweepPlan plan{
            .axes = {parseSweepAxis("batch=1,2"), parseSweepAxis("grad_checkpointing=off,on")},
            .repeats = 2,
            .name = "s"};
        Numbers order;
        for (const TrialSlot& slot : trialSchedule(sweepTrial(plan))) {
            order.push_back(static_cast<std::int64_t>(slot.arm));
        }
        QCOMPARE(order, (Numbers{0, 1, 2, 3, 3, 2, 1, 0}));
        QCOMPARE(trialSchedule(sweepTrial(plan))[4].runName, "s batch=2 grad-checkpointing=on r2");
        QCOMPARE(joined(sweepArguments(plan), " "), "sweep --repeats 2 --name s --vary batch=1,2 --vary "
                                                    "grad-checkpointing=off,on --model distilbert-tiny");
    }

    void noiseBetweenRepeatsIsRarelyCalledADifference() {
        std::mt19937 random(1);
        std::lognormal_distribution<double> noisy(0, 0.05);
        const auto clearShare = [&](double speedup) {
            int clear = 0;
            for (int trial = 0; trial < 2000; ++trial) {
                const auto rates = [&](double rate) {
                    return std::vector{rate * noisy(random), rate * noisy(random), rate * noisy(random)};
                };
                const Range interval = speedupBetweenRepeats(rates(1), rates(speedup)).value();
                clear += interval.low > 1 || interval.high < 1 ? 1 : 0;
            }
            return clear / 2000.0;
        };
        QVERIFY(std::abs(clearShare(1) - 0.05) < 0.015);
        QVERIFY(clearShare(1.3) > 0.95);
    }

    void aFixChangesOnlyItsOptions() {
        const FinetuneSpec spec{.model = "bert", .gradCheckpointing = true};
        Run run = finetuneRun(spec, second, 1).run;
        run.info.kind = RunKind::Finetune;
        run.observeIfUnknown(SettingKey::Precision, std::string("fp32"));
        run.setFact(FactKey::AcceleratorsVisible, std::int64_t{2});
        for (Step& step : run.steps) {
            step.tokens = 100;
            step.paddedTokens = 1000;
        }
        std::map<std::string, std::optional<FinetuneSpec>> fixed;
        for (const Finding& finding : analyse(run).findings) {
            const auto fix = proposeFix(run, finding);
            fixed[finding.id] = fix ? std::optional(fix->spec) : std::nullopt;
            QVERIFY(!proposeFix(Run(), finding));
        }
        QVERIFY(fixed.at("slow_precision") ==
                (FinetuneSpec{.model = "bert", .precision = "fp16", .gradCheckpointing = true}));
        QVERIFY(fixed.at("padding_waste") ==
                (FinetuneSpec{.model = "bert", .padding = "longest", .gradCheckpointing = true}));
        QVERIFY(!fixed.at("idle_accelerator")); // The LibTorch engine has one process.
    }

    void aChangeNeedsAnOption() {
        const std::vector<Change> batch{{SettingKey::BatchSize, std::int64_t{2048}}};
        QCOMPARE(std::get<FinetuneSpec>(changedWork({FinetuneSpec(), batch})).batch, 2048);
        QVERIFY(std::get<RecordRequest>(changedWork({RecordRequest(), batch})).applied ==
                std::vector<std::string>{"batch_size=2048"});
        QVERIFY(contains(refusalOf([] {
                             changedWork({FinetuneSpec(), {{SettingKey::CudnnBenchmark, false}}});
                         }),
                         "cudnn_benchmark"));
    }

    void aTriedFixIsJudgedPerWorkAndByItsLoss() {
        const Analysis before = finetuneRun({.batch = 8}, second, 1);
        const Finding finding{.id = "launch_bound", .savingPerStep = {0.2, 0.4}};
        const FixResult good =
            judgeFix(before, finding, finetuneRun({.batch = 16}, 1400 * millisecond, 1.02));
        QVERIFY(std::abs(good.measuredSaving.value() - 0.3) < 1e-6);
        QCOMPARE(good.lossTracks, true);
        QCOMPARE(judgeFix(before, finding, finetuneRun({}, second, 1.5)).lossTracks, false);
        QVERIFY(!judgeFix(before, finding, analyse({})).measuredSaving);
    }
};

QTEST_GUILESS_MAIN(TestFinetuneParts)
#include "test_finetune_parts.moc"
