#include "core/report/tables.h"

#include "core/analysis/settings.h"
#include "core/analysis/slice.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/report/metrics.h"
#include "core/trace/distinct_kernel_names.h"

#include <algorithm>
#include <functional>
#include <set>

namespace stepscope {
namespace {

/// Adds nothing where every cell is empty.
void addRunRow(TextTable& table, const std::string& label, const Analyses& runs,
               const std::function<std::string(const Analysis&)>& cellOf) {
    std::vector<std::string> row{label};
    bool any = false;
    for (const Analysis* analysis : runs) {
        const std::string cell = cellOf(*analysis);
        any = any || !cell.empty();
        row.push_back(cell.empty() ? notMeasured : cell);
    }
    if (any) {
        table.rows.push_back(std::move(row));
    }
}

std::string measuredCell(std::optional<double> value, std::string (*format)(double) = formatDuration) {
    return value ? format(*value) : notMeasured;
}

template <typename Predicate>
bool anyWithKernels(const Analyses& runs, const Predicate& holds) {
    return std::ranges::any_of(
        runs, [&](const Analysis* run) { return !run->summary.kernels.empty() && holds(run->summary); });
}

std::string settingCell(const Run& run, const std::string& key) {
    const auto found = run.settings.find(key);
    if (found == run.settings.end()) {
        return {};
    }
    const Setting& setting = found->second;
    std::string cell = setting.observed ? toText(*setting.observed) : notMeasured;
    if (key == keyOf(SettingKey::Device) && run.mainDevice() != nullptr && !run.mainDevice()->name.empty()) {
        cell += ", " + run.mainDevice()->name;
    }
    if (setting.requested && (!setting.observed || isMismatch(key, setting))) {
        cell += " (asked for " + toText(*setting.requested) + ")";
    }
    return cell;
}

std::string devicesCell(const Analysis& analysis) {
    std::map<std::string, int> counts;
    for (const Device& device : analysis.run.devices) {
        if (device.used) {
            ++counts[device.name];
        }
    }
    std::string cell;
    for (const auto& [name, count] : counts) {
        cell += (cell.empty() ? "" : ", ") + (count > 1 ? std::to_string(count) + " x " : "") + name;
    }
    return cell;
}

TextTable phaseViews(const Summary& summary) {
    TextTable table{{"Phase, a step", "Adds", "Share"}};
    std::vector<PhaseSeconds> views;
    for (const auto& [label, view] : {std::pair{"Kernels", summary.devicePhases},
                                      {"Host", summary.onDeviceClock ? summary.phases : std::nullopt}}) {
        if (view) {
            table.header.emplace_back(label);
            views.push_back(*view);
        }
    }
    const PhaseSeconds exposed = summary.exposedPhases.value_or(PhaseSeconds());
    for (const Phase phase : allOf<Phase>()) {
        if (exposed[phase] + summary.phases.value_or(PhaseSeconds())[phase] > 0) {
            table.rows.push_back({std::string(labelOf(phase)), formatDuration(exposed[phase]),
                                  formatPercent(exposed[phase] / exposed.sum())});
            for (const PhaseSeconds& view : views) {
                table.rows.back().push_back(formatDuration(view[phase]));
            }
        }
    }
    return table;
}

bool isMeasuredIn(const Summary& summary, Phase phase) {
    return summary.measures(phase);
}

/// A cause that is a phase is known only where that phase is.
bool isMeasuredIn(const Summary& summary, IdleCause cause) {
    switch (cause) {
    case IdleCause::Data: return summary.measures(Phase::Data);
    case IdleCause::Eval: return summary.measures(Phase::Eval);
    case IdleCause::Checkpoint: return summary.measures(Phase::Checkpoint);
    case IdleCause::Compile: return summary.measures(Phase::Compile);
    default: return true;
    }
}

/// A row for each key that takes a visible share of some run's step.
template <typename Enum>
TextTable timesByRun(const std::string& corner, const Analyses& runs,
                     std::optional<EnumArray<Enum, double>> (*timesOf)(const Summary&)) {
    TextTable table = tableOfRuns(corner, runs, true);
    for (const Enum key : allOf<Enum>()) {
        const auto timeOf = [&](const Analysis* analysis) {
            const auto times = timesOf(analysis->summary);
            return times && isMeasuredIn(analysis->summary, key) ? std::optional((*times)[key])
                                                                 : std::nullopt;
        };
        const auto isVisible = [&](const Analysis* analysis) {
            return timeOf(analysis) > 0.001 * analysis->summary.steps.mean.value_or(0);
        };
        if (std::ranges::any_of(runs, isVisible)) {
            addRunRow(table, std::string(labelOf(key)), runs, [&](const Analysis& analysis) {
                const auto time = timeOf(&analysis);
                return time ? durationWithChange(*time, &analysis == runs.front() ? std::nullopt
                                                                                  : timeOf(runs.front()))
                            : "";
            });
        }
    }
    return table;
}

} // namespace

TextTable tableOfRuns(const std::string& corner, const Analyses& runs, bool numeric) {
    TextTable table{{corner}, {}, numeric, true};
    for (const Analysis* analysis : runs) {
        table.header.push_back(analysis->run.info.name);
    }
    return table;
}

std::string durationWithChange(double seconds, std::optional<double> baseline) {
    return formatDuration(seconds) + (baseline ? " (" + formatDurationChange(seconds - *baseline) + ")" : "");
}

TextTable metricTable(const Analyses& runs) {
    TextTable table = tableOfRuns("Figure", runs, true);
    std::vector<std::vector<Metric>> figures;
    for (const Analysis* analysis : runs) {
        figures.push_back(metricsOf(*analysis));
    }
    for (std::size_t index = 0; !figures.empty() && index < figures.front().size(); ++index) {
        std::vector<std::string> row{figures.front()[index].label};
        bool wanted = false;
        for (const auto& ofRun : figures) {
            wanted = wanted || ofRun[index].headline || ofRun[index].value;
            row.push_back(ofRun[index].value.value_or(notMeasured));
        }
        if (wanted) {
            table.rows.push_back(std::move(row));
        }
    }
    return table;
}

TextTable phaseTable(const Analyses& runs) {
    return runs.size() == 1 ? phaseViews(runs.front()->summary)
                            : timesByRun<Phase>("Time a step", runs,
                                                [](const Summary& summary) { return summary.exposedPhases; });
}

TextTable idleTable(const Analyses& runs) {
    return timesByRun<IdleCause>("Idle time a step", runs, [](const Summary& summary) {
        return summary.gpu ? summary.gpu->idlePerStep : std::nullopt;
    });
}

TextTable settingsTable(const Analyses& runs, bool onlyChanged) {
    TextTable table = tableOfRuns("Setting", runs, false);
    std::vector<const Run*> plainRuns(runs.size());
    std::ranges::transform(runs, plainRuns.begin(), [](const Analysis* analysis) { return &analysis->run; });
    for (const std::string& key : orderedSettingKeys(plainRuns)) {
        const auto differs = [&](const Run* run) { return observedDiffer(key, *plainRuns.front(), *run); };
        if (!onlyChanged || std::ranges::any_of(plainRuns, differs)) {
            addRunRow(table, settingLabel(key), runs,
                      [&](const Analysis& analysis) { return settingCell(analysis.run, key); });
        }
    }
    return table;
}

TextTable environmentTable(const Analyses& runs) {
    TextTable table = tableOfRuns("Environment", runs, false);
    const auto addFact = [&](const std::string& label, const FactName& key) {
        addRunRow(table, label, runs, [&](const Analysis& analysis) { return analysis.run.factText(key); });
    };
    const auto addNumber = [&](const std::string& label, const FactName& key, std::string (*format)(double)) {
        addRunRow(table, label, runs, [&](const Analysis& analysis) {
            const auto number = analysis.run.factNumber(key);
            return number ? format(*number) : "";
        });
    };
    addRunRow(table, "Kind", runs, [](const Analysis& of) { return std::string(labelOf(of.run.info.kind)); });
    addRunRow(table, "Status", runs,
              [](const Analysis& of) { return std::string(labelOf(of.run.info.status)); });
    addRunRow(table, "Devices", runs, devicesCell);
    addFact("Processor", FactKey::CpuName);
    addNumber("Usable cores", FactKey::UsableCores, [](double cores) { return toText(cores); });
    addNumber("Host memory", FactKey::MemoryBytes, formatBytes);
    addFact("Framework", FactKey::Framework);

    constexpr std::string_view versionPrefix = "version.";
    std::set<std::string> libraries;
    for (const Analysis* analysis : runs) {
        for (const auto& [key, value] : analysis->run.facts) {
            if (key.starts_with(versionPrefix)) {
                libraries.insert(key.substr(versionPrefix.size()));
            }
        }
    }
    for (const std::string& library : libraries) {
        addFact(library, {FactKey::Version, library});
    }
    return table;
}

TextTable topKernelTable(const Analyses& runs, std::size_t limit) {
    // The profiler slows operators on the host, and only the roofline's table corrects for that.
    const std::string asProfiled = kernelNoun(runs) == "Operator" ? ", as profiled" : "";
    TextTable table = tableOfRuns(kernelNoun(runs) + " time " + kernelPeriod(runs) + asProfiled, runs, true);
    const bool baselineHasKernels = !runs.empty() && !runs.front()->summary.kernels.empty();
    std::vector<KernelMatch> matches = matchKernels(runs);
    matches.resize(std::min(matches.size(), limit));
    std::vector<std::string> names(matches.size());
    std::ranges::transform(matches, names.begin(),
                           [](const KernelMatch& match) { return match.any().kernel.name; });
    names = distinctKernelNames(names);
    for (const KernelMatch& match : matches) {
        const double baseline = match.rows.front() != nullptr ? match.rows.front()->timePerStep : 0;
        std::vector<std::string> row{match.any().kernel.isOperator ? match.any().shortName
                                                                   : names[table.rows.size()]};
        for (std::size_t index = 0; index < runs.size(); ++index) {
            if (const KernelRow* kernel = match.rows[index]) {
                const bool compared = index > 0 && baselineHasKernels;
                row.push_back(durationWithChange(kernel->timePerStep,
                                                 compared ? std::optional(baseline) : std::nullopt));
            } else {
                row.emplace_back(runs[index]->summary.kernels.empty() ? notMeasured : "not run");
            }
        }
        table.rows.push_back(std::move(row));
    }
    return table;
}

TextTable rankTable(const Summary& summary) {
    TextTable table{{"Rank", "Step", "Data wait", "GPU busy", "Exposed communication"}, {}, true};
    for (const RankFigures& rank : summary.ranks) {
        if (summary.ranks.size() > 1) {
            table.rows.push_back({std::to_string(rank.rank), formatDuration(rank.mean),
                                  summary.measures(Phase::Data)
                                      ? formatDuration(rank.exposedPhases[Phase::Data])
                                      : notMeasured,
                                  measuredCell(rank.gpuBusy), measuredCell(rank.exposedCommunication)});
        }
    }
    return table;
}

TextTable deviceTable(const Summary& summary) {
    TextTable table{{"Device", "Busy, from kernels", "Busy, from NVML"}, {}, true};
    for (const DeviceFigures& device : summary.devices) {
        if (summary.devices.size() > 1) {
            table.rows.push_back({device.label + (device.used ? "" : " (unused)"),
                                  measuredCell(device.busyShare, formatPercent),
                                  measuredCell(device.sampledShare, formatPercent)});
        }
    }
    return table;
}

TextTable gapTable(const Comparison& comparison) {
    TextTable table{{"Part of the gap", "For one baseline step's work"}, {}, true};
    for (const GapPart& part : comparison.parts) {
        table.rows.push_back({capitalised(part.text), formatDurationChange(part.seconds)});
    }
    if (!table.rows.empty()) {
        table.rows.push_back({"Unexplained", formatDurationChange(comparison.unexplained)});
        table.rows.push_back({"Whole gap", formatDurationChange(comparison.gap)});
    }
    return table;
}

TextTable alternativesTable(const ExpectedSpeed& speed) {
    TextTable table{
        {"The same step on", "Floor", speed.pace ? "With no other bottleneck" : "Realistic"}, {}, true};
    const bool predicts = std::ranges::any_of(
        speed.alternatives, [](const SpeedAlternative& other) { return other.predicted.has_value(); });
    if (predicts) {
        table.header.emplace_back("This run, predicted");
    }
    for (const SpeedAlternative& other : speed.alternatives) {
        table.rows.push_back({other.device + " in " + other.precision, formatDuration(other.floor),
                              formatTimeRange(other.expected)});
        if (predicts) {
            table.rows.back().push_back(other.predicted ? formatTimeRange(*other.predicted) : "");
        }
    }
    return table;
}

std::string kernelNoun(const Analyses& runs) {
    const bool operators = anyWithKernels(runs, [](const Summary& of) { return of.kernelsAreOperators; });
    const bool kernels = anyWithKernels(runs, [](const Summary& of) { return !of.kernelsAreOperators; });
    if (!operators) {
        return "Kernel";
    }
    return kernels ? "Kernel or operator" : "Operator";
}

std::string kernelPeriod(const Analyses& runs) {
    const bool byStep = anyWithKernels(runs, [](const Summary& of) { return of.capturedSteps > 0; });
    const bool byWindow = anyWithKernels(runs, [](const Summary& of) { return of.capturedSteps == 0; });
    if (!byWindow) {
        return "a step";
    }
    if (!byStep &&
        std::ranges::any_of(runs, [](const Analysis* of) { return !describeShortRange(of->run).empty(); })) {
        return "in the selected range";
    }
    return byStep ? "a step (whole window for runs without steps)" : "in the captured window";
}

std::string describeSpeedup(const Comparison& comparison) {
    if (!comparison.speedup) {
        return {};
    }
    return formatSpeedup(*comparison.speedup) + " per " + std::string(labelOf(comparison.basis)) +
           (comparison.speedupCi ? " (95% interval " + formatSpeedup(*comparison.speedupCi) + ")" : "");
}

} // namespace stepscope
