#include "ui/pages/run_card.h"

#include "core/base/units.h"
#include "core/report/metrics.h"

namespace stepscope::ui {
namespace {

void setTextColour(QLabel* label, const QColor& colour) {
    const QString sheet = "QLabel { color: " + colour.name() + "; }";
    if (label->styleSheet() != sheet) {
        label->setStyleSheet(sheet);
    }
}

/// Ends in an ellipsis where it is too narrow.
class ElidingLabel : public QLabel {
protected:
    void paintEvent(QPaintEvent* /*event*/) override {
        QPainter painter(this);
        painter.setPen(Theme::current().muted);
        painter.drawText(rect(), Qt::AlignVCenter | Qt::TextSingleLine,
                         fontMetrics().elidedText(text(), Qt::ElideRight, width()));
    }
};

std::pair<QString, QColor> speedupBadge(const RunSet& set, std::size_t run) {
    const Theme& theme = Theme::current();
    if (run == 0) {
        return {set.runs.size() > 1 ? "baseline" : "", theme.muted};
    }
    const Comparison& comparison = set.comparisons[run - 1];
    const double speedup = comparison.speedup.value_or(1);
    switch (comparison.verdict) {
    case Verdict::Faster: return {qt(formatNumber(speedup)) + "x faster", theme.good};
    case Verdict::Slower: return {qt(formatNumber(1 / speedup)) + "x slower", theme.bad};
    case Verdict::NoClearDifference: break;
    }
    return {comparison.speedup ? "no clear difference" : "", theme.muted};
}

} // namespace

MetricTile::MetricTile() {
    label_->setFont(uiFont(11));
    value_->setFixedHeight(22);
    setLayout(columnOf({value_, label_}, 0));
}

void MetricTile::setMetric(const QString& label, const std::optional<std::string>& value,
                           const QString& tooltip) {
    nameWidget(this, label);
    label_->setText(label);
    value_->setText(qt(value.value_or(notMeasured)));
    value_->setFont(value ? uiFont(16, true) : uiFont(10));
    value_->setEnabled(value.has_value());
    setAccessibleDescription(value_->text());
    setToolTip(plainTooltip(tooltip));
}

RunCard::RunCard(ChartLinks& links, std::size_t run, std::size_t charts)
    : run_(run), setup_(new ElidingLabel) {
    setup_->setTextFormat(Qt::PlainText);
    setProperty("role", "card");
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    setup_->setFont(uiFont(12));
    setup_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    speedup_->setFont(uiFont(12, true));
    QBoxLayout* header = rowOf({dot_, name_, setup_, speedup_}, 6);
    header->setStretch(2, 1);
    QBoxLayout* figures = rowOf({}, 6);
    QBoxLayout* column = columnOf({header, figures}, 5);
    for (constexpr std::size_t headlineMetrics = 6; tiles_.size() < headlineMetrics;) {
        figures->addWidget(tiles_.emplace_back(new MetricTile), 1);
    }
    while (charts_.size() < charts) {
        auto* view = new SeriesView(links, charts_.size(), run);
        column->addWidget(charts_.emplace_back(view));
    }
    column->addStretch();
    column->setContentsMargins(14, 10, 14, 8);
    setLayout(column);
}

void RunCard::showRun(const RunSet& set, const std::vector<ChartRow>& rows) {
    const ShownRun& run = set.runs[run_];
    nameWidget(this, qt(run.name()));
    dot_->setPixmap(dotIcon(Theme::current().run(run.colour)).pixmap(QSize(15, 15), devicePixelRatioF()));
    constexpr int maxNameWidth = 250;
    name_->setText(QFontMetrics(name_->font()).elidedText(qt(run.name()), Qt::ElideMiddle, maxNameWidth));
    name_->setToolTip(plainTooltip(qt(run.name()) + '\n' + qt(run.whole().info.source)));
    setup_->setText(qt(describeSetup(run.whole())));
    setup_->setToolTip(plainTooltip(setup_->text()));
    const auto [badge, colour] = speedupBadge(set, run_);
    speedup_->setText(badge);
    speedup_->setToolTip(run_ > 0 ? qt(describeSpeedup(set.comparisons[run_ - 1]))
                                  : "Other runs are compared with this one");
    setTextColour(speedup_, colour);

    const StepFigures& steps = run.analysis().summary.steps;
    std::size_t tile = 0;
    for (const Metric& metric : metricsOf(run.analysis())) {
        if (!metric.headline) {
            continue;
        }
        std::string tooltip =
            metric.definition + (metric.value ? "" : "\nNot measured. " + metric.whyUnmeasured);
        if (tile == 0 && steps.median && steps.p95) {
            tooltip += "\nMedian " + formatDuration(*steps.median) + ", 95th percentile " +
                       formatDuration(*steps.p95) + ".\n" + steps.basis;
        }
        tiles_.at(tile++)->setMetric(qt(metric.label), metric.value, qt(tooltip));
    }
    for (std::size_t row = 0; row < charts_.size(); ++row) {
        charts_[row]->setData(rows[row][run_]);
    }
}

} // namespace stepscope::ui
