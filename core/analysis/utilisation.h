#pragma once

#include "core/run/run.h"
#include "core/run/timeline_source.h"

namespace stepscope {

enum class UtilisationSource { Kernels, Nvml, Cpu };

template <>
inline constexpr std::array<EnumName, 3> enumNames<UtilisationSource>{{
    {"kernels", "GPU utilisation (from kernels)"},
    {"nvml", "GPU utilisation (from NVML)"},
    {"cpu", "CPU utilisation"},
}};

/// Neighbouring low points of a GPU's curve that have one cause.
struct Dip {
    Span span;
    int rank = 0;                   ///< On a mean of GPUs, that of the idlest.
    std::optional<IdleCause> cause; ///< Empty for a log that knows nothing of the host.
    double percent = 0;             ///< The curve's mean over the span.
    std::string hostWork;           ///< "Optimizer.zero_grad: aten::zero_". Empty where it is not known.
};

struct UtilisationLine {
    std::string label;           ///< "GPU 0", "Rank 3".
    std::vector<double> seconds; ///< On the run's clock.
    std::vector<double> percent; ///< NaN where a sample is missing.
    std::vector<Nanos> edges;    ///< Point i is the mean from edge i to edge i + 1.
    int rank = 0;
    int device = 0;        ///< As the training process numbers it.
    std::vector<Dip> dips; ///< In order. A CPU's curve has none.

    [[nodiscard]] Span spanOf(std::size_t point) const { return {edges[point], edges[point + 1]}; }
    /// NaN outside the curve.
    [[nodiscard]] double percentAt(Nanos time) const;
    /// Null where the curve is high.
    [[nodiscard]] const Dip* dipAt(Nanos time) const;
};

struct Utilisation {
    UtilisationSource source = UtilisationSource::Cpu;
    Nanos start = 0; ///< The stretch worth showing, on the run's clock.
    Nanos end = 0;
    std::vector<UtilisationLine> lines; ///< One a device, of at most a few thousand points.
    UtilisationLine mean;               ///< Of the lines; the line itself where there is one.
};

/// Each view of utilisation that the run can give, the best first. Empty where none was measured.
/// With the run's timeline, dips are placed on phases and name the host's work.
std::vector<Utilisation> utilisationViews(const Run& run, TimelineSource* timeline = nullptr);

/// Zero on a time axis of kernels: the start of the first rank's first captured step. Without one, that of
/// the GPU's first work, or else of the first step.
Nanos captureOrigin(const Run& run);

} // namespace stepscope
