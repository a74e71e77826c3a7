#pragma once

#include "ui/charts/flame_graph.h"
#include "ui/charts/roofline_plot.h"
#include "ui/pages/run_page.h"
#include "ui/widgets/rich_text.h"

#include <QTreeWidget>

namespace stepscope::ui {

/// One run's time by module, line and operator. Choosing a module narrows the other views to it.
class ModelPage : public RunPage {
public:
    explicit ModelPage(Workspace& workspace);

    void showModule(std::size_t run, const std::string& path);

protected:
    void refresh() override;

private:
    [[nodiscard]] std::size_t shownRun() const;
    void showRun();
    void fillTree();
    void choose(const std::string& path);

    QComboBox* run_;
    QPushButton* wholeModel_;
    FlameGraph* flames_ = new FlameGraph;
    QTreeWidget* tree_ = new QTreeWidget;
    RichText* source_ = new RichText("Source lines");
    RooflinePlot* roofline_ = new RooflinePlot;
    RichText* legend_ = new RichText("Passes");
    QLabel* scope_ = makeLabel("", "muted");
    QLabel* coverage_ = makeParagraph();
    std::map<std::string, QTreeWidgetItem*> items_;
    std::string chosen_;
};

} // namespace stepscope::ui
