#include "core/jobs/tune/candidates.h"
#include "core/analysis/findings/edits.h"
#include "core/base/text.h"
#include "core/run/change_text.h"

#include <fmt/format.h>

namespace stepscope {
namespace {

using findings::atMost;

class CandidateList {
public:
    explicit CandidateList(const Analysis& baseline)
        : baseline_(baseline), run_(baseline.run), onGpu_(run_.deviceKind() == DeviceKind::Cuda),
          cores_(std::max(1.0, std::floor(run_.factNumber(FactKey::UsableCores).value_or(1) /
                                          run_.factNumber(FactKey::LocalRanks).value_or(1)))) {}

    std::vector<Candidate> all() && {
        addLoader();
        addPrecision();
        addFromFindings();
        addForTheHost();
        addForTheModel();
        return std::move(candidates_);
    }

private:
    void predicted(const std::vector<std::string>& changes) {
        candidates_.push_back({changes, editOf(changes)});
    }
    void bounded(const std::string& change, const Edit& edit) {
        candidates_.push_back({{change}, atMost(edit), false});
    }

    [[nodiscard]] double shareOf(double seconds) const { return seconds / baseline_.fitted->measured; }
    [[nodiscard]] double hostShare(Phase phase) const {
        return shareOf(baseline_.summary.phases.value_or(PhaseSeconds())[phase]);
    }
    [[nodiscard]] double categoryShare(KernelCategory category) const {
        const auto& times = baseline_.summary.categoryTimePerStep;
        return times.sum() > 0 ? times[category] / times.sum() : 0;
    }

    /// Enough to keep up even when the rest of the step has become several times faster.
    void addLoader() {
        constexpr double maxWorkers = 16;
        const auto now = run_.observedNumber(SettingKey::LoaderWorkers);
        if (!now || hostShare(Phase::Data) < minWorthwhileShare) {
            return;
        }
        const double data = std::min(hostShare(Phase::Data), 0.99);
        const double needed = *now > 0 ? *now / (1 - data) : data / (1 - data);
        const double room =
            std::max(1.0, cores_ - 1) / std::max(run_.factNumber(FactKey::DataCpuShare).value_or(0.5), 0.05);
        const double workers = std::ceil(
            std::min({std::max(needed * (onGpu_ ? 6 : 2), 2.0), std::max(room, cores_), maxWorkers}));
        if (workers > *now) {
            predicted({fmt::format("loader_workers={:.0f}", workers)});
        }
        addWorkersOnOwnCores(workers, *now);
        if (*now > 0) {
            bounded("prefetch_factor=8", [](Scenario& scenario) { scenario.model.pauses[Phase::Data] = 0; });
            predicted({"persistent_workers=true"});
        }
    }

    /// Workers that compute stall a pool of threads that fills the cores, so the pool makes room for them.
    void addWorkersOnOwnCores(double wanted, double now) {
        const double workers = std::min(wanted, std::floor(cores_ / 2));
        const bool isCrowded = run_.observedNumber(SettingKey::Threads) > cores_ - workers &&
                               run_.factNumber(FactKey::DataCpuShare) > 0.5;
        if (!onGpu_ && isCrowded && workers > now && hostShare(Phase::Data) > 0.1) {
            candidates_.push_back({{fmt::format("loader_workers={:.0f}", workers),
                                    fmt::format("threads={:.0f}", cores_ - workers)},
                                   atMost(findings::phaseScaled(Phase::Data, 0)),
                                   false});
        }
    }

    void addPrecision() {
        const auto now = run_.precision();
        const Device* device = run_.mainDevice();
        const auto offer = [&](const std::string& change) {
            if (baseline_.summary.categoryTimePerStep.sum() > 0) {
                predicted({change});
            } else {
                bounded(change, findings::computeScaled(0.3));
            }
        };
        const auto has = [&](Precision precision) {
            return onGpu_ ? device != nullptr && peakFlops(device->name, precision)
                          : isFastOnCpu(run_, precision);
        };
        const Finding* slow = findingWithId(baseline_, "slow_precision");
        // The finding changes the batch too where the precision would not fit.
        const bool fits = slow == nullptr || slow->fix.changes.size() == 1;
        const bool scalesLoss =
            run_.framework() == Framework::Trainer || run_.framework() == Framework::Lightning;
        if (now == Precision::Fp32 && onGpu_ && has(Precision::Tf32)) {
            offer("precision=tf32");
        }
        if (fits && (now == Precision::Fp32 || now == Precision::Tf32) &&
            (has(Precision::Bf16) || (scalesLoss && has(Precision::Fp16)))) {
            offer(has(Precision::Bf16) ? "precision=bf16" : "precision=fp16");
        }
        if (fits && slow != nullptr && now && isHalf(*now)) {
            candidates_.push_back({textsOf(slow->fix.changes), slow->edit});
        }
    }

    void addFromFindings() {
        for (const auto& [id, key] : {std::pair{"grad_checkpointing", SettingKey::GradCheckpointing},
                                      {"debug_mode", SettingKey::AnomalyDetection},
                                      {"thread_oversubscription", SettingKey::Threads},
                                      {"recompilation", SettingKey::CudnnBenchmark}}) {
            if (const Finding* finding = findingWithId(baseline_, id);
                finding != nullptr && finding->fix.changesSetting(key)) {
                candidates_.push_back(
                    {textsOf({finding->fix.changes.front()}), finding->edit, finding->savingPerStep.low > 0});
            }
        }
        const auto batch = std::llround(run_.observedNumber(SettingKey::BatchSize).value_or(1));
        const auto accumulation = std::llround(run_.observedNumber(SettingKey::GradAccum).value_or(1));
        // The largest divisor of the accumulation that fits keeps a step's samples.
        for (auto factor = run_.framework() == Framework::Trainer ? accumulation : 1; factor > 1; --factor) {
            if (accumulation % factor == 0 &&
                factor * batch <= baseline_.summary.memory.largestBatch.value_or(0)) {
                predicted({fmt::format("batch_size={}", factor * batch),
                           fmt::format("grad_accum={}", accumulation / factor)});
                break;
            }
        }
    }

    void addForTheHost() {
        // Faulting a page in and clearing it, in a virtual machine.
        constexpr double faultSeconds = 2e-6;
        constexpr double smallOperator = 50e-6;
        if (hostShare(Phase::Gc) > minWorthwhileShare && run_.factNumber(FactKey::GcCollectCalls) > 0) {
            candidates_.push_back({{"gc_collect=false"}, findings::phaseScaled(Phase::Gc, 0)});
        }
        if (run_.factNumber(FactKey::EmptyCacheCalls) > 0 && onGpu_) {
            bounded("empty_cache=false",
                    inTurn({findings::phaseScaled(Phase::Other, 0), findings::launchingScaled(0.5)}));
        }
        if (run_.factNumber(FactKey::GradientReductionsPerStep) > 1) {
            predicted({"no_sync=true"});
        }
        if (onGpu_) {
            if (run_.setting(SettingKey::PinMemory).observed == Value(false)) {
                predicted({"pin_memory=true"});
            }
            return;
        }
        const double faulting =
            shareOf(faultSeconds * run_.factNumber(FactKey::PageFaultsPerStep).value_or(0));
        bounded("keep_freed_memory=true", findings::computeScaled(std::max(0.5, 1 - faulting)));
        const double threads = run_.observedNumber(SettingKey::Threads).value_or(cores_);
        double calls = 0;
        for (const OperatorTime& each : baseline_.code.operators) {
            calls += each.count;
        }
        const bool areSmall = calls * smallOperator > baseline_.fitted->measured;
        if (threads < cores_ && !areSmall) {
            bounded(fmt::format("threads={:.0f}", cores_), findings::computeScaled(threads / cores_));
        } else if (threads > 1 && threads <= cores_ && areSmall) {
            bounded("threads=1", findings::computeScaled(0.8));
        }
    }

    void addForTheModel() {
        if (!run_.observedOn(SettingKey::FusedOptimizer)) {
            const Finding* slow = findingWithId(baseline_, "slow_optimizer");
            if (slow != nullptr && slow->fix.changes.empty()) {
                candidates_.push_back({{"foreach_optimizer=true"}, slow->edit, false});
            } else {
                predicted({"fused_optimizer=true"});
            }
        }
        // Attention that a script writes out itself cannot be switched from outside.
        if (run_.observedText(SettingKey::Attention) == "eager" ||
            std::ranges::count(run_.code.modules, "MultiheadAttention", &ModuleInfo::className) > 0) {
            predicted({"attention=sdpa"});
        }
        if (onGpu_ && !run_.observedOn(SettingKey::CudnnBenchmark) &&
            categoryShare(KernelCategory::Conv) > 0.3) {
            bounded("cudnn_benchmark=true", findings::computeScaled(0.9));
        }
        // A compiler fuses what streams through memory, and launches fewer kernels.
        const double streaming =
            categoryShare(KernelCategory::Elementwise) + categoryShare(KernelCategory::Norm) +
            categoryShare(KernelCategory::Reduction) + categoryShare(KernelCategory::Layout);
        const bool isHeldBack = findingWithId(baseline_, "launch_bound") != nullptr ||
                                findingWithId(baseline_, "hot_spot") != nullptr;
        if (!run_.observedOn(SettingKey::Compiled) && (streaming > 0.3 || isHeldBack)) {
            bounded("compiled=true", inTurn({findings::computeScaled(1 - streaming / 3),
                                             findings::launchingScaled(onGpu_ ? 0.5 : 1)}));
        }
    }

    const Analysis& baseline_;
    const Run& run_;
    bool onGpu_;
    double cores_;
    std::vector<Candidate> candidates_;
};

} // namespace

std::vector<Candidate> candidatesFor(const Analysis& baseline) {
    return CandidateList(baseline).all();
}

} // namespace stepscope
