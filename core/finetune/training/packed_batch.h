#pragma once

#include "core/finetune/models/blocks.h"

namespace stepscope::finetune {

/// A batch's tensors in one buffer, which takes one copy to reach a GPU.
struct PackedBatch {
    BatchShape shape;
    Tensor bytes;
    std::int64_t labelsPerRow = 0;
    bool masksPadding = false;

    static PackedBatch pack(const HostBatch& host, bool masksPadding, bool pinned);
    /// Views into `buffer`, which is `bytes` or a copy of it on any device.
    [[nodiscard]] Batch unpack(const Tensor& buffer) const;
};

} // namespace stepscope::finetune
