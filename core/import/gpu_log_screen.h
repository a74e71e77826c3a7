#pragma once

#include "core/import/gpu_log_rows.h"

namespace stepscope {

/// Reads the table that nvidia-smi prints by default, once or in a loop, amid any other text. Each GPU has
/// two lines there: its number, name and bus id, then its readings.
class GpuScreenReader {
public:
    /// A row where the line holds a GPU's readings. Its views last until the next call.
    std::optional<GpuLogRow> add(std::string_view line);

private:
    void addIdentity(std::string_view card, std::string_view bus);

    std::string time_;
    bool timeIsNew_ = false;
    bool afterHeading_ = false;
    bool identityIsNew_ = false;
    std::optional<int> index_;
    std::string name_;
    std::string busId_;
};

} // namespace stepscope
