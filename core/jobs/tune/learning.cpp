#include "core/jobs/tune/learning.h"
#include "core/base/json_scanner.h"
#include "core/base/text.h"

#include <cmath>
#include <fmt/format.h>
#include <set>

namespace stepscope {
namespace {

constexpr std::array sketchNames{"gradient", "movement", "buffers"};
constexpr std::array sketchNouns{"first gradient", "weights' movement", "buffers' movement"};
/// Honest changes stay within twice what a perturbation by one rounding step does.
constexpr double toleranceFactor = 3;

std::vector<double> proofNumbers(const Run& run, std::string_view name) {
    std::vector<double> numbers;
    const std::string text = run.factText({FactKey::Proof, name});
    for (const std::string_view word : text.empty() ? std::vector<std::string_view>() : splitAt(text, ' ')) {
        numbers.push_back(parseNumber(word).value_or(NAN));
    }
    return numbers;
}

/// Both relative to the baseline's norm, and infinite where either run lacks finite values.
struct Deviation {
    double distance = 0;
    double norm = 0; ///< Chance turns a vector far more than it stretches it, so a wrong scale shows here.
};

using Deviations = std::array<Deviation, sketchNames.size()>;

Deviations deviationsOf(const Run& baseline, const Run* other) {
    Deviations all;
    for (std::size_t index = 0; index < all.size(); ++index) {
        const std::vector<double> first = proofNumbers(baseline, sketchNames.at(index));
        const std::vector<double> own =
            other != nullptr ? proofNumbers(*other, sketchNames.at(index)) : std::vector<double>();
        if (first.empty() || first.size() != own.size()) {
            all.at(index) = {HUGE_VAL, HUGE_VAL};
            continue;
        }
        double squares = 0;
        for (std::size_t bucket = 1; bucket < first.size(); ++bucket) {
            squares += std::pow(own[bucket] - first[bucket], 2);
        }
        const auto relative = [&](double difference) {
            return std::isnan(difference) ? HUGE_VAL : (difference > 0 ? difference / first[0] : 0);
        };
        all.at(index) = {relative(std::sqrt(squares)), relative(std::abs(own[0] - first[0]))};
    }
    return all;
}

/// What goes beyond the yardstick, in words. Empty where nothing does.
std::string excessOver(const Deviations& own, const Deviations& yardstick, double leastDistance,
                       double leastNorm) {
    for (std::size_t index = 0; index < own.size(); ++index) {
        const double distance = std::max(toleranceFactor * yardstick.at(index).distance, leastDistance);
        const double norm = std::max(toleranceFactor * yardstick.at(index).norm, leastNorm);
        if (own.at(index).distance > distance) {
            return fmt::format("The {} differs by {:.2g}, where {:.2g} is allowed.", sketchNouns.at(index),
                               own.at(index).distance, distance);
        }
        if (own.at(index).norm > norm) {
            return fmt::format("The size of the {} differs by {:.2g}, where {:.2g} is allowed.",
                               sketchNouns.at(index), own.at(index).norm, norm);
        }
    }
    return "";
}

bool agreeIn(std::string_view name, const Run& one, const Run& other) {
    return proofNumbers(one, name) == proofNumbers(other, name);
}

bool drawAlike(const Run& one, const Run& other) {
    return agreeIn("samples", one, other) && agreeIn("random_states", one, other);
}

bool reachesSamples(const std::string& change) {
    return containsAny(change, {"workers=", "prefetch_factor=", "batch_size=", "grad_accum="});
}

/// A fault that other random draws cannot excuse. Empty without one.
std::string faultInDraws(const Run& baseline, const Run& trial) {
    const std::vector<double> before = proofNumbers(baseline, "samples");
    const std::vector<double> after = proofNumbers(trial, "samples");
    const std::set<double> distinctBefore(before.begin(), before.end());
    const std::set<double> distinctAfter(after.begin(), after.end());
    if (baseline.factOn({FactKey::Proof, "draws"}) != trial.factOn({FactKey::Proof, "draws"})) {
        return "Only one of the two draws random numbers in its forward pass, as dropout does.";
    }
    if (10 * distinctAfter.size() < 9 * distinctBefore.size()) {
        return fmt::format("Its first steps hold {} different samples, against {}.", distinctAfter.size(),
                           distinctBefore.size());
    }
    const bool areNew =
        std::ranges::none_of(after, [&](double sample) { return distinctBefore.contains(sample); });
    return trial.factOn({FactKey::Proof, "streams"}) && !baseline.factOn({FactKey::Proof, "streams"}) &&
                   areNew
               ? "Several workers read one stream, and nothing shows that they share it out."
               : "";
}

/// Whether a fault of a tenth would drown in the baseline's own scatter, or its values do not follow its
/// weights.
bool isBlind(const Run& baseline, const Deviations& rounded) {
    constexpr double maxScatter = 0.3;
    const std::vector<double> movement = proofNumbers(baseline, "movement");
    return movement.empty() || !(movement.front() > 0) || rounded[0].distance == 0 ||
           rounded[0].distance > maxScatter || rounded[1].distance > maxScatter;
}

LearningVerdict judgeOtherDraws(const Run& baseline, const Run& trial, const Run* reseeded) {
    if (reseeded == nullptr) {
        return {Learning::Draws, false, "Its samples or random numbers differ from the baseline's."};
    }
    // One other seed is a rough measure of the spread, so sizes get room beside it.
    Deviations own = deviationsOf(baseline, &trial);
    own[0] = {};
    const std::string excess = excessOver(own, deviationsOf(baseline, reseeded), std::sqrt(2.0), 0.05);
    return {excess.empty() ? Learning::Draws : Learning::Differs, true,
            excess.empty() ? "It differs from the baseline no more than another seed does." : excess};
}

} // namespace

LearningVerdict judgeLearning(const Run& baseline, const Run& trial, const std::vector<std::string>& changes,
                              const std::function<const Run*(Yardstick)>& yardstick) {
    constexpr double sketchRounding = 1e-10;
    const Learning expected = expectedLearning(changes);
    // Kept workers draw differently only from the second epoch on, which a short trial may not reach.
    const Learning least = expected == Learning::Draws ? expected : Learning::Identical;
    LearningVerdict unproven{
        expected, false,
        "The baseline's own learning does not repeat from run to run, so no fault could show."};
    // Where the baseline's values cannot be trusted, other samples are not laid on a change that cannot cause
    // them.
    if (!agreeIn("samples", baseline, trial) && agreeIn("random_states", baseline, trial) &&
        std::ranges::none_of(changes, reachesSamples) &&
        isBlind(baseline, deviationsOf(baseline, yardstick(Yardstick::Rounded)))) {
        return unproven;
    }
    if (const std::string fault = faultInDraws(baseline, trial); !fault.empty()) {
        return {Learning::Differs, true, fault};
    }
    const Deviations own = deviationsOf(baseline, &trial);
    const bool moves =
        !proofNumbers(baseline, "movement").empty() && proofNumbers(baseline, "movement").front() > 0;
    if (moves && drawAlike(baseline, trial) && excessOver(own, {}, sketchRounding, sketchRounding).empty()) {
        return {least, true, "Its samples, random numbers, first gradient and weights equal the baseline's."};
    }

    const Run* rounded = yardstick(Yardstick::Rounded);
    const bool repeatsDraws = rounded != nullptr && drawAlike(baseline, *rounded);
    if (repeatsDraws && !drawAlike(baseline, trial)) {
        return judgeOtherDraws(baseline, trial, yardstick(Yardstick::Reseeded));
    }
    const Deviations ofRounding = deviationsOf(baseline, rounded);
    if (!repeatsDraws || isBlind(baseline, ofRounding)) {
        return unproven;
    }
    std::string excess = excessOver(own, ofRounding, 1e-4, 1e-3);
    if (excess.empty()) {
        return {std::max(least, Learning::Rounding), true,
                "It differs from the baseline no more than rounding the weights does."};
    }
    const Run* lower =
        std::ranges::any_of(changes,
                            [](const std::string& change) { return change.starts_with("precision="); })
            ? yardstick(Yardstick::LowerPrecision)
            : nullptr;
    excess = lower != nullptr ? excessOver(own, deviationsOf(baseline, lower), 1e-2, 2e-2) : excess;
    return excess.empty() ? LearningVerdict{std::max(least, Learning::Precision), true,
                                            "It differs from the baseline no more than rounding the weights "
                                            "to 16 bits does."}
                          : LearningVerdict{Learning::Differs, true, excess};
}

} // namespace stepscope
