#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace stepscope {

/// For a known kind of file that holds nothing to import: "is a ...", with what to do instead. It only looks
/// at the first bytes, so nothing is ever unpickled.
std::optional<std::string> unreadKindOf(const std::filesystem::path& path, std::string_view start);

} // namespace stepscope
