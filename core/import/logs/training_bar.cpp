#include "core/import/logs/training_bar.h"

#include "core/base/files.h"
#include "core/base/json_scanner.h"
#include "core/base/text.h"
#include "core/base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace stepscope::logs {
namespace {

/// Those that took longest. Series are compared in pairs, and listed.
constexpr std::size_t maxSeries = 20;

/// A loop that goes faster than this is not training.
constexpr double minStepSeconds = 1e-4;

/// The weights of the kinds of evidence, which add up.
enum Weight { ByHeading = 1, ByLabel = 2, ByLoss = 4, ByTrainerRecords = 8, ByTrainerSummary = 16 };

double lengthOf(const BarPass& pass) {
    return pass.total > 0 ? pass.total : pass.last.done;
}

double paceOf(const BarSeries& series) {
    return series.seconds / series.steps;
}

void addPass(BarSeries& series, const BarPass& pass) {
    series.passes.push_back(&pass);
    series.steps += pass.steps();
    series.seconds += pass.seconds();
}

/// One label can serve several loops, which then differ in length. Epochs differ a little too.
void addSeriesOfLabel(std::vector<const BarPass*> passes, std::vector<BarSeries>& all) {
    const BarPass* latest = passes.back();
    const bool mayBeCut = latest->total == 0 && passes.size() > 1;
    passes.resize(passes.size() - (mayBeCut ? 1 : 0));
    std::ranges::stable_sort(passes, {}, [](const BarPass* pass) { return lengthOf(*pass); });
    const auto from = std::ssize(all);
    for (const BarPass* pass : passes) {
        if (std::ssize(all) == from ||
            lengthOf(*pass) > 1.03 * lengthOf(*all[all.size() - 1].passes.front())) {
            all.emplace_back();
        }
        addPass(all.back(), *pass);
    }
    if (mayBeCut) {
        const auto mismatch = [&](const BarSeries& series) {
            const double share = lengthOf(*latest) / lengthOf(series.lastPass());
            const double paces = std::abs(std::log(latest->seconds() / latest->steps() / paceOf(series)));
            return share > 1.03 ? 1 : (share > 0.97 ? 0 : paces);
        };
        const auto home = std::ranges::min_element(all.begin() + from, all.end(), {}, mismatch);
        addPass(mismatch(*home) < 0.3 ? *home : all.emplace_back(), *latest);
    }
}

int evidenceOf(const BarSeries& series, const std::set<const BarPass*>& confirmed) {
    const auto most = [&](const auto& holds) {
        return 2 * std::ranges::count_if(series.passes, holds) >= std::ssize(series.passes);
    };
    if (std::ranges::any_of(series.passes, [&](const BarPass* pass) { return confirmed.contains(pass); })) {
        return ByTrainerSummary;
    }
    const Wording& wording = series.wording;
    const bool loss = wording.loss || most([](const BarPass* pass) { return pass->showsTraining; });
    const bool labelled = wording.training || wording.epoch || wording.step;
    if (wording.otherWork() || paceOf(series) < minStepSeconds ||
        (countsData(series.lastPass().unit) && !loss && !wording.training)) {
        return -1;
    }
    const bool announced = most([](const BarPass* pass) {
        return (pass->heading.training || pass->heading.epoch) && !pass->heading.otherWork();
    });
    if (!labelled && most([](const BarPass* pass) { return pass->heading.evaluation; })) {
        return -1;
    }
    // Buffered output lands beside whichever bar is running, so only a long one is Trainer's own.
    const bool recorded = series.seconds >= 1 && most([](const BarPass* pass) { return pass->byTrainer; });
    return (recorded ? ByTrainerRecords : 0) + (loss ? ByLoss : 0) + (wording.training ? ByLoss : 0) +
           (labelled ? ByLabel : 0) + (announced ? ByHeading : 0);
}

std::size_t firstLineOf(const BarSeries& series) {
    return series.passes.front()->firstLine;
}

/// A loop over epochs, seeds or folds hands its evidence to the loop inside.
void markEnclosing(BarSeries& outer, std::vector<BarSeries>& all) {
    if (outer.wording.step || outer.lastPass().unit.starts_with("step") ||
        std::ranges::any_of(outer.passes, &BarPass::byTrainer) || outer.evidence >= ByTrainerSummary) {
        return;
    }
    for (BarSeries& inner : all) {
        const bool inside = &inner != &outer && inner.evidence >= 0 && inner.steps > outer.steps &&
                            static_cast<double>(inner.passes.size()) >= outer.steps &&
                            firstLineOf(inner) < outer.lastPass().last.line &&
                            inner.lastPass().firstLine + 2 >= firstLineOf(outer) &&
                            inner.seconds >= 0.3 * outer.seconds;
        if (inside) {
            outer.encloses = true;
            inner.evidence = std::max(inner.evidence, outer.evidence);
        }
    }
}

bool isCandidate(const BarSeries& series) {
    return series.evidence >= 0 && !series.encloses;
}

/// With equal evidence, only the shape of a training script decides, and only where it is plain.
bool outranks(const BarSeries& one, const BarSeries& other) {
    if (one.evidence != other.evidence) {
        return one.evidence > other.evidence;
    }
    const BarPass& ending = other.lastPass();
    if (!ending.finished() && ending.firstLine > one.lastPass().last.line && one.passes.size() == 1 &&
        one.lastPass().finished()) {
        return false; // It may be training that had just begun.
    }
    const bool startsFirst = firstLineOf(one) < firstLineOf(other);
    const bool spansOther = startsFirst && std::ranges::any_of(one.passes, [&](const BarPass* pass) {
                                return pass->firstLine < firstLineOf(other) &&
                                       (pass->last.line > firstLineOf(other) || !pass->finished());
                            });
    const bool takesTurns = startsFirst && one.passes.size() > 1 && one.seconds > other.seconds;
    const bool followsPreparation = one.passes.size() > 1 && other.passes.size() == 1 &&
                                    ending.last.line < firstLineOf(one) && one.evidence == 0;
    return one.seconds > 10 * other.seconds || (spansOther && one.seconds > other.seconds) || takesTurns ||
           followsPreparation;
}

std::string describe(const std::vector<BarSeries>& all, const BarSeries& series) {
    return fmt::format("--bar {} for {}: {} at {} s/it", &series - all.data() + 1, series.name(),
                       formatCount(std::llround(series.steps), "step"), formatNumber(paceOf(series)));
}

} // namespace

std::string BarSeries::name() const {
    const BarPass& pass = lastPass();
    return (pass.label.empty() ? "the unlabelled bar" : "the bar " + inQuotes(pass.label)) +
           (pass.total > 0 ? " that counts to " + formatCount(std::llround(pass.total)) : " without a total");
}

std::vector<BarSeries> seriesOf(const std::vector<BarPass>& passes,
                                const std::set<const BarPass*>& confirmed) {
    std::map<std::string_view, std::vector<const BarPass*>> byLabel;
    for (const BarPass& pass : passes) {
        if (pass.advances > 0 && pass.steps() >= 1 && pass.seconds() > 0) {
            byLabel[pass.pattern].push_back(&pass);
        }
    }
    std::vector<BarSeries> all;
    for (auto& [pattern, labelled] : byLabel) {
        addSeriesOfLabel(std::move(labelled), all);
    }
    for (BarSeries& series : all) {
        std::ranges::sort(series.passes);
        series.wording = wordingOf(series.lastPass().label);
        series.evidence = evidenceOf(series, confirmed);
    }
    std::ranges::stable_sort(all, std::greater<>(), [](const BarSeries& series) {
        return std::pair(series.evidence >= 0, series.seconds);
    });
    all.resize(std::min(all.size(), maxSeries));
    std::ranges::sort(all, {}, [](const BarSeries& series) { return series.passes.front(); });
    for (BarSeries& series : all) {
        markEnclosing(series, all);
    }
    return all;
}

const BarSeries& trainingBar(const std::vector<BarSeries>& series, std::string_view wanted,
                             const std::filesystem::path& log) {
    const auto isChosen = [&](const BarSeries& one) {
        if (const auto number = parseInteger(wanted)) {
            return *number == &one - series.data() + 1;
        }
        if (!wanted.empty()) {
            return contains(lowercase(one.lastPass().label), lowercase(wanted));
        }
        return isCandidate(one) && std::ranges::all_of(series, [&](const BarSeries& other) {
                   return &other == &one || !isCandidate(other) || outranks(one, other);
               });
    };
    const auto matches = std::ranges::count_if(series, isChosen);
    if (matches == 1) {
        return *std::ranges::find_if(series, isChosen);
    }
    std::string message = std::ranges::any_of(series, isCandidate)
                              ? "has several progress bars that could be the training loop"
                              : "has progress bars, but none that looks like training";
    if (!wanted.empty()) {
        message = fmt::format("has {} that --bar {} names", matches == 0 ? "no bar" : "several bars", wanted);
    }
    message += ". Choose one for stepscope import, show or compare:";
    for (const bool likely : {true, false}) {
        for (const BarSeries& one : series) {
            if (isCandidate(one) == likely) {
                message += "\n  " + describe(series, one) + (likely ? "" : " (unlikely)");
            }
        }
    }
    failOn(log, message);
}

std::string otherCandidates(const std::vector<BarSeries>& series, const BarSeries& chosen) {
    std::vector<std::string> others;
    for (const BarSeries& one : series) {
        if (&one != &chosen && isCandidate(one) && one.seconds > 0.02 * chosen.seconds && others.size() < 3) {
            others.push_back(describe(series, one));
        }
    }
    return joined(others, "; ");
}

} // namespace stepscope::logs
