#pragma once

#include "ui/pages/run_page.h"
#include "ui/widgets/table_view.h"

namespace stepscope::ui {

class KernelsPage : public RunPage {
public:
    explicit KernelsPage(Workspace& workspace);

protected:
    void refresh() override;

private:
    void groupByOperator();

    TableView* table_ = new TableView("Kernel table", true);
    QComboBox* grouping_;
    QLabel* basis_ = makeParagraph();
    Background grouper_;
};

} // namespace stepscope::ui
