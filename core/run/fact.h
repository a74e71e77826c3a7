#pragma once

#include "core/base/enum_names.h"

#include <string>

namespace stepscope {

/// The facts that the C++ side writes or reads. docs/formats.md says what each means.
enum class FactKey {
    AcceleratorsVisible,
    AfterSteps,
    AllocatorIdleSecondsPerStep,
    Check,
    Collector,
    CompileLimitHit,
    ComputeCapability,
    CoreWaitShare,
    CpuFastPrecisions,
    CpuName,
    DecoderLength,
    EmptyCacheCalls,
    EvalLoss,
    FinetuneSpec,
    Framework,
    FrozenLayers,
    GradientReductionsPerStep,
    GraphReplays,
    HostCommunicationSecondsPerStep,
    LocalRanks,
    LongestSequenceMean,
    Lora,
    MatmulFlops,
    MemoryBytes,
    ModelConfig,
    OthersUtilisationPercent,
    OutOfMemory,
    PlannedSteps,
    RecompileReasons,
    RecomputedActivationBytes,
    RecomputedActivationStep,
    ReportedEvalSeconds,
    ReportedInputTokensPerSecond,
    ReportedSamplesPerSecond,
    ReportedStepSeconds,
    ReportedSteps,
    StepLimit,
    StepsInferredFrom,
    UnreadFlags,
    UsableCores,
    Version,
    VisibleGpus,
    WindowFlopsPerStep,
    WorkerRestartSeconds,
    WorkerRestarts
};

template <>
inline constexpr auto enumNames<FactKey> = std::to_array<EnumName>({{"accelerators_visible"},
                                                                    {"after_steps"},
                                                                    {"allocator_idle_s_per_step"},
                                                                    {"check"},
                                                                    {"collector"},
                                                                    {"compile_limit_hit"},
                                                                    {"compute_capability"},
                                                                    {"core_wait_share"},
                                                                    {"cpu_fast_precisions"},
                                                                    {"cpu_name"},
                                                                    {"decoder_length"},
                                                                    {"empty_cache_calls"},
                                                                    {"eval_loss"},
                                                                    {"finetune_spec"},
                                                                    {"framework"},
                                                                    {"frozen_layers"},
                                                                    {"gradient_reductions_per_step"},
                                                                    {"graph_replays"},
                                                                    {"host_communication_s_per_step"},
                                                                    {"local_ranks"},
                                                                    {"longest_sequence_mean"},
                                                                    {"lora"},
                                                                    {"matmul_flops"},
                                                                    {"memory_bytes"},
                                                                    {"model_config"},
                                                                    {"others_utilisation_percent"},
                                                                    {"out_of_memory"},
                                                                    {"planned_steps"},
                                                                    {"recompile_reasons"},
                                                                    {"recomputed_activation_bytes"},
                                                                    {"recomputed_activation_step"},
                                                                    {"reported_eval_s"},
                                                                    {"reported_input_tokens_per_s"},
                                                                    {"reported_samples_per_s"},
                                                                    {"reported_step_s"},
                                                                    {"reported_steps"},
                                                                    {"step_limit"},
                                                                    {"steps_inferred_from"},
                                                                    {"unread_flags"},
                                                                    {"usable_cores"},
                                                                    {"version"},
                                                                    {"visible_gpus"},
                                                                    {"window_flops_per_step"},
                                                                    {"worker_restart_s"},
                                                                    {"worker_restarts"}});

/// A fact's stored key. Some have a subject, as "version.torch" does.
struct FactName {
    FactName(FactKey key, std::string_view subject = {}) // NOLINT(google-explicit-constructor)
        : text(std::string(keyOf(key)).append(subject.empty() ? "" : ".").append(subject)) {}

    std::string text;
};

} // namespace stepscope
