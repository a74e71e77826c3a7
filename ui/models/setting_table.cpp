#include "core/analysis/settings.h"
#include "core/base/units.h"
#include "ui/models/run_tables.h"

namespace stepscope::ui {
namespace {

struct SettingRow {
    std::vector<Cell> cells;
    bool noteworthy = false;
};

void markAsDifferent(Cell& cell, SettingRow& row, const Theme& theme) {
    cell.background = theme.tint(theme.accent, 0.14);
    cell.tooltip += "\nIt differs from the baseline.";
    row.noteworthy = true;
}

SettingRow settingRow(const RunSet& set, const std::string& key, const Theme& theme) {
    SettingRow row{{{.text = qt(settingLabel(key)), .tooltip = qt(key)}}};
    for (const ShownRun& shown : set.runs) {
        const Run& run = shown.analysis().run;
        const auto found = run.settings.find(key);
        const Setting setting = found == run.settings.end() ? Setting{} : found->second;
        Cell requested{.text = setting.requested ? qt(toText(*setting.requested)) : "",
                       .colour = theme.muted};
        requested.tooltip = requested.text + (setting.source.empty() ? "" : "\nSet by " + qt(setting.source));
        Cell observed{.text = setting.observed ? qt(toText(*setting.observed)) : notMeasured};
        observed.tooltip = observed.text;
        if (!setting.observed) {
            observed.colour = theme.muted;
        }
        if (observedDiffer(key, set.runs.front().analysis().run, run)) {
            markAsDifferent(observed, row, theme);
        }
        if (isMismatch(key, setting)) {
            observed.text.prepend("≠ ");
            observed.tooltip += "\nThis is not what was asked for.";
            observed.colour = requested.colour = theme.bad;
            observed.background = requested.background = theme.tint(theme.bad, 0.14);
            row.noteworthy = true;
        }
        row.cells.insert(row.cells.end(), {requested, observed});
    }
    return row;
}

SettingRow environmentRow(const std::vector<std::string>& texts, const Theme& theme) {
    SettingRow row{{{qt(texts.front())}}};
    for (std::size_t column = 1; column < texts.size(); ++column) {
        Cell observed{.text = qt(texts[column]), .tooltip = qt(texts[column])};
        if (texts[column] == notMeasured) {
            observed.colour = theme.muted;
        } else if (texts[column] != texts[1] && texts[1] != notMeasured) {
            markAsDifferent(observed, row, theme);
        }
        row.cells.insert(row.cells.end(), {Cell{}, observed});
    }
    return row;
}

SettingRow unreadFlagsRow(const RunSet& set, const Theme& theme) {
    SettingRow row{{{.text = "Unread flags", .tooltip = "unread_flags"}}};
    for (const ShownRun& run : set.runs) {
        const QString flags = qt(run.whole().factText(FactKey::UnreadFlags));
        const QColor wash = flags.isEmpty() ? QColor() : theme.tint(theme.bad, 0.14);
        row.noteworthy = row.noteworthy || !flags.isEmpty();
        row.cells.push_back({.text = flags, .tooltip = flags, .colour = theme.bad, .background = wash});
        row.cells.push_back(
            {.text = flags.isEmpty() ? "" : "≠ never read", .colour = theme.bad, .background = wash});
    }
    return row;
}

} // namespace

Table settingTable(const RunSet& set, bool differencesOnly) {
    const Theme& theme = Theme::current();
    Table table{{{"Setting"}}, {}};
    std::vector<const Run*> runs;
    for (std::size_t run = 0; run < set.runs.size(); ++run) {
        runs.push_back(&set.runs[run].analysis().run);
        table.columns.push_back(runColumn(set, run, "Requested", "What flags and code asked for.", false));
        table.columns.push_back(runColumn(set, run, "Observed", "What really ran.", false));
    }
    const auto add = [&](SettingRow row, bool always) {
        if (row.noteworthy || always) {
            table.rows.push_back(std::move(row.cells));
        }
    };
    add(unreadFlagsRow(set, theme), false);
    for (const std::string& key : orderedSettingKeys(runs)) {
        add(settingRow(set, key, theme), !differencesOnly);
    }
    for (const auto& texts : environmentTable(set.analyses()).rows) {
        add(environmentRow(texts, theme), !differencesOnly);
    }
    return table;
}

} // namespace stepscope::ui
