#pragma once

#include <string>
#include <string_view>

namespace stepscope {

/// The facts that the C++ side writes or reads. docs/formats.md says what each means.
struct FactKey {
    /// A type of its own, so that a misspelt string cannot stand in for a key.
    struct Id {
        std::string_view text;
    };

    // NOLINTBEGIN(readability-identifier-naming): named like the enumerators of SettingKey.
    static constexpr Id AcceleratorsVisible{"accelerators_visible"};
    static constexpr Id AfterSteps{"after_steps"};
    static constexpr Id AllocatorIdleSecondsPerStep{"allocator_idle_s_per_step"};
    static constexpr Id Applied{"applied"};
    static constexpr Id Check{"check"};
    static constexpr Id Collector{"collector"};
    static constexpr Id CompileLimitHit{"compile_limit_hit"};
    static constexpr Id ComputeCapability{"compute_capability"};
    static constexpr Id Containment{"containment"};
    static constexpr Id CoreWaitShare{"core_wait_share"};
    static constexpr Id CpuBytesPerSecond{"cpu_bytes_per_s"};
    static constexpr Id CpuFastPrecisions{"cpu_fast_precisions"};
    static constexpr Id CpuName{"cpu_name"};
    static constexpr Id DataCpuShare{"data_cpu_share"};
    static constexpr Id DecoderLength{"decoder_length"};
    static constexpr Id DeviceOfRank{"device_of_rank"};
    static constexpr Id EmptyCacheCalls{"empty_cache_calls"};
    static constexpr Id EvalLoss{"eval_loss"};
    static constexpr Id FinetuneSpec{"finetune_spec"};
    static constexpr Id FirstNonFiniteLossStep{"first_non_finite_loss_step"};
    static constexpr Id Framework{"framework"};
    static constexpr Id FrozenLayers{"frozen_layers"};
    static constexpr Id GcCollectCalls{"gc_collect_calls"};
    static constexpr Id GradientReductionsPerStep{"gradient_reductions_per_step"};
    static constexpr Id GraphReplays{"graph_replays"};
    static constexpr Id HostCommunicationSecondsPerStep{"host_communication_s_per_step"};
    static constexpr Id LocalRanks{"local_ranks"};
    static constexpr Id LongestSequenceMean{"longest_sequence_mean"};
    static constexpr Id Lora{"lora"};
    static constexpr Id MatmulFlops{"matmul_flops"};
    static constexpr Id MemoryBytes{"memory_bytes"};
    static constexpr Id MemoryFraction{"memory_fraction"};
    static constexpr Id MemoryStep{"memory_step"};
    static constexpr Id LargestActivationBytes{"largest_activation_bytes"};
    static constexpr Id ModelConfig{"model_config"};
    static constexpr Id NonFiniteLossSteps{"non_finite_loss_steps"};
    static constexpr Id OtherCores{"other_cores"};
    static constexpr Id OtherProcessesBytes{"other_processes_bytes"};
    static constexpr Id OthersUtilisationPercent{"others_utilisation_percent"};
    static constexpr Id OutOfMemory{"out_of_memory"};
    static constexpr Id PageFaultsPerStep{"page_faults_per_step"};
    static constexpr Id PlannedSteps{"planned_steps"};
    static constexpr Id Proof{"proof"};
    static constexpr Id RecompileReasons{"recompile_reasons"};
    static constexpr Id RecomputedActivationBytes{"recomputed_activation_bytes"};
    static constexpr Id RecomputedActivationStep{"recomputed_activation_step"};
    static constexpr Id RemoteHost{"remote_host"};
    static constexpr Id RemoteRun{"remote_run"};
    static constexpr Id ReportedEvalSeconds{"reported_eval_s"};
    static constexpr Id ReportedInputTokensPerSecond{"reported_input_tokens_per_s"};
    static constexpr Id ReportedSamplesPerSecond{"reported_samples_per_s"};
    static constexpr Id ReportedStepSeconds{"reported_step_s"};
    static constexpr Id ReportedSteps{"reported_steps"};
    static constexpr Id ReservedBytes{"reserved_bytes"};
    static constexpr Id RunCores{"run_cores"};
    static constexpr Id StepLimit{"step_limit"};
    static constexpr Id StepsInferredFrom{"steps_inferred_from"};
    static constexpr Id TimedOut{"timed_out"};
    static constexpr Id UnreadFlags{"unread_flags"};
    static constexpr Id UsableCores{"usable_cores"};
    static constexpr Id UsedMemoryBytes{"used_memory_bytes"};
    static constexpr Id Version{"version"};
    static constexpr Id VisibleGpus{"visible_gpus"};
    static constexpr Id WindowFlopsPerStep{"window_flops_per_step"};
    static constexpr Id WorkerRestartSeconds{"worker_restart_s"};
    static constexpr Id WorkerRestarts{"worker_restarts"};
    static constexpr Id WorkingFolder{"working_folder"};
    // NOLINTEND(readability-identifier-naming)
};

/// A fact's stored key. Some have a subject, as "version.torch" does.
struct FactName {
    FactName(FactKey::Id key, std::string_view subject = {}) // NOLINT(google-explicit-constructor)
        : text(std::string(key.text).append(subject.empty() ? "" : ".").append(subject)) {}

    std::string text;
};

} // namespace stepscope
