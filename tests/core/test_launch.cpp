#include "core/base/secrets.h"
#include "core/base/shell_words.h"
#include "core/jobs/record_job.h"
#include "core/launch/exit_result.h"
#include "core/launch/progress.h"
#include "core/sampler/cpu_load.h"
#include "core/sampler/gpu_monitor.h"
#include "core/sampler/machine.h"
#include "core/sampler/process_tree.h"
#include "tests/support/files.h"

#include <QTest>

#include <csignal>
#include <fstream>
#include <random>
#include <unistd.h>

using namespace stepscope;
using namespace std::string_literals;

namespace {

using Words = std::vector<std::string>;

ChildEnd shell(const std::string& script, Nanos timeout = 60 * second) {
    return runToEnd({.arguments = {"sh", "-c", script}}, timeout);
}

std::string stepLine(int index, Nanos start, Nanos end) {
    return R"({"type": "step", "index": )" + std::to_string(index) + R"(, "start": )" +
           std::to_string(start) + R"(, "end": )" + std::to_string(end) + R"(, "loss": 0.5})" + "\n";
}

} // namespace

class TestLaunch : public QObject {
    Q_OBJECT

private slots:
    void masksInvalidUtf8() { QCOMPARE(maskSecrets("\xff token=\xc3 \x80"), "\xff token=*** \x80"s); }

    void masksWholeArguments() {
        QCOMPARE(maskedCommandLine(
                     {"t.py", "--password", "a b;c", "--db.secret=x&y", "two words", "--token", "--go"}),
                 "t.py --password '***' '--db.secret=***' 'two words' --token --go"s);
    }

    void shellReadsBackAnyArguments() {
        std::mt19937 random(1);
        const std::string alphabet = "a '\"\\$`*;&|<>()~#!\n\t\xc3\xa9=-";
        Words command{"printf", "%s/"};
        std::string expected;
        for (int count = 0; count < 300; ++count) {
            std::string word(random() % 6, ' ');
            std::ranges::generate(word, [&] { return alphabet[random() % alphabet.size()]; });
            command.push_back(word);
            expected += word + "/";
        }
        QCOMPARE(shell(shellJoin(command)).output, expected);
    }

    void namesARunAfterItsScript() {
        QCOMPARE(defaultRecordName({"torchrun", "--nproc-per-node=2", "src/train.py", "x.py"}), "train"s);
        QCOMPARE(defaultRecordName({"python", "-m", "pkg.main"}), "pkg.main"s);
        QCOMPARE(defaultRecordName({"/usr/bin/python3", "-c", "print(1); a.py"}), "python3"s);
    }

    void childGetsItsEnvironmentAndLeavesItsStatus() {
        qputenv("DROPPED", "x");
        const ChildEnd end = runToEnd({.arguments = {"sh", "-c", "cat; echo $SET-$DROPPED >&2; exit 3"},
                                       .environment = {{"SET", "a b"}},
                                       .unsetEnvironment = {"DROPPED"}},
                                      60 * second);
        QCOMPARE(end.output, "a b-\n"s);
        QCOMPARE(end.exitStatus, 3);
    }

    void keepsTheEndOfLongOutput() {
        const std::string output = shell("seq 200000").output;
        QVERIFY(output.ends_with("199999\n200000\n"));
        QCOMPARE(output.size(), 65'536U);
    }

    void leavesNoDescendantBehind() {
        QCOMPARE(shell("setsid sleep 600 & echo $!").exitStatus, 0);
        QCOMPARE(shell("setsid sleep 600 & sleep 600", 200 * millisecond).signal, SIGKILL);
        QCOMPARE(ProcessTree(getpid()).scan().size(), 1U);
    }

    void explainsHowAChildEnded() {
        const ChildCommand worker{.label = "The worker", .arguments = {"no-such-program"}};
        const ExitResult missing = exitResultOf(worker, runToEnd(worker, 60 * second), {});
        QCOMPARE(missing.message, "Cannot run no-such-program: No such file or directory."s);
        QCOMPARE(missing.exitStatus, 127);
        QVERIFY(!missing.started);

        const ChildEnd killed = shell("kill -9 $$");
        QCOMPARE(exitResultOf(worker, killed, {}).message, "The worker was killed (signal 9)."s);
        QVERIFY(exitResultOf(worker, killed, {.outOfMemoryKill = true})
                    .message.starts_with("The worker ran out of memory"));
        QCOMPARE(exitResultOf(worker, killed, {.cancelSignal = SIGTERM}).status, RunStatus::Cancelled);
        QCOMPARE(exitResultOf(worker, shell("echo one; echo token=abc; exit 4"), {}).message,
                 "The worker exited with status 4. Its last output: token=***"s);
        QCOMPARE(exitResultOf(worker, {}, {.outOfMemoryKill = true, .failureMessage = "x"}).status,
                 RunStatus::Complete);
    }

    void followsProgressAcrossPartLines() {
        const test::ScratchFolder folder;
        ProgressReader reader(folder.path());
        QCOMPARE(describe(reader.poll()), "Starting"s);
        folder.write("launcher.journal", R"({"type":"fact","key":"planned_steps","value":100}
{"type":"fact","key":"step_limit","value":10}
{"type":"stage","time":5,"text":"Loading weights"}
not JSON
)");
        QCOMPARE(describe(reader.poll()), "Loading weights"s);

        std::ofstream journal(folder.path() / "worker.journal");
        const std::string last = stepLine(2, 11 * second, 13 * second);
        journal << stepLine(0, second, 10 * second) << std::flush;
        QCOMPARE(reader.poll().secondsPerStep, 9.0);
        journal << stepLine(1, 10 * second, 11 * second) << last.substr(0, 20) << std::flush;
        QCOMPARE(reader.poll().stepsDone, 2);
        journal << last.substr(20) << R"({"type":"end","status":"failed","message":"Boom"})" << std::endl;
        const Progress expected{
            .stepsDone = 3, .totalSteps = 10, .secondsPerStep = 1.5, .secondsLeft = 10.5, .loss = 0.5};
        QCOMPARE(reader.poll(), expected);
        QCOMPARE(reader.failureMessage(), "Boom"s);
    }

    void readsVersion2ControlGroups() {
        const test::ScratchFolder root;
        root.write("proc/self/cgroup", "0::/jobs/7\n");
        root.write("proc/meminfo", "MemTotal:  67108864 kB\nMemAvailable: 33554432 kB\n");
        root.write("proc/cpuinfo", "model\t: 1\nmodel name\t: Big Chip\nflags\t\t: avx2 amx_bf16\n");
        root.write("proc/stat",
                   "cpu  9 9 9 9 9 9 9\ncpu0 10 1 2 900 50 3 4\ncpu1 500 0 0 0 0 0 0\ncpu2 80 0 0 0 0 0 0\n");
        root.write("sys/fs/cgroup/jobs/cpu.max", "150000 100000\n");
        root.write("sys/fs/cgroup/jobs/7/cpu.max", "max 100000\n");
        root.write("sys/fs/cgroup/jobs/7/cpu.stat", "usage_usec 2000\n");
        root.write("sys/fs/cgroup/jobs/7/memory.max", "8000\n");
        root.write("sys/fs/cgroup/jobs/7/memory.current", "7000\n");
        root.write("sys/fs/cgroup/jobs/7/memory.stat", "inactive_file 1500\nactive_file 500\n");
        root.write("sys/fs/cgroup/jobs/7/memory.events", "oom 5\noom_kill_disable 9\noom_kill 2\n");
        const Machine machine(root.path(), {0, 2});
        QCOMPARE(machine.cpuName(), "Big Chip"s);
        QCOMPARE(machine.fastPrecisions(), "bf16"s);
        QCOMPARE(machine.usableCores(), 1.5);
        QCOMPARE(machine.memoryBytes(), 8000);
        QCOMPARE(machine.availableMemoryBytes(), 3000);
        QCOMPARE(machine.coreTime(), second);
        QCOMPARE(machine.groupTime(), 2 * millisecond);
        QCOMPARE(machine.outOfMemoryKills(), 2);
    }

    void readsVersion1ControlGroupsInAContainer() {
        const test::ScratchFolder root;
        root.write("proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n");
        root.write("proc/meminfo", "MemTotal: 1024 kB\n");
        root.write("proc/stat", "cpu0 0 0 0 0 0 0 0\n");
        root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
        root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
        root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
        const Machine machine(root.path(), {0, 1, 2, 3});
        QCOMPARE(machine.usableCores(), 2.0);
        QCOMPARE(machine.memoryBytes(), 1024 * 1024);
        QVERIFY(!machine.availableMemoryBytes());
        QVERIFY(!machine.coreTime());
    }

    void countsOthersOnlyWhereTheyCompete() {
        const CpuTotals start{0, 0, 0, 0};
        const CpuSample desktop = cpuLoadBetween(start, {2 * second, 2 * second, 5 * second, 0}, 4, 4);
        QCOMPARE(desktop.runCores, 1.0);
        QCOMPARE(desktop.otherCores, 1.5);
        QCOMPARE(cpuLoadBetween(start, {second, second, 40 * second, second}, 64, 2).otherCores, 0.0);
        QCOMPARE(cpuLoadBetween(start, {second, second, 40 * second, 2 * second}, 64, 2).otherCores, 1.0);
        QVERIFY(!cpuLoadBetween({}, {second, second}, 2, 2).otherCores);
    }

    void havingNoDriverIsNoProblem() {
        const GpuMonitor noDriver("no-such-library.so");
        QVERIFY(noDriver.devices().empty() && noDriver.problem().empty());
    }
};

QTEST_APPLESS_MAIN(TestLaunch)
#include "test_launch.moc"
