#pragma once

#include "core/analysis/code_times.h"
#include "core/analysis/finding.h"
#include "core/analysis/plan.h"
#include "core/analysis/speed/expected_speed.h"

namespace stepscope {

/// What a run's verdict opens with.
enum class Lead { Failure, Divergence, NoStepTimes, Unexplained, Finding, NoSingleCause, Healthy };

template <>
inline constexpr std::array<EnumName, 7> enumNames<Lead>{{
    {"failure", "The run failed"},
    {"divergence", "The loss is not finite"},
    {"no_step_times", "No step times"},
    {"unexplained", "Slower than any finding explains"},
    {"finding", "A finding"},
    {"no_single_cause", "No single cause"},
    {"healthy", "Nothing holds it back"},
}};

/// All that a front end shows of one run. The window, the JSON and the PDF read this and nothing else.
struct Analysis {
    Run run;
    Summary summary;
    SpeedJudgement expected;
    CodeTimes code;
    std::shared_ptr<const FittedModel> fitted = std::make_shared<FittedModel>();
    std::vector<Finding> findings; ///< In the order to show them.
    Plan plan;
    std::vector<Abstention> abstentions;
    Lead lead = Lead::NoStepTimes;
    std::string verdict; ///< A sentence or two that lead everything else.

    [[nodiscard]] Baseline baseline() const { return {run, summary, code, expected, *fitted}; }
};

Analysis analyse(Run run);

/// Above this share of the time, a GPU's dips do not matter.
inline constexpr double busyEnough = 0.85;

/// Null where the run has no such finding.
const Finding* findingWithId(const Analysis& analysis, std::string_view id);

/// "failed after 12 steps", to follow the run's name.
std::string describeFailure(const Analysis& analysis);

/// A sentence, if the loss stopped being finite and did not recover.
std::string describeDivergence(const Run& run);

std::string describeSawtooth(const Sawtooth& sawtooth);

/// "In base, steps wait for data.", from a sentence about that run.
std::string inRun(const Analysis& analysis, std::string sentence);

/// Joins those that are not empty.
std::string sentences(std::vector<std::string> parts);

} // namespace stepscope
