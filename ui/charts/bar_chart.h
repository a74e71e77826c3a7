#pragma once

#include "ui/charts/chart.h"

namespace stepscope::ui {

/// Groups of horizontal bars, each with its value written beside it.
class BarChart : public Chart {
public:
    explicit BarChart(BarData data = {});

    void setData(BarData data);
    [[nodiscard]] const BarData& data() const { return data_; }

    [[nodiscard]] int heightFor(int width) const override;
    [[nodiscard]] QString title() const override { return qt(data_.title); }
    void draw(Canvas& canvas, const QRect& area) override;

private:
    [[nodiscard]] int groupHeight() const;
    void addBar(const Bar& bar, double position, double thickness);

    BarData data_;
};

} // namespace stepscope::ui
