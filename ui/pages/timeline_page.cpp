#include "ui/pages/timeline_page.h"

#include "core/base/units.h"
#include "ui/charts/timeline_text.h"
#include "ui/models/prose.h"

#include <QSplitter>

namespace stepscope::ui {
namespace {

enum RowChoice { AllTracks, GpusOnly };

} // namespace

TimelinePage::TimelinePage(Workspace& workspace)
    : RunPage(workspace),
      search_(makeField("Search names", "Search names; Enter finds the next", [this] { arrange(); })),
      rows_(makeChoice("Rows shown", {"Host and GPU", "One row a GPU"},
                       [this] {
                           rowsChosen_ = true;
                           arrange();
                       })),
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
            PlacedRun& run = view_->runs()[picked->run];
            run.openRanks.insert(run.timeline->tracks()[picked->launcher->track].rank);
            view_->pick(picked->run, *picked->launcher);
            view_->revealPick();
        }
    });
    view_->onPick = [this] { describePick(); };
    view_->onSelect = [&workspace](const std::vector<Span>& spans) { workspace.select(spans); };
    view_->onProblem = [&workspace](const QString& message) { emit workspace.problem(message); };

    view_->onMark = [this] {
        const auto& mark = view_->marked();
        showRanges(mark ? std::optional(std::pair(mark->run, mark->rank)) : std::nullopt);
    };
    rangePane_->onClose = [this, &workspace] { view_->marked() ? view_->mark({}) : workspace.select({}); };
    rangePane_->onProblem = view_->onProblem;
    rangePane_->onKernel = [this](const RankRange& range, const std::string& kernel) {
        goToKernel(range.run, range.rank, kernel, range.span.start);
    };
    connect(&workspace, &Workspace::timelineRequested, this, &TimelinePage::request);

    QBoxLayout* tools = rowOf({search_, rows_, rank_, operators_, runtimeCalls_, alignment_,
                               makeButton("Captured steps", [this] { view_->resetView(); }),
                               makeButton("Whole run", [this] { view_->showWholeRun(); })});
    auto* panes = new QSplitter(Qt::Vertical);
    panes->setChildrenCollapsible(false);
    panes->setHandleWidth(1);
    panes->addWidget(view_);
    panes->addWidget(rangePane_);
    panes->setStretchFactor(0, 1);
    panes->setSizes({400, 150});
    view_->setMinimumHeight(120);
    QFrame* footer = makeFrame(columnOf({details_, Stretch{}}), "", {12, 6, 12, 0});
    footer->setFixedHeight(72);
    QBoxLayout* column = columnOf({makeFrame(tools, "", {12, 8, 12, 8}), panes, footer}, 0);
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
        requested_.reset();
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
    const bool sameSelections =
        std::ranges::equal(placed, runs.runs, {}, &PlacedRun::selection, &ShownRun::selection);
    if (!sameRuns) {
        placed.assign(timelines.size(), {});
    }
    for (std::size_t index = 0; index < timelines.size(); ++index) {
        placed[index].timeline = timelines[index];
        placed[index].label = qt(runs.runs[index].label);
        placed[index].colour = runs.runs[index].colour;
        placed[index].selection = runs.runs[index].selection;
    }
    offerChoices(!sameRuns);
    // The rows point into the runs, so they are laid out before anything reads them.
    layOutRows();
    if (!sameData) {
        finder_.stop();
        view_->clearPick();
    }
    if (!sameRuns || !sameSelections) {
        view_->mark({});
    }
    showRanges(sameSelections ? std::nullopt : view_->takePressedRank());
    describePick();
    if (!sameWindows) {
        view_->resetView();
    }
    goToRequestedPlace();
}

void TimelinePage::offerChoices(bool newRuns) {
    std::set<int> ranks;
    std::size_t mostGpus = 0;
    for (const PlacedRun& run : view_->runs()) {
        std::ranges::copy(run.timeline->ranks(), std::inserter(ranks, ranks.end()));
        mostGpus = std::max(mostGpus, run.timeline->run().gpuActivity.size());
    }
    QStringList choices{"All ranks"};
    for (const int rank : ranks) {
        choices << QString("Rank %1").arg(rank);
    }
    setChoices(rank_, choices);
    rank_->setVisible(ranks.size() > 1);
    alignment_->setVisible(view_->runs().size() > 1);
    rows_->setVisible(mostGpus > 0);
    if (mostGpus == 0 || (newRuns && !rowsChosen_)) {
        const QSignalBlocker quiet(rows_);
        rows_->setCurrentIndex(mostGpus > 2 ? GpusOnly : AllTracks);
    }
}

void TimelinePage::layOutRows() {
    const QString sought = search_->text().trimmed();
    const bool isWhole = !wholeName_.empty() && search_->text() == qt(wholeName_);
    for (PlacedRun& run : view_->runs()) {
        run.origin = run.timeline->origin(view_->runs().size() > 1 ? alignment_->value() : 0);
        if (isWhole) {
            run.matches = run.timeline->namesEqualTo(wholeName_);
        } else {
            run.matches = sought.isEmpty() ? std::vector<bool>() : run.timeline->namesWith(sought);
        }
    }
    const auto rank = rank_->currentIndex() > 0 ? std::optional(rank_->currentText().section(' ', 1).toInt())
                                                : std::nullopt;
    view_->arrange(
        {rank, operators_->isChecked(), runtimeCalls_->isChecked(), rows_->currentIndex() == GpusOnly});
}

void TimelinePage::arrange() {
    layOutRows();
    describePick();
}

void TimelinePage::showRanges(std::optional<std::pair<std::size_t, int>> first) {
    const std::vector<PlacedRun>& runs = view_->runs();
    const auto& mark = view_->marked();
    std::vector<RankRange> ranges;
    for (std::size_t index = 0; index < runs.size(); ++index) {
        const PlacedRun& run = runs[index];
        const std::optional<Span> span =
            mark ? (mark->run == index ? std::optional(mark->span) : std::nullopt) : run.selection;
        const std::vector<int> ranks = span ? run.timeline->ranks() : std::vector<int>();
        for (const int rank : ranks) {
            QStringList words{runs.size() > 1 && !mark ? shortened(run.label, 20) : "",
                              ranks.size() > 1 ? QString("Rank %1").arg(rank) : ""};
            words.removeAll("");
            ranges.push_back({run.timeline->loaded(), index, rank, span.value_or(Span()), words.join(", ")});
        }
    }
    rangePane_->setRanges(std::move(ranges), first);
}

void TimelinePage::request(const TimelinePlace& place) {
    const std::vector<ShownRun>& runs = workspace().runs().runs;
    if (place.run >= runs.size()) {
        return;
    }
    // The ticks may change before the timeline has loaded, so the run is remembered by its file.
    requested_ = {runs[place.run].loaded->path, place};
    catchUp();
    if (!loader_.busy()) {
        goToRequestedPlace();
    }
}

void TimelinePage::goToRequestedPlace() {
    const auto requested = std::exchange(requested_, std::nullopt);
    if (!requested) {
        return;
    }
    const auto& [path, place] = *requested;
    const auto run = std::ranges::find(
        view_->runs(), path, [](const PlacedRun& placed) { return placed.timeline->loaded()->path; });
    if (run == view_->runs().end()) {
        return;
    }
    const auto index = static_cast<std::size_t>(run - view_->runs().begin());
    finder_.stop();
    view_->clearPick();
    view_->setFocus();
    if (!place.kernel.empty() || rank_->currentText() != QString("Rank %1").arg(place.rank)) {
        rank_->setCurrentIndex(0);
    }
    if (!place.kernel.empty()) {
        view_->mark({});
        goToKernel(index, std::nullopt, place.kernel, run->selection ? run->selection->start : run->origin);
    } else if (place.span.length() > 0) {
        search_->clear();
        view_->mark(TimelineMark{index, place.rank, place.span});
        view_->revealMark();
    }
}

void TimelinePage::goToKernel(std::size_t run, std::optional<int> rank, const std::string& name, Nanos from) {
    PlacedRun& placed = view_->runs().at(run);
    const std::vector<Kernel>& kernels = placed.timeline->run().kernels;
    if (const auto kernel = std::ranges::find(kernels, name, &Kernel::name);
        kernel == kernels.end() || kernel->isOperator) {
        operators_->setChecked(true);
        const std::vector<int> ranks = placed.timeline->ranks();
        placed.openRanks.insert(rank.value_or(ranks.empty() ? 0 : ranks.front()));
    }
    if (rank && rank_->currentText() != QString("Rank %1").arg(*rank)) {
        rank_->setCurrentIndex(0);
    }
    wholeName_ = name;
    search_->setText(qt(name));
    search_->setCursorPosition(0);
    arrange();
    std::vector<SearchScope> scopes = searchScopes(*view_, from);
    for (std::size_t index = 0; index < scopes.size(); ++index) {
        std::erase_if(scopes[index].tracks, [&](std::size_t track) {
            return index != run || (rank && placed.timeline->tracks()[track].rank != *rank);
        });
    }
    scopes[run].mayReachIn = true;
    search(std::move(scopes), run);
}

void TimelinePage::goToNextMatch() {
    const auto& picked = view_->picked();
    if (!view_->runs().empty()) {
        search(searchScopes(*view_, picked ? picked->item.interval.start
                                           : view_->runs().front().toTime(view_->view().low) - 1),
               picked ? picked->run : 0);
    }
}

void TimelinePage::search(std::vector<SearchScope> scopes, std::size_t first) {
    const auto work = [this, scopes = std::move(scopes), first](Task& task) -> Background::Delivery {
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
            timelineLegend(view_->runs(), view_->rows()) +
            Prose::paragraph(
                prose.muted("Click a kernel, a dip or a step. Drag or A and D to pan; Ctrl+wheel or W and S "
                            "to zoom; F to fit; Shift+drag to select a range."),
                2, 11));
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
