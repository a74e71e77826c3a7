#pragma once

#include "ui/models/library_rows.h"

#include <QAbstractListModel>
#include <QFileSystemWatcher>

#include <set>

namespace stepscope::ui {

enum class LibraryOrder { Newest, Name, StepTime };

bool isEditable(const LibraryEntry& entry);

/// The library's runs, and those opened from elsewhere, filtered and sorted. A tick shows a run.
class LibraryModel : public QAbstractListModel {
public:
    enum Role { DetailRole = Qt::UserRole, TagsRole, ColourRole, BaselineRole };

    explicit LibraryModel(Workspace& workspace);
    /// Removes the files of deleted runs, which were kept for undo.
    ~LibraryModel() override;

    [[nodiscard]] int rowCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    [[nodiscard]] Qt::ItemFlags flags(const QModelIndex& index) const override;

    [[nodiscard]] const LibraryRow& rowAt(int row) const { return rows_.at(static_cast<std::size_t>(row)); }
    [[nodiscard]] const LibraryEntry& entry(int row) const { return rowAt(row).entry; }
    /// A search unfolds every sweep.
    [[nodiscard]] bool isUnfolded(const std::string& sweep) const {
        return !filter_.isEmpty() || unfolded_.contains(sweep);
    }
    /// Whether the library is known to hold nothing, whatever the filter.
    [[nodiscard]] bool isEmpty() const { return listed_ && entries_.empty(); }

    /// Every word must be in the name, the tags, the notes, the device or the status.
    void setFilter(const QString& words);
    void setOrder(LibraryOrder order);
    void toggleFold(const std::string& sweep);
    /// Lists the folder again, in the background. It also happens when the folder changes.
    void refresh();

    // These report failure through Workspace::problem.
    void setLabels(const std::filesystem::path& path, const Labels& labels);
    /// Whether the run was deleted. A file outside the library only leaves the list.
    bool remove(int row);
    void undoRemove();
    [[nodiscard]] bool canUndoRemove() const { return !removed_.empty(); }

private:
    struct Removed {
        std::filesystem::path home;
        std::filesystem::path trashPath;
        bool wasTicked = false;
    };

    void arrange();
    void followTicks();
    bool attempt(const std::function<void()>& change);

    Workspace& workspace_;
    std::vector<LibraryEntry> entries_;
    std::vector<LibraryRow> rows_;
    std::set<std::string> unfolded_;
    Paths outside_;
    std::vector<Removed> removed_;
    QStringList filter_;
    LibraryOrder order_ = LibraryOrder::Newest;
    bool listed_ = false;
    QFileSystemWatcher watcher_;
    QTimer debounce_;
    QTimer poll_;
    Background lister_;
};

} // namespace stepscope::ui
