#include "core/analysis/analysis.h"

#include "core/analysis/findings/diagnose.h"
#include "core/analysis/replay/changes.h"
#include "core/analysis/run_verdict.h"
#include "core/analysis/slice.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>

namespace stepscope {
namespace {

/// The speed's alternatives, with the replay's prediction beside the table's ideal for each.
std::vector<SpeedAlternative> predictedAlternatives(const Baseline& baseline, const ExpectedSpeed& speed) {
    std::vector<SpeedAlternative> all = speed.alternatives;
    for (SpeedAlternative& other : all) {
        std::vector<std::string> changes{"precision=" + other.precision};
        if (other.device != speed.device) {
            changes.push_back("gpu=" + other.device);
        }
        try {
            other.predicted = predict(baseline, editOf(changes)).range;
        } catch (const Unpredictable&) {
            other.predicted.reset();
        }
    }
    return all;
}

} // namespace

std::string describeWhere(const Finding& finding) {
    std::vector<std::string> places;
    for (const CodePlace& place : finding.where) {
        const std::string text =
            describePlace(place) +
            (place.module.empty() || place.line.file.empty() ? "" : " (`" + place.module + "`)");
        if (std::ranges::count(places, text) == 0) {
            places.push_back(text);
        }
    }
    return joined(places, "; ");
}

std::string describeSaving(const Finding& finding) {
    const auto between = [](double low, double high) {
        return low > 0 ? formatDuration(low) + " to " + formatDuration(high)
                       : "up to " + formatDuration(high);
    };
    if (finding.savingPerStep.high <= 0) {
        return "";
    }
    const std::string perStep = between(finding.savingPerStep.low, finding.savingPerStep.high) + " a step";
    const Range hours = finding.savingHours.value_or(Range{});
    return hours.high * 60 >= 1
               ? fmt::format("{} ({} of the run)", perStep, between(hours.low * 3600, hours.high * 3600))
               : perStep;
}

std::string describeSawtooth(const Sawtooth& sawtooth) {
    const std::string level =
        fmt::format("GPU utilisation averages {:.0f}% over the active {}", 100 * sawtooth.mean,
                    sawtooth.timed ? formatDuration(toSeconds(sawtooth.active.length())) : "part of the log");
    if (sawtooth.dips < 3) {
        return level + ", with no sawtooth.";
    }
    if (!sawtooth.period) {
        return fmt::format("{}. It dips {} from {:.0f}% to {:.0f}%{}.", level,
                           formatCount(sawtooth.dips, "time"), 100 * sawtooth.peak, 100 * sawtooth.trough,
                           sawtooth.timed ? ", with no steady period" : "");
    }
    return fmt::format("{}. It dips from {:.0f}% to {:.0f}% about every {}, {} in all.{}", level,
                       100 * sawtooth.peak, 100 * sawtooth.trough, formatDuration(*sawtooth.period),
                       formatCount(sawtooth.dips, "time"),
                       *sawtooth.period < 3 * sawtooth.sampleInterval
                           ? " The samples are too far apart to be sure of that period."
                           : "");
}

const Finding* findingWithId(const Analysis& analysis, std::string_view id) {
    const auto found = std::ranges::find(analysis.findings, id, &Finding::id);
    return found != analysis.findings.end() ? &*found : nullptr;
}

std::string asClause(std::string sentence) {
    const std::string next = sentence.size() > 1 ? sentence.substr(1, 1) : "";
    return lowercase(next) == next ? sentence.replace(0, 1, lowercase(sentence.substr(0, 1))) : sentence;
}

std::string inRun(const Analysis& analysis, std::string sentence) {
    return "In " + analysis.run.info.name + ", " + asClause(std::move(sentence));
}

std::string sentences(std::vector<std::string> parts) {
    std::erase(parts, "");
    return joined(parts, " ");
}

Analysis analyse(Run run) {
    Analysis analysis{.run = std::move(run)};
    analysis.summary = summarise(analysis.run);
    analysis.expected = judgeSpeed(analysis.run, analysis.summary);
    analysis.code = placeTime(analysis.run, analysis.summary);
    analysis.fitted = std::make_shared<FittedModel>(
        fitModel(analysis.run, analysis.summary, analysis.code, analysis.expected));
    std::future<std::vector<SpeedAlternative>> alternatives;
    if (analysis.expected.speed && analysis.run.deviceKind() == DeviceKind::Cuda) {
        alternatives = std::async(std::launch::async, predictedAlternatives, analysis.baseline(),
                                  *analysis.expected.speed);
    }
    if (describeShortRange(analysis.run).empty()) {
        findings::diagnose(analysis);
        analysis.plan = planFixes(analysis.baseline(), analysis.findings);
    }
    if (analysis.expected.speed && alternatives.valid()) {
        analysis.expected.speed->alternatives = alternatives.get();
    }
    addVerdict(analysis);
    return analysis;
}

} // namespace stepscope
