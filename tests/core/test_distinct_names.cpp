#include "core/report/distinct_names.h"

#include <QTest>

class DistinctNamesTest : public QObject {
    Q_OBJECT

private slots:
    void namesDropWhatTheyShare_data() {
        QTest::addColumn<QString>("names");
        QTest::addColumn<QString>("labels");
        const auto add = [](const char* title, const QString& names, const QString& labels) {
            QTest::newRow(title) << names << labels;
        };
        add("short", "workers-0|workers-4", "workers-0|workers-4");
        add("alone", "resnet50_v100_workers0", "resnet50_v100_workers0");
        add("prefix", "resnet50_v100_workers4|resnet50_v100_workers0", "workers4|workers0");
        add("middle", "bert-large-squad-bf16-seed-1-final|bert-large-squad-fp32-seed-1-final", "bf16|fp32");
        add("sweep", "sweep-7ef2b batch=4 threads=1 r1|sweep-7ef2b batch=8 threads=1 r2",
            "batch=4 r1|batch=8 r2");
        add("numbers", "llama-finetune-lr-1e-4-bs-8|llama-finetune-lr-3e-4-bs-4",
            "lr-1e-4-bs-8|lr-3e-4-bs-4");
        add("contained", "distilbert-imdb-baseline|distilbert-imdb-baseline-fixed",
            "baseline|baseline-fixed");
        add("family", "resnet50_v100_dgx_workers0|gpt|resnet50_v100_dgx_workers4",
            "resnet50…workers0|gpt|resnet50…workers4");
        add("one word",
            QString(40, u'я') + "1" + QString(40, 'z') + "|" + QString(40, u'я') + "2" + QString(40, 'z'),
            "…яяя1zzzzzz…|…яяя2zzzzzz…");
        add("reordered", "first-second-third-fourth|fourth-third-second-first",
            "first-second-third-fourth|fourth-third-second-first");
        add("equal", "trace|trace|other", "trace|trace (2)|other");
        add("no words", "|------------------------", "|------------------------");
    }

    void namesDropWhatTheyShare() {
        QFETCH(QString, names);
        QFETCH(QString, labels);
        std::vector<std::string> whole;
        for (const QString& name : names.split('|')) {
            whole.push_back(name.toStdString());
        }
        QStringList found;
        for (const std::string& label : stepscope::distinctNames(whole)) {
            found << QString::fromStdString(label);
        }
        QCOMPARE(found.join('|'), labels);
    }
};

QTEST_GUILESS_MAIN(DistinctNamesTest)
#include "test_distinct_names.moc"
