#include "core/store/timeline_reader.h"

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/run/run.h"
#include "core/store/codec.h"
#include "core/store/open_run_file.h"

#include <algorithm>
#include <list>

namespace stepscope {
namespace {

constexpr std::size_t cachedBlocks = 256; // 40 MB

struct BlockEntry {
    std::int64_t id = 0;
    Nanos first = 0;
    Nanos lastStart = 0;
    Nanos last = 0;
    std::int64_t count = 0;
};

struct ZoomLevel {
    std::int64_t id = 0;
    Nanos binWidth = 0;
    std::optional<Coverage> coverage; ///< Decoded at first use.
};

struct TrackIndex {
    std::vector<BlockEntry> blocks;
    std::vector<ZoomLevel> levels; ///< Coarsest first.
};

Coverage partOf(const Coverage& whole, Nanos from, Nanos to) {
    const auto size = std::ssize(whole.bins);
    const Nanos first = std::clamp<Nanos>((from - whole.start) / whole.binWidth, 0, size);
    const Nanos end = std::clamp<Nanos>((to - whole.start) / whole.binWidth + 1, first, size);
    return {whole.start + first * whole.binWidth,
            whole.binWidth,
            {whole.bins.begin() + first, whole.bins.begin() + end}};
}

/// What tells one run from another, and no label changes.
struct Fingerprint {
    Nanos startedUnix = 0;
    std::string source;
    Span lastStep;
    std::int64_t kernels = 0;

    [[nodiscard]] auto key() const {
        return std::tie(startedUnix, source, lastStep.start, lastStep.end, kernels);
    }
};

Fingerprint fingerprintOf(const Database& database) {
    Fingerprint print;
    if (Statement row =
            database.query("SELECT started_unix_ns, source, (SELECT count(*) FROM kernels) FROM run");
        row.next()) {
        row.read(print.startedUnix, print.source, print.kernels);
    }
    if (Statement row = database.query(
            "SELECT start_ns, start_ns + duration_ns FROM steps ORDER BY rank DESC, step DESC");
        row.next()) {
        row.read(print.lastStep.start, print.lastStep.end);
    }
    return print;
}

[[noreturn]] void failAsReplaced(const Database& database) {
    failOn(database.path(), "was replaced by another run after it was opened. Open it again.");
}

} // namespace

struct TimelineReader::State {
    std::shared_ptr<const Database> database;
    Fingerprint fingerprint = fingerprintOf(*database);
    std::vector<std::string> names;
    std::vector<TrackInfo> tracks;
    std::vector<TrackIndex> indexes;
    std::list<std::pair<std::int64_t, std::vector<Interval>>> recentBlocks;
    std::int64_t decodedBins = 0;

    /// Blocks are read long after the index. A new label is written in place too, but leaves them alone.
    const Database& unchangedDatabase() {
        if (database->wasOverwritten()) {
            auto reopened = std::make_shared<const Database>(openRunFile(database->path()));
            if (fingerprintOf(*reopened).key() != fingerprint.key()) {
                failAsReplaced(*database);
            }
            database = std::move(reopened);
        }
        return *database;
    }

    void readNames() {
        Statement row = database->query("SELECT data FROM interval_names");
        auto decoded = row.next() ? decodeNames(row.column<Blob>().bytes) : std::nullopt;
        if (!decoded || decoded->empty()) {
            database->failAsDamaged("the intervals' names do not decode");
        }
        names = std::move(*decoded);
    }

    std::size_t trackNamedBy(Statement& row) const {
        const auto track = row.column<std::size_t>();
        if (track >= tracks.size()) {
            database->failAsDamaged("intervals belong to no track");
        }
        return track;
    }

    void readIndexes() {
        for (Statement row = database->query("SELECT kind, rank, device, lane FROM tracks ORDER BY id");
             row.next();) {
            TrackInfo& track = tracks.emplace_back();
            row.read(track.kind, track.rank, track.device, track.lane);
        }
        indexes.resize(tracks.size());
        std::int64_t intervals = 0;
        for (Statement row = database->query("SELECT track_id, id, first_ns, last_start_ns, last_ns, count "
                                             "FROM interval_blocks ORDER BY id");
             row.next();) {
            const std::size_t id = trackNamedBy(row);
            BlockEntry& block = indexes[id].blocks.emplace_back();
            row.read(block.id, block.first, block.lastStart, block.last, block.count);
            if (block.first < -timeLimit || block.lastStart < block.first || block.last < block.lastStart ||
                block.last > timeLimit || block.count < 1 ||
                block.count > static_cast<Nanos>(intervalsPerBlock)) {
                database->failAsDamaged("table interval_blocks holds an impossible value");
            }
            TrackInfo& track = tracks[id];
            track.first = track.count == 0 ? block.first : track.first;
            track.last = track.count == 0 ? block.last : std::max(track.last, block.last);
            track.count += block.count;
            intervals += block.count;
        }
        checkUnpackedBytes(*database, intervals * static_cast<std::int64_t>(sizeof(Interval)));
        for (Statement row =
                 database->query("SELECT track_id, id, bin_ns FROM zoom_levels ORDER BY bin_ns DESC");
             row.next();) {
            ZoomLevel& level = indexes[trackNamedBy(row)].levels.emplace_back();
            row.read(level.id, level.binWidth);
        }
    }

    const std::vector<Interval>& block(std::int64_t id) {
        const auto cached =
            std::ranges::find_if(recentBlocks, [&](const auto& entry) { return entry.first == id; });
        if (cached != recentBlocks.end()) {
            recentBlocks.splice(recentBlocks.begin(), recentBlocks, cached);
            return cached->second;
        }
        Statement row = unchangedDatabase().query("SELECT data, count FROM interval_blocks WHERE id = ?");
        auto intervals = row.bind(id).next() ? decodeIntervals(row.column<Blob>().bytes) : std::nullopt;
        const auto isNamed = [&](const Interval& interval) {
            return interval.name < names.size() && interval.detail < names.size();
        };
        if (!intervals || std::ssize(*intervals) != row.column<std::int64_t>() ||
            !std::ranges::all_of(*intervals, isNamed)) {
            database->failAsDamaged("a block of intervals does not decode");
        }
        recentBlocks.resize(std::min(recentBlocks.size(), cachedBlocks - 1));
        return recentBlocks.emplace_front(id, std::move(*intervals)).second;
    }

    const Coverage& coverage(ZoomLevel& level) {
        if (!level.coverage) {
            Statement row =
                unchangedDatabase().query("SELECT bins_start_ns, bin_ns, bins FROM zoom_levels WHERE id = ?");
            row.bind(level.id).next();
            level.coverage = readCoverage(*database, row);
            decodedBins += std::ssize(level.coverage->bins);
            checkUnpackedBytes(*database, decodedBins);
        }
        return *level.coverage;
    }
};

TimelineReader::TimelineReader(std::shared_ptr<const Database> database)
    : state_(std::make_unique<State>(State{std::move(database)})) {
    state_->readNames();
    state_->readIndexes();
}

TimelineReader::TimelineReader(const std::filesystem::path& runFile)
    : TimelineReader(std::make_shared<const Database>(openRunFile(runFile))) {}

TimelineReader::TimelineReader(const std::filesystem::path& runFile, const Run& run)
    : TimelineReader(runFile) {
    const Fingerprint& found = state_->fingerprint;
    const Fingerprint expected{run.info.startedUnix, validUtf8(run.info.source),
                               run.steps.empty() ? Span()
                                                 : Span{run.steps.back().start, run.steps.back().end()},
                               std::ssize(run.kernels)};
    // The file of a run that is being recorded has no intervals, and gets them when the run ends.
    const bool hasGrown = run.info.status == RunStatus::Running && found.startedUnix == expected.startedUnix;
    if (!tracks().empty() && !hasGrown && found.key() != expected.key()) {
        failAsReplaced(*state_->database);
    }
}

TimelineReader::~TimelineReader() = default;

const std::vector<std::string>& TimelineReader::names() const {
    return state_->names;
}

const std::vector<TrackInfo>& TimelineReader::tracks() const {
    return state_->tracks;
}

std::vector<Interval> TimelineReader::intervals(std::size_t track, Nanos from, Nanos to) {
    std::int64_t certain = 0;
    for (const BlockEntry& block : state_->indexes.at(track).blocks) {
        certain += block.first >= from && block.lastStart <= to ? block.count : 0;
    }
    std::vector<Interval> found;
    found.reserve(static_cast<std::size_t>(certain));
    for (const BlockEntry& block : state_->indexes.at(track).blocks) {
        if (block.first <= to && block.last >= from) {
            std::ranges::copy_if(
                state_->block(block.id), std::back_inserter(found),
                [&](const Interval& interval) { return interval.start <= to && interval.end() >= from; });
        }
    }
    return found;
}

std::int64_t TimelineReader::count(std::size_t track, Nanos from, Nanos to) const {
    double total = 0;
    for (const BlockEntry& block : state_->indexes.at(track).blocks) {
        if (block.first <= to && block.lastStart >= from) {
            const Nanos inside = std::min(to, block.lastStart) - std::max(from, block.first) + 1;
            total += static_cast<double>(block.count) * static_cast<double>(inside) /
                     static_cast<double>(block.lastStart - block.first + 1);
        }
    }
    return static_cast<std::int64_t>(total);
}

Coverage TimelineReader::coverage(std::size_t track, Nanos from, Nanos to, Nanos binWidth) {
    const TrackInfo& info = tracks().at(track);
    const Span window{std::max(from, info.first), std::min(to, info.last)};
    for (ZoomLevel& level : state_->indexes.at(track).levels) {
        if (level.binWidth <= binWidth) {
            return partOf(state_->coverage(level), window.start, window.end);
        }
    }
    return coverageOf(spansOf(intervals(track, from, to)), window, binWidth);
}

} // namespace stepscope
