#include "core/collector/record_encoder.h"

#include <cstring>
#include <utility>

namespace stepscope::collector {
namespace {

using spool::Tag;

/// In the words of PyTorch's profiler, so that a copy has one name in both kinds of capture.
std::string copyName(const cupti::MemoryRecord& copy) {
    constexpr std::array directions{"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                    "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP"};
    constexpr std::array memories{"Unknown", "Pageable", "Pinned",        "Device",
                                  "Array",   "Managed",  "Device Static", "Managed Static"};
    const auto word = [](const auto& words, std::size_t index) {
        return std::string(words[index < words.size() ? index : 0]);
    };
    return "Memcpy " + word(directions, copy.direction) + " (" + word(memories, copy.source) + " -> " +
           word(memories, copy.destination) + ")";
}

void encodeDevice(const cupti::DeviceRecord& device, Entries& entries) {
    constexpr std::string_view hexDigits = "0123456789abcdef";
    std::string uuid;
    for (const std::uint8_t byte : device.isMigEnabled != 0 ? device.migUuid : device.uuid) {
        uuid += {hexDigits[byte >> 4U], hexDigits[byte & 0xFU]};
    }
    for (const std::size_t dash : {20U, 16U, 12U, 8U}) {
        uuid.insert(dash, "-");
    }
    if (device.isCudaVisible != 0) {
        entries.add(Tag::Device, device.id).withText(uuid);
    }
}

} // namespace

bool RecordEncoder::encode(std::uint8_t* buffer, std::size_t bytes, Entries& entries) {
    cupti::Kind* record = nullptr;
    cupti::Result result = cupti::EndOfBuffer;
    while (bytes > 0 && (result = session_.nextRecord(buffer, bytes, &record)) == cupti::Success) {
        encodeRecord(record, entries);
    }
    return result == cupti::EndOfBuffer;
}

void RecordEncoder::encodeRecord(const cupti::Kind* record, Entries& entries) {
    switch (*record) {
    case cupti::ConcurrentKernel: {
        const auto& kernel = *reinterpret_cast<const cupti::KernelRecord*>(record);
        const std::uint32_t name =
            nameNumber(kernel.name != nullptr ? kernel.name : "(unnamed kernel)", entries);
        return add(
            {Tag::Kernel, name, kernel.device, kernel.stream, kernel.correlation, kernel.start, kernel.end},
            entries);
    }
    case cupti::RuntimeCall:
    case cupti::DriverCall: return encodeCall(*reinterpret_cast<const cupti::CallRecord*>(record), entries);
    case cupti::Memcpy:
    case cupti::PeerMemcpy:
    case cupti::Memset: return encodeMemory(*reinterpret_cast<const cupti::MemoryRecord*>(record), entries);
    case cupti::Device: return encodeDevice(*reinterpret_cast<const cupti::DeviceRecord*>(record), entries);
    default: return;
    }
}

void RecordEncoder::encodeCall(const cupti::CallRecord& call, Entries& entries) {
    const bool isRuntime = call.kind == cupti::RuntimeCall;
    const std::vector<std::string>& kept =
        isRuntime ? session_.keptCalls().runtime : session_.keptCalls().driver;
    if (call.function < kept.size() && !kept[call.function].empty()) {
        const std::uint32_t name = nameNumber(kept[call.function].c_str(), entries);
        add({isRuntime ? Tag::RuntimeCall : Tag::DriverCall, name, 0, call.thread, call.correlation,
             call.start, call.end},
            entries);
    }
}

void RecordEncoder::encodeMemory(const cupti::MemoryRecord& record, Entries& entries) {
    const bool isSet = record.kind == cupti::Memset;
    const char* name = "Memset (Device)";
    if (!isSet) {
        std::string& known = copyNames_[record.direction << 16U | record.source << 8U | record.destination];
        if (known.empty()) {
            known = copyName(record);
        }
        name = known.c_str();
    }
    const std::uint32_t correlation =
        record.kind == cupti::PeerMemcpy ? record.peerCorrelation : record.correlation;
    add({isSet ? Tag::Set : Tag::Copy, nameNumber(name, entries), record.device, record.stream, correlation,
         record.start, record.end},
        entries);
}

void RecordEncoder::add(const Activity& activity, Entries& entries) {
    // As a signed difference, which carries the 32-bit ids past their wrap-around.
    const auto idChange = static_cast<std::int32_t>(activity.correlation -
                                                    std::exchange(lastCorrelation_, activity.correlation));
    if (activity.start == 0 || activity.end < activity.start) {
        entries.add(Tag::Untimed, idChange);
        return;
    }
    entries.add(activity.tag, activity.name, activity.device, activity.lane,
                activity.start - std::exchange(lastStart_, activity.start), activity.end - activity.start,
                idChange);
}

/// An address is only a hint: after a module is reloaded, it may hold another name.
std::uint32_t RecordEncoder::nameNumber(const char* name, Entries& entries) {
    constexpr std::uint64_t scatter = 0x9E3779B97F4A7C15;
    KnownName& hint =
        byAddress_[(reinterpret_cast<std::uintptr_t>(name) * scatter >> 40U) % byAddress_.size()];
    if (hint.text != nullptr && std::strcmp(hint.text, name) == 0) {
        return hint.number;
    }
    auto known = numbers_.find(name);
    if (known == numbers_.end()) {
        known =
            numbers_.emplace(names_.emplace_back(name), static_cast<std::uint32_t>(numbers_.size())).first;
        entries.add(Tag::Name).withText(known->first);
    }
    hint = {known->first.data(), known->second};
    return hint.number;
}

} // namespace stepscope::collector
