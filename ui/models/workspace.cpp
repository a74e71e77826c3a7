#include "ui/models/workspace.h"

#include "core/library/open_run.h"
#include "core/store/run_file.h"

#include <QCryptographicHash>
#include <QDateTime>
#include <QFileInfo>
#include <QSettings>

#include <set>

namespace stepscope::ui {
namespace {

constexpr int followMilliseconds = 1000;

std::optional<std::filesystem::file_time_type> modifiedAt(const std::filesystem::path& path) {
    std::error_code error;
    const auto time = std::filesystem::last_write_time(path, error);
    return error ? std::nullopt : std::optional(time);
}

/// Opening a trace again shows the run that it made the first time, unless either has changed since.
std::filesystem::path importOnce(const Library& library, const QString& source, Task& task) {
    const QFileInfo file(source);
    const QString identity =
        QString("%1 %2 %3 %4")
            .arg(file.absoluteFilePath(), QString::number(file.size()),
                 file.lastModified().toString(Qt::ISODateWithMs), qt(library.folder().string()));
    const QString key =
        "imports/" + QCryptographicHash::hash(identity.toUtf8(), QCryptographicHash::Sha1).toHex();
    const auto stampOf = [](const QString& run) {
        return QFileInfo(run).lastModified().toString(Qt::ISODateWithMs);
    };
    QSettings settings;
    const QStringList earlier = settings.value(key).toStringList();
    if (file.isFile() && earlier.size() == 2 && stampOf(earlier[0]) == earlier[1]) {
        return toPath(earlier[0]);
    }
    auto path =
        importRun(library, toPath(source), {}, {}, [&task](double share) { task.report(share); }).path;
    settings.setValue(key, QStringList{qt(path.string()), stampOf(qt(path.string()))});
    return path;
}

std::filesystem::path runFileFor(const Library& library, const QString& reference, Task& task) {
    if (isRunFile(toPath(reference))) {
        return toPath(reference);
    }
    if (const auto named = library.find(reference.toStdString())) {
        return *named;
    }
    return importOnce(library, reference, task);
}

} // namespace

struct Workspace::Loading {
    std::shared_ptr<const RunSet> runs;
    std::map<std::filesystem::path, FileTime> loadedAt;
    QStringList problems;
    qint64 milliseconds = 0;

    /// Null where the run does not open. One whose file has gone was deleted or never began, which needs no
    /// message.
    std::shared_ptr<const LoadedRun> read(const Library& library, const std::filesystem::path& path) {
        const auto modified = modifiedAt(path);
        try {
            auto loaded = loadedRun(path, openRun(library, path.string()));
            if (modified && loaded->analysis.run.info.status != RunStatus::Running) {
                loadedAt[path] = *modified;
            }
            return loaded;
        } catch (const std::runtime_error& error) {
            problems << (modifiedAt(path) ? error.what() : "");
            return nullptr;
        }
    }
};

Workspace::Workspace(const Library& library)
    : library_(std::filesystem::weakly_canonical(std::filesystem::absolute(library.folder()))) {
    connect(&follower_, &QTimer::timeout, this, [this] {
        if (!loader_.busy()) {
            followChanges();
        }
    });
    follower_.start(followMilliseconds);
}

std::optional<int> Workspace::colourOf(const std::filesystem::path& path) const {
    return std::ranges::count(ticked_, path) > 0 ? std::optional(colours_.at(path)) : std::nullopt;
}

void Workspace::assignColours() {
    std::set<int> taken;
    Paths without;
    const Paths before = runs_->paths();
    Paths inOrder = ticked_;
    std::ranges::stable_partition(inOrder,
                                  [&](const auto& path) { return std::ranges::count(before, path) > 0; });
    for (const auto& path : inOrder) {
        if (const auto own = colours_.find(path);
            own == colours_.end() || !taken.insert(own->second).second) {
            without.push_back(path);
        }
    }
    int colour = 0;
    for (const auto& path : without) {
        while (!taken.insert(colour).second) {
            ++colour;
        }
        colours_[path] = colour;
    }
}

void Workspace::show(const Paths& paths) {
    Paths distinct;
    for (const auto& path : paths) {
        if (std::ranges::count(distinct, path) == 0) {
            distinct.push_back(path);
        }
    }
    if (distinct.size() > maxRuns) {
        distinct.resize(maxRuns);
        emit problem("Up to eight runs can be compared. Untick one to add another.");
    }
    if (distinct == ticked_) {
        return;
    }
    ticked_ = distinct;
    selections_.clear();
    assignColours();
    load("Opening runs");
    emit ticksChanged();
}

void Workspace::add(const Paths& paths) {
    Paths all = ticked_;
    std::ranges::copy_if(paths, std::back_inserter(all),
                         [this](const auto& path) { return !colourOf(path); });
    for (std::size_t index = ticked_.size(); index-- > 0 && all.size() > maxRuns;) {
        if (std::ranges::count(paths, all[index]) == 0) {
            all.erase(all.begin() + static_cast<std::ptrdiff_t>(index));
        }
    }
    show(all);
}

void Workspace::setTicked(const std::filesystem::path& path, bool ticked) {
    Paths paths = ticked_;
    if (ticked) {
        paths.push_back(path);
    } else {
        std::erase(paths, path);
    }
    show(paths);
}

void Workspace::setBaseline(const std::filesystem::path& path) {
    Paths paths = ticked_;
    paths.insert(paths.begin(), path);
    show(paths);
}

void Workspace::select(const std::vector<Span>& spans) {
    selections_.clear();
    for (std::size_t index = 0; index < std::min(spans.size(), runs_->runs.size()); ++index) {
        if (spans[index].length() > 0) {
            selections_[runs_->runs[index].loaded->path] = spans[index];
        }
    }
    load("Analysing the selection");
}

void Workspace::open(const QStringList& references) {
    const auto work = [this, references, library = library_](Task& task) -> Background::Delivery {
        Paths paths;
        QStringList problems;
        for (const QString& reference : references) {
            try {
                paths.push_back(std::filesystem::weakly_canonical(runFileFor(library, reference, task)));
            } catch (const std::runtime_error& error) {
                problems << error.what();
            }
        }
        return [this, paths, problems] {
            add(paths);
            if (!problems.isEmpty()) {
                emit problem(problems.join('\n'));
            }
        };
    };
    opener_.start("Opening " + QFileInfo(references.value(0)).fileName(), work,
                  [this](const QString& message) { emit problem(message); });
}

void Workspace::openText(const QString& text) {
    const auto work = [this, text, library = library_](Task&) -> Background::Delivery {
        const TemporaryFolder folder;
        const auto file = folder.path() / "pasted.log";
        writeWholeFile(file, text.toStdString(), IfExists::Refuse);
        return [this, path = importRun(library, file).path] { add({path}); };
    };
    opener_.start("Reading the pasted text", work, [this](const QString& message) {
        emit problem(message.isEmpty() ? message : "The pasted text" + message.section("pasted.log:", -1));
    });
}

void Workspace::attach(const std::filesystem::path& run, const QString& log) {
    const auto work = [this, run, log, library = library_](Task&) -> Background::Delivery {
        attachToRun(library, run.string(), toPath(log));
        return [this] { followChanges(); };
    };
    opener_.start("Attaching the log", work, [this](const QString& message) { emit problem(message); });
}

void Workspace::followChanges() {
    std::erase_if(loadedAt_, [](const auto& entry) { return modifiedAt(entry.first) != entry.second; });
    if (std::ranges::any_of(ticked_, [this](const auto& path) { return !loadedAt_.contains(path); })) {
        load({});
    }
}

void Workspace::load(const QString& title) {
    std::vector<ShownRun> wanted;
    for (const auto& path : ticked_) {
        ShownRun& run = wanted.emplace_back(ShownRun{.colour = colours_.at(path)});
        if (const auto selected = selections_.find(path); selected != selections_.end()) {
            run.selection = selected->second;
        }
        for (const ShownRun& shown : runs_->runs) {
            if (shown.loaded->path == path && loadedAt_.contains(path)) {
                run.loaded = shown.loaded;
            }
        }
    }
    const auto work = [this, wanted, paths = ticked_, loadedAt = loadedAt_, library = library_](Task& task) {
        Loading loading{.loadedAt = loadedAt};
        std::vector<ShownRun> runs;
        for (std::size_t index = 0; index < paths.size(); ++index) {
            task.report(index == 0 ? -1 : static_cast<double>(index) / static_cast<double>(paths.size()));
            ShownRun run = wanted[index];
            run.loaded = run.loaded ? run.loaded : loading.read(library, paths[index]);
            if (run.loaded) {
                runs.push_back(std::move(run));
            }
        }
        loading.runs = std::make_shared<RunSet>(std::move(runs));
        loading.milliseconds = task.age.elapsed();
        return [this, loading] { finishLoading(loading); };
    };
    loader_.start(title, work, [this](const QString& message) {
        finishLoading({runs_, loadedAt_, {message}});
    });
}

void Workspace::finishLoading(const Loading& loading) {
    QStringList problems = loading.problems;
    for (const ShownRun& run : runs_->runs) {
        const bool finished = run.whole().info.status != RunStatus::Running;
        if (finished && colourOf(run.loaded->path) && !modifiedAt(run.loaded->path)) {
            problems << qt(run.name()) + " is no longer shown, because its file was deleted or moved.";
        }
    }
    runs_ = loading.runs;
    loadedAt_ = loading.loadedAt;
    // Reload less often when loading is slow, so as not to take CPU time from the training itself.
    constexpr int idleFactor = 10;
    follower_.setInterval(std::max(followMilliseconds, idleFactor * static_cast<int>(loading.milliseconds)));
    const Paths shown = runs_->paths();
    std::erase_if(loadedAt_, [&](const auto& entry) { return std::ranges::count(shown, entry.first) == 0; });
    if (shown != ticked_) {
        ticked_ = shown;
        emit ticksChanged();
    }
    emit runsChanged();
    if (const QString message = problems.join('\n').trimmed(); !message.isEmpty()) {
        emit problem(message);
    }
}

} // namespace stepscope::ui
