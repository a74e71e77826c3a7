#pragma once

#include "core/analysis/utilisation.h"
#include "core/report/tables.h"

#include <filesystem>
#include <memory>

namespace stepscope {

struct LoadedRun {
    std::filesystem::path path;
    Analysis analysis;
    std::vector<Utilisation> utilisation;
};

std::shared_ptr<const LoadedRun> loadedRun(std::filesystem::path path, Run run);

struct ShownRun {
    std::shared_ptr<const LoadedRun> loaded;
    int colour = 0; ///< Which of the run colours.
    std::optional<Span> selection;
    std::shared_ptr<const Analysis> ofSelection;
    std::string label; ///< Its name without what the other runs' names share. RunSet sets it.

    /// Charts show the whole run, whatever is selected.
    [[nodiscard]] const Run& whole() const { return loaded->analysis.run; }
    /// Figures, findings and tables show the selected range, if there is one.
    [[nodiscard]] const Analysis& analysis() const { return ofSelection ? *ofSelection : loaded->analysis; }
    [[nodiscard]] const std::string& name() const { return whole().info.name; }
};

/// The runs on show, as every front end sees them. The first is the baseline.
struct RunSet {
    std::vector<ShownRun> runs;
    std::vector<Comparison> comparisons; ///< One for each run after the first.

    RunSet() = default;
    /// Labels the runs, analyses the selections and compares the runs.
    explicit RunSet(std::vector<ShownRun> shown);
    /// For text, which needs no utilisation to draw.
    static RunSet of(std::vector<Analysis> analyses);
    static RunSet of(Analysis analysis);

    [[nodiscard]] Analyses analyses() const;
    [[nodiscard]] std::vector<std::filesystem::path> paths() const;
    [[nodiscard]] bool hasSelection() const;
};

} // namespace stepscope
