#pragma once

#include "core/run/run.h"

namespace stepscope {

enum class UtilisationSource { Kernels, Nvml, Cpu };

template <>
inline constexpr std::array<EnumName, 3> enumNames<UtilisationSource>{{
    {"kernels", "GPU utilisation (from kernels)"},
    {"nvml", "GPU utilisation (from NVML)"},
    {"cpu", "CPU utilisation"},
}};

struct UtilisationLine {
    std::string label;           ///< "GPU 0", "Rank 3".
    std::vector<double> seconds; ///< On the run's clock.
    std::vector<double> percent; ///< NaN where a sample is missing.
};

struct Utilisation {
    UtilisationSource source = UtilisationSource::Cpu;
    Nanos start = 0; ///< The stretch worth showing, on the run's clock.
    Nanos end = 0;
    std::vector<UtilisationLine> lines; ///< One a device, of at most a few thousand points.
};

/// Each view of utilisation that the run can give, the best first. Empty where none was measured.
std::vector<Utilisation> utilisationViews(const Run& run);

} // namespace stepscope
