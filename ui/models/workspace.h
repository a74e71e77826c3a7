#pragma once

#include "core/library/library.h"
#include "core/report/run_set.h"
#include "ui/models/background.h"
#include "ui/models/text.h"
#include "ui/models/timeline_place.h"

#include <QObject>
#include <QTimer>

namespace stepscope::ui {

using Paths = std::vector<std::filesystem::path>;

/// The ticked runs. It loads and analyses them in the background, and follows those that change.
class Workspace : public QObject {
    Q_OBJECT

public:
    static constexpr std::size_t maxRuns = 8;

    explicit Workspace(const Library& library);

    [[nodiscard]] const Library& library() const { return library_; }
    /// The baseline first. runs() catches up with this when loading ends.
    [[nodiscard]] const Paths& ticked() const { return ticked_; }
    [[nodiscard]] const RunSet& runs() const { return *runs_; }
    [[nodiscard]] std::shared_ptr<const RunSet> sharedRuns() const { return runs_; }
    /// Empty for a run that is not ticked.
    [[nodiscard]] std::optional<int> colourOf(const std::filesystem::path& path) const;
    [[nodiscard]] bool busy() const { return loader_.busy() || opener_.busy(); }

    void show(const Paths& paths);
    /// Ticks these too. Where there would be too many, the last ticked ones make room.
    void add(const Paths& paths);
    void setTicked(const std::filesystem::path& path, bool ticked);
    void setBaseline(const std::filesystem::path& path);
    /// One stretch for each of runs(); an empty one leaves that run whole. None clears the selection.
    void select(const std::vector<Span>& spans);
    /// Adds run files and names in the library, and imports anything else first.
    void open(const QStringList& references);
    /// Imports text, such as a console log from the clipboard.
    void openText(const QString& text);
    /// Adds an nvidia-smi log to a run.
    void attach(const std::filesystem::path& run, const QString& log);
    /// Reloads runs that are still going or whose file has changed. A timer calls it too.
    void followChanges();

signals:
    void ticksChanged();
    void runsChanged();
    void problem(const QString& message);
    /// Any page may emit this. The window turns to the timeline, which goes to the place.
    void timelineRequested(const TimelinePlace& place);

private:
    using FileTime = std::filesystem::file_time_type;
    struct Loading;

    void assignColours();
    void load(const QString& title);
    void finishLoading(const Loading& loading);

    Library library_;
    Paths ticked_;
    std::map<std::filesystem::path, int> colours_; ///< Kept so that a run ticked again has the same colour.
    std::map<std::filesystem::path, Span> selections_;
    std::map<std::filesystem::path, FileTime> loadedAt_; ///< Modification times of finished runs, as loaded.
    std::shared_ptr<const RunSet> runs_ = std::make_shared<RunSet>();
    Background loader_;
    Background opener_;
    QTimer follower_;
};

} // namespace stepscope::ui
