#include "tests/ui/window_driver.h"

#include "core/store/run_file.h"

#include <QAbstractItemModelTester>
#include <QFileDialog>
#include <QPlainTextEdit>
#include <QSettings>
#include <QSpinBox>
#include <QTest>
#include <QTextBlock>
#include <QTextBrowser>

namespace stepscope::test {
namespace {

void require(bool condition, const QString& otherwise) {
    if (!condition) {
        throw std::runtime_error(otherwise.toStdString());
    }
}

} // namespace

WindowDriver::WindowDriver() {
    QCoreApplication::setOrganizationName("stepscope-tests");
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope,
                       ui::qt((folder() / "settings").string()));
    qputenv("STEPSCOPE_LIBRARY", library().folder().c_str());
}

std::filesystem::path WindowDriver::save(const Capture& capture) const {
    auto path = library().destination(capture.run.info.name, {}, {}).path;
    writeRunFile(path, capture);
    return path;
}

void WindowDriver::restart() {
    if (window_) {
        window_->close();
    }
    window_.reset();
    window_ = std::make_unique<ui::MainWindow>(library());
    for (const QAbstractItemView* view : window_->findChildren<QAbstractItemView*>()) {
        // QTreeWidget's model is Qt's own, and fails Qt's tester.
        if (!view->accessibleName().isEmpty() && !view->inherits("QTreeWidget")) {
            new QAbstractItemModelTester(view->model(), window_.get());
        }
    }
    window_->resize(1280, 720);
    window_->show();
    require(QTest::qWaitForWindowActive(window_.get()), "The window did not open.");
    settle();
}

void WindowDriver::showRuns(const std::vector<Capture>& runs) {
    for (const Capture& capture : runs) {
        save(capture);
    }
    restart();
    for (const Capture& capture : runs) {
        clickRun(ui::qt(capture.run.info.name), true);
    }
}

void WindowDriver::settle() {
    for (int turn = 0; turn < 3; ++turn) {
        require(QTest::qWaitFor([] { return ui::activeTasks().empty(); }, 120'000),
                "Background work did not end.");
        QTest::qWait(5);
    }
}

void WindowDriver::waitForJobs() const {
    require(QTest::qWaitFor([this] { return !window_->jobs().busy(); }, 400'000), "The job did not end.");
    settle();
}

QWidget& WindowDriver::visibleWidget(const QString& name) const {
    const auto widgets = window_->findChildren<QWidget*>(name);
    const auto found = std::ranges::find_if(widgets, &QWidget::isVisible);
    require(found != widgets.end(), "Nothing called " + name + " is visible.");
    return **found;
}

bool WindowDriver::shows(const QString& name) const {
    return std::ranges::any_of(window_->findChildren<QWidget*>(name), &QWidget::isVisible);
}

QString WindowDriver::text(const QString& name) const {
    const QWidget& widget = visibleWidget(name);
    for (const char* property : {"plainText", "text", "currentText", "accessibleDescription"}) {
        if (const QVariant value = widget.property(property); value.isValid()) {
            return value.toString().simplified();
        }
    }
    return {};
}

void WindowDriver::click(const QString& name) const {
    QWidget& button = visibleWidget(name);
    QTest::mouseClick(&button, Qt::LeftButton, {}, {8, button.height() / 2});
    settle();
}

void WindowDriver::enter(const QString& name, const QString& value) const {
    QWidget& widget = visibleWidget(name);
    if (auto* choice = qobject_cast<QComboBox*>(&widget)) {
        choice->setCurrentText(value);
        require(choice->currentText() == value, name + " does not offer " + value);
    } else if (auto* number = qobject_cast<QSpinBox*>(&widget)) {
        number->setValue(value.toInt());
    } else {
        widget.setProperty(qobject_cast<QPlainTextEdit*>(&widget) != nullptr ? "plainText" : "text", value);
    }
    settle();
}

void WindowDriver::trigger(const QString& action) const {
    const auto actions = window_->findChildren<QAction*>();
    const auto found = std::ranges::find(actions, action, &QAction::text);
    require(found != actions.end() && (*found)->isEnabled(), action + " is not on offer.");
    (*found)->trigger();
    settle();
}

void WindowDriver::goTo(ui::MainWindow::Page page) const {
    auto& tabs = find<QTabBar>("Pages");
    QTest::mouseClick(&tabs, Qt::LeftButton, {}, tabs.tabRect(page).center());
    settle();
}

void WindowDriver::follow(const QString& textName, const QString& target) const {
    auto& browser = find<QTextBrowser>(textName);
    for (QTextCursor cursor(browser.document()); cursor.movePosition(QTextCursor::NextCharacter);) {
        if (cursor.charFormat().anchorHref().startsWith(target)) {
            QTest::mouseClick(browser.viewport(), Qt::LeftButton, {}, browser.cursorRect(cursor).center());
            settle();
            return;
        }
    }
    require(false, textName + " has no link to " + target);
}

void WindowDriver::answerWith(const std::filesystem::path& path) {
    QTimer::singleShot(20, [path] {
        auto* dialog = qobject_cast<QFileDialog*>(QApplication::activeModalWidget());
        if (dialog == nullptr) {
            answerWith(path);
            return;
        }
        dialog->findChild<QLineEdit*>("fileNameEdit")->setText(ui::qt(path.string()));
        static_cast<QDialog*>(dialog)->accept();
    });
}

QStringList WindowDriver::listedRuns() const {
    return rows("library");
}

void WindowDriver::clickRun(const QString& name, bool onTickBox) const {
    const auto& list = find<QAbstractItemView>("library");
    const auto row = static_cast<int>(listedRuns().indexOf(name));
    require(row >= 0, name + " is not listed.");
    const QRect item = list.visualRect(list.model()->index(row, 0));
    QTest::mouseClick(list.viewport(), Qt::LeftButton, {}, item.topLeft() + QPoint(onTickBox ? 20 : 100, 16));
    settle();
}

QStringList WindowDriver::rows(const QString& table) const {
    const QAbstractItemModel& model = *find<QAbstractItemView>(table).model();
    QStringList lines;
    for (int row = 0; row < model.rowCount(); ++row) {
        QStringList cells;
        for (int column = 0; column < model.columnCount(); ++column) {
            cells << model.index(row, column).data().toString();
        }
        lines << cells.join(" | ");
    }
    return lines;
}

QString outputOf(const QString& program, const QStringList& arguments) {
    QProcess process;
    process.start(program, arguments);
    const bool ended = process.waitForFinished(120'000);
    require(ended && process.exitCode() == 0, program + " failed: " + process.readAllStandardError());
    return process.readAllStandardOutput();
}

QString pdfText(const std::filesystem::path& pdf, int page) {
    const QString number = QString::number(page);
    return outputOf("pdftotext", {"-raw", "-f", number, "-l", number, ui::qt(pdf.string()), "-"})
        .simplified();
}

} // namespace stepscope::test
