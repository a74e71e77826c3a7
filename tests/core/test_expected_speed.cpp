#include "core/analysis/speed/device_table.h"
#include "core/analysis/speed/expected_speed.h"
#include "core/base/text.h"
#include "core/jobs/estimate.h"
#include "core/spec/presets.h"
#include "tests/support/files.h"

#include <QTest>

#include <cmath>

using namespace stepscope;

namespace {

/// A 1.3B GPT-2 on an A100: batch 4, accumulation 4, checkpointing, no mixed precision.
Run largeGpt2Run(std::int64_t length, double secondsPerStep) {
    Run run;
    run.devices.push_back({.kind = "cuda", .name = "NVIDIA A100-SXM4-40GB", .used = true});
    run.facts["model_config"] = std::string(presetConfig("gpt2-1.3b").value());
    run.facts["planned_steps"] = std::int64_t{10'000};
    run.settings["device"].observed = "cuda:0";
    run.settings["precision"].observed = "fp32";
    run.settings["model"].observed = "GPT2LMHeadModel";
    run.settings["grad_accum"].observed = std::int64_t{4};
    run.settings["grad_checkpointing"].observed = true;
    const auto duration = static_cast<Nanos>(secondsPerStep * 1e9);
    for (std::int32_t index = 0; index < 10; ++index) {
        Step& step = run.steps.emplace_back(Step{.index = index,
                                                 .start = index * duration,
                                                 .duration = duration,
                                                 .samples = 16,
                                                 .paddedTokens = 16 * length});
        step.host[Phase::Backward] = duration;
    }
    return run;
}

SpeedJudgement judged(const Run& run) {
    return judgeSpeed(run, summarise(run));
}

bool within(double value, double expected, double share) {
    return std::abs(value - expected) <= share * expected;
}

std::string tableNameOf(const std::string& name) {
    return findDevice(name).value_or(DeviceRates()).name;
}

} // namespace

#define VERIFY_SAYS(text, part) QVERIFY2(contains(text, part), (text).c_str())

class TestExpectedSpeed : public QObject {
    Q_OBJECT

private slots:
    void init() {
        qunsetenv("STEPSCOPE_DEVICES");
        qputenv("XDG_CONFIG_HOME", folder_.path().c_str());
    }

    void fullLengthBatchesHaveAFloorOfAboutTwentySeconds() {
        FinetuneSpec spec{.model = "gpt2-1.3b",
                          .batch = 4,
                          .sequenceLength = 2048,
                          .gradAccum = 4,
                          .gradCheckpointing = true};
        const ExpectedSpeed speed = estimateSpeed(spec, "A100-40GB");
        // A token: 4 passes over the layers and 3 over the head.
        const double perToken = 4 * 24 * (24.0 * 2048 * 2048 + 4.0 * 2048 * 2048) + 3 * 2.0 * 2048 * 100'000;
        QCOMPARE(speed.flopsPerStep, perToken * 16 * 2048);
        QVERIFY(within(speed.floor, 20, 0.06));
        QVERIFY(speed.floor < speed.expected.low && speed.expected.low < speed.expected.high);
        QCOMPARE(speed.fits, true);
        spec.gradCheckpointing = false;
        VERIFY_SAYS(estimateSpeed(spec, "A100-40GB").verdict, "It does not fit");
        VERIFY_SAYS(estimateSpeed(spec, "T4").verdict, "No batch size helps");
    }

    void aRunAtTheFp32LimitIsNotBrokenButShouldUseBf16() {
        const ExpectedSpeed speed = judged(largeGpt2Run(1400, 16.7)).speed.value();
        QVERIFY(within(speed.flopsUtilisation.value(), 0.825, 0.01));
        VERIFY_SAYS(speed.verdict,
                    "about its fp32 limit, so nothing is broken. fp32 is the mistake: bf16 should take");
        VERIFY_SAYS(speed.verdict, " h for the whole run instead of 46.4 h.");
    }

    void moreThanThePeakIsAWrongAssumption() {
        const ExpectedSpeed speed = judged(largeGpt2Run(2048, 16.7)).speed.value();
        QVERIFY(speed.flopsUtilisation > 1);
        VERIFY_SAYS(speed.verdict, "an assumption is wrong");
    }

    void aSlowRunIsCalledSlowAndItsPrecisionIsNotBlamed() {
        const std::string verdict = judged(largeGpt2Run(1400, 100)).speed.value().verdict;
        VERIFY_SAYS(verdict, "slower than the");
        QVERIFY(verdict.find("mistake") == std::string::npos);
    }

    void eachStepCountsAtItsOwnLength() {
        Run run = largeGpt2Run(1000, 20);
        const double even = judged(run).speed->flopsPerStep;
        for (Step& step : run.steps) {
            step.paddedTokens = step.index % 2 == 0 ? 16 * 100 : 16 * 1900;
        }
        QCOMPARE(judged(run).speed->flopsPerStep - even, 4 * 24 * 4 * 2048.0 * 16 * 900 * 900);
    }

    void otherModelsAndDevicesUseWhatWasMeasured() {
        Run run = largeGpt2Run(1400, 2);
        run.facts.erase("model_config");
        VERIFY_SAYS(judged(run).whyUnknown, "The work in a step is not known");
        run.facts["window_flops_per_step"] = 19.5e12;
        QCOMPARE(judged(run).speed->floor, 1.0);
        run.devices[0].name = "NVIDIA Z9";
        VERIFY_SAYS(judged(run).whyUnknown, "not in the device table");
        run.facts["matmul_flops.fp32"] = 39e12;
        QCOMPARE(judged(run).speed->floor, 0.5);
        run.settings["devices_used"].observed = std::int64_t{2};
        QCOMPARE(judged(run).speed->floor, 0.25);
    }

    void driversNamesFindTheirCards() {
        for (const auto& [name, expected] :
             std::map<std::string, std::string>{{"Tesla V100-DGXS-32GB", "V100"},
                                                {"Tesla V100-PCIE-16GB", "V100-PCIe"},
                                                {"NVIDIA A100-PCIE-40GB", "A100-40GB"},
                                                {"NVIDIA A100-SXM4-80GB", "A100-80GB"},
                                                {"NVIDIA A100 80GB PCIe", "A100-80GB-PCIe"},
                                                {"NVIDIA H100 80GB HBM3", "H100"},
                                                {"NVIDIA A10G", "A10G"},
                                                {"rtx4090", "RTX-4090"},
                                                {"TPU v3-8", "TPU-v3"},
                                                {"TPU v5 lite", "TPU-v5e"},
                                                {"NVIDIA A100-SXM4-40GB MIG 1g.5gb", ""},
                                                {"NVIDIA H100 NVL", ""},
                                                {"NVIDIA A10-4Q", ""},
                                                {"GRID A100D-40C", ""},
                                                {"NVIDIA GeForce RTX 4090 Laptop GPU", ""},
                                                {"NVIDIA RTX A1000", ""},
                                                {"NVIDIA L40S", "L40S"},
                                                {"", ""}}) {
            QCOMPARE(tableNameOf(name), expected);
        }
        for (const std::string& name : knownDeviceNames()) {
            QCOMPARE(tableNameOf(name), name);
        }
        QCOMPARE(findDevice("Tesla V100-DGXS-32GB")->memoryBytes, 0.98 * 32 * (1 << 30));
        QCOMPARE(peakFlops("Tesla T4", Precision::Fp16), 65e12);
        QVERIFY(!peakFlops("Tesla T4", Precision::Bf16));
        QVERIFY(!peakFlops("Tesla P100-PCIE-16GB", Precision::Fp16));
        QVERIFY(!estimateSpeed({.precision = "bf16"}, "RTX 3090").peakConfirmed);
    }

    void usersExtendAndOverrideTheTable() {
        const auto use = [this](std::string_view json) {
            qputenv("STEPSCOPE_DEVICES", folder_.write("mine.json", json).c_str());
        };
        use(R"([{"name": "Z9", "tflops": {"fp32": 5}}, {"name": "T4", "tflops": {"fp32": 7}}])");
        QCOMPARE(peakFlops("NVIDIA Z9", Precision::Fp32), 5e12);
        QCOMPARE(peakFlops("Tesla T4", Precision::Fp32), 7e12);
        QVERIFY(!estimateSpeed({}, "z9").fits.has_value());
        use(R"([{"name": "Z9", "tflop": {"fp32": 5}}])");
        VERIFY_SAYS(judged(largeGpt2Run(1400, 20)).whyUnknown,
                    "mine.json, device 1: 'tflop' is not known here. Did you mean tflops?");
    }

private:
    test::ScratchFolder folder_;
};

QTEST_GUILESS_MAIN(TestExpectedSpeed)
#include "test_expected_speed.moc"
