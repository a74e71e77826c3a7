#include "ui/charts/flame_graph.h"

#include "core/base/units.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"
#include "ui/widgets/controls.h"

#include <QMouseEvent>
#include <QPainter>
#include <QToolTip>

#include <set>

namespace stepscope::ui {
namespace {

constexpr int flameRowHeight = 21;
constexpr int maxFlameRows = 9;

} // namespace

QString shortModuleName(const ModuleInfo& module) {
    const bool isUnderParent = module.path.starts_with(module.parent + ".");
    const QString name = qt(module.path.substr(isUnderParent ? module.parent.size() + 1 : 0));
    // An index alone says nothing.
    const bool isIndex = name == "*" || name.front().isDigit();
    return (isIndex ? name + " " + qt(module.className) : name) +
           (name.contains('*') ? QString(" ×%1").arg(module.instances) : "");
}

FlameGraph::FlameGraph() {
    nameWidget(this, "Flame graph");
}

void FlameGraph::setModules(std::vector<ModuleTime> modules) {
    modules_ = std::move(modules);
    const int depth = modules_.empty() ? 0 : std::ranges::max(modules_, {}, &ModuleTime::depth).depth;
    setFixedHeight(flameRowHeight * std::min(depth + 1, maxFlameRows));
    update();
}

void FlameGraph::setChosen(const std::string& path) {
    chosen_ = path;
    update();
}

std::vector<FlameGraph::Bar> FlameGraph::bars() const {
    // The chosen module, or its parent if it has no children, fills the width, like all above it.
    auto wide =
        std::ranges::find(modules_, chosen_, [](const ModuleTime& module) { return module.info.path; });
    std::set<const ModuleTime*> fullWidth;
    if (wide != modules_.end()) {
        const bool hasChildren = std::next(wide) != modules_.end() && std::next(wide)->depth > wide->depth;
        for (int depth = wide->depth - (hasChildren ? 0 : 1); depth >= 0; --depth) {
            while (wide->depth != depth) {
                --wide;
            }
            fullWidth.insert(&*wide);
        }
    }
    double whole = 0;
    for (const ModuleTime& module : modules_) {
        const bool isInnermost = !fullWidth.empty() && &module == *fullWidth.rbegin();
        whole += isInnermost || (fullWidth.empty() && module.depth == 0) ? module.total() : 0;
    }
    const int wideRows = static_cast<int>(fullWidth.size());
    const int hiddenRows = std::clamp(
        wideRows - 2, 0,
        std::max(0, (modules_.empty() ? 0 : std::ranges::max(modules_, {}, &ModuleTime::depth).depth + 1) -
                        maxFlameRows));
    std::vector<Bar> bars;
    std::map<int, double> nextLeft;
    bool isInside = fullWidth.empty();
    for (const ModuleTime& module : modules_) {
        isInside = module.depth < wideRows ? fullWidth.contains(&module) : isInside;
        if (isInside) {
            const double length = module.depth < wideRows ? width() : width() * module.total() / whole;
            const double left = nextLeft[module.depth + 1] = nextLeft[module.depth];
            nextLeft[module.depth] += length;
            bars.push_back(
                {&module, QRectF(left, flameRowHeight * (module.depth - hiddenRows), length, flameRowHeight)
                              .adjusted(0, 0, -1, -1)});
        }
    }
    return bars;
}

QRectF FlameGraph::barOf(const std::string& path) const {
    const std::vector<Bar> all = bars();
    const auto found = std::ranges::find(all, path, [](const Bar& bar) { return bar.module->info.path; });
    return found != all.end() ? found->box : QRectF();
}

const ModuleTime* FlameGraph::moduleAt(QPointF point) const {
    const std::vector<Bar> all = bars();
    const auto found = std::ranges::find_if(all, [point](const Bar& bar) { return bar.box.contains(point); });
    return found != all.end() ? found->module : nullptr;
}

void FlameGraph::paintEvent(QPaintEvent* /*event*/) {
    const Theme& theme = Theme::current();
    QPainter painter(this);
    painter.setFont(uiFont(11));
    for (const auto& [module, box] : bars()) {
        if (box.width() < 1) {
            continue;
        }
        double left = box.left();
        for (const auto& [time, colour] : {std::pair{module->forward, theme.of(Phase::Forward)},
                                           {module->recomputation, theme.muted},
                                           {module->backward, theme.of(Phase::Backward)}}) {
            const double length = box.width() * time / module->total();
            painter.fillRect(QRectF(left, box.top(), length, box.height()), theme.tint(colour, 0.4));
            left += length;
        }
        painter.setPen(theme.text);
        if (module->info.path == chosen_) {
            painter.drawRect(box.adjusted(0, 0, -1, -1));
        }
        const QString name = shortModuleName(module->info);
        const QString whole = name + "  " + qt(formatDuration(module->total()));
        const int room = static_cast<int>(box.width()) - 8;
        if (room > 20) {
            painter.drawText(box.adjusted(4, 0, -4, 0), Qt::AlignVCenter,
                             painter.fontMetrics().horizontalAdvance(whole) <= room
                                 ? whole
                                 : painter.fontMetrics().elidedText(name, Qt::ElideRight, room));
        }
    }
}

void FlameGraph::mousePressEvent(QMouseEvent* event) {
    const ModuleTime* module = moduleAt(event->position());
    onChosen(module != nullptr && module->info.path != chosen_ ? module->info.path : "");
}

bool FlameGraph::event(QEvent* event) {
    const auto* help = event->type() == QEvent::ToolTip ? static_cast<QHelpEvent*>(event) : nullptr;
    if (const ModuleTime* module = help != nullptr ? moduleAt(help->pos()) : nullptr) {
        std::string text = module->info.path + " (" + module->info.className + ")\nForward " +
                           formatDuration(module->forward) + "\nBackward " + formatDuration(module->backward);
        text += module->recomputation > 0 ? "\nRecomputed " + formatDuration(module->recomputation) : "";
        QToolTip::showText(help->globalPos(), plainTooltip(qt(text)), this);
        return true;
    }
    return QWidget::event(event);
}

} // namespace stepscope::ui
