#include "core/import/gpu_log.h"

#include "core/base/byte_stream.h"
#include "core/base/text.h"
#include "core/import/gpu_log_csv.h"
#include "core/import/gpu_log_screen.h"
#include "core/run/spans.h"

#include <set>

namespace stepscope {
namespace {

constexpr std::size_t layoutSampleBytes = std::size_t{1} << 20U;
constexpr Nanos quarterHour = 900 * second;

std::vector<std::string_view> logLinesOf(std::string_view text) {
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        const auto length = static_cast<std::size_t>(
            std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }) -
            text.begin());
        if (const std::string_view line = text.substr(0, length); !trimmed(line).empty()) {
            lines.push_back(line);
        }
        text.remove_prefix(std::min(length + 1, text.size()));
    }
    return lines;
}

/// How often the default table shows a GPU in these lines.
std::size_t screensIn(const std::vector<std::string_view>& lines) {
    GpuScreenReader reader;
    std::map<std::string, std::size_t> rowsByGpu;
    std::size_t most = 0;
    for (const std::string_view line : lines) {
        if (const auto row = reader.add(line)) {
            most = std::max(most, ++rowsByGpu[std::string(row->busId)]);
        }
    }
    return most;
}

/// Job scripts print nvidia-smi before and after training, and then the training is what matters.
bool showsTraining(std::string_view text) {
    return containsAny(text, {"it/s", "s/it", "train_runtime", "%|"});
}

bool isMostlyTable(const std::vector<std::string_view>& lines) {
    return 2 * std::ranges::count_if(
                   lines,
                   [](std::string_view line) { return contains(line, "|") || contains(line, "+--"); }) >=
           std::ssize(lines);
}

GpuLog readLogSamples(const std::filesystem::path& path) {
    const std::string start = readTextStart(path, layoutSampleBytes);
    const std::vector<std::string_view> lines = logLinesOf(start);
    GpuLogRows rows(path);
    const std::size_t screens = screensIn(lines);
    const auto layout = screens > 1 ? std::nullopt : findGpuLogLayout(lines);
    if (!layout && screens > 0) {
        GpuScreenReader reader;
        forEachLine(path, layoutSampleBytes, [&](std::string_view line, bool) {
            if (const auto row = reader.add(line)) {
                rows.add(*row);
            }
        });
        return std::move(rows).finish(false);
    }
    if (!layout) {
        failOn(path, "is not an nvidia-smi log with GPU utilisation: its default table, a column "
                     "utilization.gpu, or dmon's sm");
    }
    if (layout->has(GpuLogField::Process)) {
        failOn(path,
               "is a log of nvidia-smi pmon, which has a row for each process and not for each GPU. Log "
               "with nvidia-smi dmon -o DT.");
    }
    if (layout->guessed) {
        rows.note("guessed_columns",
                  "The log has no header, so its columns were told by their units, values and "
                  "order. The first percentage is taken for GPU utilisation.");
    }
    GpuCsvReader reader(*layout, rows);
    forEachLine(path, layoutSampleBytes,
                [&](std::string_view line, bool isWhole) { reader.add(line, isWhole); });
    return std::move(rows).finish(layout->separator == ' ');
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
std::optional<Nanos> clockShift(const Run& run, const GpuLog& log) {
    const Span extent = extentOf(run);
    const std::vector<GpuSample>& samples = log.run.gpuSamples;
    std::vector<double> workBefore{0};
    for (const GpuSample& sample : samples) {
        workBefore.push_back(workBefore.back() + sample.utilisationPercent.value_or(0));
    }
    const auto countBefore = [&](Nanos time) {
        return static_cast<std::size_t>(std::ranges::lower_bound(samples, time, {}, &GpuSample::time) -
                                        samples.begin());
    };
    std::optional<Nanos> best;
    double mostWork = -1;
    for (const Nanos start : log.starts) {
        for (int quarters = 0; quarters <= 2 * 14 * 4; ++quarters) {
            const Nanos zone = (quarters % 2 == 0 ? 1 : -1) * ((quarters + 1) / 2) * quarterHour;
            const Nanos shift = start - run.info.startedUnix + zone;
            const std::size_t first = countBefore(extent.start - shift - 5 * second);
            const std::size_t end = countBefore(extent.end - shift + 5 * second + 1);
            if (const double work = workBefore[end] - workBefore[first];
                end > first && work > 1.5 * mostWork) {
                best = shift;
                mostWork = work;
            }
        }
    }
    return best;
}

/// For each of the log's GPUs, its place among the run's devices, to which it is added if need be.
std::vector<int> matchLoggedDevices(Run& run, const Run& log, bool knowsItsDevices) {
    std::vector<int> ids;
    std::set<const Device*> taken;
    run.devices.reserve(run.devices.size() + log.devices.size());
    for (Device device : log.devices) {
        const auto known = std::ranges::find_if(run.devices, [&](const Device& other) {
            const bool byUuid = !device.uuid.empty() && !other.uuid.empty();
            return other.kind == "cuda" && !taken.contains(&other) &&
                   (byUuid ? other.uuid == device.uuid : other.index == device.index);
        });
        ids.push_back(static_cast<int>(known - run.devices.begin()));
        if (known == run.devices.end()) {
            device.used = device.used && !knowsItsDevices;
            run.devices.push_back(std::move(device));
        }
        taken.insert(&run.devices[static_cast<std::size_t>(ids.back())]);
    }
    return ids;
}

} // namespace

bool looksLikeGpuLog(std::string_view start) {
    // Text inside a binary file, such as a damaged run file's schema, can pass for a header.
    if (std::ranges::any_of(start, [](char letter) { return letter >= 1 && letter <= 6; }) ||
        showsTraining(start)) {
        return false;
    }
    const std::vector<std::string_view> lines = logLinesOf(start);
    const std::size_t screens = screensIn(lines);
    return screens > 1 ? screens > 4 || isMostlyTable(lines) : findGpuLogLayout(lines).has_value();
}

bool looksLikeGpuSnapshot(std::string_view start) {
    const std::vector<std::string_view> lines = logLinesOf(start);
    return !showsTraining(start) && isMostlyTable(lines) && screensIn(lines) == 1;
}

Capture readGpuLog(const std::filesystem::path& path) {
    Run run = readLogSamples(path).run;
    run.observeIfUnknown(SettingKey::Device, std::string("cuda"));
    run.addNote("log_limits",
                "An nvidia-smi log holds no steps, phases or kernels, so it shows when the GPUs waited "
                "but not for what. stepscope record --steps 30 -- python YOUR_SCRIPT shows that.");
    return {std::move(run)};
}

void attachGpuLog(Run& run, const std::filesystem::path& path) {
    const GpuLog read = readLogSamples(path);
    const Run& log = read.run;
    if (!run.gpuSamples.empty()) {
        failOn(path, "was not attached: " + run.info.name + " has GPU samples already");
    }
    // A run that knows no times of its own, such as a trainer's state, takes the log as it is.
    const bool timed = extentOf(run).length() > 0;
    if (timed && read.starts.empty()) {
        failOn(path, "was not attached: it has no times. Add timestamp to --query-gpu.");
    }
    const auto shift = timed ? clockShift(run, read) : 0;
    if (!shift) {
        failOn(path, "was not attached: it does not overlap " + run.info.name + " in time, in any time zone");
    }
    run.info.startedUnix = timed ? run.info.startedUnix : log.info.startedUnix;
    const std::vector<int> ids = matchLoggedDevices(run, log, timed);
    for (GpuSample sample : log.gpuSamples) {
        sample.time += *shift;
        sample.device = ids[static_cast<std::size_t>(sample.device)];
        run.gpuSamples.push_back(sample);
    }
    for (const Note& note : log.notes) {
        // The run's own time has settled that.
        if (!timed || note.code != "ambiguous_dates") {
            run.addNote(note.code, note.text, note.count);
        }
    }
    run.addNote("attached_log",
                "GPU samples come from " + path.filename().string() +
                    ". Its GPUs are matched by number, which nvidia-smi and CUDA may give differently.");
}

} // namespace stepscope
