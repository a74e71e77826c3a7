#include "core/jobs/job.h"

#include "core/base/error.h"
#include "core/base/secrets.h"
#include "core/jobs/finetune_job.h"
#include "core/jobs/record_job.h"
#include "core/jobs/remote_job.h"
#include "core/jobs/tune/appliable.h"

namespace stepscope {

std::variant<FinetuneSpec, RecordRequest> changedWork(const Job& job) {
    auto work = job.work;
    auto* spec = std::get_if<FinetuneSpec>(&work);
    if (spec == nullptr) {
        std::vector<std::string>& applied = std::get<RecordRequest>(work).applied;
        std::ranges::copy(textsOf(job.changes), std::back_inserter(applied));
        applied = appliedChanges(applied);
        return work;
    }
    for (const auto& [key, value] : job.changes) {
        if (infoOf(key).flag.empty()) {
            throw UsageError(std::string(keyOf(key)) + " cannot be changed from outside this training.");
        }
        const auto* count = std::get_if<std::int64_t>(&value);
        setOption(*spec, infoOf(key).flag, count != nullptr ? std::to_string(*count) : toText(value));
    }
    return work;
}

std::string commandLineOf(const Job& job) {
    const auto work = changedWork(job);
    const auto* spec = std::get_if<FinetuneSpec>(&work);
    return spec != nullptr ? finetuneCommandLine(withAbsolutePaths(*spec))
                           : maskedCommandLine(std::get<RecordRequest>(work).command);
}

JobResult runJob(const Job& job, const Destination& destination, const ProgressListener& listener) {
    const auto work = changedWork(job);
    if (const auto* spec = std::get_if<FinetuneSpec>(&work)) {
        return runFinetune(*spec, destination, listener);
    }
    const auto& request = std::get<RecordRequest>(work);
    return request.host.empty() ? recordScript(request, destination) : recordOnHost(request, destination);
}

} // namespace stepscope
