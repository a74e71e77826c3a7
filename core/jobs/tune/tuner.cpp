#include "core/jobs/tune/tuner.h"
#include "core/analysis/comparison.h"
#include "core/base/statistics.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/jobs/trial.h"
#include "core/jobs/tune/candidates.h"
#include "core/jobs/tune/trial_runner.h"
#include "core/library/open_run.h"
#include "core/run/steps.h"
#include "core/store/run_file.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

using ChangeTexts = std::vector<std::string>;

/// Less is within what one machine's runs drift by.
constexpr double minGain = 1.03;
constexpr double clearGain = 1.1;
constexpr int minPairs = 2;
constexpr int maxPairs = 5;

bool changesResults(const Candidate& candidate) {
    return expectedLearning(candidate.changes) > Learning::Rounding;
}

bool isClearInOneRun(const TriedChanges& tried) {
    return tried.interval && tried.interval->low > minGain;
}

bool setSameKey(const std::string& one, const std::string& other) {
    return other.starts_with(one.substr(0, one.find('=') + 1));
}

/// A later value of a key replaces the earlier one.
ChangeTexts changesOf(const std::vector<Candidate>& candidates) {
    ChangeTexts all;
    for (const Candidate& candidate : candidates) {
        for (const std::string& change : candidate.changes) {
            std::erase_if(all, [&](const std::string& other) { return setSameKey(change, other); });
            all.push_back(change);
        }
    }
    return all;
}

class Search {
public:
    Search(const TuneRequest& request, const LineListener& report)
        : request_(request), report_(report),
          runner_(request.script, request.budgetSeconds, request.mayBeUncontained) {}

    TuneResult run(const Library& library) {
        try {
            recordBaseline();
            tryCandidates();
            confirmWinners();
        } catch (const TuningOver& over) {
            result_.isCancelled = over.isCancelled;
        }
        if (baseline_ != nullptr) {
            finish(library);
        }
        result_.runs = runner_.count();
        return std::move(result_);
    }

private:
    void recordBaseline() {
        report_("Recording the baseline.");
        const TrialRun& first = runner_.run({}, {.capturesKernels = true});
        result_.containment = first.analysis.run.factText(FactKey::Containment);
        if (result_.containment == "refused") {
            throw CannotContain(
                "This system allows neither an overlay in a user namespace nor Landlock, so trials "
                "would write to your files as the script does.");
        }
        if (!first.stepsPerSecond) {
            throw Error("The unchanged script cannot be tuned. " + first.problem +
                        (result_.containment == "landlock"
                             ? " This system allows no overlay, so its writes were denied."
                             : ""));
        }
        baseline_ = &first;
        baselineRates_ = {*first.stepsPerSecond};
        report_("Baseline: " + formatDuration(1 / baselineRates_.front()) + " a step.");
        open_ = candidatesFor(first.analysis);
        std::erase_if(
            open_, [&](const Candidate& each) { return expectedLearning(each.changes) > request_.allowed; });
    }

    [[nodiscard]] std::optional<Prediction> predictionFor(const std::vector<Candidate>& candidates) const {
        std::vector<Edit> edits;
        std::ranges::transform(candidates, std::back_inserter(edits), &Candidate::edit);
        try {
            return predict(baseline_->analysis.baseline(), inTurn(edits));
        } catch (const Unpredictable&) {
            return std::nullopt;
        }
    }

    [[nodiscard]] std::vector<Candidate> winnersWith(const Candidate& candidate) const {
        std::vector<Candidate> all = winners_;
        all.push_back(candidate);
        return all;
    }

    /// The speed-up that the replay expects on top of the winners so far.
    [[nodiscard]] double promiseOf(const Candidate& candidate) const {
        const auto now = predictionFor(winners_);
        const auto then = predictionFor(winnersWith(candidate));
        return now && then && then->fits != false ? now->stepAtEqualWork() / then->stepAtEqualWork() : 0;
    }

    /// The most that it might be. A trial costs less than a gain that is missed.
    [[nodiscard]] double hopeOf(const Candidate& candidate) const {
        // Two values of one key can be closer than the replay can tell, so each is judged without the other.
        std::vector<Candidate> others = winners_;
        std::erase_if(others, [&](const Candidate& each) {
            return setSameKey(each.changes.front(), candidate.changes.front());
        });
        const auto now = predictionFor(others);
        const auto then = predictionFor(winnersWith(candidate));
        if (!now || !then || then->fits == false) {
            return 0;
        }
        const double likely = now->stepAtEqualWork() / then->stepAtEqualWork();
        const double atBest = now->range.low / now->work / std::max(then->range.low / then->work, 1e-9);
        // A change of results that wins only by chance would do harm.
        return changesResults(candidate) ? likely : std::max(likely, atBest);
    }

    [[nodiscard]] double reserve() const { return 2 * minPairs * runner_.secondsPerRun(); }

    /// Each on top of the winners so far, since one bottleneck hides the next.
    void tryCandidates() {
        while (true) {
            // A compile can take the rest of the budget, so it comes last.
            const auto next = std::ranges::max_element(open_, {}, [&](const Candidate& each) {
                const double promise = hopeOf(each) < minGain ? 0 : std::max(promiseOf(each), 1.01 * minGain);
                return each.changes.front() == "compiled=true" ? std::min(promise, minGain) : promise;
            });
            if (next == open_.end() || hopeOf(*next) < minGain) {
                open_.clear();
                return;
            }
            if (!result_.trials.empty() && runner_.secondsLeft() < reserve() + 2 * runner_.secondsPerRun()) {
                return;
            }
            tryCandidate(*next);
            open_.erase(next);
        }
    }

    void tryCandidate(const Candidate& candidate) {
        const std::vector<Candidate> set = winnersWith(candidate);
        report_(fmt::format("Trying {} ({:.0f} s left).", joined(changesOf(set), " "),
                            std::max(0.0, runner_.secondsLeft())));
        const TrialRun& run = runner_.run(changesOf(set), {.reserve = reserve()});
        if (run.stepsPerSecond) {
            yardstick(Yardstick::Rounded);
        }
        TriedChanges tried = judged(set, run);
        // One short run is noisy, so a gain that the replay is sure of only has to be not contradicted. A
        // compile must be worth its wait, and a change of results its risk.
        const bool isSure = candidate.isPredicted && promiseOf(candidate) > clearGain;
        const bool hasPrice = candidate.changes.front() == "compiled=true" || changesResults(candidate);
        const double needed = isSure ? (hasPrice ? minGain : 1) : (hasPrice ? clearGain : minGain);
        const double reference =
            winnerRun_ != nullptr ? winnerRun_->stepsPerSecond.value_or(0) : geometricMeanOf(baselineRates_);
        const double gain = run.stepsPerSecond.value_or(0) / reference;
        tried.isKept = isAllowed(tried, request_.allowed) && gain > needed;
        if (tried.isKept) {
            winners_ = set;
            gains_.push_back(gain);
            winnerRun_ = &run;
        }
        report_(tried.speedup && tried.verdict
                    ? fmt::format("  {}, {}: {}.", formatSpeedup(*tried.speedup),
                                  keyOf(tried.verdict->learning), tried.isKept ? "kept" : "not kept")
                    : "  " + tried.problem);
        result_.trials.push_back(std::move(tried));
    }

    static bool isAllowed(const TriedChanges& tried, Learning allowed) {
        return tried.verdict && tried.verdict->learning <= allowed;
    }

    /// These also time the baseline again, in turns with the trials.
    const Run* yardstick(Yardstick kind) {
        if (kind == Yardstick::Reseeded && request_.allowed < Learning::Draws) {
            return nullptr;
        }
        if (!yardsticks_.contains(kind)) {
            report_("  Running the baseline again, for its time and the proof's tolerance.");
            const TrialRun& run = runner_.run({}, {.yardstick = kind});
            yardsticks_[kind] = run.stepsPerSecond ? &run.analysis.run : nullptr;
            if (run.stepsPerSecond) {
                // The first run found the caches cold, and its kernel window cut its timed steps short.
                baselineRates_.resize(yardsticks_.size() > 1 ? baselineRates_.size() : 0);
                baselineRates_.push_back(*run.stepsPerSecond);
            }
        }
        return yardsticks_[kind];
    }

    TriedChanges judged(const std::vector<Candidate>& set, const TrialRun& run) {
        TriedChanges tried{.changes = changesOf(set), .problem = run.problem};
        if (const auto prediction = predictionFor(set)) {
            const double work = prediction->measured * prediction->work;
            tried.predicted =
                Range{work / prediction->range.high, work / std::max(prediction->range.low, 1e-9)};
        }
        if (!run.stepsPerSecond) {
            return tried;
        }
        tried.verdict = judgeLearning(baseline_->analysis.run, run.analysis.run, tried.changes,
                                      [this](Yardstick kind) { return yardstick(kind); });
        const double speedup = *run.stepsPerSecond / geometricMeanOf(baselineRates_);
        tried.speedup = speedup;
        if (const Comparison steps = compare(baseline_->analysis, run.analysis);
            steps.speedup && steps.speedupCi) {
            tried.interval = Range{speedup * steps.speedupCi->low / *steps.speedup,
                                   speedup * steps.speedupCi->high / *steps.speedup};
        }
        double compiling = 0;
        for (const Step& step : firstRankSteps(run.analysis.run)) {
            compiling += toSeconds(step.host[Phase::Compile]);
        }
        const double saving = 1 / (winnerRun_ != nullptr ? winnerRun_->stepsPerSecond.value_or(1)
                                                         : geometricMeanOf(baselineRates_)) -
                              1 / *run.stepsPerSecond;
        if (set.back().changes.front() == "compiled=true" && saving > 0) {
            tried.repaidAfter = std::ceil(compiling / saving);
        }
        return tried;
    }

    /// The run that made a change look best cannot also be its evidence.
    std::optional<TriedChanges> confirmed(const std::vector<Candidate>& set, Learning allowed) {
        const ChangeTexts changes = changesOf(set);
        std::vector<double> before;
        std::vector<double> after;
        std::optional<TriedChanges> tried;
        for (int pair = 0; pair < maxPairs; ++pair) {
            if (pair >= minPairs && runner_.secondsLeft() < 2 * runner_.secondsPerRun()) {
                break;
            }
            report_(fmt::format("Confirming {}, pair {}.", joined(changes, " "), pair + 1));
            for (const bool isChanged : {pair % 2 == 1, pair % 2 == 0}) {
                const TrialRun& run = runner_.run(isChanged ? changes : ChangeTexts(), {});
                if (!run.stepsPerSecond) {
                    return std::nullopt;
                }
                (isChanged ? after : before).push_back(*run.stepsPerSecond);
                tried = isChanged && !tried ? judged(set, run) : tried;
            }
            report_("  " + formatSpeedup(after.back() / before.back()) + ".");
            const auto interval = speedupBetweenRepeats(before, after);
            if (tried && !isAllowed(*tried, allowed)) {
                // The fresh run's verdict stands over the search's.
                std::ranges::replace(result_.trials, changes, *tried, &TriedChanges::changes);
                return std::nullopt;
            }
            if (!tried || (interval && geometricMeanOf(after) < minGain * geometricMeanOf(before))) {
                return std::nullopt;
            }
            if (interval && interval->low > 1) {
                tried->speedup = geometricMeanOf(after) / geometricMeanOf(before);
                tried->interval = interval;
                tried->isKept = tried->isConfirmed = true;
                baselineRates_ = before;
                return tried;
            }
        }
        result_.isTooNoisy = true;
        return std::nullopt;
    }

    void confirmWinners() {
        if (winners_.empty()) {
            return;
        }
        result_.best = confirmed(winners_, request_.allowed);
        isJudged_ = true;
        // A change that won by chance can spoil the set.
        if (!result_.best && winners_.size() > 1 && runner_.secondsLeft() > reserve()) {
            winners_ = {
                winners_[static_cast<std::size_t>(std::ranges::max_element(gains_) - gains_.begin())]};
            result_.best = confirmed(winners_, request_.allowed);
        }
        if (!result_.best) {
            return;
        }
        for (const TriedChanges& each : result_.trials) {
            result_.best->repaidAfter =
                each.isKept && each.repaidAfter ? each.repaidAfter : result_.best->repaidAfter;
        }
        std::vector<Candidate> exact = winners_;
        std::erase_if(exact, changesResults);
        if (isAllowed(*result_.best, Learning::Rounding)) {
            result_.bestExact = result_.best;
            isExactJudged_ = true;
        }
        report_("Recording the result's kernels.");
        const TrialRun& last = runner_.run(result_.best->changes, {.capturesKernels = true});
        winnerRun_ = last.stepsPerSecond ? &last : winnerRun_;
        if (!result_.bestExact && !exact.empty() && exact.size() < winners_.size()) {
            const std::vector<double> rates = baselineRates_;
            result_.bestExact = confirmed(exact, Learning::Rounding);
            baselineRates_ = rates;
            isExactJudged_ = true;
        }
    }

    void finish(const Library& library) {
        // Cut short, the search offers its last winner, if that one run was clear.
        for (const TriedChanges& each : isJudged_ ? std::span<TriedChanges>() : std::span(result_.trials)) {
            if (each.isKept) {
                result_.best = isClearInOneRun(each) ? std::optional(each) : std::nullopt;
            }
        }
        for (const TriedChanges& each : result_.trials) {
            if (result_.best && !isExactJudged_ && each.isKept && isAllowed(each, Learning::Rounding) &&
                isClearInOneRun(each)) {
                result_.bestExact = each;
            }
        }
        result_.isTooNoisy |= findingWithId(baseline_->analysis, "busy_machine") != nullptr;
        result_.baselineSeconds = 1 / geometricMeanOf(baselineRates_);
        for (const Candidate& candidate : open_) {
            if (hopeOf(candidate) >= minGain) {
                result_.untried.push_back(joined(candidate.changes, " "));
            }
        }
        const std::string before = library.unusedName(request_.name + "-before");
        const std::string number =
            before.substr(before.rfind("-before") + std::string_view("-before").size());
        const auto save = [&](const TrialRun& run, const std::string& suffix) {
            Capture capture = readCapture(run.file);
            std::erase_if(capture.run.facts,
                          [](const auto& fact) { return fact.first.starts_with("proof."); });
            result_.saved.push_back(
                saveRun(library, capture, library.unusedName(request_.name + suffix + number)));
        };
        save(*baseline_, "-before");
        if (result_.best && winnerRun_ != nullptr) {
            save(*winnerRun_, "-after");
            result_.linesToPaste = linesToPaste(result_.best->changes, baseline_->analysis.run);
        }
        const Analysis& left = (result_.best && winnerRun_ != nullptr ? winnerRun_ : baseline_)->analysis;
        if (!left.findings.empty() && left.findings.front().severity != Severity::Hint) {
            result_.leadingFinding = left.findings.front().summary;
        }
    }

    const TuneRequest& request_;
    const LineListener& report_;
    TrialRunner runner_;
    const TrialRun* baseline_ = nullptr;
    const TrialRun* winnerRun_ = nullptr;
    std::vector<double> baselineRates_;
    std::map<Yardstick, const Run*> yardsticks_;
    std::vector<Candidate> open_;
    std::vector<Candidate> winners_;
    std::vector<double> gains_; ///< Each winner's, over those before it.
    bool isJudged_ = false;
    bool isExactJudged_ = false;
    TuneResult result_;
};

} // namespace

TuneResult tune(const TuneRequest& request, const Library& library, const LineListener& report) {
    return Search(request, report).run(library);
}

} // namespace stepscope
