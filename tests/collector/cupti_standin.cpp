// A stand-in for libcupti, compiled with NVIDIA's headers: those of CUDA 13, or of CUDA 12 without the later
// functions. It aborts on each use that would crash, hang or mislead with the real one. $CUPTI_STANDIN may
// be:
//   taken, no_driver   subscribing fails      future    an unknown major version
//   grown              longer kernel records  stalled   reading a buffer waits for standinResume
//   hang               disabling never returns
// With $CUPTI_STANDIN_REAL naming NVIDIA's library, that one walks the buffers and names the functions.
#include "tests/collector/cupti_standin.h"

#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <deque>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <string>
#include <unistd.h>

namespace {

#if CUPTI_API_VERSION >= 130000
using KernelActivity = CUpti_ActivityKernel10;
#else
using KernelActivity = CUpti_ActivityKernel9;
#endif

/// Each application thread has its own, as from CUDA 13 on.
struct ThreadBuffer {
    std::mutex mutex; ///< Held across callbacks, so that a client's lock around a CUPTI call is found.
    std::uint8_t* data = nullptr;
    std::size_t size = 0;
    std::size_t used = 0;
    std::int64_t latestEnd = 0;
};

struct Library {
    std::string scenario = std::getenv("CUPTI_STANDIN") != nullptr ? std::getenv("CUPTI_STANDIN") : "";
    void* real = std::getenv("CUPTI_STANDIN_REAL") != nullptr
                     ? dlopen(std::getenv("CUPTI_STANDIN_REAL"), RTLD_LAZY)
                     : nullptr;
    std::size_t kernelSize = sizeof(KernelActivity) + (scenario == "grown" ? 24 : 0);
    std::atomic<bool> stalled = scenario == "stalled";
    std::atomic<pid_t> driverProcess = 0;
    std::atomic<bool> refused = false, subscribed = false, systemThreadIds = false, forced = false,
                      takenOver = false;
    std::atomic<CUpti_CallbackFunc> stateCallback = nullptr;
    std::atomic<CUpti_BuffersCallbackRequestFunc> request = nullptr;
    std::atomic<CUpti_BuffersCallbackCompleteFunc> complete = nullptr;
    std::array<std::atomic<bool>, CUPTI_ACTIVITY_KIND_COUNT> enabled{};
    std::array<std::array<std::atomic<bool>, 2048>, 2> filtered{};
    std::atomic<std::int64_t> clockShift = 0;
    std::atomic<std::size_t> dropped = 0;
    std::mutex threadsMutex;
    std::deque<ThreadBuffer> threads;
};

Library& cupti = *new Library();

void demand(bool condition, const char* mistake) {
    if (!condition) {
        std::fprintf(stderr, "CUPTI misused: %s\n", mistake);
        std::abort();
    }
}

CUptiResult entered() {
    demand(cupti.driverProcess != 0, "called without a driver");
    demand(cupti.driverProcess == getpid(), "called in a forked child");
    demand(!cupti.refused, "called after subscribing failed, or after a fatal error");
    return CUPTI_SUCCESS;
}

template <typename Function>
Function* realFunction(const char* name) {
    demand(cupti.real != nullptr || std::getenv("CUPTI_STANDIN_REAL") == nullptr,
           "the real library does not load");
    return cupti.real != nullptr ? reinterpret_cast<Function*>(dlsym(cupti.real, name)) : nullptr;
}

std::size_t sizeOf(CUpti_ActivityKind kind) {
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return cupti.kernelSize;
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER: return sizeof(CUpti_ActivityAPI);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET: return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_DEVICE: return sizeof(CUpti_ActivityDevice5);
    default: return sizeof(CUpti_ActivityExternalCorrelation);
    }
}

void deliver(ThreadBuffer& buffer) {
    if (buffer.data != nullptr) {
        cupti.complete.load()(nullptr, 0, buffer.data, buffer.size, buffer.used);
    }
    buffer.data = nullptr;
    buffer.size = buffer.used = 0;
    buffer.latestEnd = 0;
}

/// A forced flush hands over the kernels that are still running, without their end.
void cutUnfinished(ThreadBuffer& buffer, std::int64_t now) {
    for (std::size_t at = 0; at < buffer.used;) {
        auto* kernel = reinterpret_cast<KernelActivity*>(buffer.data + at);
        if (kernel->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
            static_cast<std::int64_t>(kernel->end) > now) {
            kernel->end = 0;
        }
        at += sizeOf(kernel->kind);
    }
}

template <typename Record, typename Fill>
void emit(CUpti_ActivityKind kind, std::int64_t end, const Fill& fill, bool evenIfDisabled = false) {
    if (cupti.takenOver || cupti.refused || !(evenIfDisabled || cupti.enabled[kind])) {
        return;
    }
    demand(!cupti.forced, "a forced flush in mid-run");
    thread_local ThreadBuffer& buffer = []() -> ThreadBuffer& {
        const std::lock_guard lock(cupti.threadsMutex);
        return cupti.threads.emplace_back();
    }();
    const std::lock_guard lock(buffer.mutex);
    const std::size_t size = sizeOf(kind);
    if (buffer.used + size > buffer.size) {
        deliver(buffer);
        std::size_t mostRecords = 1;
        cupti.request.load()(&buffer.data, &buffer.size, &mostRecords);
        demand(buffer.data != nullptr && reinterpret_cast<std::uintptr_t>(buffer.data) % 8 == 0,
               "a null or unaligned buffer");
        demand(mostRecords == 0, "a limit on a buffer's records");
    }
    auto* record = static_cast<Record*>(std::memset(buffer.data + buffer.used, 0, size));
    record->kind = kind;
    fill(*record);
    buffer.used += size;
    buffer.latestEnd = std::max(buffer.latestEnd, end);
}

template <typename Record, typename Fill>
void emitWork(CUpti_ActivityKind kind, std::int64_t start, std::int64_t end, unsigned device, unsigned stream,
              unsigned id, const Fill& fill) {
    emit<Record>(kind, end, [&](Record& work) {
        work.start = start;
        work.end = end;
        work.deviceId = device;
        work.contextId = 1;
        work.streamId = stream;
        work.correlationId = id;
        fill(work);
    });
}

/// CUPTI's device 1 is the player's cuda:0.
void emitDevices() {
    using Uuid = std::array<std::uint8_t, 16>;
    const Uuid busy{0xaa, 0xaa, 0xaa, 0xaa, 0xbb, 0xbb, 0xcc, 0xcc,
                    0xdd, 0xdd, 0xee, 0xee, 0xee, 0xee, 0xee, 0xee};
    emit<CUpti_ActivityDevice5>(CUPTI_ACTIVITY_KIND_DEVICE, 0, [&](CUpti_ActivityDevice5& device) {
        device.id = 1;
        device.isCudaVisible = 1;
        std::memcpy(&device.uuid, busy.data(), busy.size());
    });
}

} // namespace

void standinInitDriver() {
    cupti.driverProcess = getpid();
    if (const char* path = std::getenv("CUDA_INJECTION64_PATH")) {
        void* library = dlopen(path, RTLD_NOW);
        demand(library != nullptr, dlerror());
        demand(reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))() == 1,
               "the injection failed");
    }
}

std::int64_t standinNow() {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1'000'000'000 + now.tv_nsec + cupti.clockShift;
}

void standinCall(bool driver, unsigned function, std::int64_t start, std::int64_t end, unsigned thread,
                 unsigned id) {
    const bool unwanted = !driver && function == CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020;
    if (cupti.filtered[driver ? 1 : 0][function]) {
        return;
    }
    emit<CUpti_ActivityAPI>(driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME, 0,
                            [&](CUpti_ActivityAPI& call) {
                                demand(!unwanted || CUPTI_API_VERSION < 130000,
                                       "calls not filtered, or filtered before their kind was enabled");
                                demand(cupti.systemThreadIds, "thread ids are pthread's");
                                call.cbid = function;
                                call.start = start;
                                call.end = end;
                                call.threadId = thread;
                                call.correlationId = id;
                            });
}

void standinKernel(const char* name, std::int64_t start, std::int64_t end, unsigned device, unsigned stream,
                   unsigned id) {
    emitWork<KernelActivity>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, start, end, device, stream, id,
                             [&](KernelActivity& kernel) { kernel.name = name; });
}

void standinMemory(unsigned direction, std::int64_t start, std::int64_t end, unsigned device, unsigned stream,
                   unsigned id) {
    const auto describe = [&](auto& copy) {
        copy.copyKind = static_cast<std::uint8_t>(direction);
        copy.srcKind = direction == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE
                                                                    : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
        copy.dstKind = direction == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                                                                    : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    };
    if (direction == 0) {
        emitWork<CUpti_ActivityMemset4>(CUPTI_ACTIVITY_KIND_MEMSET, start, end, device, stream, id,
                                        [](auto& /*set*/) {});
    } else if (direction == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP) {
        emitWork<CUpti_ActivityMemcpyPtoP4>(CUPTI_ACTIVITY_KIND_MEMCPY2, start, end, device, stream, id,
                                            describe);
    } else {
        emitWork<CUpti_ActivityMemcpy6>(CUPTI_ACTIVITY_KIND_MEMCPY, start, end, device, stream, id, describe);
    }
}

void standinOtherRecord(unsigned kind) {
    emit<CUpti_Activity>(
        static_cast<CUpti_ActivityKind>(kind), 0, [](auto& /*record*/) {}, true);
}

void standinDropRecords(unsigned count) {
    cupti.dropped += count;
}

void standinShiftClock(std::int64_t change) {
    cupti.clockShift += change;
}

void standinFailFatally() {
    CUpti_StateData state{};
    state.notification = {CUPTI_ERROR_OUT_OF_MEMORY, "no device memory"};
    demand(cupti.stateCallback != nullptr, "nobody listens for fatal errors");
    cupti.stateCallback.load()(nullptr, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
    cupti.refused = true;
}

void standinResume() {
    cupti.stalled = false;
}

void standinTakeOver() {
    cupti.takenOver = true;
}

bool standinIsFree() {
    return !cupti.subscribed && !cupti.enabled[CUPTI_ACTIVITY_KIND_RUNTIME] &&
           !cupti.enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL];
}

CUptiResult cuptiGetVersion(uint32_t* version) {
    *version = cupti.scenario == "future" ? 140'000 : CUPTI_API_VERSION;
    return entered();
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
    *timestamp = standinNow();
    return entered();
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char** name) {
    if (auto* real = realFunction<decltype(cuptiGetCallbackName)>("cuptiGetCallbackName")) {
        return real(domain, cbid, name);
    }
#define NAMED(domain, function)                                                                              \
    { {CUPTI_CB_DOMAIN_##domain##_API, CUPTI_##domain##_TRACE_CBID_##function}, #function }
    static const std::map<std::pair<int, uint32_t>, const char*> names{
        NAMED(RUNTIME, cudaGetDevice_v3020),         NAMED(RUNTIME, cudaLaunchKernel_v7000),
        NAMED(RUNTIME, cudaMemcpyAsync_ptsz_v7000),  NAMED(RUNTIME, cudaGraphLaunch_v10000),
        NAMED(RUNTIME, cudaStreamSynchronize_v3020), NAMED(DRIVER, cuLaunchKernel)};
    const auto found = names.find({domain, cbid});
    *name = found != names.end() ? found->second : nullptr;
    return *name != nullptr ? entered() : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                           void* /*userdata*/) {
    entered();
    if (cupti.scenario == "taken" || cupti.scenario == "no_driver") {
        cupti.refused = true;
        return cupti.scenario == "taken" ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                                         : CUPTI_ERROR_NOT_INITIALIZED;
    }
    demand(!cupti.subscribed.exchange(true), "subscribed twice");
    *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(callback);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
    cupti.subscribed = false;
    return entered();
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain) {
    demand(enable == 1 && domain == CUPTI_CB_DOMAIN_STATE, "callbacks on every API call");
    cupti.stateCallback = reinterpret_cast<CUpti_CallbackFunc>(subscriber);
    return entered();
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
    cupti.systemThreadIds = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
    return entered();
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
    cupti.request = funcBufferRequested;
    cupti.complete = funcBufferCompleted;
    return entered();
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc /*funcTimestamp*/) {
    demand(false, "a timestamp callback");
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
    demand(false, "finalised");
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    demand(cupti.subscribed && cupti.request != nullptr, "a kind enabled before subscribing and registering");
    demand(kind != CUPTI_ACTIVITY_KIND_KERNEL && kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
           "a kind that serialises or hides kernels");
    cupti.enabled.at(kind) = true;
    if (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER) {
        for (std::atomic<bool>& filtered : cupti.filtered[kind == CUPTI_ACTIVITY_KIND_DRIVER ? 1 : 0]) {
            filtered = false;
        }
    } else if (kind == CUPTI_ACTIVITY_KIND_DEVICE) {
        emitDevices();
    }
    return entered();
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    while (cupti.scenario == "hang") {
        pause();
    }
    cupti.enabled.at(kind) = false;
    return entered();
}

#if CUPTI_API_VERSION >= 130000
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable) {
    cupti.filtered[0].at(cbid) = enable == 0;
    return entered();
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable) {
    cupti.filtered[1].at(cbid) = enable == 0;
    return entered();
}
#endif

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    entered();
    const bool forced = flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    cupti.forced = cupti.forced || forced;
    const std::lock_guard listLock(cupti.threadsMutex);
    for (ThreadBuffer& buffer : cupti.threads) {
        const std::lock_guard lock(buffer.mutex);
        const std::int64_t now = standinNow();
        if (forced) {
            cutUnfinished(buffer, now);
        }
        if (forced || buffer.latestEnd <= now) {
            deliver(buffer);
        }
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*streamId*/, size_t* dropped) {
    *dropped = cupti.dropped.exchange(0);
    return entered();
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity** record) {
    static auto* const real =
        realFunction<decltype(cuptiActivityGetNextRecord)>("cuptiActivityGetNextRecord");
    if (real != nullptr) {
        return real(buffer, validBufferSizeBytes, record);
    }
    while (cupti.stalled) {
        usleep(1000);
    }
    std::uint8_t* next =
        *record == nullptr ? buffer : reinterpret_cast<std::uint8_t*>(*record) + sizeOf((*record)->kind);
    if (next >= buffer + validBufferSizeBytes) {
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    }
    *record = reinterpret_cast<CUpti_Activity*>(next);
    return (*record)->kind == CUPTI_ACTIVITY_KIND_INVALID ? CUPTI_ERROR_INVALID_KIND : CUPTI_SUCCESS;
}
