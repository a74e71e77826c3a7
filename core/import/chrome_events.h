#pragma once

#include "core/import/progress.h"

#include <filesystem>

namespace stepscope {

/// One event or top-level value may be this long.
inline constexpr std::size_t maxJsonValueBytes = std::size_t{64} << 20U;

/// The fields that Stepscope reads, as the file has them: still escaped, and empty where absent.
struct ChromeEvent {
    std::string_view phase, category, name, process, thread, start, duration;
    // From "args".
    std::string_view device, stream, correlation, inputShapes, inputTypes, label, hloCategory, sequenceNumber;
    // Of a memory event.
    std::string_view address, bytes, deviceType, allocated, reserved;
};

struct ChromeTraceDamage {
    std::int64_t malformedEvents = 0;
    bool cutShort = false;
};

/// Streams a Chrome trace in bounded memory, and saves what it can of a broken one. The views last for the
/// call. Throws Error where the file has no list of events.
ChromeTraceDamage
streamChromeTrace(const std::filesystem::path& path, const ImportProgress& progress,
                  const std::function<void(const ChromeEvent&)>& onEvent,
                  const std::function<void(std::string_view key, std::string_view json)>& onOtherMember);

} // namespace stepscope
