#pragma once

#include "core/run/run.h"

#include <filesystem>

// Metrics that were logged with a step and a wall time, as TensorBoard and W&B keep them.
namespace stepscope::logs {

struct Scalar {
    std::int64_t step = 0;
    double time = 0; ///< Unix seconds.
    std::optional<double> value;
    std::int64_t stepsInEpoch = 0; ///< Where the step is logged as a part of a whole.
};

/// One file, which one process wrote.
struct ScalarLog {
    std::filesystem::path path;
    std::optional<double> opened;
    std::map<std::string, std::vector<Scalar>, std::less<>> scalars; ///< By tag, as written.
    bool byTrainer = false;
    bool damaged = false;

    /// Drops what has no possible step or time.
    void add(std::string_view tag, const Scalar& scalar);
};

/// Times the steps between the entries of a training metric. Throws Error.
Run runOfScalars(std::vector<ScalarLog> logs);

} // namespace stepscope::logs
