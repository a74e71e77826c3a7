#pragma once

#include "ui/models/range_text.h"
#include "ui/widgets/controls.h"
#include "ui/widgets/rich_text.h"
#include "ui/widgets/table_view.h"

namespace stepscope::ui {

/// What the host did in a range of the timeline, beside the kernels that ran in it.
class RangePane : public QFrame {
public:
    RangePane();

    std::function<void()> onClose;
    std::function<void(const RankRange&, const std::string& kernel)> onKernel;
    std::function<void(const QString&)> onProblem;

    /// Offers the ranges, and shows the one of `first`'s run and rank. Without `first`, the reader's choice
    /// stays. The pane is hidden while there are none.
    void setRanges(std::vector<RankRange> ranges, std::optional<std::pair<std::size_t, int>> first);

private:
    void read();

    std::vector<RankRange> ranges_;
    RichText* text_ = new RichText("Range");
    TableView* kernels_ = new TableView("Range kernels", true);
    QLabel* noKernels_ = makeParagraph();
    QComboBox* subject_;
    std::vector<std::string> names_; ///< Of the table's rows.
    Background reader_;
};

} // namespace stepscope::ui
