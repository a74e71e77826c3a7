#pragma once

#include "core/report/run_set.h"
#include "ui/models/table_model.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"

namespace stepscope::ui {

/// Requested beside observed for each run, then the environment.
Table settingTable(const RunSet& set, bool differencesOnly);

/// A column's title under its run's name, which is left out where there is one run.
TableColumn runColumn(const RunSet& set, std::size_t run, const QString& title, const QString& definition,
                      bool numeric);

} // namespace stepscope::ui
