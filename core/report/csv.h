#pragma once

#include "core/analysis/analysis.h"

#include <iosfwd>

// Times are seconds. An empty cell was not measured.
namespace stepscope {

/// A row for each step of each rank.
void writeStepsCsv(const Run& run, std::ostream& out);

/// A row for each kernel, the longest first.
void writeKernelsCsv(const Summary& summary, std::ostream& out);

/// Text that a spreadsheet would take for a formula gets an apostrophe in front.
std::string inertCell(std::string_view text);

} // namespace stepscope
