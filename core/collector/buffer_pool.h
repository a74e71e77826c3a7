#pragma once

#include "core/base/time.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace stepscope::collector {

/// The buffers that CUPTI fills, as they pass to our writer and back. Training threads call into
/// the pool, so no method waits for the writer or calls CUPTI.
class BufferPool {
public:
    static constexpr std::size_t bufferBytes = 1 << 20;

    struct Filled {
        std::uint8_t* data = nullptr;
        std::size_t bytes = 0;
        Nanos lent = 0;
        Nanos returned = 0;
    };

    struct Loss {
        Nanos from = 0; ///< When the earliest of the buffers was lent.
        std::int64_t buffers = 0;
    };

    BufferPool();

    /// The fallback when no buffer can be allocated. Its records are never read.
    static std::uint8_t* scratch() noexcept;
    /// Never null, which would crash CUPTI before 12.9.
    std::uint8_t* lend() noexcept;
    /// Queues the buffer, or discards and counts it while the writer is too far behind.
    void takeBack(std::uint8_t* buffer, std::size_t bytes) noexcept;

    /// For the writer, which gives each to recycle(). Waits, and is empty once closed and drained.
    std::optional<Filled> next();
    void recycle(const Filled& buffer, bool wasReadable);

    /// Waits until the writer has caught up and, if asked, until CUPTI has returned every buffer.
    void drain(Nanos timeout, bool lentToo);
    /// What CUPTI still holds counts as lost.
    void close();
    Loss takeLoss();

private:
    void lose(Nanos lent);

    std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<std::uint8_t*> free_;
    std::map<std::uint8_t*, Nanos> lent_;
    std::deque<Filled> queue_; ///< The first stays here while the writer works on it.
    std::size_t queuedBytes_ = 0;
    Loss loss_;
    bool closed_ = false;
};

} // namespace stepscope::collector
