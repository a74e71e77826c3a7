#include "ui/pages/exporter.h"

#include "core/report/markdown.h"
#include "ui/report/report.h"

#include <QApplication>
#include <QClipboard>
#include <QDesktopServices>
#include <QSettings>
#include <QUrl>

namespace stepscope::ui {
namespace {

QString comparisonName(const RunSet& set) {
    return qt(set.runs.front().name()) + (set.runs.size() > 1 ? "-vs-" + qt(set.runs[1].label) : "");
}

std::pair<QString, QString> endingAndSuffixOf(ExportFormat format) {
    switch (format) {
    case ExportFormat::StepsCsv: return {"-steps", "csv"};
    case ExportFormat::KernelsCsv: return {"-kernels", "csv"};
    case ExportFormat::Chrome: return {"-trace", "json"};
    case ExportFormat::Html: return {"", "html"};
    case ExportFormat::Markdown: break;
    }
    return {"", "md"};
}

} // namespace

void Exporter::addActionsTo(QMenu& menu) {
    QList<QAction*> actions;
    actions << menu.addAction("Export PDF…", Qt::CTRL | Qt::Key_P, [this] { exportPdf(); });
    letter_ = menu.addAction("Use Letter paper", [](bool on) { QSettings().setValue("letterPaper", on); });
    letter_->setCheckable(true);
    letter_->setChecked(QSettings().value("letterPaper").toBool());
    actions << menu.addAction("Export HTML report…", [this] {
        exportFile(workspace_.runs().paths(), comparisonName(workspace_.runs()), ExportFormat::Html);
    });
    actions << menu.addAction("Copy Markdown summary", Qt::CTRL | Qt::SHIFT | Qt::Key_C,
                              [this] { copyMarkdown(); });
    actions << menu.addAction("Export Markdown summary…", [this] {
        exportFile(workspace_.runs().paths(), comparisonName(workspace_.runs()), ExportFormat::Markdown);
    });
    for (const auto& [title, format] : {std::pair{"Export steps as CSV", ExportFormat::StepsCsv},
                                        {"Export kernels as CSV", ExportFormat::KernelsCsv},
                                        {"Export Chrome trace", ExportFormat::Chrome}}) {
        QMenu* ofRuns = menu.addMenu(title);
        ofRuns->setObjectName(title);
        actions << ofRuns->menuAction();
        QObject::connect(ofRuns, &QMenu::aboutToShow, ofRuns, [this, ofRuns, chosen = format] {
            ofRuns->clear();
            for (const ShownRun& run : workspace_.runs().runs) {
                ofRuns->addAction(shortened(qt(run.label), 60).replace('&', "&&") + "…",
                                  [this, chosen, path = run.loaded->path, name = qt(run.name())] {
                                      exportFile({path}, name, chosen);
                                  });
            }
        });
    }
    const auto enable = [this, actions] {
        for (QAction* action : actions) {
            action->setEnabled(!workspace_.runs().runs.empty());
        }
    };
    QObject::connect(&workspace_, &Workspace::runsChanged, &menu, enable);
    enable();
}

void Exporter::exportPdf() {
    const QString path =
        askSavePath(notices_.window(), "Export PDF", comparisonName(workspace_.runs()), "pdf");
    if (path.isEmpty() || workspace_.runs().runs.empty()) {
        return;
    }
    const Paper paper = letter_->isChecked() ? Paper::Letter : Paper::A4;
    write("Writing the PDF", path, [runs = workspace_.sharedRuns(), path, paper](Task& task) {
        writeReport(*runs, toPath(path), paper, IfExists::Replace,
                    [&task](double done) { task.report(done); });
    });
}

void Exporter::exportFile(const Paths& runs, const QString& name, ExportFormat format) {
    const auto [ending, suffix] = endingAndSuffixOf(format);
    const QString path = askSavePath(notices_.window(), "Export", name + ending, suffix);
    if (path.isEmpty()) {
        return;
    }
    const std::vector<std::string> references(runs.begin(), runs.end());
    write("Exporting " + name, path, [library = workspace_.library(), references, format, path](Task& task) {
        exportRuns(library, references, format, toPath(path), IfExists::Replace,
                   [&task] { task.report(-1); });
    });
}

void Exporter::write(const QString& title, const QString& path, const std::function<void(Task&)>& work) {
    std::erase_if(writers_, [](const Background& writer) { return !writer.busy(); });
    writers_.emplace_back().start(
        title,
        [this, path, work](Task& task) -> Background::Delivery {
            work(task);
            return [this, path] { announce(path); };
        },
        [this](const QString& message) { notices_.warn(message); });
}

void Exporter::copyMarkdown() {
    QApplication::clipboard()->setText(qt(markdownSummary(workspace_.runs())));
    notices_.tell("Copied a summary for a forum post, without paths or secrets.");
}

void Exporter::announce(const QString& path) {
    notices_.tell("Saved " + path, "Open", [path] { QDesktopServices::openUrl(QUrl::fromLocalFile(path)); });
}

} // namespace stepscope::ui
