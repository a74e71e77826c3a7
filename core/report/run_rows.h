#pragma once

#include "core/report/bars.h"

// Runs side by side: one row a run, with its figures, its sawtooth, its steps and its kernels.
namespace stepscope {

/// What a row says in words.
struct RunCaption {
    std::string label;
    int colour = 0;
    std::string speed;    ///< "0.175 s/it".
    std::string standing; ///< "baseline", "1.25x faster", "failed".
    Tone tone = Tone::Muted;
    std::vector<std::string> figures; ///< The measured ones, the most telling first: "GPU busy 60.6%".
    std::string setup;
    std::string explanation; ///< The full name, and what the speed and the standing rest on.
};

enum class RowChart { Utilisation, Steps, Kernels };

struct RowColumn {
    RowChart chart = RowChart::Utilisation;
    std::string title;
    std::vector<LegendEntry> legend;
    /// One a run, on how its chart differs from what the title says. None where they are all alike.
    std::vector<std::string> notes;

    [[nodiscard]] std::optional<std::string> noteOn(std::size_t run) const {
        return notes.empty() ? std::nullopt : std::optional(notes[run]);
    }
};

/// One run's kernel time, by category.
struct KernelStack {
    struct Part {
        LegendEntry key;
        double seconds = 0;
        std::string text; ///< The time, and its difference from the baseline.
    };

    std::vector<Part> parts;
    double total = 0;
    std::string title;
    std::string whyEmpty;
};

struct RunRows {
    std::vector<RunCaption> captions; ///< One a run, like the next three.
    ChartRow utilisation;
    ChartRow steps;
    std::vector<KernelStack> kernels;
    double longestStack = 0;
    std::vector<RowColumn> columns;  ///< Those in which some run has something to show, or soon will.
    std::vector<std::string> folded; ///< A sentence on each of the others.

    /// Not for the kernels.
    [[nodiscard]] const ChartRow& series(RowChart chart) const {
        return chart == RowChart::Utilisation ? utilisation : steps;
    }
};

RunRows runRows(const RunSet& set, const ChartOptions& options);

} // namespace stepscope
