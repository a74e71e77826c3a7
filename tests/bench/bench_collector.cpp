// The collector against the CUPTI stand-in: its own cost, not CUPTI's. The stand-in hands over a generated
// minute of training in three seconds.
#include "core/collector/handover.h"
#include "core/ingest/recording.h"
#include "core/launch/runtime.h"
#include "core/sampler/system_files.h"
#include "tests/collector/launch_flood.h"
#include "tests/support/files.h"

#include <fmt/format.h>
#include <random>

using namespace stepscope;

namespace {

constexpr std::int64_t kernelsPerStep = 1500;
constexpr std::int64_t stepCount = 2100;
constexpr std::int64_t kernelCount = kernelsPerStep * stepCount;
constexpr std::int64_t recordCount = 2 * kernelCount;
constexpr Nanos pace = 3 * second;
constexpr Nanos stepLength = 30 * millisecond;

Nanos cpuTime(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * second + time.tv_nsec;
}

double peakMegabytes() {
    return static_cast<double>(tableInteger(readSystemFile("/proc/self/status"), "VmHWM").value_or(0)) *
           1024 / 1e6;
}

/// 120 kernels with names of 300 bytes. Their times vary by nanoseconds, as real ones do.
class Training {
public:
    Training() {
        for (int index = 0; index < 120; ++index) {
            names_.push_back(std::string(295, 'k') + std::to_string(10'000 + index));
        }
        for (std::int64_t index = 0; index < kernelsPerStep; ++index) {
            sequence_.push_back(random_() % names_.size());
        }
    }

    void launchStep(Nanos start) {
        Nanos host = start;
        Nanos device = start;
        for (const std::size_t kernel : sequence_) {
            const Nanos returned = host + around(6000, 2000);
            device = std::max(device, returned) + around(1000, 500);
            const Nanos end = device + around(2000 + 200 * static_cast<Nanos>(kernel), 500);
            id_ += 7; // Filtered calls take ids too.
            standinCall(false, test::launchKernelFunction, host, returned, 1, id_);
            standinKernel(names_[kernel].c_str(), device, end, 1, 7, id_);
            host = returned + around(8000, 4000);
            device = end;
        }
    }

private:
    Nanos around(Nanos middle, Nanos spread) {
        return middle - spread + static_cast<Nanos>(random_()) % (2 * spread);
    }

    std::minstd_rand random_{1};
    std::vector<std::string> names_;
    std::vector<std::size_t> sequence_;
    unsigned id_ = 0;
};

void row(const std::string& work, const std::string& ours, const std::string& peer, const std::string& target,
         bool met) {
    const auto record = JournalRecord("row")
                            .add("work", "Collector: " + work)
                            .add("stepscope", ours)
                            .add("peer", peer)
                            .add("target", target)
                            .add("met", met);
    fmt::print("{}", record.line());
}

} // namespace

int main() {
    const test::ScratchFolder folder;
    Recording recording(folder.path() / "run.stepscope", "bench", RunKind::Record, "");
    const std::string collector = supportFolder() / "libstepscope-collector.so";
    setenv("STEPSCOPE_JOURNAL_DIR", recording.journalFolder().c_str(), 1);
    setenv("CUDA_INJECTION64_PATH", collector.c_str(), 1);
    setenv("STEPSCOPE_COLLECTOR", collector.c_str(), 1);
    JournalWriter journal(recording.journalFolder(), "recorder");
    Training training;

    // The generated steps lie in the past, and the monotonic clock starts at boot.
    std::this_thread::sleep_for(std::chrono::nanoseconds(stepCount * stepLength - monotonicNow()));
    const double memoryBefore = peakMegabytes();
    const Nanos othersBefore = cpuTime(CLOCK_PROCESS_CPUTIME_ID) - cpuTime(CLOCK_THREAD_CPUTIME_ID);
    standinInitDriver();
    const Nanos start = monotonicNow();
    const Nanos cuptiStart = standinNow();
    for (std::int64_t step = 0; step < stepCount; ++step) {
        const Nanos offset = (step - stepCount) * stepLength;
        training.launchStep(cuptiStart + offset);
        journal.write(JournalRecord("step")
                          .add("index", step)
                          .add("start", start + offset)
                          .add("end", start + offset + stepLength));
        std::this_thread::sleep_for(
            std::chrono::nanoseconds(start + pace * (step + 1) / stepCount - monotonicNow()));
    }
    const double rate = recordCount / toSeconds(monotonicNow() - start) / 1e6;
    stopCollector();
    const Nanos others = cpuTime(CLOCK_PROCESS_CPUTIME_ID) - cpuTime(CLOCK_THREAD_CPUTIME_ID) - othersBefore;
    const double memory = peakMegabytes() - memoryBefore;

    const Nanos ingestStart = monotonicNow();
    const Run run = recording.finish(RunStatus::Complete, "");
    const double ingestSeconds = toSeconds(monotonicNow() - ingestStart);
    std::int64_t lost = kernelCount;
    for (const KernelTotal& total : run.kernelTotals) {
        lost -= total.step != noStep ? total.count : 0;
    }
    const double nanos = static_cast<double>(others) / recordCount;
    const double bytes = static_cast<double>(std::filesystem::file_size(recording.runFile())) / kernelCount;
    row("CPU time a record", fmt::format("{:.0f} ns", nanos), "", "at most 100 ns", nanos <= 100);
    row("sustained rate", fmt::format("{:.2f} million records a second, {} kernels lost", rate, lost), "",
        "2 million, none lost", rate >= 2 && lost == 0);
    row("memory", fmt::format("{:.0f} MB", memory), "", "under 64 MB", memory < 64);
    row("run file, a kernel with its launch", fmt::format("{:.1f} bytes", bytes),
        fmt::format("{:.1f} million kernels saved in {:.1f} s", kernelCount / 1e6, ingestSeconds),
        "at most 16 bytes", bytes <= 16);
}
