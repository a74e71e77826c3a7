#include "core/collector/cupti_session.h"

#include <algorithm>
#include <dlfcn.h>
#include <link.h>
#include <stdexcept>
#include <string_view>

namespace stepscope::collector {
namespace {

/// Never the plain kernel kind, which makes kernels run one at a time.
constexpr std::array activityKinds{cupti::Device,     cupti::ConcurrentKernel, cupti::Memcpy,
                                   cupti::PeerMemcpy, cupti::Memset,           cupti::RuntimeCall,
                                   cupti::DriverCall};
constexpr std::uint32_t maxFunctionIds = 2048;

/// The path of the first loaded library with this name, which a wheel may have given a suffix; else empty.
std::string loadedLibrary(const std::string& name) {
    std::vector<std::string> paths;
    const auto collect = [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
        return 0;
    };
    dl_iterate_phdr(collect, &paths);
    const auto found = std::ranges::find_if(paths, [&](std::string_view path) {
        path.remove_prefix(path.rfind('/') + 1);
        return path.starts_with(name + ".so") || path.starts_with(name + "-");
    });
    return found != paths.end() ? *found : "";
}

/// A second copy beside PyTorch's own would fight it for the driver.
void* openCupti() {
    const std::string loaded = loadedLibrary("libcupti");
    const std::string path = loaded.empty() ? loadedLibrary("libcudart") : loaded;
    if (path.find(".so.11") != std::string::npos) {
        throw std::runtime_error("this process uses CUDA 11, and the collector needs 12 or 13");
    }
    void* library = nullptr;
    if (!loaded.empty()) {
        library = dlopen(loaded.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    } else if (const std::size_t suffix = path.rfind(".so."); suffix != std::string::npos) {
        library = dlopen(("libcupti" + path.substr(suffix, path.find('.', suffix + 4) - suffix)).c_str(),
                         RTLD_LAZY);
    }
    if (library == nullptr) {
        throw std::runtime_error("the process has no CUPTI library, and none was found for its CUDA version");
    }
    return library;
}

cupti::Functions loadFunctions() {
    void* library = openCupti();
    const auto find = [library]<typename Function>(Function*& function, const char* name,
                                                   bool required = true) {
        function = reinterpret_cast<Function*>(dlsym(library, name));
        if (function == nullptr && required) {
            throw std::runtime_error(std::string("this CUPTI lacks ") + name);
        }
    };
    cupti::Functions api{};
    find(api.getVersion, "cuptiGetVersion");
    find(api.getTimestamp, "cuptiGetTimestamp");
    find(api.getCallbackName, "cuptiGetCallbackName");
    find(api.subscribe, "cuptiSubscribe");
    find(api.unsubscribe, "cuptiUnsubscribe");
    find(api.enableDomain, "cuptiEnableDomain");
    find(api.setThreadIdType, "cuptiSetThreadIdType");
    find(api.registerCallbacks, "cuptiActivityRegisterCallbacks");
    find(api.enable, "cuptiActivityEnable");
    find(api.disable, "cuptiActivityDisable");
    find(api.flushAll, "cuptiActivityFlushAll");
    find(api.getNextRecord, "cuptiActivityGetNextRecord");
    find(api.getDroppedRecords, "cuptiActivityGetNumDroppedRecords");
    find(api.enableRuntimeCall, "cuptiActivityEnableRuntimeApi", false);
    find(api.enableDriverCall, "cuptiActivityEnableDriverApi", false);
    return api;
}

void require(cupti::Result result, const std::string& action) {
    switch (result) {
    case cupti::Success: return;
    case cupti::AnotherSubscriber:
        throw std::runtime_error("another tool holds CUPTI, such as Nsight, cuda-gdb or PyTorch's profiler");
    case cupti::NotInitialised: throw std::runtime_error("CUPTI does not work with this driver or GPU");
    case cupti::NoPrivileges: throw std::runtime_error("this machine lets only root use CUPTI");
    default:
        throw std::runtime_error("CUPTI could not " + action + " (error " + std::to_string(result) + ")");
    }
}

/// "cudaMemcpyAsync" for "cudaMemcpyAsync_ptsz_v7000", if it launches work, waits or allocates; else empty.
std::string keptName(std::string_view name) {
    name.remove_prefix(name.starts_with("__") ? 2 : 0);
    name = name.substr(0, name.find('_'));
    const auto begins = [&](std::string_view prefix) { return name.starts_with(prefix); };
    const auto equals = [&](std::string_view other) { return name == other; };
    const bool kept =
        std::ranges::any_of(std::array{"cudaLaunch", "cuLaunch", "cudaMemcpy", "cudaMemset"}, begins) ||
        std::ranges::any_of(std::array{"cudaGraphLaunch", "cuGraphLaunch", "cudaDeviceSynchronize",
                                       "cudaStreamSynchronize", "cudaEventSynchronize", "cudaMalloc",
                                       "cudaFree", "cudaHostAlloc", "cudaFreeHost"},
                            equals);
    return std::string(kept ? name : "");
}

} // namespace

CuptiSession::CuptiSession(cupti::Callback* onStateChange, const std::atomic<bool>& abandoned)
    : api_(loadFunctions()), abandoned_(abandoned) {
    require(api_.getVersion(&version_), "give its version");
    // CUDA 12 counts from 18, and CUDA 13 from 130000. The records of any other are unknown.
    if (version_ < 18 || (version_ >= 100 && version_ / 10'000 != 13)) {
        throw std::runtime_error("CUPTI's interface version " + std::to_string(version_) +
                                 " is not one of CUDA 12 or 13");
    }
    require(api_.subscribe(&subscriber_, onStateChange, nullptr), "be subscribed to");
    api_.enableDomain(1, subscriber_, cupti::StateDomain); // Unknown before 12.2, and not essential.
}

void CuptiSession::enable(cupti::BufferRequest* request, cupti::BufferReturn* giveBack) {
    require(api_.setThreadIdType(cupti::systemThreadIds), "use system thread ids");
    require(api_.registerCallbacks(request, giveBack), "take buffers");
    for (const cupti::Kind kind : activityKinds) {
        require(api_.enable(kind), "enable activity kind " + std::to_string(kind));
    }
    // Only now: enabling a kind erases its filter.
    keptCalls_ = {filterCalls(cupti::RuntimeDomain, api_.enableRuntimeCall),
                  filterCalls(cupti::DriverDomain, api_.enableDriverCall)};
}

/// By name, so that the launch functions of later versions are kept too.
std::vector<std::string> CuptiSession::filterCalls(cupti::Domain domain,
                                                   cupti::CallSwitch* enableCall) const {
    std::vector<std::string> names(maxFunctionIds);
    for (std::uint32_t id = 1; id < maxFunctionIds; ++id) {
        const char* name = nullptr;
        if (api_.getCallbackName(domain, id, &name) != cupti::Success || name == nullptr) {
            continue;
        }
        names[id] = keptName(name);
        if (names[id].empty() && enableCall != nullptr) {
            enableCall(id, 0);
        }
    }
    return names;
}

void CuptiSession::disable() const {
    for (const cupti::Kind kind : activityKinds) {
        if (!abandoned_) {
            api_.disable(kind);
        }
    }
}

void CuptiSession::unsubscribe() const {
    if (!abandoned_) {
        api_.unsubscribe(subscriber_);
    }
}

void CuptiSession::flush(bool forced) const {
    if (!abandoned_) {
        api_.flushAll(forced ? cupti::forcedFlush : 0);
    }
}

std::size_t CuptiSession::droppedRecords() const {
    std::size_t dropped = 0;
    return !abandoned_ && api_.getDroppedRecords(nullptr, 0, &dropped) == cupti::Success ? dropped : 0;
}

std::optional<std::int64_t> CuptiSession::timestamp() const {
    std::uint64_t time = 0;
    return !abandoned_ && api_.getTimestamp(&time) == cupti::Success ? std::optional<std::int64_t>(time)
                                                                     : std::nullopt;
}

} // namespace stepscope::collector
