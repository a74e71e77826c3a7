#include "core/base/secrets.h"
#include "core/base/text.h"

#include <QFile>
#include <QTest>
#include <nlohmann/json.hpp>

using namespace stepscope;

// tests/python/test_masking.py runs the same cases.
class TestSecrets : public QObject {
    Q_OBJECT

    using Words = std::vector<std::string>;

    static QString maskedText(const std::string& text) { return QString::fromStdString(maskSecrets(text)); }

    nlohmann::json cases_;

private slots:
    void initTestCase() {
        QFile file(qgetenv("STEPSCOPE_SOURCE_DIR") + "/tests/support/secret_cases.json");
        QVERIFY(file.open(QFile::ReadOnly));
        cases_ = nlohmann::json::parse(
            file.readAll().replace("@S@", "madeUp_word").replace("@@", "").toStdString());
        for (const auto& [name, value] : cases_.at("environment").items()) {
            qputenv(name.c_str(), value.get<std::string>().c_str());
        }
    }

    void masksOnlyTheSecret() {
        for (const auto& row : cases_.at("texts")) {
            QCOMPARE(maskedText(row[0]), QString::fromStdString(row[1]));
        }
        for (const auto& row : cases_.at("arguments")) {
            QCOMPARE(maskSecrets(row[0].get<Words>()), row[1].get<Words>());
        }
    }

    void noSecretSurvives() {
        for (const Words& arguments : cases_.at("secret_arguments").get<std::vector<Words>>()) {
            const Words masked = maskSecrets(arguments);
            QCOMPARE(masked.size(), arguments.size());
            QVERIFY2(!contains(joined(masked, " "), "madeUp"), joined(masked, " ").c_str());
        }
        for (const std::string& text : cases_.at("secret_texts").get<Words>()) {
            QVERIFY2(!maskedText(text).contains("madeUp"), text.c_str());
        }
        for (const std::string& prefix : cases_.at("token_prefixes").get<Words>()) {
            const std::string token = prefix + QByteArray("aB3x").repeated(9).toStdString();
            QCOMPARE(maskedText("got " + token + " back"), "got *** back");
        }
    }

    void ordinaryValuesStayReadable() {
        for (const char* kind : {"ordinary_commands", "ordinary_texts"}) {
            for (const std::string& text : cases_.at(kind).get<Words>()) {
                QCOMPARE(maskedText(text), QString::fromStdString(text));
            }
        }
    }

    void longTextIsMaskedWhole() {
        for (const char* kind : {"harmless_when_repeated", "secret_when_repeated"}) {
            for (const std::string& piece : cases_.at(kind).get<Words>()) {
                const Words arguments{QByteArray::fromStdString(piece).repeated(100'000).toStdString()};
                QVERIFY2((maskSecrets(arguments) == arguments) == std::string(kind).starts_with("harmless"),
                         piece.c_str());
            }
        }
    }
};

QTEST_APPLESS_MAIN(TestSecrets)
#include "test_secrets.moc"
