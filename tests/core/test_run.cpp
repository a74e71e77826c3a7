#include "core/analysis/comparison/speedup.h"
#include "core/base/student_t.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/import/timestamps.h"
#include "core/run/spans.h"
#include "core/run/steps.h"
#include "core/trace/kernel_names.h"
#include "core/trace/step_roles.h"

#include <QTest>

#include <bitset>
#include <random>

using namespace stepscope;

namespace {

constexpr Nanos lineLength = 200;
using Cells = std::bitset<lineLength>;

Cells cellsOf(const std::vector<Span>& spans) {
    Cells cells;
    for (const Span span : spans) {
        for (Nanos time = span.start; time < span.end; ++time) {
            cells.set(static_cast<std::size_t>(time));
        }
    }
    return cells;
}

std::vector<Span> randomSpans(std::mt19937& random) {
    std::vector<Span> spans(random() % 12);
    for (Span& span : spans) {
        span.start = static_cast<Nanos>(random() % 170);
        span.end = span.start + static_cast<Nanos>(random() % 30);
    }
    return spans;
}

/// Steps whose logarithm follows a first-order autoregression.
CostEstimate simulatedRun(std::mt19937& random, std::size_t steps, double correlation, double spread,
                          double mean) {
    std::normal_distribution<double> noise;
    std::vector<double> seconds(steps);
    double state = noise(random);
    for (double& time : seconds) {
        time = mean * std::exp(spread * state);
        state = correlation * state + std::sqrt(1 - correlation * correlation) * noise(random);
    }
    return estimateCost(seconds, std::vector<double>(steps, 1));
}

double shareJudgedDifferent(std::size_t steps, double correlation, double spread, double factor) {
    constexpr int trials = 1000;
    std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp)
    int different = 0;
    for (int trial = 0; trial < trials; ++trial) {
        const CostEstimate baseline = simulatedRun(random, steps, correlation, spread, 1);
        const Range interval =
            speedupInterval(baseline, simulatedRun(random, steps, correlation, spread, factor));
        different += interval.low > 1 || interval.high < 1 ? 1 : 0;
    }
    return static_cast<double>(different) / trials;
}

} // namespace

class TestRun : public QObject {
    Q_OBJECT

private slots:
    void spanArithmeticMatchesCountingCells() {
        for (unsigned seed = 0; seed < 500; ++seed) {
            std::mt19937 random(seed);
            const std::vector<Span> first = randomSpans(random);
            const std::vector<Span> other = randomSpans(random);
            const SpanSet united = unite(first);
            QCOMPARE(cellsOf(united), cellsOf(first));
            QCOMPARE(totalLength(united), static_cast<Nanos>(cellsOf(first).count()));
            QCOMPARE(cellsOf(subtract(united, unite(other))), cellsOf(first) & ~cellsOf(other));
            const Coverage coverage = coverageOf(united, {0, lineLength}, 10);
            for (Nanos start = 0; start < lineLength; start += 10) {
                const auto covered =
                    static_cast<Nanos>((cellsOf(first) & cellsOf({{start, start + 10}})).count());
                QCOMPARE(lengthWithin(united, {start, start + 10}), covered);
                QCOMPARE(Nanos{coverage.bins.at(static_cast<std::size_t>(start / 10))},
                         (covered * 255 + 5) / 10);
            }
        }
    }

    void identicalRunsAreSeldomJudgedDifferent() {
        for (const std::size_t steps : {1U, 2U, 3U, 5U, 8U, 20U, 100U}) {
            for (const double correlation : {0.0, 0.5, 0.8}) {
                for (const double spread : {0.02, 0.1}) {
                    const double share = shareJudgedDifferent(steps, correlation, spread, 1);
                    QVERIFY2(share <= 0.05, qPrintable(QString("%1 for %2 steps, correlation %3, spread %4")
                                                           .arg(share)
                                                           .arg(steps)
                                                           .arg(correlation)
                                                           .arg(spread)));
                }
            }
        }
    }

    void realDifferencesAreFound() {
        QVERIFY(shareJudgedDifferent(25, 0, 0.05, 1.1) > 0.9);
        QVERIFY(shareJudgedDifferent(200, 0.5, 0.05, 1.05) > 0.9);
        QVERIFY(shareJudgedDifferent(3, 0, 0.05, 2) > 0.9);
    }

    void criticalValuesMatchTheTables() {
        QVERIFY(std::abs(studentT975(2) / 4.303 - 1) < 0.01);
        QVERIFY(std::abs(studentT975(5) - 2.571) < 0.002);
        QVERIFY(std::abs(studentT975(1000) - 1.962) < 0.001);
    }

    void warmupIsAtMostThreeSteps() {
        const auto warmupOf = [](const std::vector<Nanos>& durations) {
            Run run;
            for (const Nanos duration : durations) {
                run.steps.push_back({.duration = duration});
            }
            assignStepRoles(run);
            return std::ranges::count(run.steps, StepRole::Warmup, &Step::role);
        };
        QCOMPARE(warmupOf({9}), 0);
        QCOMPARE(warmupOf({9, 1, 1, 1}), 1);
        QCOMPARE(warmupOf({9, 9, 1, 1}), 2);
        QCOMPARE(warmupOf({9, 9, 9, 9, 1, 1, 1, 1, 1, 1, 1, 1, 1}), 3);
    }

    void kernelsAreClassifiedByName() {
        const auto describe = [](const char* name) {
            const Kernel kernel = classifyKernel(name);
            const char* cores = !kernel.tensorCores ? "" : (*kernel.tensorCores ? " tensor" : " plain");
            return std::string(keyOf(kernel.category)) + " " + kernel.precision + cores;
        };
        QCOMPARE(describe("volta_sgemm_128x64_nn"), "gemm fp32 plain");
        QCOMPARE(describe("ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_nn"), "gemm fp16 tensor");
        QCOMPARE(describe("sm80_xmma_gemm_f32f32_tf32f32_f32_nn_tensor16x8x8"), "gemm tf32 tensor");
        QCOMPARE(describe("sm80_xmma_gemm_f32f32_f32f32_f32_nn_ffma_aligna4"), "gemm fp32 plain");
        QCOMPARE(describe("sm90_xmma_wgrad_implicit_gemm_bf16bf16_warpgroupsize2x1x1"), "conv bf16 tensor");
        QCOMPARE(describe("cutlass_80_tensorop_s1688gemm_128x128_16x5_nn_align4"), "gemm tf32 tensor");
        QCOMPARE(describe("nvjet_tst_256x128_64x4_1x2_h_bz_coopA_NNT"), "gemm bf16 tensor");
        QCOMPARE(describe("Cijk_Alik_Bljk_BBS_BH_MT64x16x32_MI16x16x1"), "gemm bf16 tensor");
        QCOMPARE(describe("triton_red_fused_native_layer_norm_3"), "norm ");
        QCOMPARE(describe("ncclDevKernel_AllGather_RING_LL"), "collective ");
        QCOMPARE(describe("fbgemm_gpu::permute_indices"), "other ");
    }

    void kernelNamesAreShortened() {
        QCOMPARE(shortKernelName(
                     "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, "
                     "at::native::binary_internal::MulFunctor<float> >, std::array<char*, 3ul> >(int)"),
                 "MulFunctor (vectorized_elementwise_kernel)");
        QCOMPARE(shortKernelName("void cutlass::Kernel2<cutlass_80_wmma_gemm>(cutlass_80_wmma_gemm::Params)"),
                 "cutlass_80_wmma_gemm");
        QCOMPARE(shortKernelName("void at::native::(anonymous namespace)::softmax<float>(float*)"),
                 "softmax");
        QCOMPARE(shortKernelName("Memcpy HtoD (Pinned -> Device)"), "Memcpy HtoD (Pinned -> Device)");
    }

    void figuresAreReadable() {
        QCOMPARE(formatDuration(0.1748), "175 ms");
        QCOMPARE(formatDuration(0.99996), "1.00 s");
        QCOMPARE(formatDuration(324'000), "90.0 h");
        QCOMPARE(formatDurationChange(-0.068), "-68.0 ms");
        QCOMPARE(formatNumber(9.996), "10.0");
        QCOMPARE(formatCount(-1'234'567), "-1,234,567");
        QCOMPARE(toText(41.5), "41.5");
        QCOMPARE(toText(100.0), "100");
        QCOMPARE(shortened("日本語です", 3), "日本…");
    }

    void timestampsInEachForm() {
        constexpr Nanos expected = 1'776'812'883 * second;
        for (const char* text : {"2026/04/21 23:08:03.000", "2026-04-22T01:08:03+02:00", "20260421 23:08:03",
                                 "21.04.2026 23:08:03", "4/21/2026 11:08:03 PM", "21/04/26 23:08:03",
                                 "1776812883", "1776812883000"}) {
            QVERIFY2(parseTimestamp(text) == expected, text);
        }
        QVERIFY(!parseTimestamp("2026/13/41 23:08:03"));
        QVERIFY(!parseTimestamp("41514"));
    }
};

QTEST_APPLESS_MAIN(TestRun)
#include "test_run.moc"
