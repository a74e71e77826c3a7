#include "core/base/error.h"
#include "core/base/huge_pages.h"
#include "core/base/text.h"
#include "core/run/spans.h"
#include "core/run/steps.h"
#include "core/store/code_tables.h"
#include "core/store/memory_tables.h"
#include "core/store/open_run_file.h"
#include "core/store/run_file.h"
#include "core/store/timeline_reader.h"

#include <algorithm>
#include <future>

namespace stepscope {
namespace {

/// Run files come from strangers, and the views index and add up what is in them.
void require(const Database& database, bool holds, const char* table) {
    if (!holds) {
        database.failAsDamaged(std::string("table ") + table + " holds an impossible value");
    }
}

bool isTime(Nanos time) {
    return time >= -timeLimit && time <= timeLimit;
}

bool isDuration(Nanos duration) {
    return duration >= 0 && duration <= durationLimit;
}

/// Selects `columns`, then `times`, from a file that an earlier or a later version may have written. A column
/// marked "?" may be missing, and is then not measured. A missing time is 0, and an unknown one counts as
/// Other, so that the times keep their sum.
Statement selectRows(const Database& database, const std::string& table, std::string_view columns,
                     const std::string& order = "", const std::vector<std::string>& times = {}) {
    std::vector<std::string> unread = database.columnsOf(table);
    std::vector<std::string> terms;
    const auto add = [&](const std::string& name, bool optional) {
        terms.push_back(std::erase(unread, name) == 0 && optional ? "NULL" : name);
    };
    for (const std::string_view column : splitAt(columns, ',')) {
        add(std::string(trimmed(column.substr(0, column.find('?')))), column.ends_with('?'));
    }
    for (const std::string& time : times) {
        add(time, time != times.back());
    }
    if (!times.empty()) {
        const std::string prefix = times.back().substr(0, times.back().rfind("other_ns"));
        for (const std::string& name : unread) {
            if (name.starts_with(prefix) && name.ends_with("_ns") && !contains(name, "]")) {
                terms.back().append(" + ifnull([").append(name).append("], 0)");
            }
        }
    }
    return database.query("SELECT " + joined(terms, ", ") + " FROM " + table +
                          (order.empty() ? "" : " ORDER BY " + order));
}

RunHeader readHeader(const Database& database) {
    RunHeader header;
    RunInfo& info = header.info;
    Statement row =
        database.query("SELECT name, kind, status, status_message, source, started_unix_ns, ranks, "
                       "step_count, mean_step_s, device, user_notes FROM run");
    if (!row.next()) {
        database.failAsDamaged("table run is empty");
    }
    row.read(info.name, info.kind, info.status, info.statusMessage, info.source, info.startedUnix, info.ranks,
             header.stepCount, header.meanStepSeconds, header.device, header.labels.notes);
    require(database, isTime(info.startedUnix) && info.ranks >= 0 && info.ranks <= maxRanks, "run");
    for (Statement tags = database.query("SELECT tag FROM tags ORDER BY tag"); tags.next();) {
        header.labels.tags.push_back(tags.column<std::string>());
    }
    return header;
}

void readDescription(const Database& database, Run& run) {
    for (Statement row =
             selectRows(database, "devices", "kind, name, uuid, device_index?, memory_bytes?, used", "id");
         row.next();) {
        Device& device = run.devices.emplace_back();
        row.read(device.kind, device.name, device.uuid, device.index, device.memoryBytes, device.used);
    }
    for (Statement row = database.query(
             "SELECT key, requested, requested_type, observed, observed_type, source FROM settings");
         row.next();) {
        Setting& setting = run.settings[row.column<std::string>()];
        setting.requested = row.column<TypedValue>().value;
        setting.observed = row.column<TypedValue>().value;
        row.read(setting.source);
    }
    for (Statement row = database.query("SELECT key, value, value_type FROM facts"); row.next();) {
        const auto key = row.column<std::string>();
        if (auto value = row.column<TypedValue>().value) {
            run.facts[key] = std::move(*value);
        }
    }
    for (Statement row = database.query("SELECT code, text, count FROM notes"); row.next();) {
        Note& note = run.notes.emplace_back();
        row.read(note.code, note.text, note.count);
    }
}

Step& stepNamedBy(const Database& database, Statement& row, Run& run, const char* table) {
    const std::span<Step> steps = stepsOfRank(run, row.column<int>());
    const auto index = row.column<std::size_t>();
    require(database, index < steps.size(), table);
    return steps[index];
}

std::size_t rowCountOf(const Database& database, const std::string& table) {
    Statement count = database.query("SELECT count(*) FROM " + table);
    return count.next() ? count.column<std::size_t>() : 0;
}

void readSteps(const Database& database, Run& run) {
    reserveInHugePages(run.steps, rowCountOf(database, "steps"));
    for (Statement row =
             selectRows(database, "steps",
                        "rank, step, role, start_ns, duration_ns, samples?, tokens?, padded_tokens?, "
                        "micro_batches?, memory_bytes?, compiles?, cpu_fallbacks?, loss?, shape",
                        "rank, step", timeColumns<Phase>());
         row.next();) {
        const int rankBefore = run.steps.empty() ? -1 : run.steps.back().rank;
        const int indexBefore = run.steps.empty() ? -1 : run.steps.back().index;
        Step& step = run.steps.emplace_back();
        row.read(step.rank, step.index, step.role, step.start, step.duration, step.samples, step.tokens,
                 step.paddedTokens, step.microBatches, step.memoryBytes, step.compiles, step.cpuFallbacks,
                 step.loss, step.shape, step.host);
        const bool inOrder = step.rank == rankBefore ? step.index == indexBefore + 1
                                                     : step.rank > rankBefore && step.index == 0;
        require(database,
                inOrder && step.rank >= 0 && isTime(step.start) && isDuration(step.duration) &&
                    std::ranges::all_of(step.host.values, isDuration),
                "steps");
    }
    for (Statement row = selectRows(database, "step_device_phases", "rank, step", "", timeColumns<Phase>());
         row.next();) {
        PhaseTimes& phases = stepNamedBy(database, row, run, "step_device_phases").device.emplace();
        row.read(phases);
        require(database, std::ranges::all_of(phases.values, isDuration), "step_device_phases");
    }
    for (Statement row =
             selectRows(database, "step_gpu", "rank, step, busy_ns, exposed_communication_ns, syncs", "",
                        timeColumns<IdleCause>());
         row.next();) {
        StepGpu& gpu = stepNamedBy(database, row, run, "step_gpu").gpu.emplace(StepGpu());
        row.read(gpu.busy, gpu.exposedCommunication, gpu.syncs, gpu.idle);
        require(database, isDuration(gpu.busy) && std::ranges::all_of(gpu.idle.values, isDuration),
                "step_gpu");
    }
}

void readDeviceTimings(const Database& database, Run& run) {
    constexpr const char* table = "step_exposed_phases";
    // Version 1 lacks it.
    if (!database.hasTable(table)) {
        return;
    }
    for (Statement row =
             selectRows(database, table, "rank, step, host_start_ns, host_end_ns", "", timeColumns<Phase>());
         row.next();) {
        auto& [host, exposed] = stepNamedBy(database, row, run, table).deviceTiming.emplace(DeviceTiming());
        row.read(host.start, host.end, exposed);
        require(database,
                isTime(host.start) && isTime(host.end) && isDuration(host.length()) &&
                    std::ranges::all_of(exposed.values, isDuration),
                table);
    }
}

void readSamples(const Database& database, Run& run) {
    reserveInHugePages(run.gpuSamples, rowCountOf(database, "gpu_samples"));
    for (Statement row = selectRows(database, "gpu_samples",
                                    "time_ns, device_id, utilisation_percent?, memory_bytes?, power_watts?, "
                                    "sm_clock_mhz?, memory_clock_mhz?, throttle_reasons?, other_processes?");
         row.next();) {
        GpuSample& sample = run.gpuSamples.emplace_back();
        row.read(sample.time, sample.device, sample.utilisationPercent, sample.memoryBytes, sample.powerWatts,
                 sample.smClockMhz, sample.memoryClockMhz, sample.throttleReasons, sample.otherProcesses);
        require(database,
                isTime(sample.time) && sample.device >= 0 && sample.device < std::ssize(run.devices),
                "gpu_samples");
    }
    for (Statement row =
             selectRows(database, "cpu_samples",
                        "time_ns, run_cores?, other_cores?, memory_bytes?, available_memory_bytes?");
         row.next();) {
        CpuSample& sample = run.cpuSamples.emplace_back();
        row.read(sample.time, sample.runCores, sample.otherCores, sample.memoryBytes,
                 sample.availableMemoryBytes);
        require(database, isTime(sample.time), "cpu_samples");
    }
    for (Statement row = selectRows(database, "sites",
                                    "rank, phase, file, line, function, callee, time_ns, prepares_input?");
         row.next();) {
        SourceSample& site = run.sourceSamples.emplace_back();
        row.read(site.rank, site.phase, site.file, site.line, site.function, site.callee, site.time);
        site.preparesInput = row.column<std::optional<bool>>().value_or(false);
    }
}

void readKernels(const Database& database, Run& run) {
    for (Statement row =
             selectRows(database, "kernels", "name, category, is_operator, precision, tensor_cores?", "id");
         row.next();) {
        Kernel& kernel = run.kernels.emplace_back();
        row.read(kernel.name, kernel.category, kernel.isOperator, kernel.precision, kernel.tensorCores);
    }
    reserveInHugePages(run.kernelTotals, rowCountOf(database, "kernel_totals"));
    for (Statement row = database.query("SELECT rank, step, kernel_id, count, time_ns FROM kernel_totals");
         row.next();) {
        KernelTotal& total = run.kernelTotals.emplace_back();
        row.read(total.rank);
        total.step = row.column<std::optional<std::int32_t>>().value_or(noStep);
        row.read(total.kernel, total.count, total.time);
        require(database, total.kernel < run.kernels.size() && total.step >= noStep, "kernel_totals");
    }
    std::int64_t bins = 0;
    for (Statement row = database.query("SELECT rank, device, first_ns, last_ns, busy_ns, bins_start_ns, "
                                        "bin_ns, bins FROM gpu_activity");
         row.next();) {
        GpuActivity& activity = run.gpuActivity.emplace_back();
        row.read(activity.rank, activity.device, activity.first, activity.last, activity.busy);
        activity.coverage = readCoverage(database, row);
        bins += std::ssize(activity.coverage.bins);
        checkUnpackedBytes(database, bins);
        require(database, isTime(activity.first) && isTime(activity.last), "gpu_activity");
    }
    for (Statement row = database.query("SELECT rank, device, start_ns, duration_ns, cause FROM gpu_gaps");
         row.next();) {
        GpuGap& gap = run.gpuGaps.emplace_back();
        row.read(gap.rank, gap.device, gap.start, gap.duration, gap.cause);
        require(database, isTime(gap.start) && isDuration(gap.duration), "gpu_gaps");
    }
}

/// Version 1 said it only in words.
void addOutOfMemoryFact(const Database& database, Run& run) {
    Statement version = database.query("PRAGMA user_version");
    if (run.info.status == RunStatus::Failed && version.next() && version.column<int>() == 1 &&
        contains(lowercase(run.info.statusMessage), "out of memory")) {
        run.setFact(FactKey::OutOfMemory, true);
    }
}

/// Nothing if the path has come to name another file.
std::optional<Database> openAgain(const Database& database) {
    try {
        Database other = openRunFile(database.path());
        return database.wasReplaced() || other.wasReplaced() ? std::nullopt : std::optional(std::move(other));
    } catch (const Error&) {
        return std::nullopt;
    }
}

Run readWholeRun(const Database& database) {
    Run run;
    run.info = readHeader(database).info;
    readDescription(database, run);
    addOutOfMemoryFact(database, run);
    // In a long run the steps are about half of the work. The two threads fill different members.
    const std::optional<Database> other = openAgain(database);
    auto rest = std::async(other ? std::launch::async | std::launch::deferred : std::launch::deferred, [&] {
        readSamples(other ? *other : database, run);
        readKernels(other ? *other : database, run);
    });
    readSteps(database, run);
    readDeviceTimings(database, run);
    readCodeTables(database, run);
    run.memory = readMemoryTables(database);
    rest.get();
    std::span<const Step> steps;
    for (const KernelTotal& total : run.kernelTotals) {
        steps = !steps.empty() && steps.front().rank == total.rank ? steps : stepsOfRank(run, total.rank);
        require(database, total.step < std::ssize(steps), "kernel_totals");
    }
    return run;
}

Timeline readWholeTimeline(const std::shared_ptr<const Database>& database) {
    TimelineReader reader(database);
    Timeline timeline{.names = reader.names()};
    for (const TrackInfo& track : reader.tracks()) {
        timeline.tracks.push_back({track.kind, track.rank, track.device, track.lane,
                                   reader.intervals(timeline.tracks.size(), track.first, track.last)});
    }
    return timeline;
}

/// Reads again where the file was written to meanwhile, by `cp` or for a new label.
template <typename Read>
auto readUndisturbed(const std::filesystem::path& path, const Read& read) {
    constexpr int maxAttempts = 5;
    for (int attempt = 0; attempt < maxAttempts; ++attempt) {
        const auto database = std::make_shared<const Database>(openRunFile(path));
        try {
            if (auto result = read(database); !database->wasOverwritten()) {
                return result;
            }
        } catch (const Error&) {
            if (!database->wasOverwritten()) {
                throw;
            }
        }
    }
    failOn(path, "keeps changing while it is read");
}

} // namespace

RunHeader readRunHeader(const std::filesystem::path& path) {
    return readUndisturbed(path, [](const auto& database) { return readHeader(*database); });
}

Run readRun(const std::filesystem::path& path) {
    return readUndisturbed(path, [](const auto& database) { return readWholeRun(*database); });
}

Timeline readTimeline(const std::filesystem::path& path) {
    return readUndisturbed(path, readWholeTimeline);
}

Capture readCapture(const std::filesystem::path& path) {
    return readUndisturbed(path, [](const auto& database) {
        return Capture{readWholeRun(*database), readWholeTimeline(database)};
    });
}

} // namespace stepscope
