#pragma once

#include "core/finetune/host/collate.h"
#include "core/journal/journal_writer.h"
#include "core/run/phase.h"

#include <deque>
#include <functional>
#include <memory>

namespace stepscope::finetune {

/// A point in a GPU's queue of work.
class DeviceMark {
public:
    DeviceMark() = default;
    virtual ~DeviceMark() = default;
    DeviceMark(const DeviceMark&) = delete;
    DeviceMark& operator=(const DeviceMark&) = delete;

    /// Never waits.
    [[nodiscard]] virtual bool reached() const = 0;
    /// Only once both are reached.
    [[nodiscard]] virtual Nanos since(const DeviceMark& earlier) const = 0;
};

enum class DeviceQueue : std::uint8_t {
    Training,
    Idle, ///< Has no work, so its marks are reached at once. They tie the GPU's clock to the host's.
};

using MarkDevice = std::function<std::unique_ptr<DeviceMark>(DeviceQueue)>;

/// Times steps by phase and journals them. On a GPU, a step's device times, end and losses follow in
/// later records, once the GPU has got that far, so that the host never waits for it.
class StepLog {
public:
    /// `markDevice` is empty on a CPU. The first step starts now.
    StepLog(JournalWriter& journal, MarkDevice markDevice);

    /// Ends the phase before. Phase::Other only ends it.
    void enter(Phase phase);
    void count(const BatchShape& shape);
    void noteMemory(std::optional<std::int64_t> bytes);
    void noteEvaluation(std::function<double()> readLoss);
    /// Each `readLoss` is called once the device has done all that was queued before this call.
    void endStep(std::function<double()> readLoss, bool profiled);
    /// Journals what the device has finished since. endStep does so too.
    void collect();
    /// Journals the means over all batches so far.
    void writeLengths();

private:
    struct Boundary {
        Phase phase; ///< The one that begins here.
        Nanos time;
        std::shared_ptr<DeviceMark> mark; ///< A step's last is also the next one's first.
    };
    struct Anchor {
        Nanos time = 0; ///< On the host's clock, and never after the mark was reached.
        std::unique_ptr<DeviceMark> mark;
    };
    struct OpenStep {
        std::int64_t index = 0;
        Nanos start = 0;
        std::vector<Boundary> boundaries;
        std::vector<BatchShape> batches;
        std::optional<std::int64_t> memoryBytes;
        std::function<double()> readLoss;
        std::function<double()> readEvaluationLoss;
        Anchor anchor;
    };

    [[nodiscard]] JournalRecord stepRecord(Nanos end) const;
    /// A journal has no number for a loss that is not finite, so facts tell it from one that was not read.
    double noteLoss(std::int64_t index, double loss);
    void writeEvaluation(const OpenStep& step);
    void advanceAnchor(Anchor next);

    JournalWriter& journal_;
    MarkDevice markDevice_;
    OpenStep step_;
    std::deque<OpenStep> onDevice_;
    Anchor anchor_;
    std::int64_t nonFiniteLosses_ = 0;
    std::int64_t batches_ = 0;
    std::int64_t maxRowLengthSum_ = 0;
    std::int64_t targetLengthSum_ = 0;
};

} // namespace stepscope::finetune
