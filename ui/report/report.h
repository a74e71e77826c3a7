#pragma once

#include "core/base/files.h"
#include "core/report/run_set.h"
#include "ui/models/text.h"

namespace stepscope::ui {

enum class Paper { A4, Letter };

/// Writes the PDF: vector charts and selectable text. For the GUI thread, which may be an offscreen one.
/// Throws Error.
void writeReport(const RunSet& set, const std::filesystem::path& path, Paper paper,
                 IfExists ifExists = IfExists::Refuse);

} // namespace stepscope::ui
