#include "core/collector/injection.h"

#include "core/collector/collector.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <pthread.h>

namespace stepscope::collector {
namespace {

// Trivial types only: static destructors would run while CUPTI and our threads are still at work.
std::atomic<bool> mayStart = true;
std::atomic<Collector*> theCollector = nullptr;

/// A forked child has our locks and file, but neither our threads nor a usable CUDA.
void becomeInert() {
    mayStart = false;
    theCollector = nullptr;
}

std::optional<std::int64_t> countFromEnvironment(const char* name) {
    const char* text = std::getenv(name);
    std::uint32_t count = 0;
    const bool valid =
        text != nullptr && std::from_chars(text, text + std::strlen(text), count).ec == std::errc();
    return valid ? std::optional<std::int64_t>(count) : std::nullopt;
}

Limits limitsFromEnvironment() {
    Limits limits;
    if (const auto seconds = countFromEnvironment("STEPSCOPE_CUPTI_SECONDS")) {
        limits.duration = *seconds * second;
    }
    if (const auto mebibytes = countFromEnvironment("STEPSCOPE_CUPTI_MIB")) {
        limits.spoolBytes = *mebibytes << 20;
    }
    if (const auto flushes = countFromEnvironment("STEPSCOPE_CUPTI_FLUSH")) {
        limits.flushes = *flushes != 0;
    }
    return limits;
}

/// No exception may pass into the driver, CUPTI or the interpreter.
template <typename Action>
int withCollector(int otherwise, const Action& action) noexcept {
    try {
        Collector* collector = theCollector;
        return collector != nullptr ? static_cast<int>(action(*collector)) : otherwise;
    } catch (...) {
        return 0;
    }
}

int endAndWait(Collector::Ending ending, const char* reason) {
    return withCollector(1, [&](Collector& collector) {
        collector.requestEnd(ending, reason != nullptr ? reason : "");
        return collector.waitForEnd();
    });
}

void onStateChange(void* /*user*/, cupti::Domain domain, std::uint32_t id, const void* data) {
    if (domain != cupti::StateDomain || id != cupti::fatalErrorCallback) {
        return;
    }
    withCollector(0, [&](Collector& collector) {
        const auto& state = *static_cast<const cupti::StateData*>(data);
        const std::string detail = state.message != nullptr ? std::string(", ") + state.message : "";
        collector.requestEnd(Collector::Ending::CuptiFailed,
                             "CUPTI failed (error " + std::to_string(state.result) + detail + ")");
        return true;
    });
}

void onBufferWanted(std::uint8_t** buffer, std::size_t* size, std::size_t* maxRecords) {
    Collector* collector = theCollector;
    *buffer = collector != nullptr ? collector->buffers().lend() : BufferPool::scratch();
    *size = BufferPool::bufferBytes;
    *maxRecords = 0;
}

void onBufferFilled(void* /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer, std::size_t /*size*/,
                    std::size_t filled) {
    if (Collector* collector = theCollector) {
        collector->buffers().takeBack(buffer, filled);
    }
}

void startCollector() {
    const char* folder = std::getenv("STEPSCOPE_JOURNAL_DIR");
    // Kineto's daemon mode takes CUPTI's buffers without asking.
    if (folder == nullptr || std::getenv("KINETO_USE_DAEMON") != nullptr || !mayStart.exchange(false)) {
        return;
    }
    pthread_atfork(nullptr, nullptr, becomeInert);
    auto* collector = new Collector(folder, limitsFromEnvironment());
    theCollector = collector;
    collector->start({onStateChange, onBufferWanted, onBufferFilled});
    // Registered after CUPTI has started, so that it runs before CUPTI's own clean-up.
    std::atexit([] { endAndWait(Collector::Ending::ProcessExit, nullptr); });
}

} // namespace
} // namespace stepscope::collector

int InitializeInjection() {
    try {
        stepscope::collector::startCollector();
    } catch (...) {
        // Training goes on. Ingest reports that the spool is missing.
    }
    return 1;
}

int stepscopeCollectorIsCapturing() {
    return stepscope::collector::withCollector(0, [](auto& collector) { return collector.isCapturing(); });
}

int stepscopeCollectorStop(const char* reason) {
    using namespace stepscope::collector;
    mayStart = false;
    return endAndWait(Collector::Ending::Stop, reason);
}
