#pragma once

#include "ui/charts/chart.h"

namespace stepscope::ui {

/// One run's lines or stacked bars over time or steps.
class SeriesChart : public Chart {
public:
    explicit SeriesChart(int plotHeight);

    void setData(std::shared_ptr<const SeriesData> data);
    /// Empty for the whole extent, which may still grow.
    void setView(std::optional<Range> view) { view_ = view; }
    [[nodiscard]] Range view() const { return view_.value_or(data_->extent); }

    /// Where the data goes when the chart is drawn in `area`.
    [[nodiscard]] QRect dataArea(const QRect& area) const;

    [[nodiscard]] int heightFor(int width) const override;
    [[nodiscard]] QString title() const override { return qt(data_->title); }
    void draw(Canvas& canvas, const QRect& area) override;

private:
    int plotHeight_;
    std::shared_ptr<const SeriesData> data_ = std::make_shared<SeriesData>();
    std::optional<Range> view_;
};

} // namespace stepscope::ui
