#include "core/report/bars.h"

#include "core/base/text.h"
#include "core/base/units.h"

#include <algorithm>
#include <fmt/core.h>
#include <functional>

namespace stepscope {
namespace {

BarData kernelBarFrame(const RunSet& set, const std::string& grouping) {
    const Analyses runs = set.analyses();
    BarData data{.title = kernelNoun(runs) + " time " + kernelPeriod(runs) + grouping};
    if (std::ranges::all_of(runs, [](const Analysis* run) { return run->summary.kernels.empty(); })) {
        data.whyEmpty = set.hasSelection()
                            ? "The selected range holds no captured kernels."
                            : "Not measured: no kernels or operators were captured. Run or record again with "
                              "--kernels window, for enough steps to reach the window.";
        if (std::ranges::any_of(
                runs, [](const Analysis* run) { return run->run.info.status == RunStatus::Running; })) {
            data.whyEmpty = "Kernels or operators show here when the run has ended.";
        }
        return data;
    }
    for (const ShownRun& run : set.runs) {
        if (set.runs.size() > 1) {
            data.legend.push_back({run.name(), {run.colour}});
        }
    }
    return data;
}

BarGroup kernelBarGroup(const RunSet& set, const std::string& label,
                        const std::function<double(std::size_t)>& timeOf) {
    BarGroup group{label, {}};
    const auto measured = [&](std::size_t run) { return !set.runs[run].analysis().summary.kernels.empty(); };
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        const double time = timeOf(run);
        std::string text = time > 0 ? formatDuration(time) : "none";
        if (!measured(run)) {
            text = notMeasured;
        } else if (run > 0 && measured(0) && std::abs(time - timeOf(0)) >= 0.5e-6) {
            text += " (" + formatDurationChange(time - timeOf(0)) + ")";
        }
        group.bars.push_back({time, text, {set.runs[run].colour}});
    }
    return group;
}

void sortLongestFirst(BarData& data) {
    std::ranges::stable_sort(data.groups, std::greater{}, [](const BarGroup& group) {
        return std::ranges::max(group.bars, {}, &Bar::value).value;
    });
}

/// Many runs make each group tall, so they get fewer groups.
std::size_t barGroupLimit(const RunSet& set) {
    return set.runs.size() > 4 ? 5 : 8;
}

} // namespace

TextTable asTable(const BarData& bars) {
    TextTable table{{bars.title}};
    std::ranges::transform(bars.legend, std::back_inserter(table.header), &LegendEntry::label);
    table.header.resize(std::max<std::size_t>(table.header.size(), 2));
    for (const BarGroup& group : bars.groups) {
        std::ranges::transform(group.bars, std::back_inserter(table.rows.emplace_back(1, group.label)),
                               &Bar::text);
    }
    return table;
}

BarData categoryBars(const RunSet& set) {
    BarData data = kernelBarFrame(set, ", by category");
    for (const KernelCategory category : allOf<KernelCategory>()) {
        BarGroup group = kernelBarGroup(set, std::string(labelOf(category)), [&](std::size_t run) {
            return set.runs[run].analysis().summary.categoryTimePerStep[category];
        });
        if (std::ranges::any_of(group.bars, [](const Bar& bar) { return bar.value > 0; })) {
            data.groups.push_back(std::move(group));
        }
    }
    sortLongestFirst(data);
    const std::size_t limit = barGroupLimit(set);
    if (data.groups.size() > limit) {
        const auto rest = std::span(data.groups).subspan(limit - 1);
        BarGroup together =
            kernelBarGroup(set, fmt::format("{} smaller ones", rest.size()), [&](std::size_t run) {
                double total = 0;
                for (const BarGroup& group : rest) {
                    total += group.bars[run].value;
                }
                return total;
            });
        data.groups.resize(limit);
        data.groups.back() = std::move(together);
    }
    return data;
}

BarData topKernelBars(const RunSet& set) {
    BarData data = kernelBarFrame(set, ", by name");
    for (const KernelMatch& match : matchKernels(set.analyses())) {
        if (data.groups.size() == barGroupLimit(set)) {
            break;
        }
        data.groups.push_back(kernelBarGroup(set, match.any().shortName, [&](std::size_t run) {
            return match.rows[run] != nullptr ? match.rows[run]->timePerStep : 0.0;
        }));
    }
    return data;
}

BarData rankingBars(const RunSet& set) {
    BarData data{.title = "Speed against the baseline", .unit = Unit::Plain};
    for (std::size_t index = 0; index < set.runs.size(); ++index) {
        Bar bar{1, "baseline", {set.runs[index].colour}};
        if (index > 0) {
            const Comparison& comparison = set.comparisons[index - 1];
            bar.value = comparison.speedup.value_or(0);
            bar.text = comparison.speedup
                           ? formatNumber(bar.value) + "x, " + lowercase(labelOf(comparison.verdict))
                           : notMeasured;
        }
        data.groups.push_back({set.runs[index].name(), {bar}});
    }
    sortLongestFirst(data);
    return data;
}

} // namespace stepscope
