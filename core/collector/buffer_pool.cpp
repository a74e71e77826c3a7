#include "core/collector/buffer_pool.h"

#include "core/collector/cupti_abi.h"
#include "core/journal/journal_writer.h"

#include <sys/mman.h>
#include <utility>

namespace stepscope::collector {
namespace {

constexpr int preparedBuffers = 8;
constexpr std::size_t maxQueuedBytes = 40 << 20;

/// Pages take memory only once CUPTI writes to them, so a thread with few launches costs little.
std::uint8_t* mapBuffer() {
    void* pages =
        mmap(nullptr, BufferPool::bufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        throw std::bad_alloc();
    }
    return static_cast<std::uint8_t*>(pages);
}

} // namespace

BufferPool::BufferPool() {
    for (int count = 0; count < preparedBuffers; ++count) {
        free_.push_back(mapBuffer());
    }
}

std::uint8_t* BufferPool::scratch() noexcept {
    alignas(cupti::bufferAlignment) static std::array<std::uint8_t, bufferBytes> buffer;
    return buffer.data();
}

std::uint8_t* BufferPool::lend() noexcept {
    const Nanos now = monotonicNow();
    const std::lock_guard lock(mutex_);
    try {
        if (free_.empty()) {
            free_.push_back(mapBuffer());
        }
        std::uint8_t* buffer = free_.back();
        *buffer = 0;
        lent_[buffer] = now;
        free_.pop_back();
        return buffer;
    } catch (const std::bad_alloc&) {
        lose(now);
        return scratch();
    }
}

void BufferPool::takeBack(std::uint8_t* buffer, std::size_t bytes) noexcept {
    const Nanos now = monotonicNow();
    const std::lock_guard lock(mutex_);
    const auto loan = lent_.extract(buffer);
    if (!loan) {
        return;
    }
    try {
        if (closed_ || queuedBytes_ + bytes > maxQueuedBytes) {
            free_.push_back(buffer);
            lose(loan.mapped());
        } else {
            queue_.push_back({buffer, bytes, loan.mapped(), now});
            queuedBytes_ += bytes;
        }
    } catch (const std::bad_alloc&) {
        lose(loan.mapped());
    }
    changed_.notify_all();
}

std::optional<BufferPool::Filled> BufferPool::next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || !queue_.empty(); });
    return queue_.empty() ? std::nullopt : std::optional(queue_.front());
}

void BufferPool::recycle(const Filled& buffer, bool wasReadable) {
    const std::lock_guard lock(mutex_);
    queue_.pop_front();
    queuedBytes_ -= buffer.bytes;
    if (!wasReadable) {
        lose(buffer.lent);
    }
    changed_.notify_all();
    free_.push_back(buffer.data);
}

void BufferPool::drain(Nanos timeout, bool lentToo) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::nanoseconds(timeout),
                      [&] { return queue_.empty() && (!lentToo || lent_.empty()); });
}

void BufferPool::close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    for (const auto& [buffer, lent] : lent_) {
        // CUPTI may keep a buffer that it never wrote to. A record starts with its kind, which is not zero.
        if (*buffer != 0) {
            lose(lent);
        }
    }
    changed_.notify_all();
}

BufferPool::Loss BufferPool::takeLoss() {
    const std::lock_guard lock(mutex_);
    return std::exchange(loss_, {});
}

void BufferPool::lose(Nanos lent) {
    loss_ = {loss_.buffers == 0 ? lent : std::min(loss_.from, lent), loss_.buffers + 1};
}

} // namespace stepscope::collector
