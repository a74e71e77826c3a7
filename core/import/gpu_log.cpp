#include "core/import/gpu_log.h"

#include "core/base/byte_stream.h"
#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/import/gpu_log_table.h"
#include "core/import/timestamps.h"
#include "core/run/spans.h"

#include <charconv>

namespace stepscope {
namespace {

constexpr std::size_t layoutSampleBytes = std::size_t{1} << 20U;
constexpr std::size_t maxGpuLogRows = 8'000'000;
constexpr double mebibyte = 1 << 20;
constexpr Nanos hour = 3600 * second;

std::optional<std::int64_t> wholeNumber(std::string_view cell, double factor = 1) {
    const auto number = cellNumber(cell);
    return number ? std::optional(std::llround(*number * factor)) : std::nullopt;
}

std::optional<std::int64_t> bitMask(std::string_view cell) {
    std::int64_t mask = 0;
    const bool valid =
        cell.starts_with("0x") &&
        std::from_chars(cell.data() + 2, cell.data() + cell.size(), mask, 16).ec == std::errc();
    return valid ? std::optional(mask) : std::nullopt;
}

class GpuLogReader {
public:
    explicit GpuLogReader(GpuLogLayout layout) : layout_(std::move(layout)) {}

    void add(std::string_view line, bool isWhole) {
        if (line.find_first_of("0123456789") == std::string_view::npos && !contains(line, "N/A")) {
            layout_ = layoutFromHeader(line).value_or(layout_);
            return;
        }
        if (trimmed(line).starts_with('#') || (contains(lowercase(line), "util") && layoutFromHeader(line))) {
            return;
        }
        const std::vector<std::string> cells = splitCells(line, layout_.separator);
        // Without a line break, the last number may be cut; a unit shows that it is not.
        const bool mayBeCut = !isWhole && !cells.empty() && cells.back().size() < shortestLastCell_;
        if (cells.size() < layout_.columns.size() || mayBeCut || !addRow(cells)) {
            skipped_ += run_.gpuSamples.empty() ? 0 : 1;
            return;
        }
        shortestLastCell_ = std::min(shortestLastCell_, cells.back().size());
    }

    [[nodiscard]] std::size_t rows() const { return run_.gpuSamples.size(); }

    Run finish() && {
        const Nanos origin = std::ranges::min(run_.gpuSamples, {}, &GpuSample::time).time;
        for (GpuSample& sample : run_.gpuSamples) {
            sample.time -= origin;
        }
        std::ranges::stable_sort(run_.gpuSamples, {}, &GpuSample::time);
        spreadEqualTimes();
        run_.info.startedUnix = origin > 365 * 24 * hour ? origin : 0;
        if (!layout_.has(GpuLogColumn::Time)) {
            run_.addNote(
                "no_times",
                "The log has no times. Samples are shown one second apart, as dmon takes them by default.");
        }
        if (layout_.guessed) {
            run_.addNote("guessed_columns",
                         "The log has no header, so its columns were told by their units, values and "
                         "order. The first percentage is taken for GPU utilisation.");
        }
        if (skipped_ > 0) {
            run_.addNote("malformed_rows", "Rows that are cut or do not fit the log's columns were skipped.",
                         skipped_);
        }
        return std::move(run_);
    }

private:
    bool addRow(const std::vector<std::string>& cells) {
        const auto cell = [&](GpuLogColumn column) {
            const auto found = std::ranges::find(layout_.columns, column);
            return found != layout_.columns.end()
                       ? cells[static_cast<std::size_t>(found - layout_.columns.begin())]
                       : "";
        };
        const auto time = parseTimestamp(cell(GpuLogColumn::Date) + " " + cell(GpuLogColumn::Time));
        const auto index = wholeNumber(cell(GpuLogColumn::Index));
        const auto utilisation = cellNumber(cell(GpuLogColumn::Utilisation));
        if ((layout_.has(GpuLogColumn::Time) && !time) ||
            (layout_.has(GpuLogColumn::Index) && !(index && *index < 1024)) || utilisation > 100) {
            return false;
        }
        const std::size_t id = deviceOf(index, cell(GpuLogColumn::Uuid), time);
        Device& device = run_.devices[id];
        device.name = validUtf8(shortened(cell(GpuLogColumn::Name), 200));
        device.memoryBytes = wholeNumber(cell(GpuLogColumn::MemoryTotal), mebibyte);
        run_.gpuSamples.push_back(
            {time ? unwrapped(*time) : rowsByDevice_[id] * second, static_cast<int>(id), utilisation,
             wholeNumber(cell(GpuLogColumn::Memory), mebibyte), cellNumber(cell(GpuLogColumn::Power)),
             wholeNumber(cell(GpuLogColumn::SmClock)), wholeNumber(cell(GpuLogColumn::MemoryClock)),
             bitMask(cell(GpuLogColumn::Throttle))});
        ++rowsByDevice_[id];
        return true;
    }

    /// With neither index nor UUID, rows a few milliseconds apart are the GPUs of one sample.
    std::size_t deviceOf(std::optional<std::int64_t> index, const std::string& uuid,
                         std::optional<Nanos> time) {
        if (!index && uuid.empty()) {
            const bool finelyTimed = time && (*time % second != 0 || lastTime_ % second != 0);
            place_ =
                finelyTimed && std::abs(*time - lastTime_) < 9 * millisecond && place_ < 63 ? place_ + 1 : 0;
            lastTime_ = time.value_or(0);
            index = place_;
        }
        const std::string key = index ? std::to_string(*index) : uuid;
        const auto [entry, isNew] =
            ids_.try_emplace(ids_.size() < 1024 ? key : ids_.begin()->first, run_.devices.size());
        if (isNew) {
            run_.devices.push_back({.kind = "cuda",
                                    .uuid = validUtf8(uuid),
                                    .index = static_cast<int>(index.value_or(std::ssize(run_.devices)))});
            rowsByDevice_.push_back(0);
        }
        return entry->second;
    }

    /// A time without a date starts again at midnight, and one that a spreadsheet cut to minutes every hour.
    Nanos unwrapped(Nanos time) {
        if (time < 24 * hour && time + wraps_ < latest_ - hour / 2) {
            wraps_ += latest_ - wraps_ < hour ? hour : 24 * hour;
        }
        latest_ = time + (time < 24 * hour ? wraps_ : 0);
        return latest_;
    }

    /// A spreadsheet may keep only whole seconds or minutes. The samples were evenly spaced in between.
    void spreadEqualTimes() {
        std::vector<std::vector<Nanos*>> timesByDevice(run_.devices.size());
        for (GpuSample& sample : run_.gpuSamples) {
            timesByDevice[static_cast<std::size_t>(sample.device)].push_back(&sample.time);
        }
        for (const std::vector<Nanos*>& times : timesByDevice) {
            Nanos tick = second;
            for (auto first = times.begin(); first != times.end();) {
                const auto next =
                    std::find_if(first, times.end(), [&](const Nanos* time) { return *time != **first; });
                tick = next != times.end() ? std::min(**next - **first, 60 * second) : tick;
                for (auto time = first; time != next; ++time) {
                    **time += tick * (time - first) / (next - first);
                }
                first = next;
            }
        }
        std::ranges::stable_sort(run_.gpuSamples, {}, &GpuSample::time);
    }

    GpuLogLayout layout_;
    Run run_;
    std::map<std::string, std::size_t> ids_;
    std::vector<std::int64_t> rowsByDevice_;
    std::int64_t skipped_ = 0;
    std::int64_t place_ = 0;
    std::size_t shortestLastCell_ = 1;
    Nanos lastTime_ = -hour;
    Nanos latest_ = 0;
    Nanos wraps_ = 0;
};

/// A GPU that stayed idle while another worked was not part of the job.
void markWorkingDevices(Run& run) {
    std::vector<double> work(run.devices.size());
    for (const GpuSample& sample : run.gpuSamples) {
        work[static_cast<std::size_t>(sample.device)] += sample.utilisationPercent.value_or(0);
    }
    const double most = std::ranges::max(work);
    for (std::size_t id = 0; id < work.size(); ++id) {
        run.devices[id].used = work[id] >= 0.03 * most;
    }
}

Span extentOf(const Run& run) {
    Span extent{0, 0};
    for (const Step& step : run.steps) {
        extent.end = std::max(extent.end, step.end());
    }
    for (const GpuActivity& activity : run.gpuActivity) {
        extent.end = std::max(extent.end, activity.last);
    }
    return extent;
}

/// The shift from the log's clock to the run's. Zones are whole quarters of an hour; the one is chosen under
/// which the GPUs were busiest during the run, and no shift at all where that fits.
std::optional<Nanos> clockShift(const Run& run, const Run& log) {
    const Span extent = extentOf(run);
    std::optional<Nanos> best;
    double mostWork = -1;
    for (int quarters = 0; quarters <= 2 * 14 * 4; ++quarters) {
        const Nanos zone = (quarters % 2 == 0 ? 1 : -1) * ((quarters + 1) / 2) * (hour / 4);
        const Nanos shift = log.info.startedUnix - run.info.startedUnix + zone;
        std::vector<double> levels;
        for (auto sample = std::ranges::lower_bound(log.gpuSamples, extent.start - shift - 5 * second, {},
                                                    &GpuSample::time);
             sample != log.gpuSamples.end() && sample->time + shift <= extent.end + 5 * second; ++sample) {
            levels.push_back(sample->utilisationPercent.value_or(0));
        }
        const double work = std::accumulate(levels.begin(), levels.end(), 0.0);
        if (!levels.empty() && work > 1.5 * mostWork) {
            best = shift;
            mostWork = work;
        }
    }
    return best;
}

} // namespace

bool looksLikeGpuLog(std::string_view start) {
    // Text inside a binary file, such as a damaged run file's schema, can pass for a header.
    return start.find_first_of("\1\2\3\4\5\6") == std::string_view::npos && findGpuLogLayout(start);
}

Capture readGpuLog(const std::filesystem::path& path) {
    const auto layout = findGpuLogLayout(readTextStart(path, layoutSampleBytes));
    if (!layout) {
        failOn(path,
               "is not an nvidia-smi log with a column for GPU utilisation (utilization.gpu, or dmon's sm)");
    }
    GpuLogReader reader(*layout);
    forEachLine(path, layoutSampleBytes, [&](std::string_view line, bool isWhole) {
        reader.add(line, isWhole);
        if (reader.rows() > maxGpuLogRows) {
            failOn(path, "has more than 8 million rows");
        }
    });
    if (reader.rows() == 0) {
        failOn(path, "is an nvidia-smi log with no readable rows");
    }
    Run run = std::move(reader).finish();
    markWorkingDevices(run);
    run.observeIfUnknown(SettingKey::Device, std::string("cuda"));
    run.addNote("log_limits",
                "An nvidia-smi log holds no steps, phases or kernels, so it shows when the GPUs waited "
                "but not for what. stepscope record --steps 30 -- python YOUR_SCRIPT shows that.");
    return {std::move(run)};
}

void attachGpuLog(Run& run, const std::filesystem::path& path) {
    const Run log = readGpuLog(path).run;
    if (!run.gpuSamples.empty()) {
        failOn(path, "was not attached: " + run.info.name + " has GPU samples already");
    }
    // A run that knows no times of its own, such as a trainer's state, takes the log as it is.
    const bool timed = extentOf(run).length() > 0;
    const auto shift = timed ? clockShift(run, log) : 0;
    if (!shift) {
        failOn(path, "was not attached: it does not overlap " + run.info.name + " in time, in any time zone");
    }
    run.info.startedUnix = timed ? run.info.startedUnix : log.info.startedUnix;
    std::vector<int> ids;
    for (Device device : log.devices) {
        const auto known = std::ranges::find_if(run.devices, [&](const Device& other) {
            return other.kind == "cuda" && other.index == device.index;
        });
        ids.push_back(static_cast<int>(known - run.devices.begin()));
        if (known == run.devices.end()) {
            device.used = device.used && !timed;
            run.devices.push_back(std::move(device));
        }
    }
    for (GpuSample sample : log.gpuSamples) {
        sample.time += *shift;
        sample.device = ids[static_cast<std::size_t>(sample.device)];
        run.gpuSamples.push_back(sample);
    }
    for (const Note& note : log.notes) {
        if (note.code != "log_limits") {
            run.addNote(note.code, note.text, note.count);
        }
    }
    run.addNote("attached_log",
                "GPU samples come from " + path.filename().string() +
                    ". Its GPUs are matched by number, which nvidia-smi and CUDA may give differently.");
}

} // namespace stepscope
