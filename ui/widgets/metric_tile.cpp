#include "ui/widgets/metric_tile.h"

#include "core/base/units.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"

namespace stepscope::ui {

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

} // namespace stepscope::ui
