#pragma once

#include "ui/charts/chart_views.h"
#include "ui/pages/run_page.h"
#include "ui/widgets/rich_text.h"

#include <QGridLayout>

namespace stepscope::ui {

/// Changes to tick, and the step that the replay predicts for them beside the measured one.
class WhatIfPage : public RunPage {
public:
    explicit WhatIfPage(Workspace& workspace);

protected:
    void refresh() override;

private:
    struct Offer {
        std::string key;
        QCheckBox* wanted = nullptr;
        std::function<QString()> value;
        QLabel* alone = nullptr; ///< What it gains by itself, or why it cannot be predicted.
    };

    void addOffer(QGridLayout& grid, const QString& label, const std::string& key, const QStringList& values);
    [[nodiscard]] const Analysis& shown() const;
    void showRun();
    void judge(const Offer& offer);
    void showPrediction();

    QComboBox* run_;
    std::vector<Offer> offers_;
    QLineEdit* more_;
    RichText* result_ = new RichText("Prediction");
    BarView* bars_ = new BarView("Measured and predicted step");
    BarView* waterfall_ = new BarView("Waterfall");
    RichText* plan_ = new RichText("Plan of this run");
    QFrame* planCard_ = makeFrame(columnOf({makeHeading("Plan from the findings"), waterfall_, plan_}, 2));
};

} // namespace stepscope::ui
