#pragma once

#include "core/run/phase.h"
#include "core/run/value.h"

#include <algorithm>

namespace stepscope {

/// In the order to show them, which is also that of the table below.
enum class SettingKey {
    Device,
    Precision,
    BatchSize,
    GradAccum,
    PaddedLength,
    WorldSize,
    DevicesUsed,
    Model,
    Parameters,
    TrainableParameters,
    GradCheckpointing,
    Compiled,
    Attention,
    Engine,
    Optimizer,
    FusedOptimizer,
    GradClipping,
    LoaderWorkers,
    BackgroundLoading,
    PinMemory,
    PersistentWorkers,
    Threads,
    DataParallel,
    AnomalyDetection,
    LaunchBlocking,
    CudnnBenchmark,
    Padding,
    EvalEvery,
    SaveEvery
};

/// How to decide whether an observed value matches the requested one.
enum class Match {
    Exact,
    Device,     ///< "cuda" is any GPU.
    Precision,  ///< tf32 is a kind of fp32.
    Word,       ///< Trainer's "adamw_torch" is the class AdamW.
    UpperLimit, ///< Batches padded to their longest row stay under the requested length.
    Always      ///< Never a mismatch: the request is a hub id or a path, and a class is observed.
};

struct SettingInfo {
    EnumName name;
    Match match = Match::Exact;
    std::optional<Phase> phase;  ///< The phase that it affects; empty for the forward and backward passes.
    std::string_view flag;       ///< The option of `stepscope finetune` that takes the same values.
    bool isAlwaysListed = false; ///< JSON has its key even where it was not observed.
};

inline constexpr auto settingTable = std::to_array<SettingInfo>({
    {.name = {"device", "Device"}, .match = Match::Device, .flag = "--device", .isAlwaysListed = true},
    {.name = {"precision", "Precision"},
     .match = Match::Precision,
     .flag = "--precision",
     .isAlwaysListed = true},
    {.name = {"batch_size", "Batch size"}, .flag = "--batch", .isAlwaysListed = true},
    {.name = {"grad_accum", "Gradient accumulation"}, .flag = "--grad-accum", .isAlwaysListed = true},
    {.name = {"padded_length", "Padded length"},
     .match = Match::UpperLimit,
     .flag = "--seq-len",
     .isAlwaysListed = true},
    {.name = {"world_size", "World size"}, .flag = "--processes", .isAlwaysListed = true},
    {.name = {"devices_used", "Devices a rank"}},
    {.name = {"model", "Model"}, .match = Match::Always},
    {.name = {"parameters", "Parameters"}, .isAlwaysListed = true},
    {.name = {"trainable_parameters", "Trainable parameters"}, .isAlwaysListed = true},
    {.name = {"grad_checkpointing", "Gradient checkpointing"},
     .flag = "--grad-checkpointing",
     .isAlwaysListed = true},
    {.name = {"compiled", "Compiled"}, .phase = Phase::Compile, .flag = "--compile", .isAlwaysListed = true},
    {.name = {"attention", "Attention"}, .match = Match::Word, .flag = "--attention"},
    {.name = {"engine", "Engine"}, .phase = Phase::Other, .flag = "--engine"},
    {.name = {"optimizer", "Optimizer"}, .match = Match::Word},
    {.name = {"fused_optimizer", "Fused optimizer"}},
    {.name = {"grad_clipping", "Gradient clipping"}},
    {.name = {"loader_workers", "Loader workers"},
     .phase = Phase::Data,
     .flag = "--loader-workers",
     .isAlwaysListed = true},
    {.name = {"background_loading", "Background loading"}, .phase = Phase::Data},
    {.name = {"pin_memory", "Pinned memory"}, .phase = Phase::Data, .flag = "--pin-memory"},
    {.name = {"persistent_workers", "Persistent workers"}, .phase = Phase::Data},
    {.name = {"threads", "Threads"}, .flag = "--threads", .isAlwaysListed = true},
    {.name = {"data_parallel", "DataParallel"}},
    {.name = {"anomaly_detection", "Anomaly detection"}},
    {.name = {"launch_blocking", "Blocking launches"}},
    {.name = {"cudnn_benchmark", "cuDNN benchmark"}},
    {.name = {"padding", "Padding"}, .flag = "--padding"},
    {.name = {"eval_every", "Steps between evaluations"}, .phase = Phase::Eval, .flag = "--eval-every"},
    {.name = {"save_every", "Steps between saves"}, .phase = Phase::Checkpoint, .flag = "--save-every"},
});

template <>
inline constexpr auto enumNames<SettingKey> = [] {
    std::array<EnumName, settingTable.size()> names;
    std::ranges::transform(settingTable, names.begin(), &SettingInfo::name);
    return names;
}();

constexpr const SettingInfo& infoOf(SettingKey key) {
    return settingTable.at(static_cast<std::size_t>(key));
}

struct Setting {
    std::optional<Value> requested;
    std::optional<Value> observed;
    std::string source; ///< The flag, argument or line of code that set it.

    /// Takes what the later record has, and keeps the rest.
    void overrideWith(const Setting& later);
    bool operator==(const Setting&) const = default;
};

struct Change {
    SettingKey key;
    Value value;

    bool operator==(const Change&) const = default;
};

} // namespace stepscope
