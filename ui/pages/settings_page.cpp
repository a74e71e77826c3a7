#include "ui/pages/settings_page.h"

#include "ui/models/run_tables.h"

namespace stepscope::ui {

SettingsPage::SettingsPage(Workspace& workspace)
    : RunPage(workspace), differencesOnly_(makeSwitch("Differences only", [this] { refresh(); })) {
    differencesOnly_->setToolTip("Only what differs between the runs, or from what was asked for");
    setContent(makeFrame(columnOf({differencesOnly_, table_, legend_}), "", {12, 12, 12, 12}));
}

void SettingsPage::showSetting(const std::string& key) {
    catchUp();
    differencesOnly_->setChecked(false);
    table_->selectByKey(qt(key));
}

void SettingsPage::refresh() {
    Table table = settingTable(set(), differencesOnly_->isChecked());
    legend_->setText(
        table.rows.empty()
            ? "No observed setting differs between the runs or from what was asked for."
            : "≠ marks what did not run as it was asked for. Blue cells differ from the baseline.");
    table_->setTable(std::move(table));
}

} // namespace stepscope::ui
