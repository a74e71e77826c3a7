#include "core/base/error.h"
#include "core/base/resources.h"
#include "core/base/text.h"
#include "core/jobs/export_runs.h"
#include "core/launch/runtime.h"
#include "core/report/output_file.h"
#include "ui/models/command_words.h"
#include "ui/pages/main_window.h"
#include "ui/report/report.h"

#include <QApplication>
#include <QCommandLineParser>
#include <QLoggingCategory>

#include <QFontDatabase>
#include <cstdio>

namespace {

using namespace stepscope;

/// QApplication keeps references to argc and argv, so they must outlive it. They hold only the program's
/// name, so that Qt cannot mistake a run's name for one of its own flags.
struct QtArguments {
    int count = 1;
    std::array<char*, 2> values{};
};

/// The relocatable archive carries its own.
void addCarriedFonts() {
    for (const std::filesystem::path& font : filesIn(supportFolder() / "fonts", 0)) {
        QFontDatabase::addApplicationFont(ui::qt(font.string()));
    }
}

void writeReportOf(const QCommandLineParser& parser, QtArguments& qt) {
    const std::vector<std::string> references = ui::fromWords(parser.positionalArguments());
    const QString output = parser.value("report");
    const QString paper = parser.value("paper");

    if (output.isEmpty() || (paper != "a4" && paper != "letter")) {
        throw UsageError("A report needs a file name, and a4 or letter for its paper.");
    }
    refuseToOverwrite(references, ui::toPath(output));
    const RunSet runs = openForReport(Library::standard(), references);
    qputenv("QT_QPA_PLATFORM", "offscreen");
    qunsetenv("QT_QPA_PLATFORMTHEME");
    // Qt warns of things that do not matter here, such as a server's lack of a runtime folder.
    QLoggingCategory::setFilterRules("*.warning=false");
    const QApplication application(qt.count, qt.values.data());
    addCarriedFonts();
    ui::writeReport(runs, ui::toPath(output), paper == "a4" ? ui::Paper::A4 : ui::Paper::Letter,
                    parser.isSet("force") ? IfExists::Replace : IfExists::Refuse);
}

int showWindow(const QStringList& references, QtArguments& qt) {
    if (std::ranges::all_of(std::array{"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"},
                            qEnvironmentVariableIsEmpty)) {
        throw Error("There is no display for the window. These commands need none: finetune, record, import, "
                    "list, show, compare, report, export, estimate and doctor.");
    }
    const Library library = Library::standard();
    for (const QString& reference : references) {
        if (!std::filesystem::exists(ui::toPath(reference)) && !library.find(reference.toStdString())) {
            throw Error(reference.toStdString() + " is neither a file nor a run in the library.");
        }
    }
    const QApplication application(qt.count, qt.values.data());
    QApplication::setOrganizationName("stepscope");
    QApplication::setApplicationName("stepscope");
    QApplication::setDesktopFileName("stepscope");
    addCarriedFonts();
    int status = 0;
    {
        ui::MainWindow window(library, references);
        window.show();
        status = QApplication::exec();
    }
    stepscope::ui::backgroundThreads().waitForDone();
    return status;
}

int runDesktop(const QStringList& arguments, QtArguments& qt) {
    QCommandLineParser parser;
    parser.addOptions({{"report", "", "FILE"},
                       {"paper", "", "SIZE", "a4"},
                       {"force", ""},
                       {"version", ""},
                       {{"h", "help"}, ""}});
    if (!parser.parse(arguments)) {
        throw UsageError(parser.errorText().toStdString());
    }
    if (parser.isSet("help") || parser.isSet("version")) {
        std::printf("stepscope-desktop %s\n", std::string(productVersion()).c_str());
        std::puts(parser.isSet("help")
                      ? "Usage: stepscope-desktop [--report FILE.pdf [--paper a4|letter] [--force]] [RUN...]"
                      : "");
        return 0;
    }
    if (parser.isSet("report")) {
        writeReportOf(parser, qt);
        return 0;
    }
    return showWindow(parser.positionalArguments(), qt);
}

} // namespace

int main(int count, char** values) {
    QtArguments qt{.values = {values[0], nullptr}};
    try {
        return runDesktop(QStringList(values, values + count), qt);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "stepscope: %s\n", printable(error.what()).c_str());
        return dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 1;
    }
}
