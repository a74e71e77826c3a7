#pragma once

#include "core/base/files.h"
#include "core/spec/finetune_spec.h"

// A specification file is a JSON object with a member for each flag: {"model": "bert", "seq-len": 64}.
namespace stepscope {

/// Every option, defaults too.
std::string specToText(const FinetuneSpec& spec);

/// Missing options keep their defaults. Throws Error for bad JSON and UsageError for a bad option; both
/// start with `source`.
FinetuneSpec specFromText(std::string_view text, const std::string& source);

/// Succeeds where the file already holds this specification, so that a command can be repeated.
void saveSpec(const FinetuneSpec& spec, const std::filesystem::path& path, IfExists ifExists);

/// A relative --model or --data that exists beside the file is taken from there.
FinetuneSpec loadSpec(const std::filesystem::path& path);

} // namespace stepscope
