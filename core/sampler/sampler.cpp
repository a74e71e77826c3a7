#include "core/sampler/sampler.h"

#include "core/journal/journal_writer.h"
#include "core/sampler/cpu_load.h"
#include "core/sampler/gpu_monitor.h"
#include "core/sampler/machine.h"
#include "core/sampler/process_tree.h"
#include "core/sampler/shared_memory.h"

#include <cmath>
#include <condition_variable>
#include <thread>
#include <unistd.h>
#include <utility>

namespace stepscope {
namespace {

/// NVML averages over at least a sixth of a second, so faster polling would show nothing new.
constexpr std::chrono::milliseconds samplingPeriod{200};
constexpr std::chrono::seconds hungDriverTimeout{3};

std::optional<double> inHundredths(std::optional<double> value) {
    return value ? std::optional(std::round(*value * 100) / 100) : std::nullopt;
}

class CpuSampling {
public:
    explicit CpuSampling(JournalWriter& journal) : journal_(journal), before_(totals(tree_.scan())) {
        const std::string name = machine_.cpuName();
        journal_.write(JournalRecord("device").add("kind", "cpu").add("name", name));
        journal_.fact(FactKey::CpuName, name);
        journal_.fact(FactKey::CpuFastPrecisions, machine_.fastPrecisions());
        journal_.fact(FactKey::UsableCores, static_cast<std::int64_t>(std::ceil(usableCores_)));
        if (const auto bytes = machine_.memoryBytes()) {
            journal_.fact(FactKey::MemoryBytes, *bytes);
        }
    }

    /// Returns the ids of the run's processes.
    std::set<int> sample() {
        const std::vector<ProcessInfo> processes = tree_.scan();
        std::set<int> ids;
        for (const ProcessInfo& process : processes) {
            ids.insert(process.id);
        }
        if (processes.empty()) {
            return ids;
        }
        const CpuTotals now = totals(processes);
        const CpuSample load = cpuLoadBetween(before_, now, machine_.allowedCoreCount(), usableCores_);
        before_ = now;
        const auto [memory, besideLargest] = memory_.read(processes);
        // Only a notable rise, and no fall: the peak is what a kill is explained by.
        if (besideLargest > mostBesideLargest_ + mostBesideLargest_ / 20 + (std::int64_t{64} << 20U)) {
            journal_.fact(FactKey::OtherProcessesBytes, mostBesideLargest_ = besideLargest);
        }
        journal_.write(JournalRecord("cpu_sample")
                           .add("time", load.time)
                           .add("run_cores", inHundredths(load.runCores))
                           .add("other_cores", inHundredths(load.otherCores))
                           .add("memory_bytes", memory)
                           .add("available_memory_bytes", machine_.availableMemoryBytes()));
        return ids;
    }

private:
    CpuTotals totals(const std::vector<ProcessInfo>& processes) {
        Nanos run = 0;
        for (const ProcessInfo& process : processes) {
            run += process.cpuTime;
        }
        // The sum dips when a process ends during a scan, until its parent has been credited with its time.
        runTime_ = std::max(runTime_, run);
        return {monotonicNow(), runTime_, machine_.coreTime(), machine_.groupTime()};
    }

    JournalWriter& journal_;
    Machine machine_;
    double usableCores_ = machine_.usableCores();
    ProcessTree tree_{getpid()};
    ProcessMemory memory_;
    std::int64_t mostBesideLargest_ = 0;
    Nanos runTime_ = 0;
    CpuTotals before_;
};

/// Other processes' utilisation of one GPU at the times when the run computed on it.
class OthersLoad {
public:
    /// Returns the mean without the highest reading, where that has changed.
    std::optional<std::int64_t> add(double percent) {
        sum_ += percent;
        max_ = std::max(max_, percent);
        if (++count_ < 2) {
            return std::nullopt;
        }
        const std::int64_t mean = std::llround((sum_ - max_) / (count_ - 1));
        return std::exchange(reported_, mean) != mean ? std::optional(mean) : std::nullopt;
    }

private:
    double count_ = 0;
    double sum_ = 0;
    double max_ = 0;
    std::optional<std::int64_t> reported_;
};

class GpuSampling {
public:
    explicit GpuSampling(JournalWriter& journal) : journal_(journal) {
        for (const Device& device : monitor_.devices()) {
            journal_.write(JournalRecord("device")
                               .add("kind", device.kind)
                               .add("name", device.name)
                               .add("uuid", device.uuid)
                               .add("memory_bytes", device.memoryBytes));
        }
        if (const std::string version = monitor_.driverVersion(); !version.empty()) {
            journal_.fact({FactKey::Version, "nvidia_driver"}, version);
        }
        noteProblem();
    }

    void sample(const std::set<int>& ownProcesses) {
        int index = 0;
        for (const Device& device : monitor_.devices()) {
            const GpuSample reading = monitor_.read(index, ownProcesses);
            journal_.write(JournalRecord("gpu_sample")
                               .add("time", monotonicNow())
                               .add("uuid", device.uuid)
                               .add("utilisation_percent", reading.utilisationPercent)
                               .add("memory_bytes", reading.memoryBytes)
                               .add("power_watts", reading.powerWatts)
                               .add("sm_clock_mhz", reading.smClockMhz)
                               .add("memory_clock_mhz", reading.memoryClockMhz)
                               .add("throttle_reasons", reading.throttleReasons)
                               .add("other_processes", reading.otherProcesses));
            const auto others = monitor_.readOthersUtilisation(index++, ownProcesses);
            if (const auto load = others ? othersLoads_[device.uuid].add(*others) : std::nullopt) {
                journal_.fact({FactKey::OthersUtilisationPercent, device.uuid}, *load);
            }
            noteProblem();
        }
    }

private:
    void noteProblem() {
        if (!monitor_.problem().empty() && noted_.insert(monitor_.problem()).second) {
            journal_.note("gpu_samples_missing", monitor_.problem());
        }
    }

    JournalWriter& journal_;
    GpuMonitor monitor_;
    std::map<std::string, OthersLoad> othersLoads_;
    std::set<std::string> noted_;
};

} // namespace

struct Sampler::State {
    JournalWriter journal;
    CpuSampling cpu{journal};
    std::mutex mutex;
    std::condition_variable changed;
    bool stopping = false;
    bool stopped = false;

    explicit State(const std::filesystem::path& folder) : journal(folder, "sampler") {}

    bool waitForNextSample() {
        std::unique_lock lock(mutex);
        return !changed.wait_for(lock, samplingPeriod, [&] { return stopping; });
    }

    void sampleUntilStopped() {
        for (GpuSampling gpus(journal); waitForNextSample();) {
            gpus.sample(cpu.sample());
        }
        const std::lock_guard lock(mutex);
        stopped = true;
        changed.notify_all();
    }
};

Sampler::Sampler(const std::filesystem::path& journalFolder)
    : state_(std::make_shared<State>(journalFolder)) {
    // Detached, because a call into a broken driver can hang for ever, and the run must still be saved.
    std::thread([state = state_] { state->sampleUntilStopped(); }).detach();
}

Sampler::~Sampler() {
    std::unique_lock lock(state_->mutex);
    state_->stopping = true;
    state_->changed.notify_all();
    if (!state_->changed.wait_for(lock, hungDriverTimeout, [&] { return state_->stopped; })) {
        state_->journal.note("gpu_samples_missing",
                             "NVIDIA's driver stopped answering, so samples end early.");
    }
}

} // namespace stepscope
