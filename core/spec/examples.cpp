#include "core/spec/examples.h"

#include "core/base/error.h"
#include "core/spec/tensor_file.h"

#include <algorithm>

namespace stepscope {
namespace {

TokenRows loadTokenRows(const TensorFile& file, const std::string& name) {
    TokenRows rows{file.integers<std::int32_t>(name), file.integers<std::int64_t>(name + "_ends")};
    const bool fits = rows.ends.empty() || (rows.ends.front() > 0 && std::ranges::is_sorted(rows.ends) &&
                                            rows.ends.back() == std::ssize(rows.tokens));
    if (!fits) {
        throw Error(file.path().string() + ": these cached tokens are damaged. Delete the file.");
    }
    return rows;
}

} // namespace

std::span<const std::int32_t> TokenRows::row(std::int64_t index) const {
    const std::int64_t end = ends.at(index);
    return {tokens.begin() + (index == 0 ? 0 : ends[index - 1]), tokens.begin() + end};
}

Examples Examples::load(const std::filesystem::path& path) {
    const TensorFile file(path);
    return {loadTokenRows(file, "inputs"), loadTokenRows(file, "targets"),
            file.integers<std::int64_t>("labels")};
}

void Examples::save(const std::filesystem::path& path) const {
    writeTensorFile(path,
                    {integersToStore("inputs_ends", inputs.ends),
                     integersToStore("targets_ends", targets.ends), integersToStore("labels", labels),
                     integersToStore("inputs", inputs.tokens), integersToStore("targets", targets.tokens)});
}

BatchOrder BatchOrder::load(const std::filesystem::path& path) {
    const TensorFile file(path);
    return {file.integers<std::int64_t>("training"), file.integers<std::int64_t>("evaluation")};
}

void BatchOrder::save(const std::filesystem::path& path) const {
    writeTensorFile(path, {integersToStore("training", training), integersToStore("evaluation", evaluation)});
}

} // namespace stepscope
