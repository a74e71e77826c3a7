#include "ui/pages/timeline_page.h"

#include "core/base/units.h"
#include "ui/models/prose.h"

namespace stepscope::ui {
namespace {

/// What a search needs of one run, for use on another thread.
struct SearchScope {
    std::filesystem::path path;
    std::vector<std::size_t> tracks;
    std::vector<bool> wanted;
    Nanos after = 0;
};

/// From `first` on, run after run, and round again to the start of `first`.
std::optional<TimelinePick> searchRuns(const std::vector<SearchScope>& scopes, std::size_t first,
                                       Task& task) {
    for (std::size_t turn = 0; turn <= scopes.size(); ++turn) {
        const std::size_t run = (first + turn) % scopes.size();
        const SearchScope& scope = scopes[run];
        if (std::ranges::count(scope.wanted, true) == 0) {
            continue;
        }
        TimelineReader reader(scope.path);
        if (const auto found =
                findNext(reader, scope.tracks, scope.wanted, turn == 0 ? scope.after : -timeLimit, task)) {
            return TimelinePick{run, *found, std::nullopt};
        }
    }
    return std::nullopt;
}

QString categoryLegend(const RunSet& set) {
    QString legend;
    for (const KernelCategory category : allOf<KernelCategory>()) {
        const auto hasIt = [&](const ShownRun& run) {
            return run.loaded->analysis.summary.categoryTimePerStep[category] > 0;
        };
        if (std::ranges::any_of(set.runs, hasIt)) {
            legend += coloured("■", Theme::current().of(category)) + "&nbsp;" +
                      qt(labelOf(category)).replace(' ', "&nbsp;") + " &nbsp; ";
        }
    }
    return legend.isEmpty() ? "No kernels or operators were captured, so only steps and phases show."
                            : legend;
}

} // namespace

TimelinePage::TimelinePage(Workspace& workspace)
    : RunPage(workspace),
      search_(makeField("Search names", "Search names; Enter finds the next", [this] { arrange(); })),
      rank_(makeChoice("Ranks shown", {}, [this] { arrange(); })),
      operators_(makeSwitch("Operators", [this] { arrange(); })),
      runtimeCalls_(makeSwitch("Runtime calls", [this] { arrange(); })) {
    operators_->setChecked(true);
    search_->setClearButtonEnabled(true);
    nameWidget(alignment_, "Align at step");
    alignment_->setRange(0, 999'999);
    alignment_->setPrefix("Align at +");
    alignment_->setToolTip(
        "Zero on the axis is the start of each run's first captured step, plus this many steps");
    connect(alignment_, &QSpinBox::valueChanged, this, &TimelinePage::arrange);
    connect(search_, &QLineEdit::returnPressed, this, &TimelinePage::goToNextMatch);
    connect(details_, &RichText::anchorClicked, this, [this] {
        if (const auto picked = view_->picked(); picked && picked->launcher) {
            const TrackKind kind =
                view_->runs()[picked->run].timeline->tracks()[picked->launcher->track].kind;
            (kind == TrackKind::Launches ? runtimeCalls_ : operators_)->setChecked(true);
            view_->pick(picked->run, *picked->launcher);
            view_->revealPick();
        }
    });
    view_->onPick = [this] { describePick(); };
    view_->onSelect = [&workspace](const std::vector<Span>& spans) { workspace.select(spans); };
    view_->onProblem = [&workspace](const QString& message) { emit workspace.problem(message); };

    QBoxLayout* tools = rowOf({search_, rank_, operators_, runtimeCalls_, alignment_,
                               makeButton("Captured steps", [this] { view_->resetView(); }),
                               makeButton("Whole run", [this] { view_->showWholeRun(); })});
    QFrame* footer = makeFrame(columnOf({details_, Stretch{}}), "", {12, 8, 12, 4});
    footer->setFixedHeight(72);
    QBoxLayout* column = columnOf({makeFrame(tools, "", {12, 8, 12, 8}), view_, footer}, 0);
    column->setStretch(1, 1);
    setContent(makeFrame(column, "", {}));
    setFocusProxy(view_);
}

void TimelinePage::refresh() {
    std::vector<std::shared_ptr<RunTimeline>> timelines;
    for (const ShownRun& run : set().runs) {
        const auto kept = std::ranges::find(
            view_->runs(), run.loaded, [](const PlacedRun& placed) { return placed.timeline->loaded(); });
        timelines.push_back(kept != view_->runs().end() ? kept->timeline : nullptr);
    }
    const auto work = [this, runs = set(), timelines](Task& task) mutable -> Background::Delivery {
        for (std::size_t index = 0; index < timelines.size(); ++index) {
            task.report(-1);
            if (!timelines[index]) {
                timelines[index] = std::make_shared<RunTimeline>(runs.runs[index].loaded);
            }
        }
        return [this, runs, timelines] { place(runs, timelines); };
    };
    loader_.start("Reading the timeline", work, [this](const QString& message) {
        showMessage(message.isEmpty() ? "Reading the timeline was cancelled. Tick the run again to read it."
                                      : message);
    });
}

void TimelinePage::place(const RunSet& runs, const std::vector<std::shared_ptr<RunTimeline>>& timelines) {
    std::vector<PlacedRun>& placed = view_->runs();
    const bool sameRuns = std::ranges::equal(
        placed, runs.paths(), {}, [](const PlacedRun& run) { return run.timeline->loaded()->path; });
    const bool sameData = std::ranges::equal(placed, timelines, {}, &PlacedRun::timeline);
    // A run that is still going moves its window, so the view follows it.
    const bool sameWindows =
        sameRuns && std::ranges::equal(placed, timelines, [](const auto& before, const auto& now) {
            return before.timeline->window() == now->window();
        });
    if (!sameRuns) {
        placed.assign(timelines.size(), {});
    }
    std::set<int> ranks;
    for (std::size_t index = 0; index < timelines.size(); ++index) {
        placed[index].timeline = timelines[index];
        placed[index].colour = runs.runs[index].colour;
        placed[index].selection = runs.runs[index].selection;
        std::ranges::copy(timelines[index]->ranks(), std::inserter(ranks, ranks.end()));
    }
    QStringList choices{"All ranks"};
    for (const int rank : ranks) {
        choices << QString("Rank %1").arg(rank);
    }
    setChoices(rank_, choices);
    rank_->setVisible(ranks.size() > 1);
    alignment_->setVisible(placed.size() > 1);
    if (!sameData) {
        finder_.stop();
        view_->clearPick();
    }
    arrange();
    if (!sameWindows) {
        view_->resetView();
    }
}

void TimelinePage::arrange() {
    const QString sought = search_->text().trimmed();
    for (PlacedRun& run : view_->runs()) {
        run.origin = run.timeline->origin(view_->runs().size() > 1 ? alignment_->value() : 0);
        run.matches = sought.isEmpty() ? std::vector<bool>() : run.timeline->namesWith(sought);
    }
    const auto rank = rank_->currentIndex() > 0 ? std::optional(rank_->currentText().section(' ', 1).toInt())
                                                : std::nullopt;
    view_->arrange({rank, operators_->isChecked(), runtimeCalls_->isChecked()});
    describePick();
}

void TimelinePage::goToNextMatch() {
    const auto& picked = view_->picked();
    std::vector<SearchScope> scopes;
    for (const PlacedRun& run : view_->runs()) {
        scopes.push_back({run.timeline->loaded()->path,
                          {},
                          run.matches,
                          picked ? picked->item.interval.start : run.toTime(view_->view().low) - 1});
    }
    for (const TimelineRow& row : view_->rows()) {
        if (row.kind == TimelineRow::Kind::Track) {
            scopes[row.run].tracks.push_back(row.track);
        }
    }
    if (scopes.empty()) {
        return;
    }
    const auto work = [this, scopes, first = picked ? picked->run : 0](Task& task) -> Background::Delivery {
        return [this, found = searchRuns(scopes, first, task)] {
            if (found) {
                view_->pick(found->run, found->item);
                view_->revealPick();
            } else {
                details_->setContent("No name on the tracks shown holds that text.");
            }
        };
    };
    finder_.start("Searching", work, view_->onProblem);
}

void TimelinePage::describePick() {
    const Prose prose(Prose::Medium::Window);
    const auto& picked = view_->picked();
    if (!picked) {
        details_->setContent(
            Prose::paragraph(categoryLegend(set()), 0, 11) +
            Prose::paragraph(
                prose.muted(
                    "Click for details. Drag or A and D to pan; Ctrl+wheel or W and S to zoom; F to fit; "
                    "Shift+drag to select a range."),
                4, 11));
        return;
    }
    const RunTimeline& timeline = *view_->runs()[picked->run].timeline;
    QString text = describeInterval(timeline, picked->item);
    if (const auto& launcher = picked->launcher) {
        const QString name = timeline.shortName(TrackKind::Operators, launcher->interval.name);
        const double lead = toSeconds(picked->item.interval.start - launcher->interval.start);
        text += "<br>Launched by " + prose.link("launcher", shortened(name, 80).toHtmlEscaped()) +
                ", which began " + qt(formatDuration(std::abs(lead))) + (lead < 0 ? " later " : " earlier ") +
                prose.muted(shortened(qt(timeline.name(launcher->interval.detail)), 80).toHtmlEscaped());
    } else if (timeline.tracks()[picked->item.track].kind == TrackKind::GpuStream) {
        text += "<br>" + prose.muted("Its launch is not in the recording.");
    }
    details_->setContent(text);
}

} // namespace stepscope::ui
