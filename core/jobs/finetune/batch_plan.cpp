#include "core/jobs/finetune/batch_plan.h"

#include "core/base/error.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace stepscope {
namespace {

using PlanRandom = std::mt19937_64;

/// Small ids are the common ones, as in real text. The first few are left to special tokens.
void addGeneratedRow(TokenRows& rows, std::int64_t length, std::int64_t vocabulary, std::int64_t shift,
                     PlanRandom& random) {
    const std::int64_t reserved = std::min<std::int64_t>(4, vocabulary - 1);
    const std::int64_t usable = vocabulary - reserved;
    std::uniform_real_distribution<double> uniform;
    for (std::int64_t position = 0; position < length; ++position) {
        const double draw = uniform(random);
        const auto rank = static_cast<std::int64_t>(draw * draw * draw * draw * static_cast<double>(usable));
        rows.tokens.push_back(static_cast<std::int32_t>(reserved + (rank + shift) % usable));
    }
    rows.endRow();
}

/// Sorts each stretch of batches by length and then shuffles whole batches, which keeps the same samples.
void groupByLength(std::vector<std::int64_t>& order, std::int64_t batch, std::int64_t epoch,
                   const TokenRows& inputs, PlanRandom& random) {
    constexpr std::int64_t maxBatches = 50;
    const std::int64_t stretch = std::clamp<std::int64_t>(epoch / batch, 1, maxBatches) * batch;
    for (std::int64_t start = 0; start < std::ssize(order); start += stretch) {
        const std::span part = std::span(order).subspan(start, std::min(stretch, std::ssize(order) - start));
        std::ranges::stable_sort(part, {}, [&](std::int64_t example) { return inputs.row(example).size(); });
        for (std::int64_t last = std::ssize(part) / batch - 1; last > 0; --last) {
            if (const auto other = static_cast<std::int64_t>(random() % (last + 1)); other != last) {
                std::ranges::swap_ranges(part.subspan(last * batch, batch),
                                         part.subspan(other * batch, batch));
            }
        }
    }
}

} // namespace

std::int64_t samplesNeeded(const FinetuneSpec& spec) {
    constexpr std::int64_t maxSamples = 4'000'000;
    const double batches = static_cast<double>(spec.steps * spec.gradAccum) *
                           static_cast<double>(spec.processes * spec.machines);
    const std::int64_t maxBatches = maxSamples / spec.batch;
    return spec.batch * static_cast<std::int64_t>(std::min(batches, static_cast<double>(maxBatches)));
}

Examples generateExamples(const FinetuneSpec& spec, Task task, std::int64_t vocabulary,
                          std::int64_t classes) {
    constexpr std::int64_t tokenBudget = 500'000;
    const std::int64_t count =
        std::clamp<std::int64_t>(tokenBudget / std::max(spec.sequenceLength, spec.decoderLength()), 5, 4096);
    PlanRandom random(spec.seed);
    Examples examples;
    for (std::int64_t index = 0; index < count; ++index) {
        const std::int64_t label = task == Task::Classification ? index % classes : 0;
        addGeneratedRow(examples.inputs, spec.sequenceLength, vocabulary, label * vocabulary / classes,
                        random);
        if (task == Task::Classification) {
            examples.labels.push_back(label);
        } else if (task == Task::SequenceToSequence) {
            addGeneratedRow(examples.targets, spec.decoderLength(), vocabulary, 0, random);
        }
    }
    return examples;
}

BatchOrder planBatches(const FinetuneSpec& spec, const TokenRows& inputs) {
    PlanRandom random(spec.seed);
    std::vector<std::int64_t> epoch(inputs.size());
    std::iota(epoch.begin(), epoch.end(), 0);
    std::ranges::shuffle(epoch, random);

    BatchOrder order;
    if (spec.evalEvery > 0) {
        if (inputs.size() < 2) {
            throw Error(spec.data + ": --eval-every needs at least two samples, as one is held out.");
        }
        const std::int64_t held =
            std::clamp<std::int64_t>(inputs.size() / 5, 1, spec.evalBatches * spec.batch);
        for (std::int64_t index = 0; index < held || index % spec.batch != 0; ++index) {
            order.evaluation.push_back(epoch[inputs.size() - 1 - index % held]);
        }
        epoch.resize(inputs.size() - held);
    }
    const std::int64_t needed = samplesNeeded(spec);
    while (std::ssize(order.training) < needed) {
        order.training.insert(order.training.end(), epoch.begin(), epoch.end());
        std::ranges::shuffle(epoch, random);
    }
    order.training.resize(needed);
    if (spec.padding == "bucket") {
        groupByLength(order.training, spec.batch, std::ssize(epoch), inputs, random);
    }
    return order;
}

} // namespace stepscope
