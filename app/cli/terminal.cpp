#include "app/cli/terminal.h"

#include "app/cli/text_layout.h"
#include "core/analysis/settings.h"
#include "core/base/shell_words.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace stepscope::cli {
namespace {

std::string section(const std::string& title, const std::string& body) {
    return body.empty() ? "" : "\n" + title + "\n" + body;
}

std::string durationOrDash(std::optional<double> seconds) {
    return seconds ? formatDuration(*seconds) : "-";
}

std::string describeSpeed(const Summary& summary) {
    if (!summary.steps.mean) {
        return notMeasured;
    }
    std::vector<std::string> rates{formatNumber(*summary.steps.mean) + " s/it"};
    if (summary.samplesPerSecond) {
        rates.push_back(formatNumber(*summary.samplesPerSecond) + " samples/s");
    }
    if (summary.tokensPerSecond) {
        rates.push_back(formatNumber(*summary.tokensPerSecond) + " tokens/s");
    }
    return joined(rates, ", ") + " (" + summary.steps.basis + ")";
}

std::string heading(const Analysis& analysis) {
    const RunInfo& info = analysis.run.info;
    const Device* device = analysis.run.mainDevice();
    std::vector<std::string> facts{
        std::string(keyOf(info.status)), formatCount(analysis.summary.steps.count, "step"),
        info.ranks > 1 ? formatCount(info.ranks, "rank") : "",
        device != nullptr && !device->name.empty() ? device->name : analysis.run.deviceType(),
        analysis.run.observedText(SettingKey::Precision)};
    std::erase(facts, "");
    return info.name + " (" + joined(facts, ", ") + ")\n" +
           (info.statusMessage.empty() ? "" : wrapped("", info.statusMessage)) + "\n" +
           wrapped("", analysis.verdict);
}

std::string describeFindings(const Analysis& analysis, bool brief) {
    std::string text;
    for (const Finding& finding : analysis.findings) {
        text += wrapped(fmt::format("  {:<10}", keyOf(finding.severity)),
                        finding.summary + " [" + finding.id + "]");
        if (!brief || finding.severity != Severity::Hint) {
            const std::string saving = describeSaving(finding);
            text += wrapped("            Evidence: ", finding.evidence);
            text += wrapped("            Fix:      ",
                            std::string(trimmed(finding.fixText + " " + finding.caution)));
            text += saving.empty() ? "" : wrapped("            Saves:    ", saving);
            text += finding.explainedBy.empty() ? "" : wrapped("            Cause:    ", finding.explainedBy);
        }
    }
    return text;
}

std::string describeFigures(const Analysis& analysis) {
    const Summary& summary = analysis.summary;
    std::string text = wrapped("  Speed     ", describeSpeed(summary));
    if (summary.steps.median) {
        text += wrapped("  Step      ", "median " + durationOrDash(summary.steps.median) +
                                            ", 95th percentile " + durationOrDash(summary.steps.p95));
    }
    if (summary.startup) {
        text += wrapped("  Start-up  ", formatDuration(*summary.startup));
    }
    if (const auto& gpu = summary.gpu) {
        text += wrapped(
            "  GPU       ",
            fmt::format("busy {} of {}; {} took {}", formatPercent(gpu->busyShare),
                        summary.onDeviceClock ? "a step" : formatDuration(gpu->span),
                        formatCount(gpu->kernelCount, summary.onDeviceClock ? "captured kernel" : "kernel"),
                        formatDuration(gpu->kernelTime)));
    }
    if (summary.sawtooth) {
        text += wrapped("  Sampled   ", describeSawtooth(*summary.sawtooth));
    }
    if (summary.cpuShare) {
        text += wrapped("  CPU       ", "busy " + formatPercent(*summary.cpuShare) + " of the usable cores");
    }
    if (summary.peakMemoryBytes) {
        text += wrapped("  Memory    ", "peak " + formatBytes(static_cast<double>(*summary.peakMemoryBytes)));
    }
    return text + wrapped("  Expected  ", analysis.expected.speed ? analysis.expected.speed->verdict
                                                                  : analysis.expected.whyUnknown);
}

std::string describePhases(const Summary& summary) {
    if (!summary.phases || !summary.exposedPhases) {
        return "";
    }
    const PhaseSeconds& exposed = *summary.exposedPhases;
    std::vector<TextRow> rows{{"", summary.onDeviceClock ? "Adds" : "Host", "Share",
                               summary.devicePhases ? "Kernels" : "", summary.onDeviceClock ? "Host" : ""}};
    for (const Phase phase : allOf<Phase>()) {
        if (exposed[phase] + (*summary.phases)[phase] > 0) {
            rows.push_back({std::string(labelOf(phase)), formatDuration(exposed[phase]),
                            formatPercent(exposed[phase] / exposed.sum()),
                            summary.devicePhases ? formatDuration((*summary.devicePhases)[phase]) : "",
                            summary.onDeviceClock ? formatDuration((*summary.phases)[phase]) : ""});
        }
    }
    return tabulated(rows, "lrrrr");
}

std::string describeIdleTime(const Summary& summary) {
    const auto idle = summary.gpu ? summary.gpu->idlePerStep.value_or(EnumArray<IdleCause, double>())
                                  : EnumArray<IdleCause, double>();
    std::vector<TextRow> rows;
    for (const IdleCause cause : allOf<IdleCause>()) {
        if (idle[cause] > 0.005 * idle.sum()) {
            rows.push_back({std::string(labelOf(cause)), formatDuration(idle[cause])});
        }
    }
    return tabulated(rows, "lr");
}

std::string describeRanks(const Summary& summary) {
    std::vector<TextRow> rows{{"Rank", "Step", "Data", "GPU busy", "Communication alone"}};
    for (const RankFigures& rank : summary.ranks) {
        rows.push_back({std::to_string(rank.rank), formatDuration(rank.mean),
                        formatDuration(rank.exposedPhases[Phase::Data]), durationOrDash(rank.gpuBusy),
                        durationOrDash(rank.exposedCommunication)});
    }
    return summary.ranks.size() > 1 ? tabulated(rows, "rrrrr") : "";
}

std::string describeDevices(const Summary& summary) {
    const auto percent = [](std::optional<double> share) { return share ? formatPercent(*share) : "-"; };
    std::vector<TextRow> rows{{"", "Kernels", "Sampled"}};
    for (const DeviceFigures& device : summary.devices) {
        rows.push_back({device.label, percent(device.busyShare), percent(device.sampledShare),
                        device.name + (device.used ? "" : " (unused)")});
    }
    return summary.devices.size() > 1 ? tabulated(rows, "lrrl") : "";
}

std::string describeSettings(const Run& run) {
    std::vector<TextRow> rows{{"", "Requested", "Observed"}};
    for (const std::string& key : orderedSettingKeys({&run})) {
        const Setting& setting = run.settings.at(key);
        rows.push_back({settingLabel(key),
                        setting.requested ? shortened(toText(*setting.requested), 36) : "-",
                        setting.observed ? shortened(toText(*setting.observed), 36) : notMeasured,
                        isMismatch(key, setting) ? "<- not applied" : ""});
    }
    return rows.size() > 1 ? tabulated(rows, "llll") : "";
}

std::string describeKernels(const Summary& summary) {
    std::vector<TextRow> rows;
    for (const KernelRow& row : summary.kernels) {
        if (rows.size() < 8) {
            rows.push_back({formatDuration(row.timePerStep), toText(row.callsPerStep) + " x",
                            std::string(labelOf(row.kernel.category)), shortened(row.shortName, 56)});
        }
    }
    return section(std::string(summary.kernelsAreOperators ? "Top operators by self time" : "Top kernels") +
                       (summary.capturedSteps > 0 ? ", a step" : ", in all"),
                   tabulated(rows, "rrll"));
}

std::string describeNotes(const Run& run) {
    std::string text;
    for (const Note& note : run.notes) {
        text +=
            wrapped("  - ", note.text + (note.count > 1 ? " (" + formatCount(note.count) + " in all)" : ""));
    }
    return text;
}

std::string describeAbstentions(const Analysis& analysis) {
    std::vector<std::string> ids;
    ids.reserve(analysis.abstentions.size());
    for (const Abstention& rule : analysis.abstentions) {
        ids.push_back(rule.id);
    }
    if (ids.size() > 3) {
        return wrapped("  ",
                       joined(ids, ", ") +
                           ". stepscope record measures what these need; show --json gives each reason.");
    }
    std::string text;
    for (const Abstention& rule : analysis.abstentions) {
        text += wrapped("  " + rule.id + ": ", rule.text());
    }
    return text;
}

template <typename Enum>
std::string describeChanges(const EnumArray<Enum, double>& before, const EnumArray<Enum, double>& delta) {
    std::vector<TextRow> rows;
    for (const Enum key : allOf<Enum>()) {
        if (std::max(before[key], before[key] + delta[key]) > 0.002 * before.sum()) {
            rows.push_back({std::string(labelOf(key)), formatDuration(before[key]), "->",
                            formatDuration(before[key] + delta[key]), formatDurationChange(delta[key])});
        }
    }
    return tabulated(rows, "lrlrr");
}

} // namespace

void printRunSummary(Run run, const std::filesystem::path& savedAt) {
    const Analysis analysis = analyse(std::move(run));
    printText("\n" + heading(analysis) + section("Findings", describeFindings(analysis, true)) + "\n" +
                  wrapped("Speed: ", describeSpeed(analysis.summary)) +
                  section("Notes", describeNotes(analysis.run)) + "\nSaved to " + savedAt.string() +
                  "\nFor all figures: " + shellJoin({"stepscope", "show", savedAt.string()}) + "\n",
              stderr);
}

std::string describeRun(const Analysis& analysis) {
    const Summary& summary = analysis.summary;
    return heading(analysis) + section("Findings", describeFindings(analysis, false)) +
           section("Figures", describeFigures(analysis)) +
           section("Phases, a step", describePhases(summary)) +
           section("GPU idle time, a step", describeIdleTime(summary)) +
           section("Ranks", describeRanks(summary)) +
           section("Utilisation by device", describeDevices(summary)) +
           section("Settings", describeSettings(analysis.run)) + describeKernels(summary) +
           section("Not judged", describeAbstentions(analysis)) +
           section("Notes", describeNotes(analysis.run));
}

std::string describeComparison(const Analysis& baseline, const Analysis& run, const Comparison& comparison) {
    std::string text = wrapped("", comparison.summary()) + "\n" +
                       tabulated({{baseline.run.info.name, describeSpeed(baseline.summary)},
                                  {run.run.info.name, describeSpeed(run.summary)}},
                                 "ll");
    if (comparison.speedup && comparison.speedupCi) {
        text += fmt::format("  Speed-up per {}: {:.3f} (95% interval {:.3f} to {:.3f})\n",
                            labelOf(comparison.basis), *comparison.speedup, comparison.speedupCi->low,
                            comparison.speedupCi->high);
    }
    std::vector<TextRow> settings;
    for (const std::string& key : comparison.settingsChanged) {
        const auto valueIn = [&](const Run& of) {
            return observedText(of, key) +
                   (key == "device" && of.mainDevice() != nullptr ? " " + of.mainDevice()->name : "");
        };
        settings.push_back({settingLabel(key), valueIn(baseline.run), "->", valueIn(run.run)});
    }
    std::string parts;
    for (const GapPart& part : comparison.parts) {
        parts +=
            wrapped(fmt::format("  {:>9}  ", formatDurationChange(part.seconds)), capitalised(part.text));
    }
    if (!parts.empty()) {
        parts += fmt::format("  {:>9}  Unexplained\n", formatDurationChange(comparison.unexplained));
    }
    text += section("Observed settings that differ", tabulated(settings, "llll")) +
            section("The gap, for one baseline step's work", parts);
    if (comparison.exposedPhaseDelta && baseline.summary.exposedPhases) {
        text += section("Phases, a step",
                        describeChanges(*baseline.summary.exposedPhases, *comparison.exposedPhaseDelta));
    }
    if (comparison.categoryDelta) {
        text += section(std::string(run.summary.kernelsAreOperators ? "Operators" : "Kernels") +
                            (run.summary.capturedSteps > 0 ? ", a step" : ", in all"),
                        describeChanges(baseline.summary.categoryTimePerStep, *comparison.categoryDelta));
    }
    return text + section("Findings for " + run.run.info.name, describeFindings(run, true));
}

} // namespace stepscope::cli
