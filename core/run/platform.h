#pragma once

#include "core/base/enum_names.h"

// What a run trains on, in and with.
namespace stepscope {

/// PyTorch calls AMD's GPUs cuda too.
enum class DeviceKind { Unknown, Cpu, Cuda, Xla, Other };

template <>
inline constexpr auto
    enumNames<DeviceKind> = std::to_array<EnumName>({{""}, {"cpu"}, {"cuda"}, {"xla"}, {"other"}});

enum class Precision { Fp64, Fp32, Tf32, Fp16, Bf16, Fp8 };

template <>
inline constexpr auto enumNames<Precision> =
    std::to_array<EnumName>({{"fp64"}, {"fp32"}, {"tf32"}, {"fp16"}, {"bf16"}, {"fp8"}});

constexpr bool isHalf(Precision precision) {
    return precision == Precision::Fp16 || precision == Precision::Bf16;
}

/// BuiltIn is `stepscope finetune`, on any engine.
enum class Framework { Loop, Trainer, Lightning, Accelerate, BuiltIn };

template <>
inline constexpr auto enumNames<Framework> =
    std::to_array<EnumName>({{"loop"}, {"trainer"}, {"lightning"}, {"accelerate"}, {"libtorch"}});

} // namespace stepscope
