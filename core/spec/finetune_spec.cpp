#include "core/spec/finetune_spec.h"

#include "core/base/error.h"
#include "core/base/suggestion.h"
#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <iterator>
#include <type_traits>

namespace stepscope {
namespace {

template <typename Type>
std::string flagValueText(const Type& value) {
    if constexpr (std::is_same_v<Type, std::string>) {
        return value;
    } else if constexpr (std::is_same_v<Type, bool>) {
        return value ? "on" : "off";
    } else {
        std::array<char, 32> digits{};
        return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
    }
}

template <typename Type>
void parseFlagValue(const std::string& flag, const std::string& text, Type& value) {
    if constexpr (std::is_same_v<Type, std::string>) {
        value = text;
    } else if constexpr (std::is_same_v<Type, bool>) {
        value = text == "on" || text == "true";
        if (!value && text != "off" && text != "false") {
            throw UsageError(flag + " is on or off, not '" + text + "'.");
        }
    } else {
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
        if (error != std::errc{} || end != text.data() + text.size()) {
            throw UsageError(flag + (std::is_integral_v<Type> ? " takes a whole number" : " takes a number") +
                             ", not '" + text + "'.");
        }
    }
}

void validateChoice(const FinetuneOption& option, const std::string& value) {
    if (!option.choices.empty() && std::ranges::find(option.choices, value) == option.choices.end()) {
        throw UsageError(option.flag + " cannot be '" + value +
                         "'. The choices are: " + joined(option.choices, ", ") + ".");
    }
}

void validateRange(const FinetuneOption& option, std::int64_t value) {
    if (value < option.minimum || value > option.maximum) {
        throw UsageError(option.flag + " must be from " + std::to_string(option.minimum) + " to " +
                         std::to_string(option.maximum) + ", not " + std::to_string(value) + ".");
    }
}

bool isDeviceRequest(std::string_view device) {
    constexpr std::string_view numbered = "cuda:";
    if (!device.starts_with(numbered)) {
        return device == "auto" || device == "cpu" || device == "cuda";
    }
    device.remove_prefix(numbered.size());
    return !device.empty() && device.size() <= 2 &&
           device.find_first_not_of("0123456789") == std::string_view::npos;
}

void validateCombinations(const FinetuneSpec& spec) {
    const FinetuneSpec defaults;
    const auto require = [](bool holds, const char* message) {
        if (!holds) {
            throw UsageError(message);
        }
    };
    require(!spec.data.empty() || (spec.textColumn + spec.labelColumn).empty(),
            "--text-column and --label-column need --data.");
    require(!spec.data.empty() || spec.encoding.empty(), "--encoding needs --data.");
    require(spec.loaderWorkers > 0 || spec.prefetch == defaults.prefetch,
            "--prefetch needs --loader-workers.");
    require(spec.evalEvery > 0 || spec.evalBatches == defaults.evalBatches,
            "--eval-batches needs --eval-every.");
    require(spec.evalEvery <= spec.steps,
            "--eval-every is more than --steps, so nothing would be evaluated.");
    require(spec.saveEvery <= spec.steps, "--save-every is more than --steps, so nothing would be saved.");
    const bool distributed = spec.processes * spec.machines > 1;
    require(spec.engine != "libtorch" || !(spec.compile || distributed),
            "--compile, --processes and --machines need --engine trainer or --engine loop.");
    require(
        !distributed || !spec.device.starts_with("cuda:"),
        "Several processes take a GPU each; choose them with CUDA_VISIBLE_DEVICES and use --device cuda.");
    require((spec.machines > 1) == (spec.rendezvous.find(':') != std::string::npos) &&
                (spec.machines > 1) != spec.rendezvous.empty(),
            "--machines and --rendezvous HOST:PORT need each other.");
    require(spec.machineRank < spec.machines, "--machine-rank must be below --machines.");
}

FinetuneOption integerOption(const char* flag, const char* help, std::int64_t FinetuneSpec::*member,
                             std::int64_t minimum, std::int64_t maximum) {
    return {.flag = flag, .help = help, .member = member, .minimum = minimum, .maximum = maximum};
}

} // namespace

const std::vector<FinetuneOption>& finetuneOptions() {
    using Spec = FinetuneSpec;
    constexpr std::int64_t million = 1'000'000;
    static const std::vector<FinetuneOption> options{
        {"--model", "A preset, a model folder or a Hugging Face hub id", &Spec::model},
        {"--weights",
         "Default: random for a preset, else pretrained",
         &Spec::weights,
         {"pretrained", "random"}},
        {"--data",
         "Texts or chats in CSV, JSON, Parquet or plain text, or a hub data set (default: generated tokens)",
         &Spec::data},
        {"--text-column", "The data's text or chat column, or several as A,B (default: detected)",
         &Spec::textColumn},
        {"--label-column", "The data's label, target or completion column (default: detected)",
         &Spec::labelColumn},
        {"--encoding", "The data file's text encoding, such as cp1252 (default: detected)", &Spec::encoding},
        integerOption("--batch", "Samples in a micro-batch, or max for the largest that fits", &Spec::batch,
                      1, million),
        integerOption("--seq-len", "Tokens that a sample is cut to", &Spec::sequenceLength, 2, 10 * million),
        integerOption("--target-len",
                      "Tokens that an encoder-decoder model's target is cut to (default: --seq-len)",
                      &Spec::targetLength, 0, 10 * million),
        integerOption("--steps", "Optimizer updates", &Spec::steps, 1, 1000 * million),
        {"--precision", "What matrix multiplies run in", &Spec::precision, {"fp32", "tf32", "fp16", "bf16"}},
        {"--device", "auto, cpu, cuda or cuda:N", &Spec::device},
        {"--padding",
         "Pad to --seq-len, to a batch's longest text, or batch texts of like length",
         &Spec::padding,
         {"max", "longest", "bucket"}},
        integerOption("--grad-accum", "Micro-batches in a step", &Spec::gradAccum, 1, million),
        {"--grad-checkpointing", "Recompute each layer in the backward pass", &Spec::gradCheckpointing},
        integerOption("--freeze-layers", "Freeze the embeddings and the first N layers", &Spec::frozenLayers,
                      0, million),
        integerOption("--lora-rank",
                      "Train only adapters of this rank on queries and values, and a classifier's head",
                      &Spec::loraRank, 0, 4096),
        {"--optimizer", "What updates the weights", &Spec::optimizer, {"adamw", "sgd"}},
        {"--learning-rate", "The constant learning rate", &Spec::learningRate},
        {"--attention",
         "Default: fused where the model and device have a kernel for it",
         &Spec::attention,
         {"fused", "plain"}},
        integerOption("--loader-workers", "Workers that prepare batches in the background",
                      &Spec::loaderWorkers, 0, 256),
        integerOption("--prefetch", "Batches that each loader worker keeps ready", &Spec::prefetch, 1, 1024),
        {"--pin-memory", "Copy batches from page-locked memory, as a GPU run always does", &Spec::pinMemory},
        integerOption("--eval-every", "Evaluate on held-out samples every N steps", &Spec::evalEvery, 0,
                      1000 * million),
        integerOption("--eval-batches", "Batches in one evaluation", &Spec::evalBatches, 1, 100'000),
        integerOption("--save-every", "Write a temporary checkpoint every N steps", &Spec::saveEvery, 0,
                      1000 * million),
        {"--save-to", "A new folder for the tuned model, which transformers can load", &Spec::saveTo},
        {"--memory-limit", "Gigabytes that training may take (default: what is available)",
         &Spec::memoryLimitGb},
        integerOption("--threads", "CPU threads (default: one a usable core)", &Spec::threads, 0, 4096),
        integerOption("--seed", "Seeds new weights, dropout and the data's order", &Spec::seed, 0,
                      4'294'967'295),
        {"--engine",
         "The C++ worker, Hugging Face's Trainer or a plain Python loop",
         &Spec::engine,
         {"libtorch", "trainer", "loop"}},
        {"--compile", "Use torch.compile (Python engines)", &Spec::compile},
        integerOption("--processes", "Data-parallel processes on this machine, a GPU each (Python engines)",
                      &Spec::processes, 1, 1024),
        integerOption("--machines", "Machines that each run this command", &Spec::machines, 1, 4096),
        integerOption("--machine-rank", "Which of them this is, from 0", &Spec::machineRank, 0, 4095),
        {"--rendezvous", "HOST:PORT of machine 0", &Spec::rendezvous},
        {"--kernels",
         "Profile the last steps (window), and keep every GPU kernel for ten minutes (cupti) or the whole "
         "run (cupti-all)",
         &Spec::kernels,
         {"off", "window", "cupti", "cupti-all"}},
    };
    return options;
}

const FinetuneOption& finetuneOption(std::string_view flag) {
    const auto found = std::ranges::find(finetuneOptions(), flag, &FinetuneOption::flag);
    if (found == finetuneOptions().end()) {
        std::vector<std::string> flags;
        std::ranges::transform(finetuneOptions(), std::back_inserter(flags), &FinetuneOption::flag);
        throw UsageError("There is no option " + std::string(flag) + "." + didYouMean(flag, flags));
    }
    return *found;
}

void setOption(FinetuneSpec& spec, std::string_view flag, const std::string& value) {
    const FinetuneOption& option = finetuneOption(flag);
    std::visit([&](auto member) { parseFlagValue(option.flag, value, spec.*member); }, option.member);
}

std::string optionText(const FinetuneSpec& spec, std::string_view flag) {
    return std::visit([&](auto member) { return flagValueText(spec.*member); }, finetuneOption(flag).member);
}

std::vector<std::string> toArguments(const FinetuneSpec& spec) {
    const FinetuneSpec defaults{.model = ""};
    std::vector<std::string> arguments;
    for (const FinetuneOption& option : finetuneOptions()) {
        std::visit(
            [&]<typename Type>(Type FinetuneSpec::*member) {
                if (spec.*member == defaults.*member) {
                    return;
                }
                arguments.push_back(option.flag);
                if constexpr (!std::is_same_v<Type, bool>) {
                    arguments.push_back(flagValueText(spec.*member));
                }
            },
            option.member);
    }
    return arguments;
}

FinetuneSpec specFromArguments(const std::vector<std::string>& arguments) {
    FinetuneSpec spec;
    for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
        const FinetuneOption& option = finetuneOption(*argument);
        std::visit(
            [&]<typename Type>(Type FinetuneSpec::*member) {
                if constexpr (std::is_same_v<Type, bool>) {
                    spec.*member = true;
                } else if (++argument == arguments.end()) {
                    throw UsageError(option.flag + " needs a value.");
                } else {
                    parseFlagValue(option.flag, *argument, spec.*member);
                }
            },
            option.member);
    }
    return spec;
}

void validate(const FinetuneSpec& spec) {
    const FinetuneSpec defaults;
    for (const FinetuneOption& option : finetuneOptions()) {
        if (const auto* count = std::get_if<std::int64_t FinetuneSpec::*>(&option.member)) {
            validateRange(option, spec.*(*count));
        }
        const auto* real = std::get_if<double FinetuneSpec::*>(&option.member);
        if (real != nullptr && !(spec.*(*real) >= 0 && spec.*(*real) <= 1e6)) {
            throw UsageError(option.flag + " must be a number from 0 to 1000000.");
        }
        const auto* text = std::get_if<std::string FinetuneSpec::*>(&option.member);
        if (text != nullptr && spec.*(*text) != defaults.*(*text)) {
            validateChoice(option, spec.*(*text));
        }
    }
    if (spec.model.empty()) {
        throw UsageError("--model needs a preset, a model folder or a hub id.");
    }
    if (!isDeviceRequest(spec.device)) {
        throw UsageError("--device cannot be '" + spec.device +
                         "'. The choices are: auto, cpu, cuda, cuda:N.");
    }
    validateCombinations(spec);
}

} // namespace stepscope
