#pragma once

#include <filesystem>

namespace stepscope {

inline constexpr int maxZipEntries = 100'000;

bool looksLikeZip(std::string_view start);

/// Writes the archive's files under the folder, and nowhere else. Throws Error.
void extractZip(const std::filesystem::path& archive, const std::filesystem::path& folder);

} // namespace stepscope
