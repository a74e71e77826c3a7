#pragma once

#include <filesystem>
#include <vector>

namespace stepscope {

inline constexpr int maxZipEntries = 100'000;

bool looksLikeZip(std::string_view start);

/// Writes the files of each archive under `folder`/0, `folder`/1 and so on, and nowhere else. The archives,
/// and gzip files in them, share one ExpansionLimit. Throws Error.
void extractZips(const std::vector<std::filesystem::path>& archives, const std::filesystem::path& folder);

} // namespace stepscope
