#pragma once

#include "core/spec/architecture.h"
#include "core/spec/examples.h"
#include "core/spec/finetune_spec.h"

namespace stepscope {

/// The samples that the whole run takes, on all ranks, or as many as a plan holds.
std::int64_t samplesNeeded(const FinetuneSpec& spec);

/// Full-length samples of made-up tokens, with enough pattern for the loss to fall.
Examples generateExamples(const FinetuneSpec& spec, Task task, std::int64_t vocabulary, std::int64_t classes);

/// Shuffles the examples anew for each epoch and cuts the stream into batches, so that every batch is full.
/// With evaluation, up to a fifth of the examples is held out.
BatchOrder planBatches(const FinetuneSpec& spec, const TokenRows& inputs);

} // namespace stepscope
