#pragma once

#include "ui/pages/run_page.h"
#include "ui/widgets/table_view.h"

namespace stepscope::ui {

class SettingsPage : public RunPage {
public:
    explicit SettingsPage(Workspace& workspace);

    void showSetting(const std::string& key);

protected:
    void refresh() override;

private:
    TableView* table_ = new TableView("Settings table", false);
    QCheckBox* differencesOnly_;
    QLabel* legend_ = makeParagraph();
};

} // namespace stepscope::ui
