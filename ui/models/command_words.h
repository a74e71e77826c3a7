#pragma once

#include <QStringList>

#include <string>
#include <vector>

namespace stepscope::ui {

/// Splits a command line as a POSIX shell would, but expands only a leading ~/. Throws UsageError for an
/// open quote, and for pipes, redirections and variables, which only a shell can honour.
QStringList splitCommand(const QString& line);

std::vector<std::string> fromWords(const QStringList& words);
QStringList toWords(const std::vector<std::string>& arguments);

} // namespace stepscope::ui
