#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace stepscope::finetune {

/// Hands out make(0), make(1) and so on. With workers, each keeps `depth` items ready in the background.
template <typename Item>
class Prefetcher {
public:
    Prefetcher(std::function<Item(std::int64_t)> make, std::int64_t workers, std::int64_t depth)
        : make_(std::move(make)) {
        for (std::int64_t item = 0; item < workers * depth; ++item) {
            order();
        }
        for (std::int64_t worker = 0; worker < workers; ++worker) {
            workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
        }
    }

    /// Rethrows what `make` threw for this item.
    Item next() {
        if (workers_.empty()) {
            return make_(ordered_++);
        }
        Item item = results_.front().get();
        results_.pop_front();
        order();
        return item;
    }

    [[nodiscard]] std::int64_t workers() const { return std::ssize(workers_); }

private:
    void order() {
        std::packaged_task<Item()> task([this, index = ordered_++] { return make_(index); });
        results_.push_back(task.get_future());
        const std::lock_guard lock(mutex_);
        tasks_.push_back(std::move(task));
        taskAdded_.notify_one();
    }

    void work(const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        while (taskAdded_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
            std::packaged_task<Item()> task = std::move(tasks_.front());
            tasks_.pop_front();
            lock.unlock();
            task();
            lock.lock();
        }
    }

    std::function<Item(std::int64_t)> make_;
    std::int64_t ordered_ = 0;
    std::deque<std::future<Item>> results_;
    std::mutex mutex_;
    std::condition_variable_any taskAdded_;
    std::deque<std::packaged_task<Item()>> tasks_;
    std::vector<std::jthread> workers_; ///< Last, so that they stop before the rest is destroyed.
};

} // namespace stepscope::finetune
