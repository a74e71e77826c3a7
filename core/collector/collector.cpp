#include "core/collector/collector.h"

#include "core/collector/record_encoder.h"
#include "core/journal/journal_writer.h"

#include <csignal>
#include <thread>
#include <utility>

namespace stepscope::collector {
namespace {

using spool::Tag;

constexpr std::chrono::seconds tickPeriod{1};
constexpr std::chrono::seconds hangTimeout{10};
constexpr Nanos writerTimeout = 3 * second;
constexpr Nanos lateBufferTimeout = second;

/// The script's signals must go to its own threads, and a full disk must not raise one.
template <typename Work>
void startQuietThread(const char* name, Work work) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
        std::thread thread(std::move(work));
        pthread_setname_np(thread.native_handle(), name);
        thread.detach();
    } catch (...) {
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
        throw;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

} // namespace

void Collector::start(const Callbacks& callbacks) {
    if (spool_.failed()) {
        return;
    }
    try {
        session_.emplace(callbacks.stateChanged, cuptiFailed_);
        session_->enable(callbacks.bufferWanted, callbacks.bufferFilled);
        spoolClock();
        began_ = lossesCheckedAt_ = monotonicNow();
        spool_.append(Entries().add(Tag::Began, began_));
        setRunning(true);
        startQuietThread("stepscope-spool", [this] { write(); });
        startQuietThread("stepscope-cupti", [this] { keep(); });
    } catch (const std::exception& failure) {
        spool_.note(std::string("The collector did not start: ") + failure.what() + ".");
        if (session_) {
            session_->disable();
            session_->unsubscribe();
        }
        buffers_.close();
        setRunning(false);
    }
}

bool Collector::isCapturing() {
    const std::lock_guard lock(mutex_);
    return running_ && !ending_;
}

void Collector::requestEnd(Ending ending, const std::string& reason) {
    if (ending == Ending::CuptiFailed) {
        cuptiFailed_ = true;
    }
    const std::lock_guard lock(mutex_);
    if (ending_) {
        return;
    }
    ending_ = ending;
    changed_.notify_all();
    if (running_ && !reason.empty()) {
        spool_.note("The collector stopped early: " + reason + ".");
    }
}

bool Collector::waitForEnd() {
    std::unique_lock lock(mutex_);
    if (!hung_ && !changed_.wait_for(lock, hangTimeout, [&] { return !running_; })) {
        hung_ = true;
        spool_.note("CUPTI hung while the collector was stopping. What it had delivered is kept.");
    }
    return !running_;
}

void Collector::setRunning(bool running) {
    const std::lock_guard lock(mutex_);
    running_ = running;
    changed_.notify_all();
}

void Collector::keep() {
    const auto waitForEnding = [this] {
        std::unique_lock lock(mutex_);
        changed_.wait_for(lock, tickPeriod, [&] { return ending_.has_value(); });
        return ending_;
    };
    try {
        std::optional<Ending> ending;
        while (!(ending = waitForEnding())) {
            tick();
        }
        end(*ending);
    } catch (const std::exception&) {
        // Memory has run out. The spool then lacks its end, which ingest reports.
        session_->disable();
        session_->unsubscribe();
        buffers_.close();
    }
    setRunning(false);
}

void Collector::tick() {
    spoolClock();
    if (limits_.flushes.value_or(session_->flushesSafely())) {
        session_->flush(false);
    }
    spoolLosses();
    if (spool_.failed()) {
        requestEnd(Ending::Stop, "its file cannot be written");
    } else if (spool_.size() >= limits_.spoolBytes) {
        requestEnd(Ending::Stop, "its file reached " + std::to_string(limits_.spoolBytes >> 20) +
                                     " MiB, which STEPSCOPE_CUPTI_MIB can raise");
    } else if (limits_.duration > 0 && monotonicNow() - began_ >= limits_.duration) {
        requestEnd(Ending::Stop, "its " + std::to_string(limits_.duration / second) +
                                     " s were over; `--kernels cupti-all` captures a whole run");
    }
}

void Collector::end(Ending ending) {
    const Nanos ended = monotonicNow();
    spoolClock();
    if (ending == Ending::Stop) {
        // Disabling can deadlock before 13.0 Update 1, so what is there goes to disk first.
        session_->flush(false);
        buffers_.drain(writerTimeout, false);
        session_->disable();
    }
    session_->flush(true);
    buffers_.drain(lateBufferTimeout, !cuptiFailed_);
    buffers_.close();
    buffers_.drain(writerTimeout, false);
    spoolLosses();
    if (ending == Ending::Stop) {
        session_->unsubscribe();
    }
    if (!cuptiFailed_) {
        spool_.append(Entries().add(Tag::Ended, ended));
    }
}

void Collector::write() {
    try {
        const auto encoder = std::make_unique<RecordEncoder>(*session_);
        Entries entries;
        while (const auto buffer = buffers_.next()) {
            entries.clear();
            entries.add(Tag::Delivered, buffer->returned);
            const bool wasReadable = encoder->encode(buffer->data, buffer->bytes, entries);
            spool_.append(entries);
            buffers_.recycle(*buffer, wasReadable);
        }
    } catch (const std::exception&) {
        // Memory has run out. As nothing can be read any more, it ends as if CUPTI had failed.
        requestEnd(Ending::CuptiFailed, {});
    }
}

void Collector::spoolClock() {
    const Nanos before = monotonicNow();
    if (const auto cuptiTime = session_->timestamp()) {
        spool_.append(Entries().add(Tag::Clock, before, *cuptiTime, monotonicNow()));
    }
}

void Collector::spoolLosses() {
    const std::size_t records = session_->droppedRecords();
    const BufferPool::Loss loss = buffers_.takeLoss();
    const Nanos now = monotonicNow();
    const Nanos since = std::exchange(lossesCheckedAt_, now);
    if (records > 0) {
        spool_.append(Entries().add(Tag::Lost, since, now, 0, records));
    }
    if (loss.buffers > 0) {
        spool_.append(Entries().add(Tag::Lost, loss.from, now, loss.buffers, 0));
    }
}

} // namespace stepscope::collector
