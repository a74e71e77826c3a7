#pragma once

#include "core/run/timeline_source.h"

#include <filesystem>
#include <memory>

namespace stepscope {

class Database;
struct Run;

/// Reads a run file's intervals a block at a time, so that cost follows what is in view and not the length
/// of the run. Throws Error.
class TimelineReader final : public TimelineSource {
public:
    explicit TimelineReader(const std::filesystem::path& runFile);
    /// For a run that was read earlier. Throws Error where the file now holds another.
    TimelineReader(const std::filesystem::path& runFile, const Run& run);
    explicit TimelineReader(std::shared_ptr<const Database> database);
    ~TimelineReader() override;

    [[nodiscard]] const std::vector<std::string>& names() const override;
    [[nodiscard]] const std::vector<TrackInfo>& tracks() const override;
    std::vector<Interval> intervals(std::size_t track, Nanos from, Nanos to) override;
    /// An estimate of the above's size, without decoding anything.
    [[nodiscard]] std::int64_t count(std::size_t track, Nanos from, Nanos to) const;
    /// Covers at least the part of [from, to] that the track spans, in bins no wider than asked for.
    Coverage coverage(std::size_t track, Nanos from, Nanos to, Nanos binWidth);

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace stepscope
