#include "core/analysis/findings/rule.h"

#include <algorithm>
#include <cmath>

namespace stepscope::findings {
namespace {

/// A GPU that another job keeps busy is not there for the taking.
std::int64_t takenByOthers(const Summary& summary) {
    return std::ranges::count_if(summary.devices, [](const DeviceFigures& device) {
        return !device.used && device.sampledShare > 0.1;
    });
}

Outcome trainsOnCpu(const Evidence& evidence, std::int64_t free) {
    const auto device = evidence.run.settings.find("device");
    const bool chosen =
        device != evidence.run.settings.end() && device->second.requested == Value(std::string("cpu"));
    const double compute = evidence.computeTime() + evidence.phases[Phase::Optimizer];
    return Finding{
        .severity = chosen ? Severity::Hint : severityOfShare(evidence.shareOf(0.8 * compute)),
        .summary = fmt::format("Training ran on the CPU while {} stood idle.", formatCount(free, "GPU")),
        .evidence =
            fmt::format("The model's parameters were on the CPU during steps, where the passes and the "
                        "optimizer take {} a step.",
                        formatDuration(compute)),
        .fix = evidence.pick(
            {.trainer = "Remove use_cpu or no_cuda, and check that torch.cuda.is_available() is true.",
             .lightning = "Use Trainer(accelerator=\"gpu\").",
             .builtIn = "Run with --device cuda.",
             .otherwise = "Move the model and each batch with .to(\"cuda\"), and check that "
                          "torch.cuda.is_available() is true."}),
        .savingPerStep = {0.7 * compute, 0.98 * compute},
        .focus = {.view = Focus::View::Settings, .setting = "device"}};
}

} // namespace

Outcome idleAccelerator(const Evidence& evidence) {
    const Run& run = evidence.run;
    const auto listedDevices = static_cast<double>(evidence.summary.devices.size());
    const std::int64_t visible = std::llround(run.factNumber("accelerators_visible").value_or(listedDevices));
    const std::int64_t free = visible - takenByOthers(evidence.summary);
    if (free <= 0) {
        return run.deviceKind().empty() ? Outcome(needsRecording("its devices")) : NothingFound();
    }
    if (evidence.onCpu) {
        return trainsOnCpu(evidence, free);
    }
    const double ranks =
        run.factNumber("local_ranks").value_or(run.observedNumber("world_size").value_or(run.info.ranks));
    const std::int64_t used =
        std::max<std::int64_t>(std::llround(ranks * run.observedNumber("devices_used").value_or(1)),
                               std::ranges::count_if(run.devices, [](const Device& device) {
                                   return device.used && device.kind != "cpu";
                               }));
    if (used >= free) {
        return NothingFound();
    }
    const bool onTpu = run.deviceKind() == "xla";
    // A trace lists the machine's GPUs without saying whether they were free.
    const bool knownIdle = run.info.kind == RunKind::Record || !run.gpuSamples.empty();
    const double compute = evidence.computeTime() * evidence.deviceLeverage();
    const double most = 1 - static_cast<double>(used) / static_cast<double>(free);
    return Finding{
        .severity = knownIdle && run.info.kind != RunKind::Finetune ? Severity::Warning : Severity::Hint,
        .summary = fmt::format("Only {} of {} {} in use.", used,
                               formatCount(visible, onTpu ? "TPU core" : "GPU"), used == 1 ? "is" : "are"),
        .evidence = fmt::format(
            "The machine has {} and training ran on {}.{} The saving is for the same work, split among them.",
            visible, used, knownIdle ? "" : " Other jobs may have used the rest."),
        .fix = onTpu ? "Start a process for each core with torch_xla.launch() or xmp.spawn(), or Trainer's "
                       "xla_spawn.py --num_cores " +
                           std::to_string(visible) + "."
                     : evidence.pick(
                           {.lightning = fmt::format("Use Trainer(devices={}, strategy=\"ddp\").", free),
                            .otherwise = fmt::format("Start a process for each GPU with torchrun "
                                                     "--nproc_per_node {}. A plain loop also needs "
                                                     "DistributedDataParallel and a DistributedSampler.",
                                                     free)}),
        .caution = "More devices make a larger global batch unless each one's batch shrinks.",
        .savingPerStep = {0.5 * most * compute, most * compute},
        .focus = {.view = Focus::View::Settings, .setting = "world_size"}};
}

} // namespace stepscope::findings
