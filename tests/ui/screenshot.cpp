// Takes the manual's pictures: ui_screenshot OUT.png PAGE light|dark WIDTHxHEIGHT [NAME=VALUE...] [RUN...]
// PAGE counts the tabs from 0. NAME=VALUE fills in a control; NAME= clicks it, or presses Enter in it.
// menu=TEXT chooses from the menus.
#include "tests/ui/window_driver.h"

#include <QApplication>
#include <QTest>

#include <cstdio>

using namespace stepscope;

namespace {

void operate(const test::WindowDriver& app, const QString& name, const QString& value) {
    if (name == "menu") {
        app.trigger(value);
    } else if (!value.isEmpty()) {
        app.enter(name, value);
    } else if (auto* field = qobject_cast<QLineEdit*>(&app.find<QWidget>(name))) {
        QTest::keyClick(field, Qt::Key_Return);
    } else {
        app.click(name);
    }
    QTest::qWait(500);
    test::WindowDriver::settle();
}

} // namespace

int main(int count, char** values) {
    qputenv("QT_QPA_PLATFORM", "offscreen");
    const QApplication application(count, values);
    const QStringList arguments = QApplication::arguments();
    if (arguments.size() < 5) {
        std::fputs("Usage: ui_screenshot OUT.png PAGE light|dark WIDTHxHEIGHT [NAME=VALUE...] [RUN...]\n",
                   stderr);
        return 2;
    }
    QStringList runs = arguments.mid(5);
    const QStringList controls = runs.filter("=");
    runs.removeIf([](const QString& word) { return word.contains('='); });

    test::WindowDriver app;
    app.restart();
    app.trigger(arguments[3] == "dark" ? "Dark theme" : "Light theme");
    app.window().resize(arguments[4].section('x', 0, 0).toInt(), arguments[4].section('x', 1).toInt());
    app.window().workspace().open(runs);
    test::WindowDriver::settle();
    app.goTo(static_cast<ui::MainWindow::Page>(arguments[2].toInt()));
    for (const QString& control : controls) {
        operate(app, control.section('=', 0, 0), control.section('=', 1));
    }
    QWidget* shown = QApplication::activeWindow();
    return (shown != nullptr ? shown : &app.window())->grab().save(arguments[1]) ? 0 : 1;
}
