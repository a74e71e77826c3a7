#pragma once

#include "core/report/document.h"

namespace stepscope {

/// The report for a colleague, who has not seen the runs and cannot hover over anything.
struct PaperReport {
    Document firstPage; ///< The verdict, the changed settings, each run's charts and the leading fixes.
    Document rest;
};

PaperReport paperReport(const RunSet& set, const FixJudge& judge = {});

} // namespace stepscope
