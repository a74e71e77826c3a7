#pragma once

#include "core/base/enum_names.h"
#include "core/base/time.h"

namespace stepscope {

enum class Phase {
    Data,
    Transfer,
    Forward,
    Backward,
    Optimizer,
    Eval,
    Checkpoint,
    Compile,
    Generate,
    Gc,
    Other
};

template <>
inline constexpr std::array<EnumName, 11> enumNames<Phase>{{
    {"data", "Data"},
    {"transfer", "Transfer"},
    {"forward", "Forward"},
    {"backward", "Backward"},
    {"optimizer", "Optimizer"},
    {"eval", "Evaluation"},
    {"checkpoint", "Checkpoint"},
    {"compile", "Compile"},
    {"generate", "Generation"},
    {"gc", "Garbage collection"},
    {"other", "Other"},
}};

using PhaseTimes = EnumArray<Phase, Nanos>;
using PhaseSeconds = EnumArray<Phase, double>;

/// What the host was doing while a GPU had no work.
enum class IdleCause { Data, Copy, Sync, Launch, Communication, Eval, Checkpoint, Compile, Other };

template <>
inline constexpr std::array<EnumName, 9> enumNames<IdleCause>{{
    {"data", "Waiting for data"},
    {"copy", "Copying to the device"},
    {"sync", "After a sync"},
    {"launch", "Launch overhead"},
    {"communication", "Communication"},
    {"eval", "Evaluation"},
    {"checkpoint", "Saving"},
    {"compile", "Compiling"},
    {"other", "Other host work"},
}};

using IdleSeconds = EnumArray<IdleCause, double>;

} // namespace stepscope
