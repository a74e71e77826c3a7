#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

/// A reader for config.json files and safetensors headers. The worker builds without third-party
/// libraries, and Python writes NaN and Infinity into these files, which strict parsers refuse.
struct SmallJson {
    enum class Kind { Null, Boolean, Number, Text, Array, Object };

    Kind kind = Kind::Null;
    double number = 0; ///< 0 or 1 for a boolean.
    std::string text;
    std::string key;              ///< This value's name in the object that holds it.
    std::vector<SmallJson> items; ///< An array's or an object's values.

    /// A null value where the member is missing.
    const SmallJson& operator[](std::string_view name) const;

    /// Throws Error, which starts with `source`.
    static SmallJson parse(std::string_view json, const std::string& source);
};

/// The whole of a config.json or a file like it, as UTF-8. Throws Error.
std::string readSmallFile(const std::filesystem::path& path);

} // namespace stepscope
