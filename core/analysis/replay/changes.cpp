#include "core/analysis/replay/changes.h"
#include "core/base/suggestion.h"
#include "core/base/text.h"
#include "core/run/change_text.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

using EditMaker = std::function<Edit(const ChangeText&)>;

EditMaker counting(void (*change)(Scenario&, double), std::int64_t least = 1) {
    return [=](const ChangeText& text) -> Edit {
        return [change, count = static_cast<double>(text.count(least))](Scenario& scenario) {
            change(scenario, count);
        };
    };
}

/// For a switch that can be predicted in one direction only.
EditMaker switching(void (*change)(Scenario&), bool to) {
    return [=](const ChangeText& text) -> Edit {
        if (text.isOn() != to) {
            throw Unpredictable(fmt::format(
                "Only {}={} can be predicted: a run does not show the work that it lacks.", text.key, to));
        }
        return change;
    };
}

EditMaker everySteps(Phase phase) {
    return [=](const ChangeText& text) -> Edit {
        return [phase, steps = static_cast<double>(text.count(1))](Scenario& scenario) {
            changes::interval(scenario, phase, steps);
        };
    };
}

Edit phaseEdit(Phase phase, double share) {
    return [=](Scenario& scenario) {
        if (!scenario.summary.measures(phase) || scenario.model.detail == Detail::StepTimes) {
            throw Unpredictable("The run does not show its " + std::string(keyOf(phase)) + " phase.");
        }
        scenario.scalePhase(phase, share);
        // As in the JSON, where these two are part of it.
        if (phase == Phase::Other) {
            scenario.scalePhase(Phase::Gc, share);
            scenario.scalePhase(Phase::Generate, share);
        }
    };
}

Edit lineEdit(const ChangeText& text) {
    const std::string place = text.key.substr(text.key.find(':') + 1);
    const std::size_t colon = place.rfind(':');
    const int number = colon == std::string::npos ? 0 : std::atoi(place.c_str() + colon + 1);
    if (number < 1) {
        throw UsageError("Name a line as in line:train.py:12=0.");
    }
    return [file = place.substr(0, colon), number, share = text.share()](Scenario& scenario) {
        changes::line(scenario, file, number, share);
    };
}

/// In the order to make them: what removes work comes before what rescales the rest.
std::vector<std::pair<std::string, EditMaker>> editMakers() {
    std::vector<std::pair<std::string, EditMaker>> makers{
        {"line:", lineEdit},
        {"module:",
         [](const ChangeText& text) -> Edit {
             return [path = text.key.substr(text.key.find(':') + 1),
                     share = text.share()](Scenario& scenario) { changes::module(scenario, path, share); };
         }},
        {"grad_checkpointing", switching(changes::noCheckpointing, false)},
        {"attention",
         [](const ChangeText& text) -> Edit {
             text.requireOneOf({"sdpa", "fused", "flash_attention_2"});
             return changes::fusedAttention;
         }},
        {"fused_optimizer", switching(changes::fusedOptimizer, true)},
        {"padding",
         [](const ChangeText& text) -> Edit {
             text.requireOneOf({"longest", "bucket", "max"});
             return [mode = text.value](Scenario& scenario) { changes::padding(scenario, mode); };
         }},
        {"padded_length", counting(changes::paddedLength)},
        {"batch_size", counting(changes::batchSize)},
        {"grad_accum", counting(changes::gradAccum)},
        {"gpu",
         [](const ChangeText& text) -> Edit {
             return [name = text.value](Scenario& scenario) { changes::gpu(scenario, name); };
         }},
        {"precision",
         [](const ChangeText& text) -> Edit {
             text.requireOneOf({"fp64", "fp32", "tf32", "fp16", "bf16", "fp8"});
             return [wanted = fromKey<Precision>(text.value).value_or(Precision::Fp32)](Scenario& scenario) {
                 changes::precision(scenario, wanted);
             };
         }},
        {"no_sync", switching(changes::noSync, true)},
        {"even_ranks", switching(changes::evenRanks, true)},
        {"communication",
         [](const ChangeText& text) -> Edit {
             return [share = text.share()](Scenario& scenario) { changes::communication(scenario, share); };
         }},
        {"world_size", counting(changes::worldSize)},
        {"eval_every", everySteps(Phase::Eval)},
        {"save_every", everySteps(Phase::Checkpoint)},
        {"syncs", switching(changes::noSyncs, false)},
        {"pin_memory", switching(changes::pinMemory, true)},
        {"persistent_workers", switching(changes::persistentWorkers, true)}};
    for (const Phase phase : allOf<Phase>()) {
        makers.emplace_back(keyOf(phase),
                            [phase](const ChangeText& text) { return phaseEdit(phase, text.share()); });
    }
    makers.emplace_back("loader_workers", counting(changes::loaderWorkers, 0));
    return makers;
}

} // namespace

Edit editOf(const std::vector<std::string>& changes) {
    static const auto makers = editMakers();
    std::multimap<std::ptrdiff_t, Edit> ordered;
    for (const ChangeText& text : parseChanges(changes)) {
        const std::string kind = text.key.substr(0, std::min(text.key.find(':'), text.key.size()) + 1);
        const auto maker = std::ranges::find(makers, kind, &std::pair<std::string, EditMaker>::first);
        if (maker != makers.end()) {
            ordered.emplace(maker - makers.begin(), maker->second(text));
            continue;
        }
        if (fromKey<SettingKey>(text.key)) {
            throw Unpredictable(
                text.key + " cannot be predicted: it changes what the run's operators cost in ways "
                           "that the run does not show. Measure it with stepscope tune or record --apply.");
        }
        std::vector<std::string> keys;
        std::ranges::transform(makers, std::back_inserter(keys), &std::pair<std::string, EditMaker>::first);
        const std::string suggestion = didYouMean(text.key, keys);
        throw UsageError("There is no change " + text.key + "." +
                         (suggestion.empty() ? " The keys are " + listed(keys) + "." : suggestion));
    }
    std::vector<Edit> edits;
    for (auto& [position, edit] : ordered) {
        edits.push_back(std::move(edit));
    }
    return inTurn(std::move(edits));
}

Edit editOf(const std::vector<Change>& changes) {
    return editOf(textsOf(changes));
}

} // namespace stepscope
