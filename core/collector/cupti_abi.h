#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The part of CUPTI's interface that is the same from 12.1 to 13.2. Declaring it here lets one build serve
// them all, with no CUDA toolkit. tests/collector/cupti_layout.cpp holds it to NVIDIA's headers.
namespace stepscope::cupti {

enum Result : int {
    Success = 0,
    EndOfBuffer = 12,
    NotInitialised = 15,
    NoPrivileges = 35,
    AnotherSubscriber = 39
};
enum Domain : int { DriverDomain = 1, RuntimeDomain = 2, StateDomain = 6 };
enum Kind : std::uint32_t {
    Memcpy = 1,
    Memset = 2,
    DriverCall = 4,
    RuntimeCall = 5,
    Device = 8,
    ConcurrentKernel = 10,
    PeerMemcpy = 22
};

inline constexpr std::uint32_t fatalErrorCallback = 1;
inline constexpr std::uint32_t forcedFlush = 1;
inline constexpr int systemThreadIds = 1;
inline constexpr std::size_t bufferAlignment = 8;

// Records grow at their ends, so each of these is only a record's beginning: never step by its size.
struct KernelRecord {
    Kind kind;
    std::array<std::byte, 12> skipped;
    std::uint64_t start, end, completed;
    std::uint32_t device, context, stream;
    std::array<std::byte, 40> launchShape;
    std::uint32_t correlation;
    std::int64_t grid;
    const char* name;
};

/// Copies and sets. A set has its value in place of the three kinds.
struct MemoryRecord {
    Kind kind;
    std::uint8_t direction, source, destination, flags;
    std::uint64_t bytes, start, end;
    std::uint32_t device, context, stream, correlation;
    std::array<std::byte, 12> skipped;
    std::uint32_t peerCorrelation; ///< A peer copy's is here instead.
};

struct CallRecord {
    Kind kind;
    std::uint32_t function;
    std::uint64_t start, end;
    std::uint32_t process, thread, correlation;
};

struct DeviceRecord {
    Kind kind;
    std::array<std::byte, 108> properties;
    std::uint32_t id, eccEnabled;
    std::array<std::uint8_t, 16> uuid;
    const char* name;
    std::uint8_t isCudaVisible, isMigEnabled;
    std::array<std::byte, 14> skipped;
    std::array<std::uint8_t, 16> migUuid;
};

struct StateData {
    Result result;
    const char* message;
};

using Subscriber = struct OpaqueSubscriber*;
using Callback = void(void* user, Domain domain, std::uint32_t id, const void* data);
using BufferRequest = void(std::uint8_t** buffer, std::size_t* size, std::size_t* maxRecords);
using BufferReturn = void(void* context, std::uint32_t stream, std::uint8_t* buffer, std::size_t size,
                          std::size_t filled);
using CallSwitch = Result(std::uint32_t function, std::uint8_t enable);

struct Functions {
    Result (*getVersion)(std::uint32_t*);
    Result (*getTimestamp)(std::uint64_t*);
    Result (*getCallbackName)(Domain, std::uint32_t, const char**);
    Result (*subscribe)(Subscriber*, Callback*, void*);
    Result (*unsubscribe)(Subscriber);
    Result (*enableDomain)(std::uint32_t, Subscriber, Domain);
    Result (*setThreadIdType)(int);
    Result (*registerCallbacks)(BufferRequest*, BufferReturn*);
    Result (*enable)(Kind);
    Result (*disable)(Kind);
    Result (*flushAll)(std::uint32_t);
    Result (*getNextRecord)(std::uint8_t*, std::size_t, Kind**);
    Result (*getDroppedRecords)(void*, std::uint32_t, std::size_t*);
    CallSwitch* enableRuntimeCall; ///< Null before 12.5, like the next.
    CallSwitch* enableDriverCall;
};

} // namespace stepscope::cupti
