#include "core/analysis/findings/code_evidence.h"
#include "core/analysis/findings/memory_headroom.h"
#include "core/base/json_scanner.h"
#include "core/base/units.h"

#include <fmt/format.h>

namespace stepscope::findings {
namespace {

/// What the recorder saw as the allocation failed.
class FailedAllocation {
public:
    explicit FailedAllocation(const Run& run) : run_(run) {}

    [[nodiscard]] std::optional<double> number(std::string_view name) const {
        return run_.factNumber({FactKey::OutOfMemory, name});
    }
    [[nodiscard]] double bytes(std::string_view name) const { return number(name).value_or(0); }
    [[nodiscard]] std::string text(std::string_view name) const {
        return run_.factText({FactKey::OutOfMemory, name});
    }
    [[nodiscard]] std::optional<Phase> phase() const { return fromKey<Phase>(text("phase")); }

    /// The error's own message has it too, to three digits.
    [[nodiscard]] std::optional<double> request() const {
        const std::string message = text("message") + run_.info.statusMessage;
        constexpr std::string_view lead = "ried to allocate ";
        const auto words =
            contains(message, lead)
                ? splitAt(std::string_view(message).substr(message.find(lead) + lead.size()), ' ')
                : std::vector<std::string_view>();
        const auto size = words.size() > 1 && !words[1].empty() ? parseNumber(words[0]) : std::nullopt;
        if (number("request") || !size) {
            return number("request");
        }
        return *size *
               std::pow(1024.0, static_cast<double>(std::string_view("KMGT").find(words[1].front()) + 1));
    }

    [[nodiscard]] std::vector<CodePlace> where() const {
        const SourceLine line{text("file"), static_cast<int>(std::clamp(bytes("line"), 0.0, 1e9)),
                              text("function")};
        return line.file.empty() ? std::vector<CodePlace>() : std::vector<CodePlace>{{.line = line}};
    }

    [[nodiscard]] double state() const {
        return bytes("parameters") + bytes("gradients") + bytes("optimizer");
    }
    [[nodiscard]] double freeBlocks() const { return bytes("reserved") - bytes("allocated"); }
    [[nodiscard]] double limit() const { return bytes("reserved") + bytes("free"); }
    /// With the gradients and the optimizer's state that the first step has yet to make.
    [[nodiscard]] double fullState() const {
        return std::max(state(), bytes("parameters") + bytes("trainable") * (1 + bytes("moments")));
    }

    /// The step's activations if it had gone on. The modules that had run say how far it had come, and the
    /// margin is for a large head and the backward pass's temporaries.
    [[nodiscard]] double activationsNeeded() const {
        constexpr double margin = 1.5;
        const double progress = std::clamp(number("progress").value_or(1), 0.02, 1.0);
        return (bytes("allocated") + bytes("request") - state()) / progress *
               (progress < 1 || bytes("step") == 0 ? margin : 1);
    }

    [[nodiscard]] bool isFragmented() const {
        return freeBlocks() >= bytes("request") && fullState() + activationsNeeded() < 0.95 * limit();
    }

private:
    const Run& run_;
};

std::string describeHolders(const FailedAllocation& failure) {
    const bool inPasses = failure.phase() == Phase::Forward || failure.phase() == Phase::Backward;
    return fmt::format(
        "Tensors held {} of the {} open to PyTorch: parameters {}, gradients {}, optimizer state {}, and {} "
        "{}. "
        "The allocator's free blocks came to {}, the largest {}, so fragmentation {} the cause.",
        formatBytes(failure.bytes("allocated")), formatBytes(failure.limit()),
        formatBytes(failure.bytes("parameters")), formatBytes(failure.bytes("gradients")),
        formatBytes(failure.bytes("optimizer")), inPasses ? "activations and the rest" : "the rest",
        formatBytes(std::max(0.0, failure.bytes("allocated") - failure.state())),
        formatBytes(failure.freeBlocks()), formatBytes(failure.bytes("largest_free_block")),
        failure.isFragmented() ? "was" : "was not");
}

/// Accumulation keeps a step's samples at almost no cost, so it comes before checkpointing.
Fix smallerBatch(const Run& run, double batch, double fitting) {
    constexpr double maxBatch = 1 << 26; // Bounds the search for a divisor.
    const auto whole = std::llround(std::min(batch, maxBatch));
    auto smaller = std::min<std::int64_t>(std::llround(std::floor(std::min(fitting, maxBatch))), whole - 1);
    while (smaller > 1 && whole % smaller != 0) {
        --smaller;
    }
    const auto accumulation = std::llround(run.observedNumber(SettingKey::GradAccum).value_or(1));
    Fix fix{.risk = Risk::Numerics};
    if (whole > 1) {
        smaller = std::max<std::int64_t>(smaller, 1);
        fix.changes = {{SettingKey::BatchSize, smaller},
                       {SettingKey::GradAccum, std::int64_t{accumulation * whole / smaller}}};
    }
    if (fitting < 1 || whole <= 1) {
        fix.advice = batch < 1 ? "Use a smaller batch, with more gradient accumulation."
                     : run.observedOn(SettingKey::GradCheckpointing)
                         ? "One sample may still not fit: shorten the inputs, or use a larger GPU."
                         : "One sample may still not fit: turn gradient checkpointing on, which adds about a "
                           "third to a step, or shorten the inputs.";
    }
    return fix;
}

Fix fixOnGpu(const Evidence& evidence, const FailedAllocation& failure) {
    const double room = 0.94 * failure.limit();
    const double weights = failure.bytes("trainable");
    if (failure.isFragmented()) {
        return {.advice = "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, which lets the free blocks "
                          "serve as one."};
    }
    const bool hasBatch = failure.number("batch").has_value();
    const bool isLoading = !hasBatch && failure.bytes("step") == 0 && failure.state() > room / 2;
    if (failure.fullState() > room || isLoading) {
        return {.advice = fmt::format(
                    "No batch is small enough: the weights, gradients and optimizer state need {}. Train "
                    "adapters such as LoRA, use an 8-bit optimizer, shard with FSDP, or use a larger GPU.",
                    isLoading ? "more than the GPU has" : formatBytes(failure.fullState()))};
    }
    if (!hasBatch) {
        return {.advice = "No batch was in the model. Keep less on the GPU at that line."};
    }
    if (failure.phase() == Phase::Eval || failure.number("with_grad") == 0) {
        return {.advice = "Evaluate with a smaller batch, under torch.no_grad(), and move predictions to the "
                          "CPU as they come."};
    }
    // The default optimizer on a GPU keeps one more copy of the weights during its update.
    const bool needsFusing =
        failure.bytes("moments") > 0 && failure.bytes("fused") == 0 && failure.fullState() + weights > room;
    Fix fix = needsFusing && failure.phase() == Phase::Optimizer
                  ? Fix{.risk = Risk::Numerics}
                  : smallerBatch(evidence.run, failure.bytes("batch"),
                                 failure.bytes("batch") * (room - failure.fullState()) /
                                     std::max(failure.activationsNeeded(), 1.0));
    if (needsFusing) {
        fix.changes.push_back({SettingKey::FusedOptimizer, true});
    }
    return fix;
}

/// The system's kill leaves no exception, so the samples must tell.
void addHostEvidence(Finding& finding, const Evidence& evidence) {
    const Run& run = evidence.run;
    const auto fullest = std::ranges::max_element(run.cpuSamples, {}, &CpuSample::memoryBytes);
    const auto held =
        static_cast<double>(fullest != run.cpuSamples.end() ? fullest->memoryBytes.value_or(0) : 0);
    const double others = std::min(held, run.factNumber(FactKey::OtherProcessesBytes).value_or(0));
    const auto workers = std::llround(run.observedNumber(SettingKey::LoaderWorkers).value_or(0));
    const auto capacity = run.factNumber(FactKey::MemoryBytes);
    finding.evidence =
        held <= 0 ? "It ended before its memory was sampled."
                  : fmt::format(
                        "Its processes last held {}{}, with shared pages counted once{}.", formatBytes(held),
                        capacity ? " of " + formatBytes(*capacity) : "",
                        others > 0
                            ? fmt::format(": {} in the largest, and {} in loader workers and other processes",
                                          formatBytes(held - others), formatBytes(others))
                            : "");
    if (others > held / 2 && run.info.ranks == 1) {
        finding.fix = {.risk = Risk::DataOrder,
                       .advice = "Keep the data set in arrays or on disk: each worker copies the Python "
                                 "objects that it touches."};
        if (workers > 1) {
            finding.fix.changes.push_back({SettingKey::LoaderWorkers, std::int64_t{workers / 2}});
        }
    } else if (evidence.onGpu) {
        finding.fix = {
            .advice = "Keep less in the host's memory: map the data set from disk, and store no outputs."};
    }
}

} // namespace

RuleResult outOfMemory(const Evidence& evidence) {
    const Run& run = evidence.run;
    if (!run.factOn(FactKey::OutOfMemory) || run.info.status != RunStatus::Failed) {
        return NothingFound();
    }
    const FailedAllocation failure(run);
    const auto request = failure.request();
    const bool wasKilled = contains(run.info.statusMessage, "killed");
    const bool onGpu =
        !wasKilled && (failure.number("reserved") ||
                       containsAny(failure.text("message") + run.info.statusMessage, {"CUDA", "GPU", "HIP"}));
    const auto phase = failure.phase();
    const double batch =
        failure.number("batch").value_or(run.observedNumber(SettingKey::BatchSize).value_or(0));
    Finding finding{.severity = Severity::Critical,
                    .summary = wasKilled
                                   ? "The machine's memory ran out, and the system killed a process."
                                   : fmt::format("{} memory ran out{}{}{}.", onGpu ? "GPU" : "The machine's",
                                                 request ? " on a request for " + formatBytes(*request) : "",
                                                 atFirstOf(failure.where()),
                                                 phase && phase != Phase::Other
                                                     ? ", in the " + lowercase(labelOf(*phase)) + " phase"
                                                     : ""),
                    .evidence = "What held the memory was not recorded.",
                    .fix = smallerBatch(run, batch, batch / 2),
                    .caution = "The size is an estimate. Once a run reaches its kernel window, stepscope "
                               "show gives the largest batch.",
                    .where = wasKilled ? std::vector<CodePlace>() : failure.where(),
                    .focus = {Focus::View::Memory}};
    if (onGpu && failure.number("reserved")) {
        finding.evidence = describeHolders(failure);
        finding.fix = fixOnGpu(evidence, failure);
    } else if (!onGpu) {
        addHostEvidence(finding, evidence);
    }
    if (const RuleResult leak = memoryLeak(evidence); const auto* cause = std::get_if<Finding>(&leak)) {
        finding.summary += " " + cause->summary;
        finding.fix = cause->fix;
        finding.where.insert(finding.where.begin(), cause->where.begin(), cause->where.end());
    }
    finding.caution = finding.fix.changesSetting(SettingKey::BatchSize) ? finding.caution : "";
    return finding;
}

} // namespace stepscope::findings
