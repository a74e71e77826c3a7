#pragma once

#include "core/collector/buffer_pool.h"
#include "core/collector/cupti_session.h"
#include "core/collector/spool_writer.h"

namespace stepscope::collector {

struct Limits {
    Nanos duration = 600 * second; ///< 0 for the whole run.
    std::int64_t spoolBytes = std::int64_t{512} << 20;
    std::optional<bool> flushes; ///< Once a second; by default, where CUPTI's version does that safely.
};

/// CUPTI's callbacks carry no pointer of ours, so their owner forwards them.
struct Callbacks {
    cupti::Callback* stateChanged;
    cupti::BufferRequest* bufferWanted;
    cupti::BufferReturn* bufferFilled;
};

/// One capture, with two threads: a writer that encodes buffers, and a keeper that makes every other CUPTI
/// call, so that a hang in CUPTI stalls neither the spool nor training. Never destroy one: CUPTI may call
/// back at any time.
class Collector {
public:
    enum class Ending { Stop, ProcessExit, CuptiFailed };

    Collector(const std::string& folder, const Limits& limits) : limits_(limits), spool_(folder) {}

    /// A failure goes into the spool.
    void start(const Callbacks& callbacks);
    [[nodiscard]] bool isCapturing();
    /// The first request counts. A reason that is not empty is shown to the user.
    void requestEnd(Ending ending, const std::string& reason);
    /// Returns false if CUPTI hangs.
    bool waitForEnd();

    BufferPool& buffers() { return buffers_; }

private:
    void keep();
    void tick();
    void end(Ending ending);
    void write();
    void spoolClock();
    void spoolLosses();
    void setRunning(bool running);

    Limits limits_;
    SpoolFile spool_;
    BufferPool buffers_;
    std::optional<CuptiSession> session_;
    Nanos began_ = 0;
    Nanos lossesCheckedAt_ = 0;

    std::mutex mutex_; ///< Never held across a CUPTI call.
    std::condition_variable changed_;
    bool running_ = false;
    bool hung_ = false;
    std::optional<Ending> ending_;
    std::atomic<bool> cuptiFailed_ = false;
};

} // namespace stepscope::collector
