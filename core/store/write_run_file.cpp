#include "core/base/resources.h"
#include "core/base/secrets.h"
#include "core/base/text.h"
#include "core/run/spans.h"
#include "core/run/steps.h"
#include "core/store/code_tables.h"
#include "core/store/codec.h"
#include "core/store/memory_tables.h"
#include "core/store/open_run_file.h"
#include "core/store/run_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace stepscope {
namespace {

TypedValue withoutSecrets(std::optional<Value> value) {
    if (auto* text = value ? std::get_if<std::string>(&*value) : nullptr) {
        *text = maskSecrets(*text);
    }
    return {std::move(value)};
}

void replaceLabels(const Database& database, const Labels& labels) {
    database.query("UPDATE run SET user_notes = ?").run(labels.notes);
    database.execute("DELETE FROM tags");
    Statement tags = database.inserter("tags");
    for (const std::string& tag : std::set(labels.tags.begin(), labels.tags.end())) {
        tags.run(tag);
    }
}

void writeDescription(const Database& database, const Run& run) {
    const RunInfo& info = run.info;
    const Device* trainedOn = run.mainDevice();
    database.inserter("run").run(
        maskSecrets(info.name), info.kind, info.status, maskSecrets(info.statusMessage),
        maskSecrets(info.source), info.startedUnix, info.ranks, stepCountOf(run), meanStepSeconds(run),
        trainedOn != nullptr ? trainedOn->name : run.deviceType(), std::string(), productVersion());
    Statement devices = database.inserter("devices");
    int id = 0;
    for (const Device& device : run.devices) {
        devices.run(id++, device.kind, device.name, device.uuid, device.index, device.memoryBytes,
                    device.used);
    }
    Statement settings = database.inserter("settings");
    for (const auto& [key, setting] : run.settings) {
        settings.run(key, withoutSecrets(setting.requested), withoutSecrets(setting.observed),
                     maskSecrets(setting.source));
    }
    Statement facts = database.inserter("facts");
    for (const auto& [key, value] : run.facts) {
        facts.run(key, withoutSecrets(value));
    }
    Statement notes = database.inserter("notes");
    for (const Note& note : run.notes) {
        notes.run(note.code, maskSecrets(note.text), note.count);
    }
}

void writeSteps(const Database& database, const Run& run) {
    Statement steps = database.inserter("steps");
    Statement devicePhases = database.inserter("step_device_phases");
    Statement exposedPhases = database.inserter("step_exposed_phases");
    Statement gpu = database.inserter("step_gpu");
    for (const Step& step : run.steps) {
        steps.run(step.rank, step.index, step.role, step.start, step.duration, step.host, step.samples,
                  step.tokens, step.paddedTokens, step.microBatches, step.memoryBytes, step.compiles,
                  step.cpuFallbacks, step.loss, step.shape);
        if (step.device) {
            devicePhases.run(step.rank, step.index, *step.device);
        }
        if (const auto& timing = step.deviceTiming) {
            exposedPhases.run(step.rank, step.index, timing->hostSpan.start, timing->hostSpan.end,
                              timing->exposed);
        }
        if (step.gpu) {
            gpu.run(step.rank, step.index, step.gpu->busy, step.gpu->exposedCommunication, step.gpu->syncs,
                    step.gpu->idle);
        }
    }
}

void writeSamples(const Database& database, const Run& run) {
    Statement gpu = database.inserter("gpu_samples");
    for (const GpuSample& sample : run.gpuSamples) {
        gpu.run(sample.time, sample.device, sample.utilisationPercent, sample.memoryBytes, sample.powerWatts,
                sample.smClockMhz, sample.memoryClockMhz, sample.throttleReasons, sample.otherProcesses);
    }
    Statement cpu = database.inserter("cpu_samples");
    for (const CpuSample& sample : run.cpuSamples) {
        cpu.run(sample.time, sample.runCores, sample.otherCores, sample.memoryBytes,
                sample.availableMemoryBytes);
    }
    Statement sites = database.inserter("sites");
    for (const SourceSample& site : run.sourceSamples) {
        sites.run(site.rank, site.phase, maskSecrets(site.file), site.line, maskSecrets(site.function),
                  maskSecrets(site.callee), site.time, site.preparesInput);
    }
}

void writeKernels(const Database& database, const Run& run) {
    Statement kernels = database.inserter("kernels");
    int id = 0;
    for (const Kernel& kernel : run.kernels) {
        kernels.run(id++, maskSecrets(kernel.name), kernel.category, kernel.isOperator, kernel.precision,
                    kernel.tensorCores);
    }
    Statement totals = database.inserter("kernel_totals");
    for (const KernelTotal& total : run.kernelTotals) {
        const auto step = total.step == noStep ? std::nullopt : std::optional(total.step);
        totals.run(total.rank, step, total.kernel, total.count, total.time);
    }
    Statement activities = database.inserter("gpu_activity");
    for (const GpuActivity& activity : run.gpuActivity) {
        const Coverage& coverage = activity.coverage;
        activities.run(activity.rank, activity.device, activity.first, activity.last, activity.busy,
                       coverage.start, coverage.binWidth, Blob{encodeBins(coverage.bins)});
    }
    Statement gaps = database.inserter("gpu_gaps");
    for (const GpuGap& gap : run.gpuGaps) {
        gaps.run(gap.rank, gap.device, gap.start, gap.duration, gap.cause);
    }
}

/// From about eight intervals a bin, each level a quarter as fine. A track of one block needs none.
void writeZoomLevels(Statement& levels, int trackId, const Track& track) {
    const SpanSet spans = track.intervals.size() > intervalsPerBlock ? spansOf(track.intervals) : SpanSet();
    if (spans.empty()) {
        return;
    }
    const Span whole{spans.front().start, spans.back().end};
    for (auto bins = static_cast<Nanos>(track.intervals.size() / 8); bins >= 256; bins /= 4) {
        const Coverage level = coverageOf(spans, whole, whole.length() / bins + 1);
        levels.run(std::optional<int>(), trackId, level.start, level.binWidth, Blob{encodeBins(level.bins)});
    }
}

void writeTimeline(const Database& database, const Timeline& timeline) {
    std::vector<std::string> names(timeline.names.size());
    std::ranges::transform(timeline.names, names.begin(),
                           [](const std::string& name) { return maskSecrets(name); });
    database.inserter("interval_names").run(Blob{encodeNames(names)});
    Statement tracks = database.inserter("tracks");
    Statement blocks = database.inserter("interval_blocks");
    Statement levels = database.inserter("zoom_levels");
    int id = 0;
    for (const Track& track : timeline.tracks) {
        tracks.run(id, track.kind, track.rank, track.device, track.lane);
        for (std::span<const Interval> rest = track.intervals; !rest.empty();) {
            const auto block = rest.first(std::min(rest.size(), intervalsPerBlock));
            const Nanos last = std::ranges::max(block, {}, &Interval::end).end();
            blocks.run(std::optional<int>(), id, block.front().start, block.back().start, last, block.size(),
                       Blob{encodeIntervals(block)});
            rest = rest.subspan(block.size());
        }
        writeZoomLevels(levels, id++, track);
    }
}

} // namespace

// Built in memory, so that a kill or a full disk cannot leave half a run under the file's name.
void writeRunFile(const std::filesystem::path& path, const Capture& capture, IfExists ifExists,
                  const Labels& labels) {
    const Database database(path, Database::Access::InMemory);
    database.execute(
        fmt::format("PRAGMA page_size = 2048; PRAGMA application_id = {}; PRAGMA user_version = {}",
                    runFileApplicationId, runFileVersion));
    database.execute(
        "BEGIN;" +
        fmt::format(fmt::runtime(resources().at("schema.sql")),
                    fmt::arg("phases", joined(timeColumns<Phase>(), " INTEGER, ") + " INTEGER"),
                    fmt::arg("idle_causes", joined(timeColumns<IdleCause>(), " INTEGER, ") + " INTEGER")));
    writeDescription(database, capture.run);
    replaceLabels(database, labels);
    writeSteps(database, capture.run);
    writeSamples(database, capture.run);
    writeKernels(database, capture.run);
    writeCodeTables(database, capture.run);
    writeMemoryTables(database, capture.run.memory);
    writeTimeline(database, capture.timeline);
    database.execute("COMMIT");
    writeWholeFile(path, database.serialised(), ifExists);
}

void renameRun(const std::filesystem::path& runFile, const std::string& name) {
    if (trimmed(name).empty()) {
        failOn(runFile, "a run's name cannot be empty");
    }
    openRunFile(runFile, Database::Access::Write).query("UPDATE run SET name = ?").run(name);
}

void writeLabels(const std::filesystem::path& runFile, const Labels& labels) {
    const Database database = openRunFile(runFile, Database::Access::Write);
    database.execute("BEGIN");
    replaceLabels(database, labels);
    database.execute("COMMIT");
}

} // namespace stepscope
