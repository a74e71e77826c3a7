#pragma once

#include "core/finetune/host/job.h"

namespace stepscope::finetune {

/// Labels with this value add nothing to the loss.
inline constexpr std::int64_t ignoredLabel = -100;

struct BatchShape {
    std::int64_t rows = 0;
    std::int64_t length = 0;
    std::int64_t maxRowLength = 0;
    std::int64_t targetLength = 0;
    std::int64_t realTokens = 0;

    [[nodiscard]] bool padded() const { return realTokens < rows * length; }
};

/// A batch as row-major matrices, padded on the right.
struct HostBatch {
    BatchShape shape;
    std::vector<std::int64_t> inputs;
    std::vector<std::int64_t> lengths;
    std::vector<std::int64_t> decoderInputs;
    std::vector<std::int64_t> labels; ///< A class a row, or the token to predict at each position.
};

/// Batch `index` of `order`, which repeats without end.
HostBatch collate(const Job& job, const std::vector<std::int64_t>& order, std::int64_t index);

} // namespace stepscope::finetune
