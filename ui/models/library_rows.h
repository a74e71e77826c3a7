#pragma once

#include "ui/models/workspace.h"

namespace stepscope::ui {

/// A line of the library: a run, or the heading of a sweep's runs.
struct LibraryRow {
    LibraryEntry entry;      ///< A heading has only a name.
    int sweepSize = 0;       ///< Of a heading: how many runs it stands for.
    std::string sweep;       ///< Empty for a run that is in none.
    bool isIndented = false; ///< Under its heading.
    QString label;           ///< The name, less what its sweep shares.
    qsizetype differsAt = 0; ///< Where the label parts from the one most like it.

    [[nodiscard]] bool isHeading() const { return sweepSize > 0; }
};

/// The ticked runs, then the rest in their order, with each sweep's runs under one heading.
std::vector<LibraryRow> libraryRows(const std::vector<LibraryEntry>& entries, const Paths& ticked,
                                    const std::function<bool(const std::string& sweep)>& isUnfolded);

} // namespace stepscope::ui
