#include "core/trace/distinct_kernel_names.h"
#include "tests/ui/window_driver.h"
#include "ui/charts/timeline_view.h"
#include "ui/widgets/table_view.h"

#include <QApplication>
#include <QClipboard>
#include <QHeaderView>
#include <QTest>

using namespace stepscope;
using namespace stepscope::test;
using namespace stepscope::ui;

namespace {

/// The second has another matrix multiply, a softmax that takes a third, and a slightly slower addition.
std::vector<Capture> beforeAndAfter(const std::string& before = "before",
                                    const std::string& after = "after") {
    Capture changed = StagedRun{.name = after, .precision = "bf16"}.capture();
    for (KernelTotal& total : changed.run.kernelTotals) {
        total.time = total.time * std::array{6, 10, 3, 9}.at(total.kernel) / 9;
    }
    return {StagedRun{.name = before}.capture(), changed};
}

TableView& openKernels(WindowDriver& app, const std::vector<Capture>& runs) {
    app.showRuns(runs);
    app.goTo(MainWindow::Kernels);
    return app.find<TableView>("Kernel table");
}

int lastColumnTitled(const TableView& table, const QString& title) {
    int column = table.model()->columnCount() - 1;
    while (column >= 0 && table.model()->headerData(column, Qt::Horizontal).toString() != title) {
        --column;
    }
    return column;
}

QStringList cellsOf(const TableView& table, int column) {
    QStringList cells;
    for (int row = 0; row < table.model()->rowCount(); ++row) {
        cells << table.model()->index(row, column).data().toString();
    }
    return cells;
}

QPoint middleOf(const QTableView& table, int row, int column) {
    return table.visualRect(table.model()->index(row, column)).center();
}

void clickTitle(const QTableView& table, int column) {
    const QHeaderView& header = *table.horizontalHeader();
    QTest::mouseClick(header.viewport(), Qt::LeftButton, {},
                      {header.sectionViewportPosition(column) + 20, header.height() / 2});
}

} // namespace

class KernelsTest : public QObject {
    Q_OBJECT

private slots:
    void theLargestChangeComesFirstAndBlanksLast() {
        WindowDriver app;
        const TableView& table = openKernels(app, beforeAndAfter());
        const QStringList changes = cellsOf(table, lastColumnTitled(table, "Difference"));
        QCOMPARE(changes.front(), "-9.00 ms");
        QCOMPARE(changes[3], "+1.00 ms");
        QCOMPARE(app.rows("Kernel table").front(),
                 "ampere_sgemm_128x64_nn | 9.00 ms | 25.0% | 2 | 4.50 ms | not run | -9.00 ms |  |  |  | "
                 "fp32 | no | Matrix multiply");
        clickTitle(table, 1);
        QCOMPARE(cellsOf(table, 1).back(), "not run");
        const int time = lastColumnTitled(table, "Time a step");
        clickTitle(table, time);
        QCOMPARE(cellsOf(table, time), QStringList({"10.0 ms", "9.00 ms", "6.00 ms", "3.00 ms", "not run"}));
        clickTitle(table, time);
        QCOMPARE(cellsOf(table, time), QStringList({"3.00 ms", "6.00 ms", "9.00 ms", "10.0 ms", "not run"}));
    }

    void theTableGroupsFiltersTotalsAndCopies() {
        WindowDriver app;
        TableView& table = openKernels(app, beforeAndAfter());
        const auto totalOf = [&](const QString& title) {
            return table.model()
                ->headerData(lastColumnTitled(table, title), Qt::Horizontal, TableModel::TotalRole)
                .toString();
        };
        QCOMPARE(totalOf("Time a step"), "28.0 ms");
        QCOMPARE(totalOf("Difference"), "-8.00 ms");
        app.enter("Filter kernels", "GEMM");
        QCOMPARE(totalOf("Difference"), "-3.00 ms");
        const QStringList rows = app.rows("Kernel table");
        QCOMPARE(rows.size(), 2);
        VERIFY_CONTAINS(rows[1], "not run |  |  |  | 6.00 ms | +6.00 ms | 21.4% | 2 | 3.00 ms | bf16 | yes");
        table.selectRow(1);
        app.click("Copy rows");
        QCOMPARE(QApplication::clipboard()->text().section('\n', 1),
                 QString(rows[1]).replace(" | ", "\t") + '\n');
        VERIFY_CONTAINS(app.text("Kernel details"),
                        "after 6.00 ms +6.00 ms 21.4% 2 3.00 ms 24.0 ms in 8 calls");

        app.enter("Filter kernels", "aten::mm");
        app.enter("Group kernels", "By operator");
        QCOMPARE(app.rows("Kernel table"),
                 QStringList{"aten::mm | 9.00 ms | 25.0% | 2 | 4.50 ms | 6.00 ms | -3.00 ms | 21.4% | 2 | "
                             "3.00 ms | bf16, fp32 | 40.0% | Matrix multiply"});
        app.enter("Filter kernels", "");
        app.enter("Group kernels", "By category");
        QCOMPARE(app.rows("Kernel table").size(), 4);
    }

    void everyWayLeadsToTheTimeline() {
        WindowDriver app;
        TableView& table = openKernels(app, beforeAndAfter());
        QVERIFY(!app.find<QWidget>("Show on timeline").isEnabled());
        app.enter("Filter kernels", "softmax");
        const auto arrival = [&] {
            WindowDriver::settle();
            const std::size_t run = app.find<TimelineView>("Timeline tracks").picked().value().run;
            const QString name = app.text("Details").section(' ', 0, 0);
            app.find<TimelineView>("Timeline tracks").clearPick();
            app.goTo(MainWindow::Kernels);
            return QString("%1 in run %2").arg(name).arg(run);
        };
        const QPoint ofSecondRun = middleOf(table, 0, lastColumnTitled(table, "Difference"));
        QTest::mouseClick(table.viewport(), Qt::LeftButton, {}, ofSecondRun);
        QTest::mouseDClick(table.viewport(), Qt::LeftButton, {}, ofSecondRun);
        QCOMPARE(arrival(), "softmax_warp_forward in run 1");
        QTest::mouseClick(table.viewport(), Qt::LeftButton, {}, middleOf(table, 0, 0));
        app.click("Show on timeline");
        QCOMPARE(arrival(), "softmax_warp_forward in run 0");
        table.setFocus();
        QTest::keyClick(&table, Qt::Key_Return);
        QCOMPARE(arrival(), "softmax_warp_forward in run 0");
        app.follow("Kernel details", "timeline:1");
        QCOMPARE(arrival(), "softmax_warp_forward in run 1");

        app.enter("Group kernels", "By operator");
        table.selectRow(0);
        QCOMPARE(table.actions().front()->text(), "Show on timeline");
        table.actions().front()->trigger();
        QCOMPARE(arrival(), "aten::_softmax in run 0");
    }

    void differenceStaysInViewWithLongNames() {
        WindowDriver app;
        const TableView& table = openKernels(app, beforeAndAfter(std::string(80, 'a'), std::string(80, 'b')));
        const int column = lastColumnTitled(table, "Difference");
        QVERIFY(table.columnViewportPosition(column) + table.columnWidth(column) <=
                table.viewport()->width());
    }

    void namesStayWhileFiveRunsScroll() {
        std::vector<Capture> runs;
        for (const char* name : {"one", "two", "three", "four", "five"}) {
            runs.push_back(StagedRun{.name = name}.capture());
        }
        WindowDriver app;
        TableView& table = openKernels(app, runs);
        QCOMPARE(lastColumnTitled(table, "Share"), -1);
        app.click("Shares and calls");
        const QRect names(0, 0, table.columnWidth(0) - 2, table.viewport()->height());
        const QImage before = table.grab(names).toImage();
        table.horizontalScrollBar()->setValue(table.horizontalScrollBar()->maximum());
        WindowDriver::settle();
        QVERIFY(table.columnViewportPosition(1) < 0);
        QCOMPARE(table.grab(names).toImage(), before);

        const auto& fixed = app.find<QTableView>("Fixed names");
        QTest::mouseClick(fixed.viewport(), Qt::LeftButton, {}, middleOf(fixed, 2, 0));
        QVERIFY(app.text("Kernel details").startsWith(cellsOf(table, 0)[2]));
        QVERIFY(table.columnViewportPosition(1) < 0);
        clickTitle(fixed, 0);
        QCOMPARE(cellsOf(table, 0).front(), "ampere_sgemm_128x64_nn");
        clickTitle(fixed, 0);
        QCOMPARE(cellsOf(table, 0).front(), "softmax_warp_forward");
    }

    void namesThatDifferOnlyInTheMiddleLookDifferent() {
        Capture capture = StagedRun{}.capture();
        for (std::size_t kernel = 0; kernel < capture.run.kernels.size(); ++kernel) {
            capture.run.kernels[kernel] = {std::string(100, 'a') + std::to_string(kernel) +
                                           std::string(100, 'z')};
        }
        WindowDriver app;
        TableView& table = openKernels(app, {capture});
        const auto nameIn = [&](int row) {
            return table.viewport()->grab(table.visualRect(table.model()->index(row, 0))).toImage();
        };
        QVERIFY(nameIn(0) != nameIn(2));
    }

    void namesakesAreToldApart() {
        const std::vector<std::string> names =
            distinctKernelNames({"void cudnn::convolve<float, 1024, 5, true>(int)",
                                 "void cudnn::convolve<float, 128, 5, true>(int)",
                                 "void cudnn::convolve<float, 128, 6, false>(int)", "void one::fill(int)",
                                 "void other::fill(int)", "alone"});
        QCOMPARE(names, std::vector<std::string>({"convolve <1024>", "convolve <128, 5>", "convolve <128, 6>",
                                                  "fill", "fill #2", "alone"}));
    }
};

QTEST_MAIN(KernelsTest)
#include "test_kernels.moc"
