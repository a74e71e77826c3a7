#pragma once

#include "ui/models/kernel_table.h"
#include "ui/pages/run_page.h"
#include "ui/widgets/rich_text.h"
#include "ui/widgets/table_view.h"

namespace stepscope::ui {

class KernelsPage : public RunPage {
public:
    explicit KernelsPage(Workspace& workspace);

protected:
    void refresh() override;

private:
    [[nodiscard]] KernelGrouping grouping() const {
        return static_cast<KernelGrouping>(grouping_->currentIndex());
    }
    [[nodiscard]] const KernelGroup* chosenGroup() const;
    /// The run whose column is current if it has the chosen kernel, else the first that has.
    [[nodiscard]] std::optional<std::size_t> chosenRun() const;
    void groupByOperator();
    void setGroups(std::vector<KernelGroup> groups);
    void fillTable();
    void describeChoice();
    void showOnTimeline(std::optional<std::size_t> run);

    TableView* table_ = new TableView("Kernel table", true);
    QComboBox* grouping_;
    QLineEdit* filter_;
    QCheckBox* allFigures_;
    QPushButton* showButton_;
    QAction* showAction_ = new QAction("Show on timeline", this);
    RichText* details_ = new RichText("Kernel details");
    QScrollArea* detailPane_;
    QLabel* basis_ = makeParagraph();
    std::vector<KernelGroup> groups_;
    std::vector<KernelGroup> listed_; ///< Those that pass the filter, in the Table's order.
    std::vector<std::optional<std::size_t>> runOfColumn_;
    Background grouper_;
};

} // namespace stepscope::ui
