#include "core/report/bars.h"

#include "core/base/units.h"

#include <algorithm>
#include <fmt/format.h>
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
        if (set.hasSelection() &&
            std::ranges::all_of(runs, [](const Analysis* run) { return run->summary.gpu.has_value(); })) {
            data.whyEmpty = "The GPU ran no kernels in the selected range.";
        }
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

BarGroup kernelBarGroup(const RunSet& set, const std::string& label, const Ink& ink,
                        const std::function<double(std::size_t)>& timeOf) {
    BarGroup group{label, {}};
    const auto measured = [&](std::size_t run) { return !set.runs[run].analysis().summary.kernels.empty(); };
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        const double time = timeOf(run);
        std::string text = time > 0 ? formatDuration(time) : "none";
        if (!measured(run)) {
            text = notMeasured;
        } else if (run > 0 && measured(0) && formatDuration(time) != formatDuration(timeOf(0))) {
            text += " (" + formatDurationChange(time - timeOf(0)) + ")";
        }
        group.bars.push_back({time, text, ink});
    }
    return group;
}

} // namespace

TextTable asTable(const BarData& bars) {
    TextTable table{.header = {bars.title}, .hasRunColumns = !bars.legend.empty()};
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
    const auto timesOf = [&](std::size_t run) {
        return set.runs[run].analysis().summary.categoryTimePerStep;
    };
    // Shares, not times: what fills a fast run may be little beside a slow one.
    EnumArray<KernelCategory, double> largestShare;
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        for (const KernelCategory category : allOf<KernelCategory>()) {
            if (const double time = timesOf(run)[category]; time > 0) {
                largestShare[category] = std::max(largestShare[category], time / timesOf(run).sum());
            }
        }
    }
    auto categories = allOf<KernelCategory>();
    std::ranges::stable_sort(categories, std::greater{},
                             [&](KernelCategory each) { return largestShare[each]; });
    constexpr double smallShare = 0.02;
    std::vector<KernelCategory> small;
    std::ranges::copy_if(categories, std::back_inserter(small), [&](KernelCategory each) {
        return largestShare[each] > 0 && largestShare[each] < smallShare;
    });
    for (const KernelCategory category : categories) {
        if (largestShare[category] >= smallShare || small == std::vector{category}) {
            data.groups.push_back(kernelBarGroup(set, std::string(labelOf(category)), {category},
                                                 [&](std::size_t run) { return timesOf(run)[category]; }));
        }
    }
    if (small.size() > 1) {
        data.groups.push_back(kernelBarGroup(set, fmt::format("{} smaller ones", small.size()),
                                             {Tone::Muted, 0.35}, [&](std::size_t run) {
                                                 double total = 0;
                                                 for (const KernelCategory category : small) {
                                                     total += timesOf(run)[category];
                                                 }
                                                 return total;
                                             }));
    }
    return data;
}

BarData topKernelBars(const RunSet& set, std::size_t run) {
    constexpr std::size_t limit = 12;
    const Analyses alone{&set.runs[run].analysis()};
    BarData data{.title = kernelNoun(alone) + " time " + kernelPeriod(alone) + ", by name"};
    for (const KernelRow& row : alone.front()->summary.kernels) {
        if (data.groups.size() == limit) {
            break;
        }
        data.groups.push_back(
            {row.shortName, {{row.timePerStep, formatDuration(row.timePerStep), {row.kernel.category}}}});
    }
    std::ranges::stable_sort(data.groups, std::greater{},
                             [](const BarGroup& group) { return group.bars.front().value; });
    return data;
}

} // namespace stepscope
