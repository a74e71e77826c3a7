#include "core/analysis/dips.h"
#include "core/analysis/range_contents.h"
#include "core/analysis/slice.h"
#include "core/analysis/summary.h"
#include "core/trace/kernel_names.h"
#include "tests/support/memory_timeline.h"
#include "tests/support/staged_run.h"
#include "tests/support/traced_run.h"

#include <QTest>

using namespace stepscope;
using namespace stepscope::test;

namespace {

QString describe(const Dip* dip) {
    return dip == nullptr ? "no dip"
                          : QString::fromStdString(std::string(causeLabel(*dip)) + " / " + dip->hostWork);
}

} // namespace

class TestDips : public QObject {
    Q_OBJECT

private slots:
    void everyLowPointHasItsCause() {
        const Capture capture = TracedRun{}.capture();
        MemoryTimeline timeline(capture.timeline);
        const UtilisationLine line = utilisationViews(capture.run, &timeline).front().mean;
        for (const Nanos step : {Nanos{0}, 100 * millisecond, 200 * millisecond}) {
            QCOMPARE(describe(line.dipAt(step + 15 * millisecond)),
                     "Waiting for data / enumerate(DataLoader)");
            QCOMPARE(describe(line.dipAt(step + 45 * millisecond)), "no dip");
            QCOMPARE(describe(line.dipAt(step + 65 * millisecond)),
                     "Launch overhead / Optimizer.zero_grad: aten::zero_");
        }
        for (std::size_t point = 0; point < line.percent.size(); ++point) {
            QCOMPARE(line.dipAt(line.edges[point]) != nullptr, line.percent[point] < 85);
        }
    }

    void aRunWithoutItsTimelineStillHasCauses() {
        const UtilisationLine line = utilisationViews(TracedRun{}.capture().run).front().mean;
        QCOMPARE(describe(line.dipAt(115 * millisecond)), "Waiting for data / ");
        QCOMPARE(describe(line.dipAt(165 * millisecond)), "Launch overhead / ");
    }

    void aDipOfTheMeanLeadsToTheIdlestRank() {
        const Capture capture = TracedRun{.ranks = 3, .stalledRank = 1}.capture();
        MemoryTimeline timeline(capture.timeline);
        const Utilisation view = utilisationViews(capture.run, &timeline).front();
        const Dip* dip = view.mean.dipAt(145 * millisecond);
        QVERIFY(dip != nullptr);
        QCOMPARE(dip->rank, 1);
        QVERIFY(std::abs(view.mean.percentAt(145 * millisecond) - 200.0 / 3) < 1);
        QCOMPARE(describe(view.lines[0].dipAt(145 * millisecond)), "no dip");
    }

    void pointsWiderThanAStepTakeTheStepsCause() {
        const Capture capture =
            StagedRun{.steps = 5000, .capturedSteps = 5000, .kernelsPerStep = 4}.capture();
        const UtilisationLine line = utilisationViews(capture.run).front().mean;
        QCOMPARE(line.dips.size(), 1U);
        QCOMPARE(describe(&line.dips.front()), "Waiting for data / ");
    }

    void sampledDipsHaveACauseOnlyWhereTheHostIsKnown() {
        Run run = StagedRun{.capturedSteps = 0}.capture().run;
        run.gpuSamples[10].utilisationPercent = 2;
        const Nanos time = run.gpuSamples[10].time - millisecond;
        QCOMPARE(utilisationViews(run).front().mean.dips.size(), 1U);
        QCOMPARE(describe(utilisationViews(run).front().mean.dipAt(time)), "Waiting for data / ");
        run.steps.clear();
        QCOMPARE(describe(utilisationViews(run).front().mean.dipAt(time)), "Cause not recorded / ");
    }

    void aRangeShorterThanAStepKeepsItsKernels() {
        const Capture capture = TracedRun{}.capture();
        MemoryTimeline timeline(capture.timeline);
        // It holds the middle of a step, 15 ms of the forward kernel and 50 fills of 10 us.
        const Run part = slice(capture.run, 145 * millisecond, 170 * millisecond, &timeline);
        QVERIFY(part.steps.empty());
        const Summary summary = summarise(part);
        QCOMPARE(summary.kernels.size(), 2U);
        QCOMPARE(summary.kernels[0].time, 0.015);
        QCOMPARE(summary.kernels[1].count, 50);
        QCOMPARE(summary.gpu.value().busyShare, 0.0155 / 0.025);
        QCOMPARE(
            QString::fromStdString(
                describeShortRange(slice(capture.run, 161 * millisecond, 169 * millisecond, &timeline))),
            "The selected 8.00 ms hold no whole step. The host was in Optimizer.zero_grad: aten::zero_.");

        const Summary idle = summarise(slice(capture.run, 5 * millisecond, 25 * millisecond, &timeline));
        QVERIFY(idle.kernels.empty());
        QCOMPARE(idle.gpu.value().busyShare, 0.0);

        const Run whole = slice(capture.run, 102 * millisecond, 198 * millisecond, &timeline);
        QCOMPARE(whole.steps.size(), 1U);
        QVERIFY(describeShortRange(whole).empty());
    }

    void aStepThatLostItsRecordsIsNotIdle() {
        Run run = TracedRun{}.capture().run;
        run.steps[1].gpu.reset();
        QVERIFY(!summarise(slice(run, 105 * millisecond, 125 * millisecond)).gpu);
        QCOMPARE(describe(utilisationViews(run).front().mean.dipAt(115 * millisecond)), "no dip");
    }

    void aLongRangeIsReadInPiecesAndCountsEachKernelOnce() {
        const Capture capture = StagedRun{.steps = 60, .capturedSteps = 60, .kernelsPerStep = 1000}.capture();
        MemoryTimeline timeline(capture.timeline);
        int pieces = 0;
        const DeviceWorkInRange work =
            deviceWorkIn(capture.run, timeline, 0, {0, 8 * second}, [&] { ++pieces; });
        QVERIFY(pieces > 1);
        QCOMPARE(work.busy.at(0), 60 * 36 * millisecond);
        QCOMPARE(work.kernels.front().count, 60 * 250);
    }

    void onlyKernelsThatMultiplyUseTensorCores() {
        for (const char* name :
             {"void im2col4d_kernel<float, long>(im2col4d_params, cudnnConvolutionStruct, "
              "cudnnTensor4dStruct, float const*)",
              "void flash_bwd_convert_dq_kernel<Flash_bwd_kernel_traits<64, 128>>(Flash_bwd_params, int)",
              "void cask::init_device_workspace_kernel<xmma_wgrad_tensor16x8x16>(Params)",
              "void cudnn::cnn::wgrad_alg0_engine<float, 128>(int, cudnnTensor4dStruct)"}) {
            QVERIFY2(classifyKernel(name).tensorCores != true, name);
        }
        for (const char* name :
             {"sm80_xmma_fprop_implicit_gemm_f16f16_f16f32_stage4_tensor16x8x16_kernel",
              "volta_h884gemm_128x64_ldg8_nn", "void flash_fwd_kernel<Traits<64>>(Params)"}) {
            QVERIFY2(classifyKernel(name).tensorCores == true, name);
        }
    }
};

QTEST_APPLESS_MAIN(TestDips)
#include "test_dips.moc"
