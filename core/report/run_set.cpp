#include "core/report/run_set.h"

#include "core/analysis/slice.h"
#include "core/base/error.h"
#include "core/report/distinct_names.h"
#include "core/store/timeline_reader.h"

#include <algorithm>

namespace stepscope {
namespace {

/// Calls `use` with the run's timeline, or with null where that cannot be read: the figures do not need it,
/// and the Timeline page reports the damage.
template <typename Use>
auto withTimeline(const std::filesystem::path& path, const Run& run, const Use& use) {
    try {
        TimelineReader timeline(path, run);
        return use(&timeline);
    } catch (const Error&) {
        return use(nullptr);
    }
}

} // namespace

std::shared_ptr<const LoadedRun> loadedRun(std::filesystem::path path, Run run) {
    auto utilisation =
        withTimeline(path, run, [&](TimelineSource* timeline) { return utilisationViews(run, timeline); });
    return std::make_shared<LoadedRun>(
        LoadedRun{std::move(path), analyse(std::move(run)), std::move(utilisation)});
}

RunSet::RunSet(std::vector<ShownRun> shown) : runs(std::move(shown)) {
    std::vector<std::string> names(runs.size());
    std::ranges::transform(runs, names.begin(), &ShownRun::name);
    const std::vector<std::string> labels = distinctNames(names);
    auto label = labels.begin();
    for (ShownRun& run : runs) {
        run.label = *label++;
        if (run.selection) {
            run.ofSelection = std::make_shared<Analysis>(
                analyse(withTimeline(run.loaded->path, run.whole(), [&](TimelineSource* timeline) {
                    return slice(run.whole(), run.selection->start, run.selection->end, timeline);
                })));
        }
    }
    for (std::size_t index = 1; index < runs.size(); ++index) {
        comparisons.push_back(compare(runs.front().analysis(), runs[index].analysis()));
    }
}

RunSet RunSet::of(std::vector<Analysis> analyses) {
    std::vector<ShownRun> shown;
    shown.reserve(analyses.size());
    for (Analysis& analysis : analyses) {
        shown.push_back({std::make_shared<LoadedRun>(LoadedRun{.analysis = std::move(analysis)})});
    }
    return RunSet(std::move(shown));
}

RunSet RunSet::of(Analysis analysis) {
    std::vector<Analysis> alone;
    alone.push_back(std::move(analysis));
    return of(std::move(alone));
}

Analyses RunSet::analyses() const {
    Analyses all;
    for (const ShownRun& run : runs) {
        all.push_back(&run.analysis());
    }
    return all;
}

std::vector<std::filesystem::path> RunSet::paths() const {
    std::vector<std::filesystem::path> all;
    all.reserve(runs.size());
    for (const ShownRun& run : runs) {
        all.push_back(run.loaded->path);
    }
    return all;
}

bool RunSet::hasSelection() const {
    return std::ranges::any_of(runs, [](const ShownRun& run) { return run.selection.has_value(); });
}

} // namespace stepscope
