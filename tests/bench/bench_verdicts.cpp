// How often a comparison finds a real change, and how often it claims one that is not there. The noise is the
// step times of the saved runs in tests/causes/runs. Nothing here is timed, so every machine gives the same
// rows.
#include "core/analysis/comparison/speedup.h"
#include "core/base/statistics.h"
#include "core/base/student_t.h"
#include "core/base/units.h"
#include "core/library/import.h"
#include "core/run/steps.h"

#include <fmt/format.h>

#include <cstdlib>
#include <map>
#include <set>

namespace stepscope {
namespace {

using Times = std::vector<double>;
using Recordings = std::map<std::string, Times>;
using Method = Range (*)(const Times&, const Times&);

constexpr std::size_t windowSteps = 30;
constexpr double change = 1.3;

/// The scripts whose name has an odd CRC-32, with their repaired twins. The method was tuned on the others.
bool isHeldOut(const std::string& name) {
    static const std::set<std::string> scripts{"anomaly_detection", "batches_by_hand",    "busy_neighbours",
                                               "changing_shapes",   "collecting_garbage", "frequent_saves",
                                               "logging_weights",   "piling_hooks",       "slow_storage",
                                               "unread_flags",      "with_loop",          "with_trainer"};
    return scripts.contains(name.substr(0, name.find("-repaired")));
}

Recordings savedRuns(const std::filesystem::path& folder) {
    // Their steps really change as they go on, so two stretches of one are not alike.
    const std::set<std::string> drifting{"piling_hooks", "changing_shapes", "lengths_on_xla"};
    Recordings recordings;
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
        const std::string name = file.path().stem().string();
        if (!drifting.contains(name)) {
            const Run run = importPath(file.path()).run;
            for (const Step* step : headlineSteps(firstRankSteps(run))) {
                recordings[name].push_back(toSeconds(step->duration));
            }
        }
    }
    return recordings;
}

Range presentMethod(const Times& baseline, const Times& run) {
    return speedupInterval(estimateCost(baseline, Times(baseline.size(), 1)),
                           estimateCost(run, Times(run.size(), 1)));
}

/// The peer: Fieller's interval, with all scatter taken as one first-order autoregression.
Range autoregressiveMethod(const Times& baseline, const Times& run) {
    const auto doubtOf = [](Times times) {
        const auto count = static_cast<double>(times.size());
        const double mean = meanOf(times);
        std::ranges::transform(times, times.begin(), [mean](double time) { return time / mean - 1; });
        const double squares = std::inner_product(times.begin(), times.end(), times.begin(), 0.0);
        const double lagOne =
            std::inner_product(times.begin() + 1, times.end(), times.begin(), 0.0) / squares;
        const double correlation = std::clamp(
            lagOne + (1 + 3 * lagOne) / count + 0.9 * std::sqrt((1 - lagOne * lagOne) / count), 0.0, 0.999);
        const double freedom = std::clamp(count * (1 - correlation) / (1 + correlation), 1.5, count) - 1;
        return std::pair(squares / count / freedom + std::pow(0.007, 2) + std::pow(0.16 / count, 2),
                         std::max(freedom, 2.0));
    };
    const auto [above, freedomAbove] = doubtOf(baseline);
    const auto [below, freedomBelow] = doubtOf(run);
    const double ratio = meanOf(baseline) / meanOf(run);
    const double freedom =
        std::pow(above + below, 2) / (above * above / freedomAbove + below * below / freedomBelow);
    const double tSquared = std::pow(studentT975(std::max(freedom, 2.0)), 2);
    if (tSquared * std::max(above, below) > 0.8) {
        const double spread = std::exp(std::sqrt(tSquared * (above + below)));
        return {ratio / spread, ratio * spread};
    }
    const double half = std::sqrt(tSquared * (above + below - tSquared * above * below));
    return {ratio * (1 - half) / (1 - tSquared * below), ratio * (1 + half) / (1 - tSquared * below)};
}

Times scaledBy(Times times, double factor) {
    std::ranges::transform(times, times.begin(), [factor](double time) { return time * factor; });
    return times;
}

/// Twelve windows, as shares of the whole run's mean. A window that is most of its run strays less from that
/// mean than a fresh run would, so its level is moved away by the finite-population factor.
std::vector<Times> windowsOf(const Times& times) {
    constexpr std::size_t count = 12;
    std::vector<Times> windows;
    if (times.size() < windowSteps + 6) {
        return windows;
    }
    const double stretch =
        1 / std::sqrt(1 - static_cast<double>(windowSteps) / static_cast<double>(times.size()));
    for (std::size_t index = 0; index < count; ++index) {
        const auto part =
            std::span(times).subspan(index * (times.size() - windowSteps) / (count - 1), windowSteps);
        const Times window(part.begin(), part.end());
        windows.push_back(
            scaledBy(window, std::pow(medianOf(window) / medianOf(times), stretch - 1) / meanOf(times)));
    }
    return windows;
}

using Pairs = std::vector<std::pair<Times, Times>>;

/// Every window against every window of the other runs.
Pairs windowPairs(const Recordings& recordings, double factor) {
    Pairs pairs;
    for (const auto& [name, times] : recordings) {
        for (const auto& [otherName, otherTimes] : recordings) {
            const std::vector<Times> others =
                name != otherName ? windowsOf(otherTimes) : std::vector<Times>();
            for (const Times& window : windowsOf(times)) {
                for (const Times& other : others) {
                    pairs.emplace_back(window, scaledBy(other, factor));
                }
            }
        }
    }
    return pairs;
}

Pairs halvesOf(const Recordings& recordings) {
    Pairs pairs;
    for (const auto& [name, times] : recordings) {
        const std::ptrdiff_t half = std::ssize(times) / 2;
        pairs.emplace_back(Times(times.begin(), times.begin() + half),
                           Times(times.end() - half, times.end()));
    }
    return pairs;
}

/// These scripts run the same loop, and were recorded one after another on a shared host.
Pairs repeatsIn(const Recordings& recordings) {
    Pairs pairs;
    for (const auto& names :
         {std::array{"healthy", "anomaly_detection-repaired", "collecting_garbage-repaired"},
          std::array{"asking_for_cpu", "asking_for_gpu", "asking_for_fp16"}}) {
        for (std::size_t index = 0; index < names.size(); ++index) {
            pairs.emplace_back(recordings.at(names.at(index)),
                               recordings.at(names.at((index + 1) % names.size())));
        }
    }
    return pairs;
}

enum class Truth { Slower, Same };

/// Returns whether the target is met.
bool printRow(const std::string& work, const Pairs& pairs, Truth truth, bool hasTarget = true) {
    const auto shareOf = [&](Method method) {
        const auto claims = std::ranges::count_if(pairs, [&](const auto& pair) {
            const Range interval = method(pair.first, pair.second);
            return interval.high < 1 || (truth == Truth::Same && interval.low > 1);
        });
        return static_cast<double>(claims) / static_cast<double>(pairs.size());
    };
    const double share = shareOf(presentMethod);
    const bool met = truth == Truth::Slower ? share >= 0.9 : share < 0.05;
    const char* target = truth == Truth::Slower ? "at least 90%" : "under 5%";
    fmt::print(R"({{"work": "{}", "stepscope": "{} of {}", "peer": "{} with one autoregression", )"
               R"("target": "{}", "met": {}}})"
               "\n",
               work, formatPercent(share), formatCount(std::ssize(pairs), "pair"),
               formatPercent(shareOf(autoregressiveMethod)), hasTarget ? target : "",
               hasTarget ? fmt::to_string(met) : "null");
    return met || !hasTarget;
}

bool measure(const Recordings& all) {
    bool met = true;
    for (const bool heldOut : {false, true}) {
        Recordings half = all;
        std::erase_if(half, [&](const auto& entry) { return isHeldOut(entry.first) != heldOut; });
        const std::string noise = heldOut ? ", held-out noise" : ", fitted noise";
        met = printRow("A 1.3x change in 30 steps is found" + noise, windowPairs(half, change),
                       Truth::Slower) &&
              met;
        met = printRow("False verdicts in 30 steps" + noise, windowPairs(half, 1), Truth::Same) && met;
        printRow("Verdicts between the halves of one run" + noise, halvesOf(half), Truth::Same, false);
    }
    printRow("Verdicts between separate recordings of one loop", repeatsIn(all), Truth::Same, false);
    return met;
}

} // namespace
} // namespace stepscope

int main() {
    const char* source = std::getenv("STEPSCOPE_SOURCE_DIR"); // NOLINT(concurrency-mt-unsafe)
    const std::filesystem::path root = source != nullptr ? source : ".";
    return stepscope::measure(stepscope::savedRuns(root / "tests/causes/runs")) ? 0 : 1;
}
