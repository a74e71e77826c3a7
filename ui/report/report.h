#pragma once

#include "core/base/files.h"
#include "core/report/run_set.h"
#include "ui/models/text.h"

#include <functional>

namespace stepscope::ui {

enum class Paper { A4, Letter };

/// Writes the PDF, on any thread: vector charts and selectable text. `onProgress` gets the share done, and
/// may throw to give up, which leaves no file. Throws Error.
void writeReport(
    const RunSet& set, const std::filesystem::path& path, Paper paper, IfExists ifExists = IfExists::Refuse,
    const std::function<void(double)>& onProgress = [](double) {});

} // namespace stepscope::ui
