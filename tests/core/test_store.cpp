#include "core/analysis/slice.h"
#include "core/analysis/summary.h"
#include "core/base/error.h"
#include "core/ingest/recording.h"
#include "core/library/open_run.h"
#include "core/store/codec.h"
#include "core/store/database.h"
#include "core/store/run_file.h"
#include "core/store/timeline_reader.h"
#include "tests/support/files.h"

#include <QTest>

#include <random>
#include <thread>

using namespace stepscope;

namespace {

class RandomCapture {
public:
    explicit RandomCapture(unsigned seed) : random_(seed) {}

    Capture make(Nanos intervals) {
        Capture capture{.run = {.info = {text(), any<RunKind>(), RunStatus::Failed, text(), text(),
                                         below(timeLimit), 2}}};
        Run& run = capture.run;
        run.devices = {{"cuda", text(), text(), 3, maybe(), true}, {"cpu", text()}};
        run.settings = {{"switch", {true, false, text()}},
                        {"count", {std::int64_t{1}, 1.0}},
                        {text() + "x", {std::nullopt, "7"}}};
        run.facts = {{"text", text()}, {"switch", true}, {"number", 0.1}};
        run.kernels = {{text(), any<KernelCategory>(), true, text(), false}, {text()}};
        for (int index = 0; index < 40; ++index) {
            run.steps.push_back(step(index / 20, index % 20));
            run.gpuSamples.push_back(
                {below(timeLimit), 0, 0.5, maybe(), std::nullopt, maybe(), maybe(), maybe(), maybe()});
            run.cpuSamples.push_back({-below(timeLimit), std::nullopt, 1.5, maybe(), maybe()});
            run.kernelTotals.push_back({index / 20, index % 20 - 1, 1, below(99), below(second)});
            run.gpuGaps.push_back({1, 3, below(second), below(second), any<IdleCause>()});
            run.sourceSamples.push_back({1, any<Phase>(), text(), index, text(), text(), below(second)});
            run.notes.push_back({text(), text(), below(9)});
        }
        run.workerSamples = {{0, Phase::Data, text(), 4, text(), text(), below(second)}};
        run.code = {
            .places = {{text(), {text(), 1, text()}, {text(), 2, text()}, true}, {}},
            .modules = {{text(), text(), text(), 12, 1.5, true}},
            .costs = {{1, any<Phase>(), true, text(), text(), text(), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, {}},
            .graphBreaks = {{{text(), 3, text()}, text()}},
            .source = {{{text(), 7}, text()}}};
        run.gpuActivity = {{1, 3, -5, 50, 20, {-5, 7, {0, 255, 9}}}};
        capture.timeline = {{"", text(), text()}, {track(intervals, 1), track(1 + below(50), microsecond)}};
        return capture;
    }

private:
    Nanos below(Nanos limit) { return std::uniform_int_distribution<Nanos>(0, limit - 1)(random_); }
    std::optional<std::int64_t> maybe() { return below(2) == 0 ? std::nullopt : std::optional(below(3)); }
    template <typename Enum>
    Enum any() {
        return static_cast<Enum>(below(std::ssize(enumNames<Enum>)));
    }
    std::string text() {
        const std::array<std::string, 5> texts{"", "it's \"q\"; --", "日本語", "12", std::string("a\0b", 3)};
        return texts.at(static_cast<std::size_t>(below(5)));
    }

    Step step(int rank, int index) {
        Step made{rank, index, any<StepRole>(), below(timeLimit), below(durationLimit)};
        made.host[any<Phase>()] = made.duration;
        if (below(2) == 0) {
            made.device.emplace()[any<Phase>()] = below(second);
            made.gpu.emplace(StepGpu{below(second), below(second), {}, below(9)}).idle[any<IdleCause>()] =
                below(second);
            made.loss = 0.25;
        }
        for (auto count : {&Step::samples, &Step::tokens, &Step::paddedTokens, &Step::microBatches,
                           &Step::memoryBytes, &Step::compiles, &Step::cpuFallbacks}) {
            made.*count = maybe();
        }
        made.shape = text();
        return made;
    }

    Track track(Nanos count, Nanos unit) {
        Track made{any<TrackKind>(), 1, 3, text()};
        for (Nanos start = -1000 * unit; std::ssize(made.intervals) < count; start += below(1000) * unit) {
            made.intervals.push_back(
                {start, below(below(3000) == 0 ? 3'000'000 : 400) * unit, below(timeLimit) - below(timeLimit),
                 static_cast<std::uint32_t>(below(3)), static_cast<std::uint32_t>(below(3)),
                 static_cast<std::int32_t>(below(9) - 1)});
        }
        return made;
    }

    std::mt19937_64 random_;
};

void writeStep(Recording& recording, std::int64_t index) {
    const Nanos now = monotonicNow();
    recording.journal().write(JournalRecord("step").add("index", index).add("start", now).add("end", now));
}

Capture captureOfSize(int size) {
    Capture capture{.run = {.kernels = {{"gemm"}}}, .timeline = {.names = {""}}};
    Track& track = capture.timeline.tracks.emplace_back();
    for (int index = 0; index < size; ++index) {
        capture.run.steps.push_back({.index = index, .start = index * second, .duration = second});
        capture.run.kernelTotals.push_back({.step = index, .count = size, .time = millisecond});
        track.intervals.push_back({.start = index * second, .duration = size});
    }
    return capture;
}

} // namespace

class TestStore : public QObject {
    Q_OBJECT

private slots:
    void anyRunComesBackUnchanged() {
        const test::ScratchFolder folder;
        for (unsigned seed = 0; seed < 20; ++seed) {
            const Capture capture = RandomCapture(seed).make(Nanos{intervalsPerBlock} - 2 + seed);
            writeRunFile(folder.path() / "run", capture, IfExists::Replace);
            QVERIFY(readRun(folder.path() / "run") == capture.run);
            QVERIFY(readTimeline(folder.path() / "run") == capture.timeline);
        }
    }

    void rangesAndZoomLevelsMatchTheIntervals() {
        const test::ScratchFolder folder;
        const Capture capture = RandomCapture(1).make(40'000);
        const std::vector<Interval>& all = capture.timeline.tracks.front().intervals;
        const SpanSet busy = spansOf(all);
        writeRunFile(folder.path() / "run", capture);
        TimelineReader reader(folder.path() / "run");
        for (Nanos width = 1000; width < 20'000'000; width *= 5) {
            const Span view{width / 2, width / 2 + width};
            std::vector<Interval> touching = all;
            std::erase_if(touching, [&](const Interval& interval) {
                return interval.start > view.end || interval.end() < view.start;
            });
            QVERIFY(reader.intervals(0, view.start, view.end) == touching);
            const Coverage coverage = reader.coverage(0, view.start, view.end, width / 100);
            const Span binned{coverage.start, coverage.start + coverage.binWidth * std::ssize(coverage.bins)};
            QVERIFY(coverage.binWidth <= width / 100 && binned.start <= view.start &&
                    binned.end >= std::min(view.end, busy.back().end));
            QVERIFY(coverage == coverageOf(busy, binned, coverage.binWidth));
        }
    }

    void aDamagedBlockDoesNotDecode() {
        const Capture capture = RandomCapture(2).make(100);
        const std::string blob = encodeIntervals(capture.timeline.tracks.front().intervals);
        for (std::size_t position = 0; position < blob.size(); ++position) {
            std::string damaged = blob;
            damaged[position] = static_cast<char>(damaged[position] + 1);
            const auto decoded = decodeIntervals(damaged);
            QVERIFY(!decoded || *decoded == capture.timeline.tracks.front().intervals);
            QVERIFY(!decodeIntervals(blob.substr(0, position)));
        }
    }

    void aLiveRunShowsItsStepsAndKeepsItsLabels() {
        const test::ScratchFolder folder;
        const Library library(folder.path());
        Recording recording(folder.path() / "live.stepscope", "live", RunKind::Record, "python train.py");
        writeStep(recording, 0);
        QVERIFY(isBeingRecorded(recording.runFile()));
        QCOMPARE(library.list().at(0).info.status, RunStatus::Running);
        QCOMPARE(openRun(library, "live").steps.size(), 1U);
        renameRun(recording.runFile(), "renamed");
        writeLabels(recording.runFile(), {"a note", {"b", "a", "b"}});
        writeStep(recording, 1);
        recording.finish(RunStatus::Cancelled, "Stopped.");

        const LibraryEntry entry = library.list().at(0);
        QCOMPARE(entry.info.name, "renamed");
        QCOMPARE(entry.info.status, RunStatus::Cancelled);
        QCOMPARE(entry.stepCount, 2);
        QVERIFY(entry.labels == (Labels{"a note", {"a", "b"}}));
        QVERIFY(!std::filesystem::exists(recording.journalFolder()));
    }

    void anAbandonedRunIsFinishedByWhoeverOpensIt() {
        const test::ScratchFolder folder;
        const std::filesystem::path file = folder.path() / "left.stepscope";
        {
            Recording recording(file, "left", RunKind::Finetune, "");
            writeStep(recording, 0);
            QVERIFY_THROWS_EXCEPTION(Error, Recording(file, "again", RunKind::Record, ""));
        }
        QCOMPARE(Library(folder.path()).list().at(0).info.status, RunStatus::Interrupted);
        QCOMPARE(readRun(file).steps.size(), 1U);
        QVERIFY(!std::filesystem::exists(journalFolderOf(file)));
    }

    void aFileReplacedWhileItIsReadGivesOneRun() {
        const test::ScratchFolder folder;
        const std::filesystem::path file = folder.path() / "run";
        const std::array versions{captureOfSize(200), captureOfSize(300)};
        writeRunFile(file, versions[0]);
        const std::jthread replacer([&](const std::stop_token& stop) {
            for (std::size_t turn = 1; !stop.stop_requested(); ++turn) {
                writeRunFile(file, versions.at(turn % 2), IfExists::Replace);
            }
        });
        for (int reading = 0; reading < 200; ++reading) {
            const Capture read = readCapture(file);
            const Capture& expected = versions.at(read.run.steps.size() == 200 ? 0 : 1);
            QVERIFY(read.run == expected.run && read.timeline == expected.timeline);
        }
    }

    void aTimelineIsThatOfTheRunThatWasRead() {
        const test::ScratchFolder folder;
        const std::filesystem::path file = folder.path() / "run";
        writeRunFile(file, captureOfSize(2));
        writeRunFile(folder.path() / "other", captureOfSize(3000));
        const Run run = readRun(file);
        TimelineReader labelled(file, run);
        writeLabels(file, {std::string(10'000, 'x'), {"tag"}});
        QCOMPARE(labelled.intervals(0, 0, timeLimit).size(), 2U);

        TimelineReader overwritten(file, run);
        std::filesystem::copy(folder.path() / "other", file,
                              std::filesystem::copy_options::overwrite_existing);
        QVERIFY_THROWS_EXCEPTION(Error, overwritten.intervals(0, 0, timeLimit));
        QVERIFY_THROWS_EXCEPTION(Error, TimelineReader(file, run));

        TimelineReader replaced(file, readRun(file));
        writeRunFile(file, captureOfSize(5), IfExists::Replace);
        QCOMPARE(replaced.intervals(0, 0, timeLimit).size(), 3000U);
    }

    void aVersion1RunThatRanOutOfMemorySaysSo() {
        const test::ScratchFolder folder;
        const std::filesystem::path file = folder.path() / "run";
        writeRunFile(file,
                     {.run = {.info = {.status = RunStatus::Failed, .statusMessage = "CUDA Out of memory"}}});
        QVERIFY(!readRun(file).factOn(FactKey::OutOfMemory));
        Database(file, Database::Access::Write).execute("PRAGMA user_version = 1");
        QVERIFY(readRun(file).factOn(FactKey::OutOfMemory));
    }

    void aSliceHoldsItsOwnStepsAndKernels() {
        Run run{.kernels = {{"gemm"}}};
        for (int index = 0; index < 4; ++index) {
            run.steps.push_back({.index = index, .start = index * second, .duration = second});
            run.kernelTotals.push_back({.step = index, .count = 1, .time = index * millisecond});
        }
        run.gpuActivity = {
            {.last = 4 * second, .busy = 2 * second, .coverage = {0, second, {0, 255, 255, 0}}}};
        const Summary summary = summarise(slice(run, 2 * second, 4 * second));
        QCOMPARE(summary.steps.count, 2);
        QCOMPARE(summary.kernels.at(0).timePerStep, 0.0025);
        QCOMPARE(summary.gpu.value_or(GpuFigures()).busyShare, 0.5);
    }
};

QTEST_APPLESS_MAIN(TestStore)
#include "test_store.moc"
