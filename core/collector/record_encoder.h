#pragma once

#include "core/collector/cupti_session.h"
#include "core/collector/spool_writer.h"

#include <deque>
#include <unordered_map>

namespace stepscope::collector {

/// Turns CUPTI's records into spool entries. It neither sorts nor joins them.
class RecordEncoder {
public:
    explicit RecordEncoder(const CuptiSession& session) : session_(session) {}

    /// Returns whether the buffer could be read to its end.
    bool encode(std::uint8_t* buffer, std::size_t bytes, Entries& entries);

private:
    struct Activity {
        spool::Tag tag;
        std::uint32_t name, device, lane, correlation;
        std::uint64_t start, end;
    };
    struct KnownName {
        const char* text = nullptr;
        std::uint32_t number = 0;
    };

    void encodeRecord(const cupti::Kind* record, Entries& entries);
    void encodeCall(const cupti::CallRecord& call, Entries& entries);
    void encodeMemory(const cupti::MemoryRecord& record, Entries& entries);
    void add(const Activity& activity, Entries& entries);
    std::uint32_t nameNumber(const char* name, Entries& entries);

    const CuptiSession& session_;
    std::deque<std::string> names_;
    std::unordered_map<std::string_view, std::uint32_t> numbers_;
    std::array<KnownName, 4096> byAddress_;
    std::unordered_map<std::uint32_t, std::string> copyNames_;
    std::uint64_t lastStart_ = 0;
    std::uint32_t lastCorrelation_ = 0;
};

} // namespace stepscope::collector
