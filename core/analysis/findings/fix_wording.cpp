#include "core/analysis/findings/fix_wording.h"

namespace stepscope::findings {
namespace {

std::string runWith(const Change& change) {
    return fmt::format("Run with {} {}.", infoOf(change.key).flag, toText(change.value));
}

std::string precisionWording(const Evidence& evidence, const Change& change) {
    const std::string name = toText(change.value);
    const auto precision = fromKey<Precision>(name);
    if (precision == Precision::Fp32) {
        return evidence.pick(
            {.trainer = "Remove bf16 and fp16 from TrainingArguments, and load the model in float32.",
             .lightning = "Use Trainer(precision=\"32-true\").",
             .builtIn = runWith(change),
             .otherwise = "Remove autocast, and keep the model in float32."});
    }
    const bool isBf16 = precision == Precision::Bf16;
    return evidence.pick(
        {.trainer = fmt::format("Set TrainingArguments({}=True).", name),
         .lightning = fmt::format("Use Trainer(precision=\"{}-mixed\").", isBf16 ? "bf16" : "16"),
         .accelerate = fmt::format("Use Accelerator(mixed_precision=\"{}\").", name),
         .builtIn = runWith(change),
         .otherwise = fmt::format("Run the forward pass inside torch.autocast(\"{}\", dtype=torch.{}){}.",
                                  evidence.onCpu ? "cpu" : "cuda", isBf16 ? "bfloat16" : "float16",
                                  isBf16 ? "" : ", with a GradScaler")});
}

std::string deviceWording(const Evidence& evidence, const Change& change) {
    if (toText(change.value) != keyOf(DeviceKind::Cpu)) {
        return evidence.pick(
            {.trainer = "Remove use_cpu or no_cuda, and check that torch.cuda.is_available() is true.",
             .lightning = "Use Trainer(accelerator=\"gpu\").",
             .builtIn = runWith(change),
             .otherwise = "Move the model and each batch with .to(\"cuda\"), and check that "
                          "torch.cuda.is_available() is true."});
    }
    return evidence.pick(
        {.trainer = fmt::format("Force the CPU with TrainingArguments({}=True).",
                                evidence.hasVersion("transformers", 4, 32) ? "use_cpu" : "no_cuda"),
         .lightning = "Force the CPU with Trainer(accelerator=\"cpu\").",
         .accelerate = "Force the CPU with Accelerator(cpu=True).",
         .otherwise =
             "Remove the later call that moves the model, or hide the GPUs with CUDA_VISIBLE_DEVICES=\"\"."});
}

std::string worldSizeWording(const Evidence& evidence, const std::string& ranks) {
    if (evidence.run.deviceKind() == DeviceKind::Xla) {
        return "Start a process for each core with torch_xla.launch(main), or with xmp.spawn(main) and no "
               "nprocs.";
    }
    return evidence.pick(
        {.lightning = fmt::format("Use Trainer(devices={}, strategy=\"ddp\").", ranks),
         .otherwise = fmt::format("Start a process for each GPU with torchrun --nproc_per_node {}. A plain "
                                  "loop also needs DistributedDataParallel and a DistributedSampler.",
                                  ranks)});
}

std::string workersWording(const Evidence& evidence, const Fix& fix, const Change& change) {
    const bool persists = fix.changesSetting(SettingKey::PersistentWorkers);
    return evidence.pick(
        {.trainer = fmt::format("Set TrainingArguments(dataloader_num_workers={}{}).", toText(change.value),
                                persists ? ", dataloader_persistent_workers=True" : ""),
         .builtIn = runWith(change),
         .otherwise = fmt::format("Load in the background with DataLoader(num_workers={}{}{}).",
                                  toText(change.value), persists ? ", persistent_workers=True" : "",
                                  fix.changesSetting(SettingKey::PinMemory) ? ", pin_memory=True" : "")});
}

std::string paddingWording(const Evidence& evidence, const Change& change) {
    const std::string padding = toText(change.value);
    if (padding == "max") {
        return evidence.run.deviceKind() == DeviceKind::Xla
                   ? "Pad to fixed lengths: tokenize inputs and labels with padding=\"max_length\", or to a "
                     "few lengths with pad_to_multiple_of, and drop the last short batch."
                   : "Use torch.compile(dynamic=True), or pad to a few fixed lengths.";
    }
    if (padding == "longest") {
        return evidence.pick({.builtIn = runWith(change),
                              .otherwise = "Tokenize without padding=\"max_length\", and pad each batch to "
                                           "its longest row, as DataCollatorWithPadding does."});
    }
    if (needsFixedShapes(evidence.run)) {
        return "Pad to a few fixed lengths, such as multiples of 64, and batch rows of like length together.";
    }
    return evidence.pick({.trainer = fmt::format("Batch rows of like length with TrainingArguments({}).",
                                                 evidence.hasVersion("transformers", 5, 2)
                                                     ? "train_sampling_strategy=\"group_by_length\""
                                                     : "group_by_length=True"),
                          .builtIn = runWith(change),
                          .otherwise = "Batch rows of like length together, or pack several into one."});
}

std::string batchWording(const Evidence& evidence, const Fix& fix, const Change& change) {
    const auto accumulation = std::ranges::find(fix.changes, SettingKey::GradAccum, &Change::key);
    const double now = evidence.run.observedNumber(SettingKey::BatchSize).value_or(HUGE_VAL);
    if (toNumber(change.value) < now && accumulation != fix.changes.end()) {
        const auto batch = std::llround(toNumber(change.value).value_or(1));
        const auto steps = std::llround(toNumber(accumulation->value).value_or(1));
        return evidence.pick(
            {.trainer = fmt::format(
                 "Set TrainingArguments(per_device_train_batch_size={}, gradient_accumulation_steps={}).",
                 batch, steps),
             .lightning =
                 fmt::format("Use a batch of {} and Trainer(accumulate_grad_batches={}).", batch, steps),
             .builtIn = fmt::format("Run with --batch {} --grad-accum {}.", batch, steps),
             .otherwise = fmt::format("Use a smaller batch of {}, and accumulate gradients over {} of them.",
                                      batch, steps)});
    }
    return evidence.pick(
        {.trainer = "Raise per_device_train_batch_size, or " + howToLaunchLess(evidence) + ".",
         .builtIn = "Run with a larger --batch.",
         .otherwise = "Use a larger batch, or " + howToLaunchLess(evidence) + "."});
}

/// Empty for a change that another one's sentence covers.
std::string changeWording(const Evidence& evidence, const Fix& fix, const Change& change) {
    switch (change.key) {
    case SettingKey::Precision: return precisionWording(evidence, change);
    case SettingKey::Device: return deviceWording(evidence, change);
    case SettingKey::WorldSize: return worldSizeWording(evidence, toText(change.value));
    case SettingKey::LoaderWorkers: return workersWording(evidence, fix, change);
    case SettingKey::Padding: return paddingWording(evidence, change);
    case SettingKey::BatchSize:
        return fix.changesSetting(SettingKey::Precision) ? "" : batchWording(evidence, fix, change);
    case SettingKey::GradAccum:
    case SettingKey::PinMemory: return "";
    case SettingKey::PersistentWorkers:
        if (fix.changesSetting(SettingKey::LoaderWorkers)) {
            return "";
        }
        return evidence.framework == Framework::Trainer && evidence.hasVersion("transformers", 4, 36)
                   ? "Keep the workers between epochs with "
                     "TrainingArguments(dataloader_persistent_workers=True)."
                   : "Keep the workers between epochs with DataLoader(persistent_workers=True).";
    case SettingKey::GradCheckpointing:
        return evidence.pick(
            {.trainer = "Set TrainingArguments(gradient_checkpointing=False).",
             .builtIn = "Run without --grad-checkpointing.",
             .otherwise = "Turn checkpointing off, as model.gradient_checkpointing_disable() does."});
    case SettingKey::Threads:
        return evidence.pick(
            {.builtIn = runWith(change),
             .otherwise = fmt::format("Call torch.set_num_threads({0}), or set OMP_NUM_THREADS={0}.",
                                      toText(change.value))});
    case SettingKey::AnomalyDetection:
        return evidence.pick(
            {.lightning =
                 "Use Trainer(detect_anomaly=False), and remove any torch.autograd.set_detect_anomaly(True).",
             .otherwise = "Remove torch.autograd.set_detect_anomaly(True), or the detect_anomaly() block."});
    case SettingKey::FusedOptimizer:
        return evidence.pick({.trainer = "Use TrainingArguments(optim=\"adamw_torch_fused\").",
                              .otherwise = "Create the optimizer with fused=True."});
    case SettingKey::Attention:
        return evidence.pick(
            {.builtIn = "Run with --attention fused.",
             .otherwise = evidence.run.observedText(SettingKey::Attention) == "eager"
                              ? "Load the model with attn_implementation=\"sdpa\"."
                              : "Compute it with torch.nn.functional.scaled_dot_product_attention, or pass "
                                "need_weights=False to nn.MultiheadAttention."});
    case SettingKey::LaunchBlocking: return "Unset CUDA_LAUNCH_BLOCKING.";
    case SettingKey::CudnnBenchmark:
        return "Set torch.backends.cudnn.benchmark = False, or resize inputs to a few fixed shapes.";
    case SettingKey::EvalEvery: return howToEvaluateLess(evidence);
    case SettingKey::SaveEvery:
        return evidence.pick(
            {.trainer =
                 "Save less often, with a larger TrainingArguments(save_steps=...), and to a local disk.",
             .lightning =
                 "Save less often, with ModelCheckpoint(every_n_train_steps=...), and to a local disk.",
             .builtIn = "Run with a larger --save-every.",
             .otherwise = "Save less often, and to a local disk."});
    default: return fmt::format("Set {} to {}.", keyOf(change.key), toText(change.value));
    }
}

} // namespace

std::string describeFix(const Fix& fix, const Evidence& evidence) {
    std::vector<std::string> sentences;
    std::ranges::transform(fix.changes, std::back_inserter(sentences),
                           [&](const Change& change) { return changeWording(evidence, fix, change); });
    sentences.push_back(fix.advice);
    std::erase(sentences, "");
    return joined(sentences, " ");
}

std::string howToLaunchLess(const Evidence& evidence) {
    return evidence.pick(
        {.trainer = evidence.run.observedOn(SettingKey::Compiled)
                        ? ""
                        : "launch less with TrainingArguments(torch_compile=True)",
         .builtIn = "launch less with --engine trainer --compile",
         .otherwise = "launch less with torch.compile(mode=\"reduce-overhead\") and a fused optimizer"});
}

std::string howToEvaluateLess(const Evidence& evidence) {
    return evidence.pick(
        {.trainer =
             "Evaluate less often, with a larger TrainingArguments(eval_steps=...), or on a smaller set.",
         .lightning =
             "Evaluate less often with Trainer(val_check_interval=...), or on less with limit_val_batches.",
         .builtIn = "Run with a larger --eval-every.",
         .otherwise = "Evaluate less often, or on a smaller set."});
}

bool needsFixedShapes(const Run& run) {
    return run.deviceKind() == DeviceKind::Xla || run.observedOn(SettingKey::Compiled);
}

} // namespace stepscope::findings
