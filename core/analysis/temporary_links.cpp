#include "core/analysis/speed/expected_speed.h"

namespace stepscope {
__attribute__((weak)) SpeedJudgement judgeSpeed(const Run&, const Summary&) {
    return {{}, "Not built yet."};
}
__attribute__((weak)) std::optional<double> peakFlops(const std::string&, const std::string&) {
    return {};
}
} // namespace stepscope
