#pragma once

#include "tests/support/files.h"
#include "tests/support/staged_run.h"
#include "ui/pages/main_window.h"

#include <QAbstractItemView>

namespace stepscope::test {

/// The window, with a library and settings of its own, driven by the accessible names that a user would hear.
class WindowDriver {
public:
    WindowDriver();

    [[nodiscard]] std::filesystem::path folder() const { return scratch_.path(); }
    [[nodiscard]] Library library() const { return Library(folder() / "library"); }
    std::filesystem::path save(const Capture& capture) const;

    /// Closes the window if it is open, and opens a new one.
    void restart();
    /// Saves the runs, opens the window and ticks them.
    void showRuns(const std::vector<Capture>& runs);
    [[nodiscard]] ui::MainWindow& window() const { return *window_; }
    /// Waits for background work, and for what it shows to be drawn.
    static void settle();
    void waitForJobs() const;

    /// Throws where no visible widget of that name and type exists.
    template <typename Widget>
    Widget& find(const QString& name) const {
        return dynamic_cast<Widget&>(visibleWidget(name));
    }
    [[nodiscard]] bool shows(const QString& name) const;
    [[nodiscard]] QString text(const QString& name) const;

    void click(const QString& name) const;
    /// Sets a field, a choice or a number.
    void enter(const QString& name, const QString& value) const;
    void trigger(const QString& action) const;
    void goTo(ui::MainWindow::Page page) const;
    /// Clicks the first link whose target starts so.
    void follow(const QString& textName, const QString& target) const;
    /// Answers the next file dialog.
    static void answerWith(const std::filesystem::path& path);

    [[nodiscard]] QStringList listedRuns() const;
    void clickRun(const QString& name, bool onTickBox) const;
    /// A table's rows, with " | " between the cells.
    [[nodiscard]] QStringList rows(const QString& table) const;

private:
    [[nodiscard]] QWidget& visibleWidget(const QString& name) const;

    ScratchFolder scratch_;
    std::unique_ptr<ui::MainWindow> window_;
};

/// What a program prints. Throws where it fails.
QString outputOf(const QString& program, const QStringList& arguments);
/// A PDF's text with single spaces, of one page or of all.
QString pdfText(const std::filesystem::path& pdf, int page = 0);

} // namespace stepscope::test

#define VERIFY_CONTAINS(text, part) QVERIFY2((text).contains(part), qPrintable(text))
