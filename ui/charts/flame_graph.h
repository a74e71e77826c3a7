#pragma once

#include "core/analysis/code_times.h"

#include <QWidget>

#include <functional>

namespace stepscope::ui {

/// Each module as a bar as wide as its time, under its caller's. A bar is split by pass.
class FlameGraph : public QWidget {
public:
    FlameGraph();

    void setModules(std::vector<ModuleTime> modules);
    /// The graph then shows that module's children at full width, if it has any.
    void setChosen(const std::string& path);
    /// Empty where it is not drawn.
    [[nodiscard]] QRectF barOf(const std::string& path) const;

    /// With an empty path for a click on the chosen bar, or beside all.
    std::function<void(const std::string& path)> onChosen;

protected:
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    bool event(QEvent* event) override;

private:
    struct Bar {
        const ModuleTime* module = nullptr;
        QRectF box;
    };

    [[nodiscard]] std::vector<Bar> bars() const;
    [[nodiscard]] const ModuleTime* moduleAt(QPointF point) const;

    std::vector<ModuleTime> modules_;
    std::string chosen_;
};

/// The part of its path that its parent's does not say.
QString shortModuleName(const ModuleInfo& module);

} // namespace stepscope::ui
