#include "ui/models/library_rows.h"

#include "core/jobs/trial.h"

#include <set>

namespace stepscope::ui {
namespace {

using Rows = std::vector<LibraryRow>;

/// Drops from a sweep's labels the options that it does not vary.
void dropSharedOptions(const std::vector<LibraryRow*>& sweep) {
    QStringList shared = sweep.front()->label.split(' ').filter("=");
    for (const LibraryRow* row : sweep) {
        shared.removeIf(
            [words = row->label.split(' ')](const QString& word) { return !words.contains(word); });
    }
    for (LibraryRow* row : sweep) {
        QStringList words = row->label.split(' ');
        words.removeIf([&shared](const QString& word) { return shared.contains(word); });
        row->label = words.size() > 1 ? words.join(' ') : row->label;
    }
}

/// In sorted order, the label most like another is next to it.
void findDifferences(Rows& rows) {
    std::multimap<QString, LibraryRow*> sorted;
    for (LibraryRow& row : rows) {
        sorted.emplace(row.label, &row);
    }
    LibraryRow* before = nullptr;
    for (const auto& [label, row] : sorted) {
        if (before != nullptr && before->label != label) {
            row->differsAt = std::ranges::mismatch(label, std::as_const(before->label)).in1 - label.begin();
            before->differsAt = std::max(before->differsAt, row->differsAt);
        }
        before = row;
    }
}

Rows labelledRows(const std::vector<LibraryEntry>& entries) {
    Rows rows;
    rows.reserve(entries.size());
    std::map<std::string, std::vector<LibraryRow*>> sweeps;
    for (const LibraryEntry& entry : entries) {
        LibraryRow& row = rows.emplace_back(LibraryRow{.entry = entry, .label = qt(entry.info.name)});
        if (const auto name = splitTrialRunName(entry.info.name)) {
            row.sweep = name->trial;
            row.label = qt(name->slot);
            sweeps[row.sweep].push_back(&row);
        }
    }
    for (const auto& [name, sweep] : sweeps) {
        dropSharedOptions(sweep);
    }
    findDifferences(rows);
    return rows;
}

} // namespace

Rows libraryRows(const std::vector<LibraryEntry>& entries, const Paths& ticked,
                 const std::function<bool(const std::string&)>& isUnfolded) {
    Rows rest = labelledRows(entries);
    Rows rows;
    for (const auto& path : ticked) {
        const auto row = std::ranges::find(
            rest, path, [](const LibraryRow& other) -> const auto& { return other.entry.path; });
        if (row != rest.end()) {
            rows.push_back(std::move(*row));
            rest.erase(row);
        }
    }
    std::set<std::string> headed;
    for (const LibraryRow& row : rest) {
        if (row.sweep.empty()) {
            rows.push_back(row);
        } else if (headed.insert(row.sweep).second) {
            rows.push_back(
                {.entry = {.info = {.name = row.sweep}},
                 .sweepSize = static_cast<int>(std::ranges::count(rest, row.sweep, &LibraryRow::sweep)),
                 .label = qt(row.sweep)});
            for (const LibraryRow& member : rest) {
                if (member.sweep == row.sweep && isUnfolded(row.sweep)) {
                    rows.emplace_back(member).isIndented = true;
                }
            }
        }
    }
    return rows;
}

} // namespace stepscope::ui
