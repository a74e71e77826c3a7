// The window on a generated run of 100,000 steps and 10 million intervals, and on a library of 1,000 runs.
// Each measurement has a process of its own, so that the generator's memory is not counted.
#include "core/base/statistics.h"
#include "core/base/units.h"
#include "core/store/run_file.h"
#include "tests/support/files.h"
#include "tests/support/staged_run.h"
#include "ui/charts/chart_views.h"
#include "ui/charts/timeline_view.h"
#include "ui/pages/main_window.h"

#include <QApplication>
#include <QListView>
#include <QSettings>

#include <fmt/format.h>

using namespace stepscope;
using namespace stepscope::ui;

namespace {

constexpr double frameTarget = 0.016;

void printRow(const std::string& work, const std::string& figure, const std::string& target, bool met) {
    fmt::print(R"({{"work":"{}","stepscope":"{}","peer":"","target":"{}","met":{}}})"
               "\n",
               work, figure, target, met);
}

double secondsOf(const std::function<void()>& work) {
    QElapsedTimer timer;
    timer.start();
    work();
    return toSeconds(timer.nsecsElapsed());
}

void runUntil(const std::function<bool()>& done) {
    while (!done()) {
        QApplication::processEvents(QEventLoop::WaitForMoreEvents);
    }
    QApplication::processEvents();
    QApplication::processEvents();
}

/// Zooms in by halves from the whole run to `narrowest`, panning at each level.
void measureFrames(const std::string& work, PanZoomWidget& widget, Range whole, double narrowest) {
    std::vector<double> widths;
    for (int level = 0; std::ldexp(widthOf(whole), -level) > narrowest; ++level) {
        widths.push_back(std::ldexp(widthOf(whole), -level));
    }
    constexpr int pans = 15;
    std::vector<double> all;
    double slowestLevel = 0;
    for (const double width : widths) {
        std::vector<double> frames;
        for (int pan = 0; pan < pans; ++pan) {
            const double low = whole.low + 0.4 * (widthOf(whole) - width) + 0.05 * pan * width;
            frames.push_back(secondsOf([&] {
                widget.requestView({low, low + width});
                QApplication::processEvents();
            }));
        }
        slowestLevel = std::max(slowestLevel, medianOf(frames));
        all.insert(all.end(), frames.begin(), frames.end());
    }
    std::ranges::sort(all);
    const double p99 = all[all.size() * 99 / 100];
    printRow(work,
             fmt::format("{} at the slowest of {} zoom levels (median); 99% of frames within {}",
                         formatDuration(slowestLevel), widths.size(), formatDuration(p99)),
             "16 ms", p99 <= frameTarget);
}

double peakMemoryBytes() {
    const std::string status = test::readFile("/proc/self/status");
    return 1024 * std::stod(status.substr(status.find("VmHWM:") + 6));
}

void measureLongRun(const std::filesystem::path& folder) {
    const std::string scale = fmt::format(" at {:.0f}% scale", 100 * qApp->devicePixelRatio());
    MainWindow window(Library(folder / "long"));
    window.resize(1280, 720);
    window.show();
    runUntil([] { return activeTasks().empty(); });
    const std::clock_t before = std::clock();
    const double opening = secondsOf([&] {
        window.workspace().open({"long"});
        runUntil([&] { return !window.workspace().runs().runs.empty(); });
    });
    printRow("Window: open a run of 100,000 steps until its charts are painted" + scale,
             fmt::format("{} ({} of CPU time)", formatDuration(opening),
                         formatDuration(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC)),
             "300 ms", opening <= 0.3);

    auto& chart = dynamic_cast<SeriesView&>(*window.findChild<QWidget*>("Step time (s/it) by phase of long"));
    measureFrames("Window: pan or zoom the overview" + scale, chart, chart.view(), 1);
    window.showPage(MainWindow::Timeline);
    runUntil([] { return activeTasks().empty(); });
    window.findChild<QCheckBox*>("Runtime calls")->setChecked(true);
    auto& timeline = dynamic_cast<TimelineView&>(*window.findChild<QWidget*>("Timeline tracks"));
    timeline.showWholeRun();
    measureFrames("Window: pan or zoom a timeline of 10 million intervals" + scale, timeline, timeline.view(),
                  1e-5);
    printRow("Window: peak memory for all that" + scale, fmt::format("{:.0f} MB", peakMemoryBytes() / 1e6),
             "400 MB", peakMemoryBytes() < 400e6);
}

void measureEightRuns(const std::filesystem::path& folder) {
    MainWindow window(Library(folder / "eight"));
    window.resize(1920, 1080);
    window.show();
    window.workspace().open({"0", "1", "2", "3", "4", "5", "6", "7"});
    runUntil([&] { return window.workspace().runs().runs.size() == Workspace::maxRuns; });
    auto& chart = dynamic_cast<SeriesView&>(*window.findChild<QWidget*>("Step time (s/it) by phase of 0"));
    measureFrames("Window: pan or zoom eight runs of 10,000 steps at 1920x1080", chart, chart.view(), 1);
}

void measureLibrary(const std::filesystem::path& folder) {
    const double listing = secondsOf([&] {
        MainWindow window(Library(folder / "many"));
        window.show();
        runUntil([&] { return window.findChild<QListView*>("library")->model()->rowCount() == 1000; });
    });
    printRow("Window: start and list 1,000 runs", formatDuration(listing), "500 ms", listing <= 0.5);
}

void generate(const std::filesystem::path& folder) {
    Capture run =
        test::StagedRun{.name = "long", .steps = 100'000, .capturedSteps = 100'000, .kernelsPerStep = 24}
            .capture();
    writeRunFile(folder / "long" / "long.stepscope", run);
    run = test::StagedRun{.steps = 10'000, .capturedSteps = 20}.capture();
    for (std::size_t index = 0; index < Workspace::maxRuns; ++index) {
        run.run.info.name = std::to_string(index);
        writeRunFile(folder / "eight" / (run.run.info.name + ".stepscope"), run);
    }
    run = test::StagedRun{}.capture();
    for (int index = 0; index < 1000; ++index) {
        run.run.info.name = fmt::format("run-{}", index);
        writeRunFile(folder / "many" / (run.run.info.name + ".stepscope"), run);
    }
}

} // namespace

int main(int count, char** values) {
    if (qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) {
        qputenv("QT_QPA_PLATFORM", "offscreen");
    }
    const QApplication application(count, values);
    if (const QStringList arguments = QApplication::arguments(); arguments.size() == 3) {
        QApplication::setOrganizationName("stepscope-benchmark");
        QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, arguments[2]);
        const std::map<QString, void (*)(const std::filesystem::path&)> parts{{"generate", generate},
                                                                              {"long", measureLongRun},
                                                                              {"eight", measureEightRuns},
                                                                              {"library", measureLibrary}};
        parts.at(arguments[1])(toPath(arguments[2]));
        return 0;
    }
    const test::ScratchFolder scratch;
    for (const auto& [part, scale] :
         {std::pair{"generate", "1"}, {"long", "1"}, {"long", "2"}, {"eight", "1"}, {"library", "1"}}) {
        qputenv("QT_SCALE_FACTOR", scale);
        if (QProcess::execute(QApplication::applicationFilePath(), {part, qt(scratch.path().string())}) !=
            0) {
            return 1;
        }
    }
    return 0;
}
