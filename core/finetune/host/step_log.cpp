#include "core/finetune/host/step_log.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace stepscope::finetune {
namespace {

void appendItem(std::string& list, const std::string& item) {
    list.append(list.empty() ? "" : ",").append(item);
}

std::string quotedKey(Phase phase) {
    return '"' + std::string(keyOf(phase)) + '"';
}

} // namespace

StepLog::StepLog(JournalWriter& journal, MarkDevice markDevice)
    : journal_(journal), markDevice_(std::move(markDevice)), step_{.start = monotonicNow()} {
    enter(Phase::Other);
}

void StepLog::enter(Phase phase) {
    step_.boundaries.push_back(
        {phase, monotonicNow(), markDevice_ ? markDevice_(DeviceQueue::Training) : nullptr});
}

void StepLog::count(const BatchShape& shape) {
    step_.batches.push_back(shape);
    ++batches_;
    maxRowLengthSum_ += shape.maxRowLength;
    targetLengthSum_ += shape.targetLength;
}

void StepLog::noteMemory(std::optional<std::int64_t> bytes) {
    step_.memoryBytes = std::max(step_.memoryBytes, bytes);
}

void StepLog::noteEvaluation(std::function<double()> readLoss) {
    step_.readEvaluationLoss = std::move(readLoss);
}

double StepLog::noteLoss(std::int64_t index, double loss) {
    if (!std::isfinite(loss)) {
        if (nonFiniteLosses_ == 0) {
            journal_.fact(FactKey::FirstNonFiniteLossStep, index);
        }
        journal_.fact(FactKey::NonFiniteLossSteps, ++nonFiniteLosses_);
    }
    return loss;
}

void StepLog::writeEvaluation(const OpenStep& step) {
    if (step.readEvaluationLoss) {
        journal_.fact(FactKey::EvalLoss, step.readEvaluationLoss());
    }
}

JournalRecord StepLog::stepRecord(Nanos end) const {
    std::string spans;
    for (auto span = step_.boundaries.begin(); span + 1 != step_.boundaries.end(); ++span) {
        if (span->phase != Phase::Other) {
            appendItem(spans, '[' + quotedKey(span->phase) + ',' + std::to_string(span->time - step_.start) +
                                  ',' + std::to_string(span[1].time - span->time) + ']');
        }
    }
    std::int64_t samples = 0;
    std::int64_t tokens = 0;
    std::int64_t paddedTokens = 0;
    std::string shapes;
    for (const BatchShape& batch : step_.batches) {
        samples += batch.rows;
        tokens += batch.realTokens;
        paddedTokens += batch.rows * batch.length;
        const std::string shape = std::to_string(batch.rows) + 'x' + std::to_string(batch.length);
        if ((',' + shapes + ',').find(',' + shape + ',') == std::string::npos) {
            appendItem(shapes, shape);
        }
    }
    JournalRecord record("step");
    record.add("index", step_.index)
        .add("start", step_.start)
        .add("end", end)
        .addJson("spans", '[' + spans + ']');
    record.add("samples", samples).add("tokens", tokens).add("padded_tokens", paddedTokens);
    record.add("micro_batches", std::ssize(step_.batches))
        .add("shape", shapes)
        .add("memory_bytes", step_.memoryBytes);
    return record;
}

void StepLog::endStep(std::function<double()> readLoss, bool profiled) {
    if (markDevice_) {
        step_.anchor.time = monotonicNow();
        step_.anchor.mark = markDevice_(DeviceQueue::Idle);
    }
    enter(Phase::Other);
    const Nanos end = step_.boundaries.back().time;
    JournalRecord record = stepRecord(end);
    if (profiled) {
        record.add("profiled", true);
    }
    if (!markDevice_) {
        record.add("loss", noteLoss(step_.index, readLoss()));
        writeEvaluation(step_);
    }
    journal_.write(record);

    OpenStep ended = std::exchange(step_, {.index = step_.index + 1, .start = end});
    step_.boundaries.push_back(ended.boundaries.back());
    if (markDevice_) {
        ended.readLoss = std::move(readLoss);
        onDevice_.push_back(std::move(ended));
        collect();
    }
    // At powers of two, so that a run which is cut short has the lengths too.
    if (std::has_single_bit(static_cast<std::uint64_t>(step_.index))) {
        writeLengths();
    }
}

void StepLog::advanceAnchor(Anchor next) {
    // The GPU reaches a mark some time after the host noted it, so `next.time` is a lower bound. The previous
    // anchor plus the GPU's elapsed time, less an allowance for clock drift, is another. Keep the tighter.
    constexpr Nanos clockDriftDivisor = 10'000;
    if (anchor_.mark) {
        const Nanos elapsed = next.mark->since(*anchor_.mark);
        next.time = std::max(next.time, anchor_.time + elapsed - elapsed / clockDriftDivisor);
    }
    anchor_ = std::move(next);
}

void StepLog::collect() {
    while (!onDevice_.empty() && onDevice_.front().boundaries.back().mark->reached() &&
           onDevice_.front().anchor.mark->reached()) {
        OpenStep& step = onDevice_.front();
        advanceAnchor(std::move(step.anchor));
        const Nanos end = anchor_.time + step.boundaries.back().mark->since(*anchor_.mark);
        PhaseTimes times;
        for (auto span = step.boundaries.begin(); span + 1 != step.boundaries.end(); ++span) {
            times[span->phase] += span[1].mark->since(*span->mark);
        }
        std::string members;
        for (const Phase phase : allOf<Phase>()) {
            if (times[phase] > 0) {
                appendItem(members, quotedKey(phase) + ':' + std::to_string(times[phase]));
            }
        }
        journal_.write(JournalRecord("step_update")
                           .add("index", step.index)
                           .add("device_end", end)
                           .addJson("device_ns", '{' + members + '}')
                           .add("loss", noteLoss(step.index, step.readLoss())));
        writeEvaluation(step);
        onDevice_.pop_front();
    }
}

void StepLog::writeLengths() {
    const auto mean = [this](std::int64_t sum) {
        return static_cast<double>(sum) / static_cast<double>(batches_);
    };
    journal_.fact(FactKey::LongestSequenceMean, mean(maxRowLengthSum_));
    if (targetLengthSum_ > 0) {
        journal_.fact(FactKey::DecoderLength, mean(targetLengthSum_));
    }
}

} // namespace stepscope::finetune
