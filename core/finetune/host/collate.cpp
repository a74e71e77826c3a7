#include "core/finetune/host/collate.h"

#include <algorithm>

namespace stepscope::finetune {
namespace {

using Members = std::span<const std::int64_t>;

std::int64_t maxLengthOf(const TokenRows& rows, Members members) {
    std::int64_t maxLength = 0;
    for (const std::int64_t member : members) {
        maxLength = std::max(maxLength, std::ssize(rows.row(member)));
    }
    return maxLength;
}

/// Each row moves right by `shift` places, or left where that is negative.
std::vector<std::int64_t> padRows(const TokenRows& rows, Members members, std::int64_t length,
                                  std::int64_t filler, std::int64_t shift = 0) {
    std::vector<std::int64_t> matrix(members.size() * length, filler);
    auto line = matrix.begin();
    for (const std::int64_t member : members) {
        const auto tokens = rows.row(member).subspan(std::max<std::int64_t>(-shift, 0));
        const std::int64_t start = std::max<std::int64_t>(shift, 0);
        std::copy_n(tokens.begin(), std::min(std::ssize(tokens), length - start), line + start);
        line += length;
    }
    return matrix;
}

} // namespace

HostBatch collate(const Job& job, const std::vector<std::int64_t>& order, std::int64_t index) {
    const std::int64_t rows = job.spec.batch;
    const Members members = Members(order).subspan(index % (std::ssize(order) / rows) * rows, rows);
    const Examples& examples = job.examples;
    const bool fixedLength = job.spec.padding == "max";
    const std::int64_t padToken =
        std::clamp<std::int64_t>(job.architecture.padToken, 0, job.architecture.vocabulary - 1);

    HostBatch batch;
    BatchShape& shape = batch.shape;
    shape = {.rows = rows, .maxRowLength = maxLengthOf(examples.inputs, members)};
    shape.length = fixedLength ? job.spec.sequenceLength : shape.maxRowLength;
    batch.inputs = padRows(examples.inputs, members, shape.length, padToken);
    for (const std::int64_t member : members) {
        batch.lengths.push_back(std::ssize(examples.inputs.row(member)));
        shape.realTokens += batch.lengths.back();
    }
    switch (taskOf(job.architecture)) {
    case Task::Classification:
        for (const std::int64_t member : members) {
            batch.labels.push_back(examples.labels.at(member));
        }
        break;
    case Task::Causal:
        batch.labels = padRows(examples.inputs, members, shape.length, ignoredLabel, -1);
        break;
    case Task::SequenceToSequence:
        shape.targetLength = fixedLength ? job.spec.decoderLength() : maxLengthOf(examples.targets, members);
        batch.labels = padRows(examples.targets, members, shape.targetLength, ignoredLabel);
        batch.decoderInputs = padRows(examples.targets, members, shape.targetLength, padToken, 1);
        for (std::int64_t row = 0; row < rows; ++row) {
            batch.decoderInputs[row * shape.targetLength] = job.architecture.decoderStartToken;
        }
        break;
    }
    return batch;
}

} // namespace stepscope::finetune
