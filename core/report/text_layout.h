#pragma once

#include <cstdio>
#include <string>
#include <vector>

namespace stepscope {

/// Lines of at most 100 characters where the words allow, the first after `lead` and the rest indented as
/// far.
std::string wrapped(const std::string& lead, const std::string& text);

using TextRow = std::vector<std::string>;

/// `alignment` has an 'l' or an 'r' for each column.
std::string tabulated(const std::vector<TextRow>& rows, std::string_view alignment,
                      const std::string& indent = "  ");

/// Without control characters, since names may come from untrusted files.
void printText(const std::string& text, std::FILE* stream = stdout);

} // namespace stepscope
