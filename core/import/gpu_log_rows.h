#pragma once

#include "core/import/gpu_log_times.h"
#include "core/run/run.h"

#include <filesystem>
#include <unordered_map>

namespace stepscope {

/// One GPU at one time, from any form of log. Text is empty where the log lacks it.
struct GpuLogRow {
    std::string_view time;
    std::optional<double> elapsedSeconds;
    std::optional<int> index;
    std::string_view uuid, busId, serial, host, name;
    std::optional<double> utilisationPercent, memoryBytes, totalBytes, powerWatts, smClockMhz, memoryClockMhz;
    std::optional<std::int64_t> throttleReasons;
    bool followsHeading = false; ///< A header or a date came between this row and the one before.
};

struct GpuLog {
    Run run;
    /// The Unix times at which the log may have begun, the likeliest first. Several where its dates are
    /// ambiguous, and none where it has no times.
    std::vector<Nanos> starts;
};

/// Makes a run of a log's rows: it puts them on one clock, tells the GPUs apart and checks the figures.
class GpuLogRows {
public:
    explicit GpuLogRows(std::filesystem::path path) : path_(std::move(path)) {}

    /// Throws Error past the limits on rows and GPUs.
    void add(const GpuLogRow& row);
    /// For a line that should have been a row. What precedes the first row is a title, and does not count.
    void skip() { skipped_ += empty() ? 0 : 1; }
    void note(std::string code, std::string text) { run_.addNote(std::move(code), std::move(text)); }
    [[nodiscard]] bool empty() const { return run_.gpuSamples.empty(); }

    /// `eachSecond` says that rows without times are known to be a second apart, as dmon's are by default.
    GpuLog finish(bool eachSecond) &&;

private:
    int deviceOf(const GpuLogRow& row);
    std::optional<double> possible(std::optional<double> value, double highest);
    void dropStrayRows(const LogTimes::Resolved& times);
    void separateUnidentified(bool timed);
    void noteMissingTimes(bool eachSecond);

    std::filesystem::path path_;
    Run run_;
    LogTimes times_;
    std::vector<bool> followsHeading_;
    std::unordered_map<std::string, int> ids_;
    std::vector<bool> identified_; ///< By device. Otherwise its rows may be those of several GPUs.
    std::int64_t skipped_ = 0;
    std::int64_t impossible_ = 0;
};

} // namespace stepscope
