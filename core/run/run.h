#pragma once

#include "core/run/code_profile.h"
#include "core/run/fact.h"
#include "core/run/kernel.h"
#include "core/run/memory_profile.h"
#include "core/run/phase.h"
#include "core/run/platform.h"
#include "core/run/setting.h"
#include "core/run/spans.h"
#include "core/run/task_graph.h"
#include "core/run/timeline.h"

#include <map>

// Times in a Run count from RunInfo::startedUnix. An empty optional means "not measured", never zero.
namespace stepscope {

inline constexpr int maxRanks = 65'536;

enum class RunStatus { Complete, Running, Cancelled, Failed, Interrupted };

template <>
inline constexpr std::array<EnumName, 5> enumNames<RunStatus>{{
    {"complete", "Complete"},
    {"running", "Running"},
    {"cancelled", "Cancelled"},
    {"failed", "Failed"},
    {"interrupted", "Interrupted"},
}};

enum class RunKind { Finetune, Record, Import };

template <>
inline constexpr std::array<EnumName, 3> enumNames<RunKind>{{
    {"finetune", "Built-in fine-tune"},
    {"record", "Recorded script"},
    {"import", "Imported"},
}};

struct RunInfo {
    std::string name;
    RunKind kind = RunKind::Import;
    RunStatus status = RunStatus::Complete;
    std::string statusMessage; ///< Why the run failed or ended early.
    std::string source;        ///< The command line, secrets masked, or the imported file's name.
    Nanos startedUnix = 0;
    int ranks = 1;

    bool operator==(const RunInfo&) const = default;
};

struct Device {
    std::string kind; ///< cpu, cuda or xla. PyTorch calls AMD's GPUs cuda too.
    std::string name;
    std::string uuid;
    std::optional<int> index; ///< As the training process numbers it.
    std::optional<std::int64_t> memoryBytes;
    bool used = false;

    bool operator==(const Device&) const = default;
};

/// Only Clean steps enter the headline figures, unless there are none.
enum class StepRole { Clean, Warmup, Profiled, AfterWindow, Stub };

template <>
inline constexpr std::array<EnumName, 5> enumNames<StepRole>{{
    {"clean", "Clean"},
    {"warmup", "Warm-up"},
    {"profiled", "Profiled"},
    {"after_window", "Slowed by the profiler"},
    {"stub", "Empty"},
}};

/// The GPU during a step's own wall time, whichever step launched the work. A mean over the rank's devices.
struct StepGpu {
    Nanos busy = 0;
    Nanos exposedCommunication = 0; ///< Collectives with no compute beside them.
    EnumArray<IdleCause, Nanos> idle;
    std::int64_t syncs = 0; ///< Calls in which the host waited for the GPU.

    bool operator==(const StepGpu&) const = default;
};

/// For a step that is timed on the GPU's clock: it lasts from when the GPU finished the previous step to
/// when it finished this one, however far ahead the host was.
struct DeviceTiming {
    Span hostSpan;      ///< When the host worked on the step.
    PhaseTimes exposed; ///< What each phase adds to the step: its kernels, and the GPU's wait for it.

    bool operator==(const DeviceTiming&) const = default;
};

struct Step {
    int rank = 0;
    std::int32_t index = 0; ///< From 0 within its rank.
    StepRole role = StepRole::Clean;
    Nanos start = 0;
    Nanos duration = 0;
    PhaseTimes host;                  ///< Sums to duration.
    std::optional<PhaseTimes> device; ///< Kernels and copies, by the phase that launched them.
    std::optional<DeviceTiming> deviceTiming;
    std::optional<StepGpu> gpu;
    std::optional<std::int64_t> samples; ///< This rank's, over all micro-batches; tokens likewise.
    std::optional<std::int64_t> tokens;
    std::optional<std::int64_t> paddedTokens; ///< Real tokens and padding together.
    std::optional<std::int64_t> microBatches;
    std::optional<std::int64_t> memoryBytes;
    std::optional<std::int64_t> compiles;
    std::optional<std::int64_t> cpuFallbacks;
    std::optional<double> loss;
    std::string shape; ///< The main input's, such as "8x128".

    [[nodiscard]] Nanos end() const { return start + duration; }
    [[nodiscard]] Span hostSpan() const { return deviceTiming ? deviceTiming->hostSpan : Span{start, end()}; }
    /// Sums to duration. Without a GPU's clock, all of the host's time is exposed.
    [[nodiscard]] const PhaseTimes& exposed() const { return deviceTiming ? deviceTiming->exposed : host; }
    bool operator==(const Step&) const = default;
};

struct GpuSample {
    Nanos time = 0;
    int device = 0; ///< Index into Run::devices.
    std::optional<double> utilisationPercent;
    std::optional<std::int64_t> memoryBytes;
    std::optional<double> powerWatts;
    std::optional<std::int64_t> smClockMhz;
    std::optional<std::int64_t> memoryClockMhz;
    std::optional<std::int64_t> throttleReasons; ///< NVML's bit mask.
    std::optional<std::int64_t> otherProcesses;

    bool operator==(const GpuSample&) const = default;
};

/// Load over the time since the sample before, in cores kept busy.
struct CpuSample {
    Nanos time = 0;
    std::optional<double> runCores;
    std::optional<double> otherCores;
    std::optional<std::int64_t> memoryBytes;
    std::optional<std::int64_t> availableMemoryBytes;

    bool operator==(const CpuSample&) const = default;
};

/// For operators, time is self time.
struct KernelTotal {
    int rank = 0;
    std::int32_t step = noStep;
    std::uint32_t kernel = 0; ///< Index into Run::kernels.
    std::int64_t count = 0;
    Nanos time = 0;

    bool operator==(const KernelTotal&) const = default;
};

/// One GPU over the captured window.
struct GpuActivity {
    int rank = 0;
    int device = 0; ///< As the trace numbers it.
    Nanos first = 0;
    Nanos last = 0;
    Nanos busy = 0;
    Coverage coverage;

    bool operator==(const GpuActivity&) const = default;
};

/// A dip of the utilisation sawtooth that is long enough to see.
struct GpuGap {
    int rank = 0;
    int device = 0;
    Nanos start = 0;
    Nanos duration = 0;
    IdleCause cause = IdleCause::Other;

    bool operator==(const GpuGap&) const = default;
};

/// Time that the stack sampler found at one line of the user's code.
struct SourceSample {
    int rank = 0;
    Phase phase = Phase::Other;
    std::string file;
    int line = 0;
    std::string function;
    std::string callee; ///< The library function that the line was in, if any.
    Nanos time = 0;
    bool preparesInput = false; ///< Between phases, in a line of the loop that leads up to the forward pass.

    [[nodiscard]] bool uploads() const;
    /// Whether the line reads a tensor's value or synchronises.
    [[nodiscard]] bool waitsForDevice() const;
    bool operator==(const SourceSample&) const = default;
};

/// Something lost, skipped or unknowable that a reader of the figures should know.
struct Note {
    std::string code;
    std::string text;
    std::int64_t count = 1;

    bool operator==(const Note&) const = default;
};

struct Run {
    RunInfo info;
    std::vector<Device> devices;
    std::vector<Step> steps; ///< By rank, then index.
    /// Settings and facts are keyed by text, so that keys from later versions and other producers survive.
    std::map<std::string, Setting, std::less<>> settings;
    std::map<std::string, Value, std::less<>> facts;
    std::vector<GpuSample> gpuSamples;
    std::vector<CpuSample> cpuSamples;
    std::vector<Kernel> kernels;
    std::vector<KernelTotal> kernelTotals;
    std::vector<GpuActivity> gpuActivity;
    std::vector<GpuGap> gpuGaps;
    std::vector<SourceSample> sourceSamples;
    std::vector<SourceSample> workerSamples; ///< In loader workers. Only their proportions mean anything.
    CodeProfile code;
    MemoryProfile memory;
    std::vector<TaskGraph> taskGraphs; ///< By rank.
    std::vector<Note> notes;

    /// Empty where the run lacks it.
    [[nodiscard]] const Setting& setting(SettingKey key) const;
    [[nodiscard]] std::optional<double> observedNumber(SettingKey key) const;
    /// Empty where the setting was not observed.
    [[nodiscard]] std::string observedText(SettingKey key) const;
    [[nodiscard]] bool observedOn(SettingKey key) const;
    [[nodiscard]] bool hasFact(const FactName& name) const { return facts.contains(name.text); }
    [[nodiscard]] std::optional<double> factNumber(const FactName& name) const;
    [[nodiscard]] std::string factText(const FactName& name) const;
    [[nodiscard]] bool factOn(const FactName& name) const;
    [[nodiscard]] std::optional<Precision> precision() const;
    [[nodiscard]] Framework framework() const;
    [[nodiscard]] DeviceKind deviceKind() const;
    /// The kind as PyTorch spells it, such as "xpu".
    [[nodiscard]] std::string deviceType() const;
    /// The first device that trained, or null.
    [[nodiscard]] const Device* mainDevice() const;

    /// Adds to the count of an equal note, if there is one.
    void addNote(std::string noteCode, std::string text, std::int64_t count = 1);
    void observeIfUnknown(SettingKey key, Value value);
    void setFact(const FactName& name, Value value) { facts[name.text] = std::move(value); }
    void setFactIfUnknown(const FactName& name, Value value) { facts.insert({name.text, std::move(value)}); }

    bool operator==(const Run&) const = default;
};

/// All that one run file holds.
struct Capture {
    Run run;
    Timeline timeline;
};

} // namespace stepscope
