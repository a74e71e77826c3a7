#include "core/analysis/utilisation.h"
#include "core/ingest/cupti_clock.h"
#include "core/ingest/spool_entries.h"
#include "core/ingest/spool_trace.h"
#include "core/jobs/gpu_verdicts.h"
#include "tests/support/files.h"

#include <QTest>

#include <random>

using namespace stepscope;
using namespace std::string_literals;

namespace {

constexpr Nanos stepLength = 100 * millisecond;
enum KernelIndex : std::uint32_t { Marker, GraphNode, Multiply };

/// What the self-check's workload leaves on a GPU where all is well: 30 collected steps and 3 profiled.
Run soundRecording(Nanos length = stepLength) {
    Run run;
    run.devices = {{.kind = "cuda", .used = true}};
    run.kernels = {{"bitwise_not_kernel"}, {"logical_not_kernel"}, {"sgemm", KernelCategory::Gemm}};
    for (std::int32_t index = 0; index < 33; ++index) {
        run.steps.push_back({.index = index,
                             .role = index < 30 ? StepRole::Clean : StepRole::Profiled,
                             .start = index * length,
                             .duration = length,
                             .gpu = StepGpu{.busy = length * 8 / 10}});
        run.kernelTotals.push_back({0, index, Marker, index % 5 + 1, 1});
        run.kernelTotals.push_back({0, index, GraphNode, 3, 1});
        run.kernelTotals.push_back({0, index, Multiply, 24, length / 2});
        run.gpuSamples.push_back({.time = index * length, .utilisationPercent = 85});
    }
    return run;
}

/// The same, with the workload's own truth beside it.
Run recordingWithTruth(double stepMs = 100, double workMs = 80) {
    Run run = soundRecording();
    std::string ends;
    std::string markers;
    for (Step& step : run.steps) {
        ends += std::to_string(step.index * stepMs) + " ";
        markers += std::to_string(step.index % 5 + 1) + " ";
        step.loss = 1;
    }
    run.facts = {{"check.step_end_ms", ends},
                 {"check.work_ms", std::to_string(workMs)},
                 {"check.markers", markers},
                 {"check.device", 1.0},
                 {"check.contexts", "1"s}};
    run.settings["device"].observed = "cuda"s;
    run.settings["precision"].observed = "fp32"s;
    return run;
}

KernelTotal& totalOf(Run& run, std::size_t step, KernelIndex kernel) {
    return run.kernelTotals[3 * step + kernel];
}

/// Small numbers take one byte: twice their value.
std::string entry(spool::Tag tag, std::initializer_list<int> numbers) {
    std::string bytes(1, static_cast<char>(tag));
    for (const int number : numbers) {
        bytes += static_cast<char>(2 * number);
    }
    return bytes;
}

} // namespace

class TestCollectorIngest : public QObject {
    Q_OBJECT

private slots:
    void clockIgnoresNoiseAndFollowsDrift() {
        CuptiClock clock;
        clock.addReading({second, second}, 50 * second);
        clock.addReading({2 * second, 2 * second + 600}, 51 * second);
        clock.addReading({3 * second + 400 * microsecond, 3 * second + 400 * microsecond}, 52 * second);
        QCOMPARE(clock.toMonotonic(50 * second + 7, 9 * second), second + 7);
        QCOMPARE(clock.toMonotonic(51'500 * millisecond, 9 * second), 2500 * millisecond + 200 * microsecond);
        QVERIFY(clock.jumps().empty());
    }

    void clockSetBackIsResolvedByDelivery() {
        CuptiClock clock;
        for (const auto& [monotonic, cupti] : {std::pair{1, 101}, {9, 109}, {10, 102}, {20, 112}}) {
            clock.addReading({monotonic * second, monotonic * second}, cupti * second);
        }
        QCOMPARE(clock.toMonotonic(105 * second, 6 * second), 5 * second);
        QCOMPARE(clock.toMonotonic(105 * second, 14 * second), 13 * second);
        QCOMPARE(clock.jumps(), (std::vector<Span>{{9 * second, 10 * second}}));
    }

    void cutAndDamagedSpoolsGiveWhatIsWhole() {
        using spool::Tag;
        const std::string whole = entry(Tag::Clock, {1, 1, 1}) + entry(Tag::Began, {1}) +
                                  entry(Tag::Name, {1}) + "k" + entry(Tag::RuntimeCall, {0, 0, 1, 10, 2, 1}) +
                                  entry(Tag::Kernel, {0, 0, 7, 5, 9, 0}) + entry(Tag::Ended, {60});
        const test::ScratchFolder folder;
        const Journal journal{.path = folder.path() / "a.journal",
                              .host = "h",
                              .pid = 5,
                              .steps = {{.start = 5, .duration = 40}}};
        Run run;
        const auto read = [&](const std::string& bytes) {
            run = {};
            folder.write(spool::fileName("h", 5), std::string(spool::firstLine) + bytes);
            return readCollectorSpool(run, journal).value_or(Trace());
        };
        QCOMPARE(read(whole).covered, (SpanSet{{5, 45}}));
        QCOMPARE(read(whole).extent(), (Span{10, 24}));
        for (std::size_t size = 0; size < whole.size(); ++size) {
            const Trace cut = read(whole.substr(0, size));
            QCOMPARE(cut.hasDeviceWork(), size >= whole.size() - 2);
            QVERIFY(cut.covered.empty());
        }
        QVERIFY(read(whole + "\x7f").hasDeviceWork());
        QCOMPARE(run.notes.at(0).code, "collector_damaged"s);

        std::mt19937 random(1);
        for (int round = 0; round < 500; ++round) {
            std::string bytes = whole;
            bytes.insert(random() % bytes.size(), random() % 11, static_cast<char>(random()));
            bytes[random() % bytes.size()] = static_cast<char>(random());
            const Span extent = read(bytes).extent().value_or(Span{});
            QVERIFY(extent.length() >= 0 && extent.end < timeLimit);
        }
    }

    void aStepThatLostRecordsIsAGapInTheChart() {
        Run run = soundRecording();
        run.steps[1].gpu.reset();
        run.gpuActivity = {{.coverage = {0, stepLength, {255, 0, 0}}}};
        const std::vector<double> percent = utilisationViews(run).front().lines.front().percent;
        QCOMPARE(percent.at(0), 100.0);
        QVERIFY(std::isnan(percent.at(1)));
        QCOMPARE(percent.at(2), 0.0);
    }

    void selfCheckPassesASoundRecordingAndFailsAnEmptyOne() {
        for (const auto check : {checkKernelsInSteps, checkGraphs, checkNvmlAgainstKernels, checkHandover,
                                 checkAgainstProfiler}) {
            QCOMPARE(check(soundRecording()).passed, true);
            QCOMPARE(check(Run()).passed, false);
        }
    }

    void selfCheckFindsEachFault() {
        Run run = soundRecording();
        std::swap(totalOf(run, 7, Marker).count, totalOf(run, 8, Marker).count);
        QCOMPARE(checkKernelsInSteps(run).detail, "Step 7 launched 3 marker kernels, and has 4."s);
        totalOf(run, 2, GraphNode).count = 1;
        QCOMPARE(checkGraphs(run).passed, false);
        totalOf(run, 31, Marker).count = 0;
        QCOMPARE(checkHandover(run).passed, false);
        totalOf(run, 31, Multiply).time *= 2;
        QCOMPARE(checkAgainstProfiler(run).passed, false);
        std::ranges::for_each(run.gpuSamples, [](GpuSample& sample) { sample.utilisationPercent = 40; });
        QCOMPARE(checkNvmlAgainstKernels(run).passed, false);
        run.gpuSamples.clear();
        QVERIFY(!checkNvmlAgainstKernels(run).passed);
    }

    void selfCheckHoldsTimesToTwoPercentOfTheTruth() {
        for (const auto& [factor, passes] :
             {std::pair{0.97, false}, {0.99, true}, {1.01, true}, {1.03, false}}) {
            QCOMPARE(checkStepTime(recordingWithTruth(100 * factor)).passed, passes);
            QCOMPARE(checkBusyTime(recordingWithTruth(100, 80 * factor)).passed, passes);
        }
        for (const auto check : {checkStepTime, checkBusyTime, checkKernelCounts, checkOtherGpusUntouched}) {
            QCOMPARE(check(recordingWithTruth()).passed, true);
            QCOMPARE(check(soundRecording()).passed, false);
        }
    }

    void selfCheckMissesNoKernelStepOrContext() {
        Run run = recordingWithTruth();
        --totalOf(run, 32, Marker).count;
        QCOMPARE(checkKernelCounts(run).detail, "Step 32 launched 3 marker kernels, and has 2."s);
        run.steps.pop_back();
        QCOMPARE(checkStepTime(run).detail, "The workload took 33 steps, and the run has 32."s);
        run.facts["check.contexts"] = "0 1"s;
        QCOMPARE(checkOtherGpusUntouched(run).passed, false);
    }

    void selfCheckTellsAWaitingLoaderFromNone() {
        Run run = recordingWithTruth();
        for (const Phase phase : {Phase::Forward, Phase::Data}) {
            for (Step& step : run.steps) {
                step.gpu.reset();
                step.host = {};
                step.host[phase] = step.duration / 2;
                step.host[Phase::Backward] = step.duration / 2;
            }
            run.gpuSamples.clear();
            QCOMPARE(checkLoaderBlamed(run).passed, phase == Phase::Data);
            QCOMPARE(checkLoaderNotBlamed(run).passed, phase != Phase::Data);
            QCOMPARE(checkNoWarning(run).passed, phase != Phase::Data);
        }
    }

    void selfCheckHoldsAFinetuneToWhatWasAsked() {
        Run run = recordingWithTruth();
        QCOMPARE(checkFinetune("", run, {.kernels = "cupti", .steps = 33}).passed, true);
        QCOMPARE(checkFinetune("", run, {.kernels = "off", .steps = 33}).passed, false);
        QCOMPARE(checkFinetune("", run, {.precision = "bf16", .steps = 33}).passed, false);
        run.kernelTotals.resize(9);
        QCOMPARE(checkFinetune("", run, {.kernels = "cupti", .steps = 33}).passed, false);
        QCOMPARE(checkFinetune("", run, {.steps = 33}).passed, true);
        run.steps[5].loss.reset();
        QCOMPARE(checkFinetune("", run, {.steps = 33}).passed, false);
    }

    void selfCheckAllowsNoCostAboveTrainers() {
        Run launching = soundRecording();
        std::ranges::for_each(launching.kernelTotals, [](KernelTotal& total) { ++total.count; });
        Run waiting = soundRecording();
        std::ranges::for_each(waiting.steps, [](Step& step) { step.gpu = StepGpu{.syncs = 1}; });
        for (const Run& costly : {launching, waiting, soundRecording(2 * stepLength)}) {
            QCOMPARE(checkAgainstTrainer(soundRecording(), costly).passed, true);
            QCOMPARE(checkAgainstTrainer(costly, soundRecording()).passed, false);
        }
    }

    void selfCheckHoldsOverheadToTwoPercent() {
        QCOMPARE(checkOverhead({soundRecording()}, {soundRecording(101 * millisecond)}).passed, true);
        QCOMPARE(checkOverhead({soundRecording()}, {soundRecording(103 * millisecond)}).passed, false);
        Run silent = soundRecording();
        std::ranges::for_each(silent.steps, [](Step& step) { step.gpu.reset(); });
        QCOMPARE(checkOverhead({soundRecording()}, {silent}).passed, false);
    }
};

QTEST_APPLESS_MAIN(TestCollectorIngest)
#include "test_collector_ingest.moc"
