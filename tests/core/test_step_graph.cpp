#include "core/analysis/operator_attribution.h"
#include "core/store/run_file.h"
#include "core/store/timeline_reader.h"
#include "core/trace/correlation_index.h"
#include "core/trace/step_graph.h"
#include "tests/support/memory_timeline.h"

#include <QTemporaryDir>
#include <QTest>

using namespace stepscope;
using test::MemoryTimeline;

namespace {

struct Event {
    std::string name;
    Nanos startMs = 0;
    Nanos endMs = 0;
    std::int64_t correlation = 0;
};

/// Two steps of 100 ms. The first queues `late`, which runs in the second.
Timeline twoSteps() {
    Timeline timeline;
    const auto add = [&](TrackKind kind, int rank, const std::string& lane,
                         const std::vector<Event>& events) {
        Track& track = timeline.tracks.emplace_back(Track{.kind = kind, .rank = rank, .lane = lane});
        for (const Event& event : events) {
            track.intervals.push_back({event.startMs * millisecond,
                                       (event.endMs - event.startMs) * millisecond, event.correlation,
                                       static_cast<std::uint32_t>(timeline.names.size())});
            timeline.names.push_back(event.name);
        }
    };
    add(TrackKind::Operators, 0, "main",
        {{"linear", 0, 20}, {"addmm", 2, 10}, {"item", 30, 60}, {"step", 70, 80}});
    add(TrackKind::Launches, 0, "main",
        {{"launch1", 2, 6, 1},
         {"driver1", 3, 5, 1},
         {"launch2", 12, 14, 2},
         {"cudaStreamSynchronize", 32, 58, 4},
         {"launch5", 72, 74, 5}});
    add(TrackKind::Launches, 0, "loader", {{"launch3", 15, 17, 3}});
    add(TrackKind::GpuStream, 0, "7",
        {{"gemm", 8, 40, 1}, {"bias", 40, 57, 2}, {"orphan", 90, 110, 9}, {"late", 150, 160, 5}});
    add(TrackKind::GpuStream, 0, "8", {{"copy", 18, 25, 3}});
    add(TrackKind::Launches, 1, "main", {{"otherRank", 85, 86, 9}});
    return timeline;
}

QStringList describe(TimelineSource& source, Span span) {
    const StepGraph graph(source, 0, span);
    QStringList lines;
    for (const StepGraph::Node& node : graph.nodes()) {
        std::string line =
            std::array{"operator ", "call ", "sync ", "kernel "}.at(static_cast<std::size_t>(node.kind)) +
            source.names()[node.name];
        for (const auto& [word, other] :
             {std::pair{" in ", node.parent}, {" by ", node.launch}, {" after ", node.previous}}) {
            line += other != nullptr ? word + source.names()[other->name] : "";
        }
        lines.push_back(QString::fromStdString(line));
    }
    return lines;
}

} // namespace

class TestStepGraph : public QObject {
    Q_OBJECT

    QTemporaryDir folder_;
    std::vector<std::unique_ptr<TimelineSource>> sources_;

private slots:
    void initTestCase() {
        const std::string path = folder_.filePath("run.stepscope").toStdString();
        writeRunFile(path, {.run = {.info = {.ranks = 2}}, .timeline = twoSteps()});
        sources_.push_back(std::make_unique<MemoryTimeline>(twoSteps()));
        sources_.push_back(std::make_unique<TimelineReader>(path));
    }

    void aStepHasNestingLaunchAndStreamEdges() {
        for (const auto& source : sources_) {
            QCOMPARE(
                describe(*source, {0, 100 * millisecond}),
                QStringList({"kernel gemm by launch1", "kernel bias by launch2 after gemm",
                             "kernel orphan after bias", "kernel copy by launch3", "operator linear",
                             "operator addmm in linear", "operator item", "operator step",
                             "call launch1 in addmm", "call driver1 in addmm", "call launch2 in linear",
                             "sync cudaStreamSynchronize in item", "call launch5 in step", "call launch3"}));
        }
    }

    void queuedWorkBringsItsLaunchFromTheStepBefore() {
        for (const auto& source : sources_) {
            QCOMPARE(describe(*source, {100 * millisecond, 200 * millisecond}),
                     QStringList({"kernel late by launch5", "operator step", "call launch5 in step"}));
            QCOMPARE(describe(*source, {200 * millisecond, 300 * millisecond}), QStringList());
        }
    }

    void aLauncherIsTheOperatorOrElseTheCall() {
        for (const auto& source : sources_) {
            QStringList launchers;
            for (const std::size_t track : source->tracksOf(0, TrackKind::GpuStream)) {
                for (const Interval& kernel : source->intervals(track, 0, second)) {
                    const auto found = findLauncher(*source, {track, kernel});
                    launchers.push_back(found ? source->names()[found->interval.name].c_str() : "none");
                }
            }
            QCOMPARE(launchers, QStringList({"addmm", "linear", "none", "step", "launch3"}));
        }
    }

    void aKernelLaunchedManySpansEarlierKeepsItsOperator() {
        // Enough intervals for several graphs. Each kernel runs a second after its launch.
        Timeline timeline{
            {"", "mm", "add", "launch", "kernel"},
            {{.kind = TrackKind::Operators}, {.kind = TrackKind::Launches}, {.kind = TrackKind::GpuStream}}};
        constexpr std::int64_t count = 80'000;
        for (std::int64_t id = 1; id <= count; ++id) {
            const Nanos start = id * 100 * microsecond;
            timeline.tracks[0].intervals.push_back({start, 50, 0, id % 4 == 0 ? 1U : 2U});
            timeline.tracks[1].intervals.push_back({start + 10, 10, id, 3});
            timeline.tracks[2].intervals.push_back({start + second, 10, id, 4});
        }
        MemoryTimeline source(std::move(timeline));
        Summary summary;
        summary.kernels.push_back({.kernel = {.name = "kernel"}, .count = count});
        QStringList rows;
        for (const KernelRow& row : kernelsByOperator(summary, {}, std::nullopt, source, [](double) {})) {
            rows.push_back(QString::fromStdString(row.shortName + " " + std::to_string(row.count)));
        }
        QCOMPARE(rows, QStringList({"mm 20000", "add 60000"}));
    }

    void aReusedIdGoesToItsLatestUse() {
        const Interval early{0, 10, 7};
        const Interval late{100 * second, 10, 7};
        const Interval noId{0, 10, 0};
        const CorrelationIndex calls({&late, &noId, &early});
        QCOMPARE(calls.find({second, 10, 7}), &early);
        QCOMPARE(calls.find({101 * second, 10, 7}), &late);
        QCOMPARE(calls.find({second, 10, 0}), nullptr);
    }
};

QTEST_APPLESS_MAIN(TestStepGraph)
#include "test_step_graph.moc"
