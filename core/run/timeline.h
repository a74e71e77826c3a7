#pragma once

#include "core/base/enum_names.h"
#include "core/base/time.h"

#include <optional>
#include <string>
#include <vector>

namespace stepscope {

inline constexpr std::int32_t noStep = -1;
inline constexpr std::size_t maxNames = 4'000'000;

struct Interval {
    Nanos start = 0;
    Nanos duration = 0;
    std::int64_t correlation = 0; ///< Shared by a launch call and its kernels; 0 for none.
    std::uint32_t name = 0;       ///< Index into Timeline::names.
    std::uint32_t detail = 0;     ///< Likewise: an operator's input shapes and dtypes.
    std::int32_t step = noStep;   ///< For GPU work, the step that launched it.

    [[nodiscard]] Nanos end() const { return start + duration; }
    bool operator==(const Interval&) const = default;
};

enum class TrackKind { Phases, Annotations, Operators, Launches, GpuStream };

template <>
inline constexpr std::array<EnumName, 5> enumNames<TrackKind>{{
    {"phases", "Phases"},
    {"annotations", "Annotations"},
    {"operators", "Operators"},
    {"launches", "Runtime calls"},
    {"gpu_stream", "GPU stream"},
}};

struct Track {
    TrackKind kind = TrackKind::Operators;
    int rank = 0;
    std::optional<int> device;       ///< GPU streams only.
    std::string lane;                ///< The thread or the stream.
    std::vector<Interval> intervals; ///< By start; an enclosing interval comes before its children.

    bool operator==(const Track&) const = default;
};

/// A run's bulk intervals. No metric needs them, so they load apart from the Run.
struct Timeline {
    std::vector<std::string> names{""};
    std::vector<Track> tracks;

    bool operator==(const Timeline&) const = default;
};

/// The share of each equal bin of time that intervals cover, from 0 to `full`.
struct Coverage {
    static constexpr int full = 255;

    Nanos start = 0;
    Nanos binWidth = 1;
    std::vector<std::uint8_t> bins;

    bool operator==(const Coverage&) const = default;
};

} // namespace stepscope
