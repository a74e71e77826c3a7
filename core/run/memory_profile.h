#pragma once

#include "core/base/time.h"
#include "core/run/code_profile.h"

namespace stepscope {

/// What the backward pass needs for a moment counts as activations, and the update's temporaries as the
/// optimizer's.
enum class MemoryRole { Parameters, Gradients, Optimizer, Activations, Other };

template <>
inline constexpr std::array<EnumName, 5> enumNames<MemoryRole>{{
    {"parameters", "Parameters"},
    {"gradients", "Gradients"},
    {"optimizer", "Optimizer"},
    {"activations", "Activations"},
    {"other", "Other"},
}};

using BytesByRole = EnumArray<MemoryRole, double>;

/// An allocation, or with negative bytes its release.
struct MemoryEvent {
    Nanos time = 0;
    std::int64_t address = 0;
    double bytes = 0;
    int device = -1;      ///< -1 for the host.
    double allocated = 0; ///< The allocator's totals after it.
    double reserved = 0;
};

/// Tensors that outlive the steps, as the training process lists them.
struct HeldTensors {
    MemoryRole role = MemoryRole::Other;
    std::string module;
    std::string shape; ///< Of each, for parameters: "768,3072".
    double bytes = 0;
};

struct MemoryHolder {
    MemoryRole role = MemoryRole::Other;
    std::string module;
    SourceLine line;
    double bytes = 0;

    bool operator==(const MemoryHolder&) const = default;
};

struct MemoryPoint {
    Nanos time = 0; ///< From the step's start.
    Phase phase = Phase::Other;
    BytesByRole bytes;

    bool operator==(const MemoryPoint&) const = default;
};

/// The bytes at one moment, by how they follow the input.
struct MemoryDemand {
    double fixed = 0;
    double linear = 0;    ///< In the batch and in the length.
    double quadratic = 0; ///< Linear in the batch: attention's scores.

    bool operator==(const MemoryDemand&) const = default;
};

/// The tensors of one step of the first rank. docs/memory.md has the method.
struct MemoryProfile {
    std::vector<MemoryHolder> atPeak; ///< Largest first, like the next.
    std::vector<MemoryHolder> growth; ///< Bytes a step that were allocated and not freed.
    std::vector<MemoryPoint> curve;
    std::vector<MemoryDemand> demands; ///< The moments that could be the peak for some input.

    bool operator==(const MemoryProfile&) const = default;
};

} // namespace stepscope
