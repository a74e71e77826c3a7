#include "core/jobs/finetune/preparation.h"

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/secrets.h"
#include "core/base/small_json.h"
#include "core/base/suggestion.h"
#include "core/jobs/finetune/batch_plan.h"
#include "core/jobs/finetune/spec_file.h"
#include "core/launch/runtime.h"
#include "core/sampler/machine.h"
#include "core/spec/presets.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace stepscope {
namespace {

class Preparation {
public:
    Preparation(const FinetuneSpec& spec, const std::filesystem::path& folder, const PreparationRunner& run)
        : job_{.spec = spec, .folder = folder}, source_(locateModel(spec.model)), run_(run) {
        if (!source_.hasWeights() && spec.weights == "pretrained") {
            throw UsageError("--weights pretrained needs a model folder or a hub id, such as "
                             "distilbert/distilbert-base-uncased. " +
                             spec.model + " has only an architecture.");
        }
        if (spec.weights.empty()) {
            job_.spec.weights = source_.hasWeights() ? "pretrained" : "random";
        }
        std::filesystem::create_directories(folder);
        facts_["spec"] = nlohmann::json::parse(specToText(job_.spec), nullptr, false);
        if (facts_["spec"].is_discarded()) {
            throw UsageError("The names of the model, data and columns must be valid UTF-8.");
        }
    }

    const ModelSource& findConfig() {
        if (source_.kind == ModelSource::Kind::Folder) {
            facts_["model_folder"] = job_.spec.model;
        } else if (source_.kind == ModelSource::Kind::Hub) {
            facts_["hub_id"] = job_.spec.model;
            runStep("config", "Finding " + job_.spec.model, didYouMean(job_.spec.model, presetNames()));
            source_.config = readSmallFile(pathAt("model_folder") / "config.json");
        } else {
            facts_["model_folder"] = job_.folder;
            writeWholeFile(job_.folder / "config.json", source_.config, IfExists::Replace);
        }
        return source_;
    }

    PreparedJob complete() {
        job_.config = findConfig().config;
        describeModel();
        facts_["samples_needed"] = samplesNeeded(job_.spec);
        if (!job_.spec.data.empty() || job_.spec.weights == "pretrained") {
            runStep("inputs",
                    job_.spec.data.empty() ? "Fetching the weights" : "Preparing the data and the model");
        }
        job_.tokenizerFolder = facts_.value("tokenizer_folder", facts_.value("model_folder", ""));
        job_.labels = facts_.value("labels", job_.labels);
        job_.notes = facts_.value("notes", job_.notes);
        facts_["order"] = job_.folder / "order.safetensors";
        planBatches(job_.spec, examples().inputs).save(pathAt("order"));

        const Machine machine;
        facts_["usable_cores"] = static_cast<int>(std::ceil(machine.usableCores()));
        facts_["available_memory_bytes"] = machine.availableMemoryBytes().value_or(0);
        save();
        return job_;
    }

private:
    [[nodiscard]] std::filesystem::path pathAt(const char* key) const { return facts_.value(key, ""); }
    [[nodiscard]] Task task() const { return fromKey<Task>(facts_.value("task", "")).value_or(Task::Causal); }

    void save() const {
        writeWholeFile(job_.folder / "job.json",
                       facts_.dump(1, ' ', false, nlohmann::json::error_handler_t::replace),
                       IfExists::Replace);
    }

    void runStep(const std::string& step, const std::string& stage, const std::string& hint = {}) {
        save();
        ChildCommand command = pythonModuleCommand("Preparation", "stepscope.prepare");
        command.arguments.insert(command.arguments.end(), {step, job_.folder / "job.json"});
        const std::string failure = run_(stage, command);
        facts_ = nlohmann::json::parse(readSmallFile(job_.folder / "job.json"), nullptr, false);
        if (!failure.empty() || !facts_.is_object()) {
            throw Error(facts_.contains("error") ? maskSecrets(facts_.value("error", "")) + hint : failure);
        }
    }

    void describeModel() {
        const std::string advice = " Use --engine trainer or --engine loop.";
        try {
            const Architecture model = parseArchitecture(job_.config, source_.label);
            if (job_.spec.engine == "libtorch" && !model.missingFromWorker.empty()) {
                throw Error(source_.label + ": the LibTorch engine lacks " + model.missingFromWorker + "." +
                            advice);
            }
            checkOptionsFit(job_.spec, model);
            facts_.update({{"task", keyOf(taskOf(model))},
                           {"model_type", model.modelType},
                           {"vocabulary", model.vocabulary},
                           {"classes", model.labels}});
        } catch (const UnknownModelType& unknown) {
            if (job_.spec.engine == "libtorch") {
                throw Error(unknown.what() + advice);
            }
            runStep("describe", "Reading the model's configuration");
            checkOptionsFit(job_.spec, task(), facts_.value("positions", 0));
        }
    }

    Examples examples() {
        if (!job_.spec.data.empty()) {
            return Examples::load(pathAt("examples"));
        }
        // One class would make it a regression, which has another loss.
        const int classes = std::max(2, facts_.value("classes", 2));
        if (task() == Task::Classification && classes != facts_.value("classes", 2)) {
            facts_["labels"] = job_.labels = {"0", "1"};
        }
        Examples generated = generateExamples(job_.spec, task(), facts_.value("vocabulary", 1), classes);
        facts_["examples"] = job_.folder / "examples.safetensors";
        generated.save(pathAt("examples"));
        return generated;
    }

    PreparedJob job_;
    ModelSource source_;
    const PreparationRunner& run_;
    nlohmann::json facts_;
};

} // namespace

PreparedJob prepareJob(const FinetuneSpec& spec, const std::filesystem::path& folder,
                       const PreparationRunner& run) {
    return Preparation(spec, folder, run).complete();
}

ModelSource fetchModelConfig(const FinetuneSpec& spec, const std::filesystem::path& folder,
                             const PreparationRunner& run) {
    return Preparation(spec, folder, run).findConfig();
}

ChildCommand pythonModuleCommand(std::string label, const std::string& module) {
    return {.label = std::move(label),
            .arguments = {requireRuntimePython(), "-m", module},
            // Without a safe path, a datasets.py in the user's folder would shadow the library.
            .environment = {{"PYTHONPATH", pythonPathWith(pythonPackageFolder())},
                            {"PYTHONSAFEPATH", "1"},
                            {"HF_HUB_DISABLE_PROGRESS_BARS", "1"}}};
}

} // namespace stepscope
