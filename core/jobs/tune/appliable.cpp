#include "core/jobs/tune/appliable.h"
#include "core/base/error.h"
#include "core/base/suggestion.h"
#include "core/base/text.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

/// In the lines, {0} is the value as Python writes it.
struct Appliable {
    std::string_view key;
    std::vector<std::string> values; ///< Empty for a count.
    Learning learning;
    std::string_view line;
    std::string_view inTrainer;
    std::string_view inLightning;
    std::string_view needs;
};

const std::vector<Appliable>& appliables() {
    const std::vector<std::string> either{"true", "false"};
    constexpr std::string_view workers = "a DataLoader with workers";
    static const std::vector<Appliable> all{
        {"loader_workers",
         {},
         Learning::Identical,
         "DataLoader(..., num_workers={0})",
         "TrainingArguments(dataloader_num_workers={0})",
         "",
         "a DataLoader that feeds the training"},
        {"pin_memory", either, Learning::Identical, "DataLoader(..., pin_memory={0})",
         "TrainingArguments(dataloader_pin_memory={0})", "", "a DataLoader and a GPU"},
        {"prefetch_factor",
         {},
         Learning::Identical,
         "DataLoader(..., prefetch_factor={0})",
         "TrainingArguments(dataloader_prefetch_factor={0})",
         "",
         workers},
        {"persistent_workers", either, Learning::Draws, "DataLoader(..., persistent_workers={0})",
         "TrainingArguments(dataloader_persistent_workers={0})", "", workers},
        {"threads",
         {},
         Learning::Rounding,
         "torch.set_num_threads({0})",
         "",
         "",
         "a thread pool that can be resized"},
        {"precision",
         {"bf16", "fp16", "tf32", "fp32"},
         Learning::Precision,
         "",
         "",
         "",
         "hardware that has it and weights in fp32; fp16 also needs Trainer or Lightning, which scale the "
         "loss"},
        {"fused_optimizer", either, Learning::Rounding, "fused={0}, among the optimizer's arguments",
         "TrainingArguments(optim=\"adamw_torch_fused\")", "",
         "Adam, AdamW, SGD or Adagrad from torch.optim"},
        {"foreach_optimizer", either, Learning::Rounding, "foreach={0}, among the optimizer's arguments", "",
         "", "an optimizer from torch.optim"},
        {"attention",
         {"sdpa"},
         Learning::Rounding,
         "from_pretrained(..., attn_implementation=\"sdpa\"), or need_weights=False in "
         "nn.MultiheadAttention's call",
         "",
         "",
         "a transformers model that supports it, or nn.MultiheadAttention"},
        {"compiled",
         {"true"},
         Learning::Rounding,
         "torch._inductor.config.fallback_random = True; model.compile()",
         "",
         "",
         "a model that is called as a module, and PyTorch 2.2"},
        {"grad_checkpointing",
         {"false"},
         Learning::Identical,
         "call the checkpointed blocks directly, or model.gradient_checkpointing_disable()",
         "TrainingArguments(gradient_checkpointing=False)",
         "",
         "checkpointing through torch.utils.checkpoint"},
        {"anomaly_detection",
         {"false"},
         Learning::Identical,
         "remove torch.autograd.set_detect_anomaly(True)",
         "",
         "Trainer(detect_anomaly=False)",
         "PyTorch's own switch"},
        {"cudnn_benchmark", either, Learning::Rounding, "torch.backends.cudnn.benchmark = {0}", "",
         "Trainer(benchmark={0})", "a GPU"},
        {"keep_freed_memory",
         {"true"},
         Learning::Identical,
         "export MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=2147483647",
         "",
         "",
         "glibc's allocator"},
        {"gc_collect",
         {"false"},
         Learning::Identical,
         "remove gc.collect() from the loop",
         "",
         "",
         "a loop that calls gc.collect()"},
        {"empty_cache",
         {"false"},
         Learning::Identical,
         "remove torch.cuda.empty_cache() from the loop",
         "",
         "",
         "a loop that calls torch.cuda.empty_cache()"},
        {"no_sync",
         {"true"},
         Learning::Rounding,
         "with model.no_sync():  # around forward and backward of every micro-batch but the last",
         "",
         "",
         "DistributedDataParallel with several micro-batches a step"},
        {"batch_size",
         {},
         Learning::Rounding,
         "TrainingArguments(per_device_train_batch_size={0})",
         "",
         "",
         "transformers' Trainer"},
        {"grad_accum",
         {},
         Learning::Rounding,
         "TrainingArguments(gradient_accumulation_steps={0})",
         "",
         "",
         "transformers' Trainer"}};
    return all;
}

const Appliable& appliableOf(const ChangeText& change) {
    const auto found = std::ranges::find(appliables(), change.key, &Appliable::key);
    if (found == appliables().end()) {
        std::vector<std::string> keys;
        for (const Appliable& each : appliables()) {
            keys.emplace_back(each.key);
        }
        const std::string suggestion = didYouMean(change.key, keys);
        throw UsageError(change.key + " cannot be changed from outside a script." +
                         (suggestion.empty() ? " These can: " + listed(keys) + "." : suggestion));
    }
    return *found;
}

std::string precisionLine(const std::string& precision, const Run& run) {
    const Framework framework = run.framework();
    if (precision == "fp32") {
        return "remove autocast, or the framework's bf16 or fp16 option";
    }
    if (framework == Framework::Trainer) {
        return "TrainingArguments(" + precision + "=True)";
    }
    if (precision == "tf32") {
        return "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True";
    }
    if (framework == Framework::Lightning) {
        return fmt::format(R"(Trainer(precision="{}-mixed"))", precision == "bf16" ? "bf16" : "16");
    }
    return framework == Framework::Accelerate
               ? fmt::format(R"(Accelerator(mixed_precision="{}"))", precision)
               : fmt::format(R"(with torch.autocast("{}", torch.bfloat16):  # around the model's call)",
                             run.deviceType());
}

} // namespace

std::vector<std::string> appliedChanges(const std::vector<std::string>& texts) {
    std::vector<std::string> plain;
    for (ChangeText& change : parseChanges(texts)) {
        const std::vector<std::string>& values = appliableOf(change).values;
        if (values.empty()) {
            change.value = std::to_string(change.count(change.key == "loader_workers" ? 0 : 1));
        } else {
            const bool isSwitch = values.front() == "true" || values.front() == "false";
            change.value = isSwitch ? fmt::to_string(change.isOn()) : change.value;
            change.requireOneOf(values);
        }
        plain.push_back(change.key + "=" + change.value);
    }
    return plain;
}

std::string describeUnapplied(const std::vector<std::string>& changes, const Run& run) {
    std::vector<std::string> reasons;
    for (const ChangeText& change : parseChanges(changes)) {
        if (!run.hasFact({FactKey::Applied, change.key})) {
            const auto key = fromKey<SettingKey>(change.key);
            const std::string observed = key ? run.observedText(*key) : "";
            reasons.push_back(fmt::format("{}={} did not take effect{}. It needs {}.", change.key,
                                          change.value, observed.empty() ? "" : ": the run had " + observed,
                                          appliableOf(change).needs));
        }
    }
    return joined(reasons, " ");
}

Learning expectedLearning(const std::vector<std::string>& changes) {
    Learning loosest = Learning::Identical;
    for (const ChangeText& change : parseChanges(changes)) {
        loosest = std::max(loosest, appliableOf(change).learning);
    }
    return loosest;
}

std::vector<std::string> linesToPaste(const std::vector<std::string>& changes, const Run& run) {
    std::vector<std::string> lines;
    for (const ChangeText& change : parseChanges(changes)) {
        const Appliable& entry = appliableOf(change);
        const std::string_view own = run.framework() == Framework::Trainer     ? entry.inTrainer
                                     : run.framework() == Framework::Lightning ? entry.inLightning
                                                                               : "";
        lines.push_back(change.key == "precision" ? precisionLine(change.value, run)
                                                  : fmt::format(fmt::runtime(own.empty() ? entry.line : own),
                                                                capitalised(change.value)));
    }
    return lines;
}

} // namespace stepscope
