#include "core/analysis/findings/rule.h"
#include "core/analysis/settings.h"

#include <algorithm>

namespace stepscope::findings {
namespace {

/// Launchers and notebook kernels pass these to every script.
std::vector<std::string> unreadFlags(const Run& run) {
    const std::string text = run.factText("unread_flags");
    std::vector<std::string> flags;
    bool kept = false;
    for (const std::string_view word : splitAt(text, ' ')) {
        const bool isFlag =
            word.starts_with('-') && word.find_first_not_of("-.0123456789") != std::string_view::npos;
        if (isFlag || (flags.empty() && word.data() == text.data() && !word.empty())) {
            kept = !word.starts_with("--local-rank") && !word.starts_with("--local_rank") &&
                   !((word == "-f" || word.starts_with("--f=")) && contains(text, ".json"));
            if (kept) {
                flags.emplace_back(word);
            }
        } else if (kept && !word.empty()) {
            flags.back().append(" ").append(word);
        }
    }
    return flags;
}

/// "fp32 at batch 32 a device".
std::string whatRan(const Run& run) {
    const std::string precision = run.observedText("precision");
    const std::string batch = run.observedText("batch_size");
    return precision + (precision.empty() || batch.empty() ? "" : " ") +
           (batch.empty() ? "" : "at batch " + batch + " a device");
}

std::string describeMismatch(const Evidence& evidence, const std::string& key, const Setting& setting) {
    const std::string asked = toText(setting.requested.value_or(Value()));
    const std::string seen = toText(setting.observed.value_or(Value()));
    if (key != "device") {
        return fmt::format("{} was set to {} but ran as {}", settingNoun(key), asked, seen);
    }
    if (seen == "cpu" && evidence.run.factNumber("accelerators_visible") == 0.0) {
        return fmt::format("the script asked for {} but ran on cpu, because PyTorch sees no GPU", asked);
    }
    const bool moves = evidence.framework == "trainer" || evidence.framework == "lightning" ||
                       evidence.framework == "accelerate";
    const char* mover = evidence.framework == "accelerate" ? "Accelerate" : "Trainer";
    return fmt::format("the script asked for {} but ran on {}{}", asked, seen,
                       moves ? fmt::format(", because {} moves the model to the device that it picks", mover)
                             : "");
}

std::string fixForDevice(const Evidence& evidence, const std::string& asked) {
    if (asked != "cpu") {
        return "Check that torch.cuda.is_available() is true in this environment, and that nothing moves the "
               "model "
               "afterwards. CUDA_VISIBLE_DEVICES chooses among GPUs.";
    }
    if (evidence.framework == "accelerate") {
        return "Force the CPU with Accelerator(cpu=True).";
    }
    return evidence.pick(
        {.trainer = fmt::format("Force the CPU with TrainingArguments({}=True).",
                                evidence.hasVersion("transformers", 4, 32) ? "use_cpu" : "no_cuda"),
         .lightning = "Force the CPU with Trainer(accelerator=\"cpu\").",
         .otherwise =
             "Remove the later call that moves the model, or hide the GPUs with CUDA_VISIBLE_DEVICES=\"\"."});
}

std::string fixForMismatch(const Evidence& evidence, const std::string& key, const Setting& setting) {
    if (key == "device") {
        return fixForDevice(evidence, toText(setting.requested.value_or(Value())));
    }
    if (key == "precision") {
        return "Check that this device supports the precision, and that the forward pass runs inside "
               "autocast or "
               "through the model that the framework prepared.";
    }
    return fmt::format("Look for the code or the default that overrides {}.",
                       setting.source.empty() ? "the " + settingNoun(key) : setting.source);
}

} // namespace

RuleResult settingNotApplied(const Evidence& evidence) {
    const Run& run = evidence.run;
    if (!evidence.watched()) {
        return needsRecording("what was requested");
    }
    std::vector<std::string> clauses;
    std::vector<std::string> details;
    std::vector<std::string> fixes;
    Focus focus{Focus::View::Settings};
    if (const std::vector<std::string> flags = unreadFlags(run); !flags.empty()) {
        const std::string ran = whatRan(run);
        clauses.push_back("the script never read " + shortened(listed(flags), 200) +
                          (ran.empty() ? "" : ": it ran " + ran));
        details.push_back("Its argument parser left " + listed(flags) + " over, and nothing parsed " +
                          (flags.size() > 1 ? "them" : "it") + " afterwards.");
        fixes.emplace_back(
            "Spell each flag as the script's parser does, hyphens and underscores included, or add it there "
            "and pass it on. parse_args(), unlike parse_known_args(), stops at an unknown flag.");
    }
    for (const std::string& key : orderedSettingKeys({&run})) {
        const Setting& setting = run.settings.at(key);
        if (isMismatch(key, setting)) {
            // An unread flag is the whole story of the setting that it names.
            if (setting.source.empty() || !contains(run.factText("unread_flags"), setting.source)) {
                clauses.push_back(describeMismatch(evidence, key, setting));
                fixes.push_back(fixForMismatch(evidence, key, setting));
            }
            details.push_back(fmt::format("{}: requested {}{}, observed {} during steps.", settingLabel(key),
                                          toText(setting.requested.value_or(Value())),
                                          setting.source.empty() ? "" : " by " + setting.source,
                                          run.observedText(key)));
            focus.setting = focus.setting.empty() ? key : focus.setting;
        }
    }
    if (clauses.empty()) {
        return NothingFound();
    }
    return Finding{.severity = Severity::Critical,
                   .summary = capitalised(joined(clauses, "; ")) + ".",
                   .evidence = joined(details, " "),
                   .fix = joined(fixes, " "),
                   .caution = "Once the setting applies, results and memory use can change with it.",
                   .focus = focus};
}

} // namespace stepscope::findings
