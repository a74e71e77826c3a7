#pragma once

#include "core/collector/cupti_abi.h"

#include <atomic>
#include <optional>
#include <string>
#include <vector>

namespace stepscope::collector {

/// By function id: the name of each call that is worth keeping, else empty.
struct KeptCalls {
    std::vector<std::string> runtime;
    std::vector<std::string> driver;
};

/// Our subscription to the CUPTI that the process already has. Failures throw std::runtime_error, with a
/// reason for the user. Use it only once the driver has called us: without one, CUPTI can crash.
class CuptiSession {
public:
    /// After a fatal error CUPTI shuts itself down, so once `abandoned` is set nothing more is called.
    CuptiSession(cupti::Callback* onStateChange, const std::atomic<bool>& abandoned);

    void enable(cupti::BufferRequest* request, cupti::BufferReturn* giveBack);
    void disable() const;
    void unsubscribe() const;

    void flush(bool forced) const;
    /// Since the last call.
    [[nodiscard]] std::size_t droppedRecords() const;
    [[nodiscard]] std::optional<std::int64_t> timestamp() const;
    /// Starts from null. Returns Success while there are records.
    cupti::Result nextRecord(std::uint8_t* buffer, std::size_t filled, cupti::Kind** record) const {
        return abandoned_ ? cupti::NotInitialised : api_.getNextRecord(buffer, filled, record);
    }

    [[nodiscard]] const KeptCalls& keptCalls() const { return keptCalls_; }
    /// A flush in mid-run could crash before 13.0 Update 1.
    [[nodiscard]] bool flushesSafely() const { return version_ >= 130'001; }

private:
    std::vector<std::string> filterCalls(cupti::Domain domain, cupti::CallSwitch* enableCall) const;

    cupti::Functions api_;
    std::uint32_t version_ = 0;
    cupti::Subscriber subscriber_ = nullptr;
    KeptCalls keptCalls_;
    const std::atomic<bool>& abandoned_;
};

} // namespace stepscope::collector
