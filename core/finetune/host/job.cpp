#include "core/finetune/host/job.h"

#include "core/base/small_json.h"

namespace stepscope::finetune {

Job Job::load(const std::filesystem::path& folder, const FinetuneSpec& spec) {
    const SmallJson prepared = SmallJson::parse(readSmallFile(folder / "job.json"), folder / "job.json");
    Job job{.spec = spec, .folder = folder, .modelFolder = prepared["model_folder"].text};
    job.config = readSmallFile(job.modelFolder / "config.json");
    job.architecture = parseArchitecture(job.config, job.modelFolder / "config.json");
    if (const auto& labels = prepared["labels"].items; !labels.empty()) {
        job.architecture.labels = std::ssize(labels);
    }
    job.examples = Examples::load(prepared["examples"].text);
    job.order = BatchOrder::load(prepared["order"].text);
    job.usableCores = static_cast<std::int64_t>(prepared["usable_cores"].number);
    job.availableMemoryBytes = static_cast<std::int64_t>(prepared["available_memory_bytes"].number);
    return job;
}

} // namespace stepscope::finetune
