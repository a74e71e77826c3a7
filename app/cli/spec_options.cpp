#include "app/cli/spec_options.h"

#include "core/jobs/finetune/spec_file.h"
#include "core/spec/presets.h"

#include <fmt/ranges.h>

namespace stepscope::cli {
namespace {

std::string specOptionHelp(const FinetuneOption& option) {
    if (option.flag == "--model") {
        return fmt::format("{}. Presets: {}", option.help, fmt::join(presetNames(), ", "));
    }
    const std::string usual = optionText({}, option.flag);
    return usual.empty() || usual == "0" ? option.help : fmt::format("{} (default: {})", option.help, usual);
}

} // namespace

std::vector<Option> SpecOptions::options() {
    std::vector<Option> options;
    for (const FinetuneOption& option : finetuneOptions()) {
        if (std::holds_alternative<bool FinetuneSpec::*>(option.member)) {
            options.push_back({option.flag, option.help, &switches_[option.flag]});
        } else {
            options.push_back({.names = option.flag,
                               .help = specOptionHelp(option),
                               .target = &texts_[option.flag],
                               .choices = option.choices});
        }
    }
    options.push_back({"--spec", "Take options from this specification file; flags override it", &file_});
    return options;
}

bool SpecOptions::given(const std::string& flag) const {
    return texts_.contains(flag) ? !texts_.at(flag).empty() : switches_.at(flag);
}

FinetuneSpec SpecOptions::spec() const {
    FinetuneSpec spec = file_.empty() ? FinetuneSpec{.model = ""} : loadSpec(file_);
    for (const FinetuneOption& option : finetuneOptions()) {
        if (given(option.flag) && !(option.flag == "--batch" && wantsLargestBatch())) {
            setOption(spec, option.flag, texts_.contains(option.flag) ? texts_.at(option.flag) : "on");
        }
    }
    return spec;
}

FinetuneSpec SpecOptions::validSpec() const {
    FinetuneSpec chosen = spec();
    validate(chosen);
    return chosen;
}

} // namespace stepscope::cli
