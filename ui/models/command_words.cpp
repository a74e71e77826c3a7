#include "ui/models/command_words.h"

#include "core/base/error.h"
#include "ui/models/text.h"

#include <QDir>

namespace stepscope::ui {
namespace {

/// Reads from just after an opening quote to just after the closing one.
QString quotedPart(const QString& line, qsizetype& at, QChar quote) {
    QString part;
    for (; at < line.size() && line[at] != quote; ++at) {
        const bool escapes = quote == '"' && line[at] == '\\' && at + 1 < line.size() &&
                             QStringView(u"\"\\$`").contains(line[at + 1]);
        part += line[escapes ? ++at : at];
    }
    if (at++ == line.size()) {
        throw UsageError("The command has a quote that is never closed.");
    }
    return part;
}

QString nextWord(const QString& line, qsizetype& at) {
    QString word;
    if (QStringView(line).mid(at).startsWith(u"~/")) {
        word = QDir::homePath();
        ++at;
    }
    while (at < line.size() && !line[at].isSpace()) {
        const QChar character = line[at++];
        if (character == '\'' || character == '"') {
            word += quotedPart(line, at, character);
        } else if (character == '\\' && at < line.size()) {
            word += line[at++];
        } else if (QStringView(u"|&;<>$`").contains(character)) {
            throw UsageError("The command runs without a shell, so " + QString(character).toStdString() +
                             " has no meaning here. Put it in quotes, or use: sh -c '...'");
        } else {
            word += character;
        }
    }
    return word;
}

} // namespace

QStringList splitCommand(const QString& line) {
    QStringList words;
    for (qsizetype at = 0; at < line.size();) {
        // A command pasted from a script has backslashes where its lines ended.
        const bool continuation = line[at] == '\\' && (at + 1 == line.size() || line[at + 1].isSpace());
        if (line[at].isSpace() || continuation) {
            ++at;
        } else {
            words << nextWord(line, at);
        }
    }
    return words;
}

std::vector<std::string> fromWords(const QStringList& words) {
    std::vector<std::string> result;
    std::ranges::transform(words, std::back_inserter(result), &QString::toStdString);
    return result;
}

QStringList toWords(const std::vector<std::string>& arguments) {
    QStringList words;
    for (const std::string& argument : arguments) {
        words << qt(argument);
    }
    return words;
}

} // namespace stepscope::ui
