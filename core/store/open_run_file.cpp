#include "core/store/open_run_file.h"

#include "core/base/error.h"
#include "core/run/spans.h"
#include "core/store/codec.h"
#include "core/store/run_file.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

// Offsets in SQLite's file header.
constexpr std::size_t sqliteHeaderSize = 100;
constexpr std::size_t userVersionOffset = 60;
constexpr std::size_t applicationIdOffset = 68;

std::int64_t headerField(std::string_view header, std::size_t offset) {
    std::int64_t value = 0;
    for (const char byte : header.substr(offset, 4)) {
        value = value * 256 + static_cast<unsigned char>(byte);
    }
    return value;
}

bool isRunFileHeader(std::string_view header) {
    return header.size() == sqliteHeaderSize && startsLikeSqlite(header) &&
           headerField(header, applicationIdOffset) == runFileApplicationId;
}

} // namespace

bool isRunFile(const std::filesystem::path& path) {
    try {
        return isRunFileHeader(readFileStart(path, sqliteHeaderSize));
    } catch (const Error&) {
        return false;
    }
}

Database openRunFile(const std::filesystem::path& path, Database::Access access) {
    const std::string header = readFileStart(path, sqliteHeaderSize);
    if (!isRunFileHeader(header)) {
        failOn(path, startsLikeSqlite(header) ? "is a SQLite file, but not a Stepscope run"
                                              : "is not a Stepscope run file, or is damaged");
    }
    const std::int64_t version = headerField(header, userVersionOffset);
    if (version > runFileVersion) {
        failOn(path,
               fmt::format("has the newer format version {}, and this Stepscope reads up to version {}. "
                           "Update Stepscope to open it.",
                           version, runFileVersion));
    }
    return {path, access};
}

void checkUnpackedBytes(const Database& database, std::int64_t bytes) {
    // Evenly spaced intervals take next to no room, so only the excess over this is held to a ratio.
    constexpr std::int64_t allowance = std::int64_t{1} << 30;
    constexpr std::int64_t maxRatio = 50;
    if (bytes <= allowance) {
        return;
    }
    Statement pages = database.query("PRAGMA page_count");
    Statement pageSize = database.query("PRAGMA page_size");
    if (!pages.next() || !pageSize.next() ||
        bytes > allowance + maxRatio * pages.column<std::int64_t>() * pageSize.column<std::int64_t>()) {
        database.failAsDamaged("it expands more than any real run does");
    }
}

Coverage readCoverage(const Database& database, Statement& row) {
    Coverage coverage;
    row.read(coverage.start, coverage.binWidth);
    auto bins = decodeBins(row.column<Blob>().bytes);
    if (!bins || coverage.binWidth < 1 || coverage.start < -timeLimit || coverage.start > timeLimit ||
        coverage.binWidth > timeLimit / static_cast<Nanos>(bins->size() + 1)) {
        database.failAsDamaged("a zoom level does not decode");
    }
    coverage.bins = std::move(*bins);
    return coverage;
}

} // namespace stepscope
