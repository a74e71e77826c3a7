#pragma once

#include "core/trace/trace.h"

namespace stepscope {

/// Joins each rank's phases and trace to a run that has its steps. Imported and recorded traces both go
/// through here.
class CaptureBuilder {
public:
    explicit CaptureBuilder(Run run) : run_(std::move(run)) {}

    /// The phases and the trace must be on the run's clock.
    void addRank(int rank, const PhaseLine& phases, std::optional<Trace> trace);
    Capture finish() &&;

private:
    void addPhaseTrack(int rank, const PhaseLine& phases);
    void addKernels(int rank, const Trace& trace, const std::vector<std::optional<bool>>& onlyInOptimizer);
    void addTracks(int rank, Trace& trace);

    Run run_;
    NameTable names_;
    std::vector<Track> tracks_;
    std::map<std::pair<std::string, bool>, std::uint32_t> kernelIndexes_;
};

/// A run from traces alone, one a rank. Throws Error where they are not of one run.
Capture captureOfTraces(std::vector<Trace> traces);

} // namespace stepscope
