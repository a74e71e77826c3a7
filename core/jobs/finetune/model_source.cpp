#include "core/jobs/finetune/model_source.h"

#include "core/base/error.h"
#include "core/base/small_json.h"
#include "core/base/suggestion.h"
#include "core/spec/presets.h"

#include <algorithm>
#include <cctype>
#include <fmt/ranges.h>

namespace stepscope {
namespace {

/// NAME or OWNER/NAME, where OWNER is no folder here.
bool couldBeOnHub(const std::string& name) {
    const auto allowed = [](unsigned char character) {
        return std::isalnum(character) != 0 ||
               std::string_view("-_./").find(static_cast<char>(character)) != std::string::npos;
    };
    std::error_code ignored;
    return !name.empty() && std::ranges::all_of(name, allowed) && std::ranges::count(name, '/') <= 1 &&
           std::isalnum(static_cast<unsigned char>(name.front())) != 0 && name.back() != '/' &&
           !name.ends_with(".json") &&
           !std::filesystem::is_directory(std::filesystem::path(name).parent_path(), ignored);
}

} // namespace

ModelSource locateModel(const std::string& model) {
    using Kind = ModelSource::Kind;
    std::error_code ignored;
    const std::filesystem::path inFolder = std::filesystem::path(model) / "config.json";
    if (const auto preset = presetConfig(model)) {
        return {Kind::Preset, std::string(*preset), model};
    }
    if (std::filesystem::is_regular_file(model, ignored)) {
        return {Kind::ConfigFile, readSmallFile(model), model};
    }
    if (std::filesystem::exists(inFolder, ignored)) {
        return {Kind::Folder, readSmallFile(inFolder), inFolder};
    }
    if (std::filesystem::is_directory(model, ignored)) {
        throw Error("--model " + model + ": the folder has no config.json.");
    }
    if (couldBeOnHub(model)) {
        return {.kind = Kind::Hub, .label = model};
    }
    throw Error(fmt::format("--model {}: there is no such folder or preset.{} The presets are: {}.", model,
                            didYouMean(model, presetNames()), fmt::join(presetNames(), ", ")));
}

void checkOptionsFit(const FinetuneSpec& spec, Task task, std::int64_t positions) {
    if (positions > 0 && spec.sequenceLength > positions) {
        throw UsageError(fmt::format("--seq-len {} is more than the {} positions of {}.", spec.sequenceLength,
                                     positions, spec.model));
    }
    if (spec.targetLength > 0 && task != Task::SequenceToSequence) {
        throw UsageError("--target-len needs an encoder-decoder model, which " + spec.model + " is not.");
    }
    if (!spec.labelColumn.empty() && task == Task::Causal) {
        throw UsageError("--label-column does not apply to " + spec.model +
                         ", which learns to continue the text.");
    }
}

void checkOptionsFit(const FinetuneSpec& spec, const Architecture& architecture) {
    checkOptionsFit(spec, taskOf(architecture), architecture.positions);
    if (spec.frozenLayers > architecture.layers) {
        throw UsageError(fmt::format("--freeze-layers {} is more than the {} layers of {}.",
                                     spec.frozenLayers, architecture.layers, spec.model));
    }
    if (spec.loraRank > 0 && spec.frozenLayers == architecture.layers + architecture.decoderLayers) {
        throw UsageError("--freeze-layers leaves no layer for --lora-rank's adapters.");
    }
}

void checkDataExists(const FinetuneSpec& spec) {
    const std::string name = spec.data.substr(0, spec.data.find(':'));
    std::error_code ignored;
    if (spec.data.empty() || std::filesystem::exists(spec.data, ignored) ||
        std::filesystem::is_directory(name, ignored)) {
        return;
    }
    const std::string suffix = std::filesystem::path(name).extension();
    const bool fileSuffix = suffix.size() > 1 && std::isalpha(static_cast<unsigned char>(suffix[1])) != 0;
    if (fileSuffix || !couldBeOnHub(name)) {
        throw Error("--data " + spec.data + ": there is no such file.");
    }
}

} // namespace stepscope
