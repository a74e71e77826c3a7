#include "core/finetune/training/packed_batch.h"

#include <limits>

namespace stepscope::finetune {
namespace {

/// The mask comes first, where it is aligned as fused attention wants it.
std::int64_t maskBytes(const PackedBatch& batch) {
    return batch.masksPadding
               ? batch.shape.rows * alignedKeys(batch.shape.length) * std::int64_t{sizeof(float)}
               : 0;
}

} // namespace

PackedBatch PackedBatch::pack(const HostBatch& host, bool masksPadding, bool pinned) {
    PackedBatch batch{.shape = host.shape,
                      .labelsPerRow = std::ssize(host.labels) / host.shape.rows,
                      .masksPadding = masksPadding};
    const auto tokenBytes = static_cast<std::int64_t>(
        (host.inputs.size() + host.labels.size() + host.decoderInputs.size()) * sizeof(std::int64_t));
    batch.bytes =
        at::empty({maskBytes(batch) + tokenBytes}, at::TensorOptions(at::kByte).pinned_memory(pinned));
    auto* score = static_cast<float*>(batch.bytes.data_ptr());
    for (std::size_t row = 0; masksPadding && row < host.lengths.size(); ++row) {
        score = std::fill_n(score, host.lengths[row], 0.0F);
        score = std::fill_n(score, alignedKeys(host.shape.length) - host.lengths[row],
                            -std::numeric_limits<float>::infinity());
    }
    auto* token = reinterpret_cast<std::int64_t*>(score);
    for (const auto* matrix : {&host.inputs, &host.labels, &host.decoderInputs}) {
        token = std::ranges::copy(*matrix, token).out;
    }
    return batch;
}

Batch PackedBatch::unpack(const Tensor& buffer) const {
    const std::vector<Tensor> parts =
        buffer.slice(0, maskBytes(*this))
            .view(at::kLong)
            .split_with_sizes(
                {shape.rows * shape.length, shape.rows * labelsPerRow, shape.rows * shape.targetLength});
    Batch batch{
        .shape = shape, .inputs = parts[0].view({shape.rows, -1}), .labels = parts[1].view({shape.rows, -1})};
    if (shape.targetLength > 0) {
        batch.decoderInputs = parts[2].view({shape.rows, -1});
    }
    if (masksPadding) {
        batch.padding = buffer.slice(0, 0, maskBytes(*this))
                            .view(at::kFloat)
                            .view({shape.rows, 1, 1, -1})
                            .slice(-1, 0, shape.length);
    }
    return batch;
}

} // namespace stepscope::finetune
