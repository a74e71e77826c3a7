#include "core/sampler/system_files.h"

#include "core/base/files.h"

#include <array>
#include <charconv>
#include <fcntl.h>
#include <unistd.h>

namespace stepscope {

std::string readSystemFile(const std::string& path) {
    std::string content;
    const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 4096> chunk{};
    for (ssize_t size = 0; file && (size = read(file.number(), chunk.data(), chunk.size())) > 0;) {
        content.append(chunk.data(), static_cast<std::size_t>(size));
    }
    return content;
}

std::vector<std::string_view> fieldsOf(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> pieces;
    for (std::size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
        const std::size_t end = text.find_first_of(separators, start);
        pieces.push_back(text.substr(start, end - start));
        start = text.find_first_not_of(separators, end);
    }
    return pieces;
}

std::optional<std::int64_t> leadingInteger(std::string_view text) {
    std::int64_t value = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
        return std::nullopt;
    }
    return value;
}

std::string_view tableText(std::string_view table, std::string_view key) {
    for (const std::string_view line : fieldsOf(table, "\n")) {
        const std::size_t value = line.find_first_not_of(" \t:", key.size());
        if (line.starts_with(key) && value != std::string_view::npos && value > key.size()) {
            return line.substr(value);
        }
    }
    return {};
}

std::optional<std::int64_t> tableInteger(std::string_view table, std::string_view key) {
    return leadingInteger(tableText(table, key));
}

} // namespace stepscope
