#include "core/analysis/speed/roofline.h"

#include "core/analysis/speed/device_table.h"
#include "core/base/error.h"

namespace stepscope {

std::optional<double> Roofline::floorOf(const CodeCost& cost) const {
    const auto moving =
        cost.bytes && bytesPerSecond ? std::optional(*cost.bytes / *bytesPerSecond) : std::nullopt;
    if (!cost.flops) {
        return moving;
    }
    const auto rate = flops.find(std::string_view(cost.shapes).substr(0, cost.shapes.find('[')));
    return rate == flops.end() ? std::nullopt
                               : std::optional(std::max(*cost.flops / rate->second, moving.value_or(0)));
}

Roofline rooflineOf(const Run& run) {
    Roofline roofline;
    std::optional<DeviceRates> listed;
    if (run.deviceKind() == DeviceKind::Cpu) {
        roofline.bytesPerSecond = run.factNumber(FactKey::CpuBytesPerSecond);
    } else if (const Device* device = run.mainDevice()) {
        try {
            listed = findDevice(device->name);
        } catch (const Error&) {
            return {}; // judgeSpeed reports the fault in the user's table.
        }
    }
    if (listed) {
        roofline = {{listed->flops.begin(), listed->flops.end()}, listed->bytesPerSecond};
    }
    for (const Precision precision : allOf<Precision>()) {
        if (const auto measured = run.factNumber({FactKey::MatmulFlops, keyOf(precision)}); measured > 0) {
            roofline.flops.try_emplace(std::string(keyOf(precision)), *measured);
        }
    }
    // Tensors are fp32 in either case, and traces from before PyTorch 1.9 give no types.
    const auto used = roofline.flops.find(run.observedText(SettingKey::Precision));
    if (used != roofline.flops.end()) {
        roofline.flops[run.precision() == Precision::Tf32 ? "fp32" : used->first] = roofline.flops[""] =
            used->second;
    }
    roofline.bytesPerSecond = roofline.bytesPerSecond > 0 ? roofline.bytesPerSecond : std::nullopt;
    return roofline;
}

} // namespace stepscope
