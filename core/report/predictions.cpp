#include "core/report/predictions.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

double speedupOf(const Prediction& prediction) {
    return prediction.measured / prediction.stepAtEqualWork();
}

bool changesNothing(const Prediction& prediction) {
    return std::abs(speedupOf(prediction) - 1) < minWorthwhileShare;
}

/// The likeliest speed-up does not stand alone where the range allows another answer.
std::string describeSpeedup(const Prediction& prediction) {
    const double now = prediction.measured * prediction.work;
    const bool mayGain = prediction.range.low < now * (1 - 2 * minWorthwhileShare);
    if (changesNothing(prediction)) {
        return mayGain ? "That may gain nothing, and at best is " + formatSpeedup(now / prediction.range.low)
                       : "That gains nothing";
    }
    const bool isSure = prediction.range.high < now || prediction.range.low > now;
    return (isSure ? "That is " : "That may change nothing, but most likely is ") +
           formatSpeedup(speedupOf(prediction));
}

BarGroup measuredBar(double step) {
    return {"Measured", {{step, formatDuration(step), {Tone::Muted}}}};
}

BarGroup predictedBar(double step) {
    return {"Predicted",
            {{.value = step,
              .text = "about " + formatDuration(step),
              .ink = {Tone::Accent},
              .isPredicted = true}}};
}

Range rangeAtEqualWork(const Prediction& prediction) {
    return {prediction.range.low / prediction.work, prediction.range.high / prediction.work};
}

} // namespace

std::vector<Block> planBlocks(const Analysis& analysis) {
    const Plan& plan = analysis.plan;
    if (plan.stages.empty()) {
        return {};
    }
    double step = analysis.fitted->measured;
    BarData waterfall{
        .title = "Time of a step, fix by fix", .groups = {measuredBar(step)}, .illustrates = true};
    TextTable table{.header = {"After", "Predicted step", "Then limited by"}, .numeric = false};
    if (plan.stepsLeft) {
        table.header.push_back("Time left (now " + formatDuration(step * *plan.stepsLeft) + ")");
    }
    for (const Plan::Stage& stage : plan.stages) {
        const double after = stage.after.stepAtEqualWork();
        const std::string title = fmt::format("{}. {}", table.rows.size() + 1, stage.title);
        waterfall.groups.push_back(
            {title, {{step, formatDurationChange(after - step), {Tone::Good}, after, true}}});
        table.rows.push_back(
            {title, formatTimeRange(rangeAtEqualWork(stage.after)), capitalised(stage.after.limit)});
        if (plan.stepsLeft) {
            table.rows.back().push_back("about " + formatDuration(after * *plan.stepsLeft));
        }
        step = after;
    }
    waterfall.groups.push_back(predictedBar(step));
    std::vector<Block> blocks{std::move(waterfall), std::move(table)};
    if (plan.stages.back().after.work != 1) {
        blocks.emplace_back(
            Paragraph{{{"Times are for as many samples as a step has now.", Phrase::Style::Muted}}});
    }
    return blocks;
}

Json planJson(const Analysis& analysis) {
    const Plan& plan = analysis.plan;
    Json stages = Json::array();
    for (const Plan::Stage& stage : plan.stages) {
        const double after = stage.after.stepAtEqualWork();
        stages.push_back({{"finding", stage.finding},
                          {"title", stage.title},
                          {"predicted_s", after},
                          {"range_s", rangeJson(rangeAtEqualWork(stage.after))},
                          {"limited_by", textOrNull(stage.after.limit)},
                          {"hours_left", plan.stepsLeft ? Json(after * *plan.stepsLeft / 3600) : Json()}});
    }
    return stages;
}

std::vector<Block> whatIfBlocks(const Analysis& analysis, const Prediction& prediction) {
    const std::string headline =
        fmt::format("Predicted: about {} a step{}, against the measured {}.", formatDuration(prediction.step),
                    formatTimeRange(prediction.range) == formatDuration(prediction.step)
                        ? ""
                        : " (" + formatTimeRange(prediction.range) + ")",
                    formatDuration(prediction.measured));
    const std::string gain =
        describeSpeedup(prediction) +
        (prediction.work != 1 ? fmt::format(" per sample, with {:.3g} times as many a step.", prediction.work)
                              : ".");
    const auto left = analysis.plan.stepsLeft;
    const std::string hours = left && !changesNothing(prediction)
                                  ? fmt::format("The rest of the job would take about {} in place of {}.",
                                                formatDuration(*left * prediction.stepAtEqualWork()),
                                                formatDuration(*left * prediction.measured))
                                  : "";
    const std::string limit =
        prediction.limit.empty() ? "" : "The step is then limited by " + prediction.limit + ".";
    const std::string peak =
        prediction.peakBytes ? "Tensors would peak at about " + formatBytes(*prediction.peakBytes) + "." : "";
    return {Paragraph{{{(prediction.fits == false ? "This would run out of memory. " : "") + headline}},
                      Paragraph::Role::Verdict},
            Paragraph{{{sentences({gain, limit, hours, peak})}}},
            BarData{.title = "Time of a step",
                    .groups = {measuredBar(prediction.measured), predictedBar(prediction.step)},
                    .illustrates = true},
            Paragraph{{{sentences({joined(prediction.assumptions, " "), describeReplay(*analysis.fitted)}),
                        Phrase::Style::Muted}}}};
}

Json whatIfJson(const Analysis& analysis, const Prediction& prediction) {
    return {{"measured_s", prediction.measured},
            {"replayed_s", analysis.fitted->replayed},
            {"predicted_s", prediction.step},
            {"range_s", rangeJson(prediction.range)},
            {"speedup", speedupOf(prediction)},
            {"limited_by", textOrNull(prediction.limit)},
            {"peak_bytes", orNull(prediction.peakBytes)},
            {"fits", orNull(prediction.fits)},
            {"replayed_from", keyOf(analysis.fitted->model.detail)},
            {"replay", describeReplay(*analysis.fitted)},
            {"assumptions", prediction.assumptions}};
}

} // namespace stepscope
