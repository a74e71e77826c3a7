#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

inline constexpr std::string_view maskedSecret = "***";

/// Masks values of secret names (`api_key=...`, `--token ...`), passwords in URLs, well-known token
/// shapes and the secrets in our environment.
std::string maskSecrets(std::string_view text);

/// The same for a command's arguments, where a flag's value may be the next argument.
std::vector<std::string> maskSecrets(const std::vector<std::string>& arguments);

/// A command line to store: secrets masked, and quoted as for a POSIX shell.
std::string maskedCommandLine(const std::vector<std::string>& arguments);

} // namespace stepscope
