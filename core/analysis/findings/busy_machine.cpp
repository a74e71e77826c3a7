#include "core/analysis/findings/rule.h"
#include "core/analysis/sampled_load.h"
#include "core/run/statistics.h"

namespace stepscope::findings {
namespace {

/// Contexts on one GPU take turns, but NVML cannot say how many turns the other process takes.
std::optional<Finding> sharedGpu(const Evidence& evidence, Span stretch) {
    std::vector<double> others;
    for (const GpuSample* sample : samplesIn(evidence.run.gpuSamples, stretch)) {
        if (sample->otherProcesses && isTrainingGpu(evidence.run, sample->device)) {
            others.push_back(static_cast<double>(*sample->otherProcesses));
        }
    }
    const double count = medianOf(others);
    if (count < 1) {
        return std::nullopt;
    }
    const double sampled = evidence.summary.sampledGpuShare.value_or(0);
    const double own = evidence.summary.gpu ? 1 - evidence.shareOf(evidence.gpuIdle().value_or(0)) : sampled;
    const double foreign = std::max(0.0, sampled - own);
    return Finding{
        .severity = foreign >= 2 * warningShare || sampled > 0.95 ? Severity::Warning : Severity::Hint,
        .summary = "Other processes use the same GPU.",
        .evidence = fmt::format("NVML lists {:.0f} besides this run, and the GPU is {} busy in all.", count,
                                formatPercent(sampled)),
        .fix = "Find them with nvidia-smi and stop them, or choose a free GPU with CUDA_VISIBLE_DEVICES.",
        .savingPerStep = {0.5 * foreign * evidence.mean, sampled * count / (count + 1) * evidence.mean},
        .focus = {Focus::View::Utilisation}};
}

/// A run that sleeps, as on slow storage, loses little to others. The time that its training thread waited
/// for a core tells; a pool's other threads and the loader's workers wait too, unseen.
double mostLostToWaiting(const Evidence& evidence, bool hasPool) {
    const bool hasWorkers = evidence.run.observedNumber("loader_workers") > 0;
    return evidence.run.factNumber("core_wait_share").value_or(1) * (hasPool ? 2 : 1) +
           (hasWorkers ? evidence.shareOf(evidence.phases[Phase::Data]) : 0);
}

} // namespace

Outcome busyMachine(const Evidence& evidence) {
    const Run& run = evidence.run;
    const Span stretch = activeStretch(run);
    if (auto finding = sharedGpu(evidence, stretch)) {
        return std::move(*finding);
    }
    std::vector<double> own;
    std::vector<double> others;
    for (const CpuSample* sample : samplesIn(run.cpuSamples, stretch)) {
        if (sample->runCores && sample->otherCores) {
            own.push_back(*sample->runCores);
            others.push_back(*sample->otherCores);
        }
    }
    const double cores = run.factNumber("usable_cores").value_or(0);
    if (others.size() < 2 || cores <= 0) {
        return evidence.watched()
                   ? NotMeasured{"The steps were too brief to sample the machine's load. Record more steps."}
                   : needsRecording("the machine's load");
    }
    const double taken = meanOf(others);
    const double wanted =
        std::min(cores, (evidence.onCpu ? run.observedNumber("threads").value_or(cores) : 1) *
                            run.factNumber("local_ranks").value_or(1));
    const double lost = std::clamp(1 - std::max(cores - taken, meanOf(own)) / wanted, 0.0,
                                   std::min(0.95, mostLostToWaiting(evidence, wanted > 1)));
    if (lost < warningShare || meanOf(own) + taken < 0.8 * cores) {
        return NothingFound();
    }
    const double affected = evidence.exposed(evidence.mean, IdleCause::Other);
    // A pool of threads moves at the pace of its slowest, so it can lose more than its share of the cores.
    const double most = wanted > 1 ? std::min(0.95, 2 * lost) : std::min(0.95, 1.2 * lost);
    return Finding{
        .severity =
            lost >= 2 * warningShare ? severityOfShare(evidence.shareOf(lost * affected)) : Severity::Hint,
        .summary = fmt::format("Other processes take {:.1f} of the {} usable cores.", taken, toText(cores)),
        .evidence = fmt::format("During steps this run kept {:.1f} cores busy, and could use {}.",
                                meanOf(own), toText(wanted)),
        .fix = "Find them with top and stop them, or give each job cores of its own with taskset and "
               "OMP_NUM_THREADS.",
        .savingPerStep = {0.6 * lost * affected, most * affected},
        .focus = {Focus::View::Utilisation}};
}

} // namespace stepscope::findings
