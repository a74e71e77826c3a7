#include "app/cli/spec_options.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/jobs/estimate.h"
#include "core/report/json.h"
#include "core/report/plain_text.h"
#include "core/report/text_layout.h"

#include <fmt/format.h>
#include <memory>
#include <set>

namespace stepscope::cli {
namespace {

struct EstimateOptions {
    SpecOptions spec;
    std::string gpu;
    bool json = false;
};

Json estimateJson(const ExpectedSpeed& speed) {
    Json alternatives = Json::array();
    for (const SpeedAlternative& other : speed.alternatives) {
        alternatives.push_back({{"device", other.device},
                                {"precision", other.precision},
                                {"floor_s", other.floor},
                                {"expected_s", rangeJson(other.expected)}});
    }
    return {{"device", speed.device},
            {"precision", speed.precision},
            {"parameters", orNull(speed.parameters)},
            {"flops_per_step", speed.flopsPerStep},
            {"peak_flops", speed.peakFlops},
            {"peak_confirmed", speed.peakConfirmed},
            {"floor_s", speed.floor},
            {"expected_s", rangeJson(speed.expected)},
            {"basis", speed.basis},
            {"memory_bytes", orNull(speed.memoryBytes)},
            {"fits", orNull(speed.fits)},
            {"arithmetic", speed.arithmetic},
            {"alternatives", alternatives},
            {"summary", speed.verdict}};
}

void mentionUncountedFlags(const EstimateOptions& options, const FinetuneSpec& spec) {
    std::set<std::string> counted{"--model",         "--batch",     "--seq-len",    "--target-len",
                                  "--steps",         "--precision", "--grad-accum", "--grad-checkpointing",
                                  "--freeze-layers", "--lora-rank", "--optimizer",  "--attention",
                                  "--weights"};
    if (options.gpu.empty()) {
        counted.insert({"--device", "--threads"});
    }
    std::vector<std::string> others;
    for (const FinetuneOption& option : finetuneOptions()) {
        if (!counted.contains(option.flag) && optionText(spec, option.flag) != optionText({}, option.flag)) {
            others.push_back(option.flag);
        }
    }
    if (!others.empty()) {
        fmt::print(stderr,
                   "The estimate is for one device's full-length training batches, so it leaves out {}.\n",
                   listed(others));
    }
}

int runEstimate(const EstimateOptions& options) {
    const FinetuneSpec spec = options.spec.validSpec();
    if (options.spec.wantsLargestBatch()) {
        throw UsageError("--batch max needs trial runs; use it with finetune or sweep.");
    }
    const bool hasLength = options.spec.given("--steps") || spec.steps != FinetuneSpec().steps;
    const ExpectedSpeed speed = estimateSpeed(spec, options.gpu, hasLength);
    mentionUncountedFlags(options, spec);
    if (options.json) {
        printJson(estimateJson(speed));
    } else {
        printText(plainText(Document{{.blocks = expectedSpeedBlocks(speed)}}));
    }
    return Done;
}

} // namespace

Command estimateCommand() {
    const auto state = std::make_shared<EstimateOptions>();
    std::vector<Option> options = state->spec.options();
    options.insert(options.begin() + 1,
                   {"--gpu", "A GPU or TPU, such as A100-40GB (default: measure this machine)", &state->gpu});
    options.push_back({"--json", "Print JSON", &state->json});
    return {.name = "estimate",
            .help = "Say how fast a step should be, and whether it fits, without running it",
            .options = options,
            .run = [state] { return runEstimate(*state); }};
}

} // namespace stepscope::cli
