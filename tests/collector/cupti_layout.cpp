// Holds the collector's own declarations to NVIDIA's headers. It is compiled with those of CUDA 12 and 13.
#include "core/collector/cupti_abi.h"

#include <cupti_activity.h>
#include <cupti_version.h>

namespace stepscope::cupti {

#define SAME_FIELD(Ours, ours, Theirs, theirs)                                                               \
    static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) &&                                        \
                  sizeof(Ours::ours) == sizeof(Theirs::theirs))
#define SAME_VALUE(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs))
#define SAME_WORK(Ours, Theirs)                                                                              \
    SAME_FIELD(Ours, kind, Theirs, kind);                                                                    \
    SAME_FIELD(Ours, start, Theirs, start);                                                                  \
    SAME_FIELD(Ours, end, Theirs, end);                                                                      \
    SAME_FIELD(Ours, device, Theirs, deviceId);                                                              \
    SAME_FIELD(Ours, stream, Theirs, streamId)
#define SAME_KERNEL(Theirs)                                                                                  \
    SAME_WORK(KernelRecord, Theirs);                                                                         \
    SAME_FIELD(KernelRecord, correlation, Theirs, correlationId);                                            \
    SAME_FIELD(KernelRecord, name, Theirs, name)
#define SAME_COPY(Theirs, id)                                                                                \
    SAME_WORK(MemoryRecord, Theirs);                                                                         \
    SAME_FIELD(MemoryRecord, id, Theirs, correlationId);                                                     \
    SAME_FIELD(MemoryRecord, direction, Theirs, copyKind);                                                   \
    SAME_FIELD(MemoryRecord, source, Theirs, srcKind);                                                       \
    SAME_FIELD(MemoryRecord, destination, Theirs, dstKind)

SAME_KERNEL(CUpti_ActivityKernel9);
#if CUPTI_API_VERSION >= 130000
SAME_KERNEL(CUpti_ActivityKernel10);
#endif
SAME_COPY(CUpti_ActivityMemcpy5, correlation);
SAME_COPY(CUpti_ActivityMemcpy6, correlation);
SAME_COPY(CUpti_ActivityMemcpyPtoP4, peerCorrelation);
SAME_WORK(MemoryRecord, CUpti_ActivityMemset4);
SAME_FIELD(MemoryRecord, correlation, CUpti_ActivityMemset4, correlationId);

SAME_FIELD(CallRecord, function, CUpti_ActivityAPI, cbid);
SAME_FIELD(CallRecord, start, CUpti_ActivityAPI, start);
SAME_FIELD(CallRecord, end, CUpti_ActivityAPI, end);
SAME_FIELD(CallRecord, thread, CUpti_ActivityAPI, threadId);
SAME_FIELD(CallRecord, correlation, CUpti_ActivityAPI, correlationId);

SAME_FIELD(DeviceRecord, id, CUpti_ActivityDevice5, id);
SAME_FIELD(DeviceRecord, uuid, CUpti_ActivityDevice5, uuid);
SAME_FIELD(DeviceRecord, isCudaVisible, CUpti_ActivityDevice5, isCudaVisible);
SAME_FIELD(DeviceRecord, isMigEnabled, CUpti_ActivityDevice5, isMigEnabled);
SAME_FIELD(DeviceRecord, migUuid, CUpti_ActivityDevice5, migUuid);
static_assert(sizeof(DeviceRecord) <= sizeof(CUpti_ActivityDevice4));

SAME_FIELD(StateData, result, decltype(CUpti_StateData::notification), result);
SAME_FIELD(StateData, message, decltype(CUpti_StateData::notification), message);

SAME_VALUE(Success, CUPTI_SUCCESS);
SAME_VALUE(EndOfBuffer, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME_VALUE(NotInitialised, CUPTI_ERROR_NOT_INITIALIZED);
SAME_VALUE(NoPrivileges, CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
SAME_VALUE(AnotherSubscriber, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME_VALUE(DriverDomain, CUPTI_CB_DOMAIN_DRIVER_API);
SAME_VALUE(RuntimeDomain, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME_VALUE(StateDomain, CUPTI_CB_DOMAIN_STATE);
SAME_VALUE(Memcpy, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME_VALUE(Memset, CUPTI_ACTIVITY_KIND_MEMSET);
SAME_VALUE(DriverCall, CUPTI_ACTIVITY_KIND_DRIVER);
SAME_VALUE(RuntimeCall, CUPTI_ACTIVITY_KIND_RUNTIME);
SAME_VALUE(Device, CUPTI_ACTIVITY_KIND_DEVICE);
SAME_VALUE(ConcurrentKernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME_VALUE(PeerMemcpy, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME_VALUE(fatalErrorCallback, CUPTI_CBID_STATE_FATAL_ERROR);
SAME_VALUE(forcedFlush, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME_VALUE(systemThreadIds, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
SAME_VALUE(bufferAlignment, ACTIVITY_RECORD_ALIGNMENT);

} // namespace stepscope::cupti
