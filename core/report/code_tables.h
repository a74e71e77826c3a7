#pragma once

#include "core/report/tables.h"

// The longest modules, lines and operators. Several runs get a column each.
namespace stepscope {

TextTable moduleTable(const Analyses& runs, std::size_t limit);
/// Source text is for the user's own screen, so only a single run's table has it, and only on request.
TextTable lineTable(const Analyses& runs, std::size_t limit, bool withSource);
TextTable operatorTable(const Analysis& run, std::size_t limit);

/// How much of the time the modules, the lines and the formulas cover.
std::string describeCoverage(const Analysis& run);

} // namespace stepscope
