#include "ui/models/library_model.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/store/run_file.h"

#include <QCollator>
#include <QDateTime>
#include <QUuid>

namespace stepscope::ui {
namespace {

LibraryEntry outsideEntry(const std::filesystem::path& path) {
    try {
        const RunHeader header = readRunHeader(path);
        return {path, header.info, header.stepCount, header.meanStepSeconds, header.device, header.labels};
    } catch (const Error& error) {
        return {.path = path, .info = {.name = path.stem().string()}, .problem = error.what()};
    }
}

QString tagsOf(const LibraryEntry& entry) {
    return qt(joined(entry.labels.tags, ", "));
}

QString detailOf(const LibraryEntry& entry) {
    if (!entry.problem.empty()) {
        return "Does not open";
    }
    QStringList parts;
    if (entry.info.status != RunStatus::Complete) {
        parts << qt(labelOf(entry.info.status));
    }
    if (entry.meanStepSeconds) {
        parts << qt(formatNumber(*entry.meanStepSeconds)) + " s/it";
    } else if (entry.info.status != RunStatus::Running) {
        parts << "No steps";
    }
    parts << qt(entry.device);
    parts.removeAll("");
    return parts.join(" · ");
}

QString tooltipOf(const LibraryEntry& entry) {
    QStringList lines{qt(entry.info.name), qt(entry.problem)};
    if (entry.problem.empty()) {
        lines << qt(labelOf(entry.info.kind)) + ", " + qt(formatCount(entry.stepCount, "step"));
    }
    if (entry.info.startedUnix > 0) {
        lines << QDateTime::fromSecsSinceEpoch(entry.info.startedUnix / second).toString("yyyy-MM-dd hh:mm");
    }
    lines << qt(entry.info.statusMessage) << qt(entry.labels.notes) << qt(entry.path.string());
    lines.removeAll("");
    return plainTooltip(lines.join('\n'));
}

bool matchesAll(const LibraryEntry& entry, const QStringList& words) {
    if (words.isEmpty()) {
        return true;
    }
    const QString text =
        QStringList{qt(entry.info.name), tagsOf(entry), qt(entry.labels.notes), detailOf(entry)}.join('\n');
    return std::ranges::all_of(words,
                               [&](const QString& word) { return text.contains(word, Qt::CaseInsensitive); });
}

void sortEntries(std::vector<LibraryEntry>& entries, LibraryOrder order) {
    if (order == LibraryOrder::StepTime) {
        std::ranges::stable_sort(
            entries, {}, [](const LibraryEntry& entry) { return entry.meanStepSeconds.value_or(HUGE_VAL); });
    } else if (order == LibraryOrder::Name) {
        QCollator collator{QLocale(QLocale::English)};
        collator.setNumericMode(true);
        std::ranges::stable_sort(entries, collator,
                                 [](const LibraryEntry& entry) { return qt(entry.info.name); });
    }
}

} // namespace

bool isEditable(const LibraryEntry& entry) {
    return entry.problem.empty() && entry.info.status != RunStatus::Running;
}

LibraryModel::LibraryModel(Workspace& workspace) : workspace_(workspace) {
    debounce_.setSingleShot(true);
    debounce_.setInterval(200);
    connect(&debounce_, &QTimer::timeout, this, &LibraryModel::refresh);
    connect(&watcher_, &QFileSystemWatcher::directoryChanged, &debounce_, qOverload<>(&QTimer::start));
    // Poll as well, because the watcher sees neither a killed recorder nor a folder that does not exist yet.
    connect(&poll_, &QTimer::timeout, this, [this] {
        const auto running = [](const LibraryEntry& entry) {
            return entry.info.status == RunStatus::Running;
        };
        if (!lister_.busy() && (watcher_.directories().isEmpty() || std::ranges::any_of(entries_, running))) {
            refresh();
        }
    });
    poll_.start(3000);
    connect(&workspace, &Workspace::ticksChanged, this, &LibraryModel::followTicks);
    std::error_code ignored;
    std::filesystem::create_directories(workspace.library().folder(), ignored);
    refresh();
}

LibraryModel::~LibraryModel() {
    std::error_code ignored;
    for (const Removed& run : removed_) {
        std::filesystem::remove(run.trashPath, ignored);
        std::filesystem::remove(run.trashPath.parent_path(), ignored);
    }
}

int LibraryModel::rowCount(const QModelIndex& parent) const {
    return parent.isValid() ? 0 : static_cast<int>(rows_.size());
}

QVariant LibraryModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) {
        return {};
    }
    const LibraryEntry& run = entry(index.row());
    const LibraryRow& row = rowAt(index.row());
    if (row.isHeading()) {
        const bool detail = role == DetailRole || role == Qt::AccessibleDescriptionRole;
        return role == Qt::DisplayRole ? row.label
               : detail                ? "Sweep · " + qt(formatCount(row.sweepSize, "run"))
                                       : QVariant();
    }
    const auto colour = workspace_.colourOf(run.path);
    switch (role) {
    case Qt::DisplayRole:
    case Qt::EditRole: return qt(run.info.name);
    case Qt::CheckStateRole: return colour ? Qt::Checked : Qt::Unchecked;
    case Qt::ToolTipRole: return tooltipOf(run);
    case Qt::AccessibleDescriptionRole:
    case DetailRole:
        return detailOf(run) + (row.sweep.empty() || row.isIndented ? "" : " · " + qt(row.sweep));
    case TagsRole: return tagsOf(run);
    case ColourRole: return colour ? *colour : QVariant();
    case BaselineRole: return workspace_.ticked().size() > 1 && workspace_.ticked().front() == run.path;
    default: return {};
    }
}

bool LibraryModel::setData(const QModelIndex& index, const QVariant& value, int role) {
    if (!index.isValid() || rowAt(index.row()).isHeading()) {
        return false;
    }
    const LibraryEntry run = entry(index.row());
    if (role == Qt::CheckStateRole) {
        workspace_.setTicked(run.path, value.toInt() == Qt::Checked);
        return true;
    }
    const std::string name = value.toString().simplified().toStdString();
    if (role != Qt::EditRole || name.empty() || name == run.info.name) {
        return false;
    }
    return attempt([&] {
        if (std::ranges::any_of(entries_,
                                [&](const LibraryEntry& other) { return other.info.name == name; })) {
            throw Error("The library already has a run called " + name + ".");
        }
        renameRun(run.path, name);
    });
}

Qt::ItemFlags LibraryModel::flags(const QModelIndex& index) const {
    if (!index.isValid() || rowAt(index.row()).isHeading()) {
        return QAbstractListModel::flags(index);
    }
    return QAbstractListModel::flags(index) | Qt::ItemIsUserCheckable |
           (isEditable(entry(index.row())) ? Qt::ItemIsEditable : Qt::NoItemFlags);
}

void LibraryModel::setFilter(const QString& words) {
    filter_ = words.split(' ', Qt::SkipEmptyParts);
    arrange();
}

void LibraryModel::setOrder(LibraryOrder order) {
    order_ = order;
    arrange();
}

void LibraryModel::toggleFold(const std::string& sweep) {
    if (unfolded_.erase(sweep) == 0) {
        unfolded_.insert(sweep);
    }
    arrange();
}

void LibraryModel::refresh() {
    if (const auto& folder = workspace_.library().folder(); QFileInfo::exists(qt(folder.string()))) {
        watcher_.addPath(qt(folder.string()));
    }
    const auto work = [this, library = workspace_.library(),
                       outside = outside_](Task&) -> Background::Delivery {
        std::vector<LibraryEntry> entries = library.list();
        for (const auto& path : outside) {
            entries.insert(entries.begin(), outsideEntry(path));
        }
        return [this, entries = std::move(entries)] {
            entries_ = entries;
            listed_ = true;
            arrange();
        };
    };
    lister_.start({}, work, [this](const QString& message) { emit workspace_.problem(message); });
}

void LibraryModel::arrange() {
    std::vector<LibraryEntry> matching;
    std::ranges::copy_if(entries_, std::back_inserter(matching),
                         [this](const LibraryEntry& entry) { return matchesAll(entry, filter_); });
    sortEntries(matching, order_);
    std::vector<LibraryRow> rows = libraryRows(
        matching, workspace_.ticked(), [this](const std::string& sweep) { return isUnfolded(sweep); });
    const auto pathOf = [](const LibraryRow& row) -> const auto& {
        return row.entry.path;
    };
    // The same runs keep their rows, so that a refresh disturbs neither the selection nor a rename.
    if (!rows.empty() && std::ranges::equal(rows, rows_, {}, pathOf, pathOf)) {
        rows_ = std::move(rows);
        emit dataChanged(index(0), index(rowCount() - 1));
        return;
    }
    beginResetModel();
    rows_ = std::move(rows);
    endResetModel();
}

void LibraryModel::followTicks() {
    bool unlisted = false;
    for (const auto& path : workspace_.ticked()) {
        if (path.parent_path() != workspace_.library().folder() && std::ranges::count(outside_, path) == 0) {
            outside_.push_back(path);
        }
        unlisted = unlisted || std::ranges::count(entries_, path, &LibraryEntry::path) == 0;
    }
    arrange();
    if (unlisted) {
        refresh();
    }
}

bool LibraryModel::attempt(const std::function<void()>& change) {
    try {
        change();
    } catch (const std::runtime_error& error) {
        emit workspace_.problem(error.what());
        return false;
    }
    refresh();
    workspace_.followChanges();
    return true;
}

void LibraryModel::setLabels(const std::filesystem::path& path, const Labels& labels) {
    attempt([&] { writeLabels(path, labels); });
}

bool LibraryModel::remove(int row) {
    const LibraryEntry run = entry(row);
    const bool outside = std::erase(outside_, run.path) > 0;
    const bool removed = attempt([&] {
        const bool ticked = workspace_.colourOf(run.path).has_value();
        if (!outside) {
            if (run.info.status == RunStatus::Running) {
                throw Error(run.info.name + " is still running. Cancel it before you delete it.");
            }
            const auto folder = workspace_.library().folder() / ".deleted";
            const auto trashPath =
                folder / (QUuid::createUuid().toString(QUuid::Id128).toStdString() + ".stepscope");
            std::filesystem::create_directories(folder);
            std::filesystem::rename(run.path, trashPath);
            removed_.push_back({run.path, trashPath, ticked});
        }
        workspace_.setTicked(run.path, false);
    });
    return removed && !outside;
}

void LibraryModel::undoRemove() {
    if (removed_.empty()) {
        return;
    }
    attempt([this] {
        Removed run = removed_.back();
        if (std::filesystem::exists(run.home)) {
            const Library& library = workspace_.library();
            const Destination place = library.destination({}, {}, run.home.stem().string());
            renameRun(run.trashPath, place.name);
            run.home = place.path;
        }
        std::filesystem::rename(run.trashPath, run.home);
        removed_.pop_back();
        workspace_.setTicked(run.home, run.wasTicked);
    });
}

} // namespace stepscope::ui
