#pragma once

#include "core/analysis/speed/expected_speed.h"
#include "ui/models/background.h"
#include "ui/pages/spec_form.h"
#include "ui/widgets/metric_tile.h"
#include "ui/widgets/rich_text.h"

#include <QTimer>

namespace stepscope::ui {

/// What a step should take, without running one.
class EstimatePage : public QWidget {
public:
    EstimatePage();

protected:
    void showEvent(QShowEvent* event) override;
    void changeEvent(QEvent* event) override;

private:
    void estimate();
    void showEstimate();

    SpecForm* form_;
    QComboBox* device_;
    QLabel* problem_ = makeParagraph({}, "error");
    QFrame* result_ = nullptr;
    std::array<MetricTile*, 4> tiles_{};
    RichText* text_ = new RichText("Estimate");
    std::optional<ExpectedSpeed> speed_;
    QTimer debounce_;
    Background estimator_;
};

} // namespace stepscope::ui
