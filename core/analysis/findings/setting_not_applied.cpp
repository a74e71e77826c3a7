#include "core/analysis/findings/rule.h"
#include "core/analysis/settings.h"

namespace stepscope::findings {
namespace {

/// Each flag with its values, without --local-rank and -f, which launchers and notebook kernels pass to
/// every script.
std::vector<std::string> unreadFlags(const Run& run) {
    const std::string text = run.factText(FactKey::UnreadFlags);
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
    const std::string precision = run.observedText(SettingKey::Precision);
    const std::string batch = run.observedText(SettingKey::BatchSize);
    return precision + (precision.empty() || batch.empty() ? "" : " ") +
           (batch.empty() ? "" : "at batch " + batch + " a device");
}

std::string describeMismatch(const Evidence& evidence, const std::string& key, const Setting& setting) {
    const std::string asked = toText(setting.requested.value_or(Value()));
    const std::string seen = toText(setting.observed.value_or(Value()));
    if (key != keyOf(SettingKey::Device)) {
        return fmt::format("{} was set to {} but ran as {}", settingNoun(key), asked, seen);
    }
    if (seen == "cpu" && evidence.run.factNumber(FactKey::AcceleratorsVisible) == 0.0) {
        return fmt::format("the script asked for {} but ran on cpu, because PyTorch sees no GPU", asked);
    }
    const bool moves = evidence.framework == Framework::Trainer ||
                       evidence.framework == Framework::Lightning ||
                       evidence.framework == Framework::Accelerate;
    const char* mover = evidence.framework == Framework::Accelerate ? "Accelerate" : "Trainer";
    return fmt::format("the script asked for {} but ran on {}{}", asked, seen,
                       moves ? fmt::format(", because {} moves the model to the device that it picks", mover)
                             : "");
}

/// A script that wants the CPU can force it. For the rest, the user has to find what overrides the request.
void addRemedy(Fix& fix, const std::string& key, const Setting& setting) {
    const Value cpu = std::string(keyOf(DeviceKind::Cpu));
    const auto known = fromKey<SettingKey>(key);
    if (known == SettingKey::Device && setting.requested == cpu) {
        fix.changes.push_back({SettingKey::Device, cpu});
        return;
    }
    fix.advice += fix.advice.empty() ? "" : " ";
    if (known == SettingKey::Device) {
        fix.advice += "Check that torch.cuda.is_available() is true in this environment, and that nothing "
                      "moves the model afterwards. CUDA_VISIBLE_DEVICES chooses among GPUs.";
    } else if (known == SettingKey::Precision) {
        fix.advice += "Check that this device supports the precision, and that the forward pass runs inside "
                      "autocast or through the model that the framework prepared.";
    } else {
        fix.advice += fmt::format("Look for the code or the default that overrides {}.",
                                  setting.source.empty() ? "the " + settingNoun(key) : setting.source);
    }
}

} // namespace

bool wasNotApplied(const Run& run, SettingKey key) {
    const auto isIgnored = [&](std::initializer_list<std::string_view> flagParts) {
        return containsAny(lowercase(run.factText(FactKey::UnreadFlags)), flagParts) ||
               isMismatch(keyOf(key), run.setting(key));
    };
    switch (key) {
    case SettingKey::Precision: return isIgnored({"fp16", "bf16", "precision", "-amp"});
    case SettingKey::Device: return isIgnored({"device=", "-device ", "-cuda", "-gpu"});
    case SettingKey::LoaderWorkers: return isIgnored({"workers"});
    default: return false;
    }
}

RuleResult settingNotApplied(const Evidence& evidence) {
    const Run& run = evidence.run;
    if (!evidence.watched()) {
        return needsRecording("what was requested");
    }
    std::vector<std::string> clauses;
    std::vector<std::string> details;
    Fix fix{.risk = Risk::Numerics};
    Focus focus{Focus::View::Settings};
    if (const std::vector<std::string> flags = unreadFlags(run); !flags.empty()) {
        const std::string ran = whatRan(run);
        clauses.push_back("the script never read " + shortened(listed(flags), 200) +
                          (ran.empty() ? "" : ": it ran " + ran));
        details.push_back("Its argument parser left " + listed(flags) + " over, and nothing parsed " +
                          (flags.size() > 1 ? "them" : "it") + " afterwards.");
        fix.advice =
            "Spell each flag as the script's parser does, hyphens and underscores included, or add it there "
            "and pass it on. parse_args(), unlike parse_known_args(), stops at an unknown flag.";
    }
    for (const std::string& key : orderedSettingKeys({&run})) {
        const Setting& setting = run.settings.at(key);
        if (isMismatch(key, setting)) {
            // The clause on unread flags already explains a mismatch that one of them caused.
            if (setting.source.empty() || !contains(run.factText(FactKey::UnreadFlags), setting.source)) {
                clauses.push_back(describeMismatch(evidence, key, setting));
                addRemedy(fix, key, setting);
            }
            details.push_back(fmt::format("{}: requested {}{}, observed {} during steps.", settingLabel(key),
                                          toText(setting.requested.value_or(Value())),
                                          setting.source.empty() ? "" : " by " + setting.source,
                                          observedText(run, key)));
            focus.setting = focus.setting.empty() ? key : focus.setting;
        }
    }
    if (clauses.empty()) {
        return NothingFound();
    }
    return Finding{.severity = Severity::Critical,
                   .summary = capitalised(joined(clauses, "; ")) + ".",
                   .evidence = joined(details, " "),
                   .fix = fix,
                   .caution = "Once the setting applies, results and memory use can change with it.",
                   .focus = focus};
}

} // namespace stepscope::findings
