#pragma once

#include <cstdint>
#include <string>

// The collector's file; docs/formats.md describes it. After the first line come entries: a tag, then its
// fields. A number is a zigzag varint, and a text is its length and bytes.
namespace stepscope::spool {

inline constexpr std::string_view firstLine = "stepscope_spool 1\n";
inline constexpr std::size_t maxTextLength = 16'384;

/// Beside the journal of the same process.
inline std::string fileName(const std::string& host, std::int64_t process) {
    return "collector-" + host + "-" + std::to_string(process) + ".spool";
}

/// Times are CLOCK_MONOTONIC, except those of activities, which are CUPTI's.
enum class Tag : std::uint8_t {
    Began = 1, ///< time
    Ended,     ///< time
    Clock,     ///< time before, CUPTI's time, time after
    Delivered, ///< time at which CUPTI handed over the activities that follow
    Lost,      ///< from, to, buffers, records
    Note,      ///< text
    Device,    ///< CUPTI's id, uuid
    Name,      ///< text; names are numbered from 0
    Untimed,   ///< change of correlation id
    // Activities: name, device, stream or thread, change of start, duration, change of correlation id
    RuntimeCall,
    DriverCall,
    Kernel,
    Copy,
    Set,
};

} // namespace stepscope::spool
