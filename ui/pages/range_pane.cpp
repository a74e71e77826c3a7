#include "ui/pages/range_pane.h"

#include <QAction>

namespace stepscope::ui {

RangePane::RangePane() : subject_(makeChoice("Range of", {}, [this] { read(); })) {
    nameWidget(this, "Range pane");
    nameWidget(noKernels_, "No kernels in the range");
    noKernels_->setAlignment(Qt::AlignCenter);
    kernels_->setRowHeight(21);
    auto* find = new QAction("Find in the range", this);
    find->setShortcuts({Qt::Key_Return, Qt::Key_Enter});
    find->setShortcutContext(Qt::WidgetShortcut);
    kernels_->insertAction(kernels_->actions().front(), find);
    connect(kernels_, &QTableView::doubleClicked, find, &QAction::trigger);
    connect(find, &QAction::triggered, this, [this] {
        if (const auto row = kernels_->chosenRow(); row && !reader_.busy()) {
            onKernel(ranges_.at(static_cast<std::size_t>(subject_->currentIndex())), names_.at(*row));
        }
    });
    QPushButton* close = makeButton("Close", [this] { onClose(); });
    nameWidget(close, "Close the range");
    QScrollArea* words = makeScrolling(columnOf({text_, Stretch{}}));
    words->widget()->layout()->setContentsMargins({});
    QBoxLayout* row = rowOf({words, kernels_, noKernels_, columnOf({close, subject_, Stretch{}})}, 12);
    for (int item = 0; item < 3; ++item) {
        row->setStretch(item, item == 0 ? 4 : 5);
    }
    row->setContentsMargins(12, 8, 12, 4);
    setLayout(row);
    hide();
}

void RangePane::setRanges(std::vector<RankRange> ranges, std::optional<std::pair<std::size_t, int>> first) {
    if (const int chosen = subject_->currentIndex(); !first && chosen >= 0) {
        const RankRange& range = ranges_[static_cast<std::size_t>(chosen)];
        first = {range.run, range.rank};
    }
    ranges_ = std::move(ranges);
    const QSignalBlocker quiet(subject_);
    subject_->clear();
    for (const RankRange& range : ranges_) {
        subject_->addItem(range.label);
        if (first == std::pair(range.run, range.rank)) {
            subject_->setCurrentIndex(subject_->count() - 1);
        }
    }
    subject_->setVisible(ranges_.size() > 1);
    setVisible(!ranges_.empty());
    read();
}

void RangePane::read() {
    reader_.stop();
    if (ranges_.empty()) {
        return;
    }
    const RankRange range = ranges_[static_cast<std::size_t>(subject_->currentIndex())];
    const auto work = [this, range](Task& task) -> Background::Delivery {
        TimelineReader timeline(range.loaded->path, range.loaded->analysis.run);
        const auto keepReading = [&] { task.report(-1); };
        const Run& run = range.loaded->analysis.run;
        return [this, range, host = hostWorkIn(timeline, range.rank, range.span, keepReading),
                device = deviceWorkIn(run, timeline, range.rank, range.span, keepReading)] {
            text_->setContent(describeRange(range, host, device));
            names_.clear();
            for (const KernelTotal& total : device.kernels) {
                names_.push_back(range.loaded->analysis.run.kernels[total.kernel].name);
            }
            kernels_->setTable(rangeKernelTable(range, device));
            kernels_->setVisible(!names_.empty());
            setTextOrHide(noKernels_, names_.empty() ? whyNoKernels(range) : QString());
        };
    };
    reader_.start("Reading the range", work, [this](const QString& message) {
        hide();
        onProblem(message);
    });
}

} // namespace stepscope::ui
