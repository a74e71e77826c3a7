#include "core/jobs/finetune/tuned_model.h"

#include "core/base/error.h"
#include "core/base/files.h"

#include <nlohmann/json.hpp>

namespace stepscope {
namespace {

bool isTokenizerFile(const std::filesystem::path& path) {
    const std::string name = path.filename();
    return name.starts_with("tokenizer") || name.starts_with("vocab.") ||
           name.starts_with("chat_template.") || name == "merges.txt" || name == "special_tokens_map.json" ||
           name == "added_tokens.json" || path.extension() == ".model";
}

std::string tunedConfig(const PreparedJob& job) {
    auto config = nlohmann::ordered_json::parse(job.config, nullptr, false);
    if (!config.is_object()) {
        return job.config;
    }
    // These described the checkpoint that training started from.
    for (const char* key : {"architectures", "torch_dtype", "dtype"}) {
        config.erase(key);
    }
    config["model_type"] = parseArchitecture(job.config, job.spec.model).modelType;
    if (!job.labels.empty()) {
        for (const char* key : {"num_labels", "id2label", "label2id", "problem_type"}) {
            config.erase(key);
        }
    }
    for (std::size_t index = 0; index < job.labels.size(); ++index) {
        config["id2label"][std::to_string(index)] = job.labels[index];
        config["label2id"][job.labels[index]] = index;
    }
    return config.dump(2) + '\n';
}

} // namespace

TunedModelFolder::TunedModelFolder(std::filesystem::path path) : path_(std::move(path)) {
    if (path_.empty()) {
        return;
    }
    std::error_code error;
    made_ = std::filesystem::create_directories(path_, error);
    if (error || !std::filesystem::is_empty(path_, error)) {
        throw Error("--save-to " + path_.string() + ": " +
                    (error ? error.message() : "the folder is not empty") + ".");
    }
}

TunedModelFolder::~TunedModelFolder() {
    if (made_) {
        // This fails, as it should, once the folder holds something.
        std::error_code ignored;
        std::filesystem::remove(path_, ignored);
    }
}

void completeTunedModel(const PreparedJob& job) {
    const std::filesystem::path folder = job.spec.saveTo;
    if (job.spec.engine == "libtorch") {
        writeWholeFile(folder / "config.json", tunedConfig(job), IfExists::Replace);
    }
    for (const auto& entry : std::filesystem::directory_iterator(job.tokenizerFolder)) {
        if (entry.is_regular_file() && isTokenizerFile(entry.path())) {
            std::filesystem::copy_file(entry.path(), folder / entry.path().filename(),
                                       std::filesystem::copy_options::skip_existing);
        }
    }
}

} // namespace stepscope
