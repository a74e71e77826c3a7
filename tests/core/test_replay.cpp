#include "core/analysis/replay/step_model.h"

#include <QTest>

using namespace stepscope;

namespace {

Activity hostWork(double time) {
    return {.phase = Phase::Forward, .time = time};
}

Activity kernelOf(double time, std::int32_t stream = 0, std::int32_t after = -1) {
    return {
        .kind = TaskKind::Kernel, .phase = Phase::Forward, .stream = stream, .after = after, .time = time};
}

Activity collectiveOf(double time) {
    return {.kind = TaskKind::Kernel,
            .phase = Phase::Backward,
            .category = KernelCategory::Collective,
            .time = time};
}

const Activity waitForAll{.kind = TaskKind::Wait};

double replayedStep(std::vector<Activities> ranks, std::int32_t queueDepth = 1024) {
    return replay({.detail = Detail::Kernels,
                   .computesOnHost = false,
                   .ranks = std::move(ranks),
                   .queueDepth = queueDepth})
        .step;
}

} // namespace

class ReplayTest : public QObject {
    Q_OBJECT

private slots:
    void theSlowerClockSetsThePaceUnlessTheHostWaits() {
        QCOMPARE(replayedStep({{hostWork(3), kernelOf(5)}}), 5.0);
        QCOMPARE(replayedStep({{hostWork(7), kernelOf(5)}}), 7.0);
        QCOMPARE(replayedStep({{hostWork(3), kernelOf(5), waitForAll}}), 8.0);
    }

    void streamsOverlapUnlessOneWaitsForTheOther() {
        QCOMPARE(replayedStep({{kernelOf(5), kernelOf(4, 1), waitForAll}}), 5.0);
        QCOMPARE(replayedStep({{kernelOf(5), kernelOf(4, 1, 0), waitForAll}}), 9.0);
    }

    void aFullQueueKeepsTheHostFromGettingAhead() {
        Activities step(10, kernelOf(1));
        step.push_back(hostWork(8));
        QCOMPARE(replayedStep({step}), 10.0);
        // Only the last three kernels run beside the host's work.
        QCOMPARE(replayedStep({step}, 2), 15.0);
    }

    void aCollectiveStartsWhenTheLastRankArrives() {
        QCOMPARE(replayedStep({{kernelOf(2), collectiveOf(1), kernelOf(5)},
                               {kernelOf(6), collectiveOf(1), kernelOf(1)}}),
                 8.0);
        QCOMPARE(replayedStep({{kernelOf(2), collectiveOf(1), kernelOf(5), collectiveOf(1)},
                               {kernelOf(6), collectiveOf(1), kernelOf(1), collectiveOf(1)}}),
                 13.0);
    }
};

QTEST_APPLESS_MAIN(ReplayTest)
#include "test_replay.moc"
