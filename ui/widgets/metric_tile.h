#pragma once

#include "ui/widgets/controls.h"

#include <optional>

namespace stepscope::ui {

/// A large figure over its name. The tooltip defines it.
class MetricTile : public QWidget {
public:
    MetricTile();

    void setMetric(const QString& label, const std::optional<std::string>& value, const QString& tooltip);

private:
    QLabel* value_ = makeLabel();
    QLabel* label_ = makeLabel({}, "muted");
};

} // namespace stepscope::ui
