#include "core/jobs/sweep_plan.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <algorithm>
#include <filesystem>
#include <fmt/format.h>
#include <set>

namespace stepscope {
namespace {

/// A path's last part, so that the label can be in a file's name.
std::string shortValue(const SweepAxis& axis, std::size_t index) {
    const auto lastPart = [](const std::string& value) {
        return shortened((std::filesystem::path(value) / "").parent_path().filename().string(), 40);
    };
    const std::string part = lastPart(axis.values[index]);
    return std::ranges::count(axis.values, part, lastPart) > 1 ? fmt::format("{}#{}", part, index + 1) : part;
}

std::vector<SweepVariant> crossed(const std::vector<SweepVariant>& variants, const SweepAxis& axis) {
    std::vector<SweepVariant> result;
    for (const SweepVariant& before : variants) {
        for (std::size_t index = 0; index < axis.values.size(); ++index) {
            SweepVariant& variant = result.emplace_back(before);
            variant.label += fmt::format("{}{}={}", before.label.empty() ? "" : " ", axis.flag.substr(2),
                                         shortValue(axis, index));
            if (axis.flag == "--batch" && axis.values[index] == "max") {
                variant.largestBatch = true;
            } else {
                setOption(variant.spec, axis.flag, axis.values[index]);
            }
        }
    }
    return result;
}

} // namespace

SweepAxis parseSweepAxis(const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) {
        throw UsageError("--vary takes an option and its values, as in --vary batch=8,32, not '" + text +
                         "'.");
    }
    std::string flag(trimmed(std::string_view(text).substr(0, equals)));
    std::ranges::replace(flag, '_', '-');
    SweepAxis axis{.flag = finetuneOption(flag.starts_with("--") ? flag : "--" + flag).flag};
    for (const std::string_view part : splitAt(std::string_view(text).substr(equals + 1), ',')) {
        const std::string value(trimmed(part));
        if (std::ranges::count(axis.values, value) > 0) {
            throw UsageError(fmt::format("--vary {} has '{}' twice.", text, value));
        }
        if (!value.empty()) {
            axis.values.push_back(value);
        }
    }
    if (axis.values.empty()) {
        throw UsageError("--vary " + text + " has no values.");
    }
    return axis;
}

std::vector<SweepVariant> sweepVariants(const SweepPlan& plan) {
    constexpr std::size_t maxVariants = 1000;
    constexpr std::int64_t maxRepeats = 100;
    if (plan.axes.empty()) {
        throw UsageError("A sweep needs something to vary, as in --vary precision=fp32,bf16.");
    }
    if (plan.repeats < 1 || plan.repeats > maxRepeats) {
        throw UsageError(fmt::format("--repeats must be from 1 to {}.", maxRepeats));
    }
    std::vector<SweepVariant> variants{{.spec = plan.base}};
    std::set<std::string> varied;
    for (const SweepAxis& axis : plan.axes) {
        if (!varied.insert(axis.flag).second) {
            throw UsageError(axis.flag + " is varied twice. List all of its values in one --vary.");
        }
        if (variants.size() * axis.values.size() > maxVariants) {
            throw UsageError(fmt::format("That is more than {} combinations.", maxVariants));
        }
        variants = crossed(variants, axis);
    }
    for (const SweepVariant& variant : variants) {
        validate(variant.spec);
        if (!variant.spec.saveTo.empty() || variant.spec.machines > 1) {
            throw UsageError("--save-to and --machines belong to a single finetune, not to a sweep.");
        }
    }
    return variants;
}

Trial sweepTrial(const SweepPlan& plan) {
    Trial trial{.name = plan.name, .repeats = plan.repeats};
    for (const SweepVariant& variant : sweepVariants(plan)) {
        trial.arms.push_back({variant.label, {variant.spec}});
    }
    return trial;
}

std::vector<std::string> sweepArguments(const SweepPlan& plan) {
    std::vector<std::string> arguments{"sweep", "--repeats", std::to_string(plan.repeats)};
    if (!plan.name.empty()) {
        arguments.insert(arguments.end(), {"--name", plan.name});
    }
    FinetuneSpec fixed = plan.base;
    for (const SweepAxis& axis : plan.axes) {
        arguments.insert(arguments.end(), {"--vary", axis.flag.substr(2) + "=" + joined(axis.values, ",")});
        setOption(fixed, axis.flag, optionText({.model = ""}, axis.flag));
    }
    std::ranges::copy(toArguments(fixed), std::back_inserter(arguments));
    return arguments;
}

} // namespace stepscope
