#pragma once

#include "core/import/logs/bar_passes.h"
#include "core/import/logs/scalar_log.h"
#include "core/import/logs/trainer_records.h"

#include <filesystem>

namespace stepscope::logs {

/// The last "Epoch 2/10" of a log.
struct EpochCount {
    double epoch = 0;
    double epochs = 0;
    bool fromZero = false;
    bool stoppedEarly = false; ///< The script said so afterwards.

    [[nodiscard]] double left() const {
        return stoppedEarly ? 0 : std::max(0.0, epochs - epoch - (fromZero ? 1 : 0));
    }
};

/// All that a console log says about speed, before any of it is judged.
struct ConsoleLines {
    std::vector<BarPass> passes;
    std::vector<TrainerRecord> records;
    EpochCount epochs;
    ScalarLog stepLines; ///< Those with a time, counted from the midnight before the first.
};

/// Also reads output that is kept in JSON strings, as a notebook's is. Throws Error.
ConsoleLines readConsoleLines(const std::filesystem::path& path);

} // namespace stepscope::logs
