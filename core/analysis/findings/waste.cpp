#include "core/analysis/findings/waste.h"

#include "core/trace/operator_inputs.h"

#include <algorithm>

namespace stepscope::findings {
namespace {

/// A line of a healthy model calls a few operators each time that its module runs.
constexpr double maxCallsOfLine = 60;
/// Below this, dispatching a call and its backward pass costs about as much as its work.
constexpr double tinyCall = 100e-6;
/// What Python and the dispatcher take for one call, and for one line, on a slow core.
constexpr double pythonForCall = 15e-6;
constexpr double farFromRoofOnCpu = 15;
constexpr double farFromRoofOnGpu = 8;

bool isPlainCopy(const CodeCost& cost) {
    // A copy within another operator, as autocast's are, is not the line's choice.
    const bool isAsked =
        containsAny(cost.caller, {"aten::contiguous", "aten::clone", "aten::cat", "aten::stack", "aten::to",
                                  "aten::copy_", "aten::repeat", "aten::reshape", "aten::pad", "aten::concat",
                                  "SelectBackward", "SliceBackward", "CopySlices", "RepeatBackward"});
    return isAsked && cost.caller != "aten::topk";
}

/// Every model has these, and PyTorch has no faster form of them.
bool isStandardLayer(const CodeCost& cost) {
    return containsAny(cost.caller, {"cross_entropy", "nll_loss", "ctc_loss", "dropout", "attention", "_norm",
                                     "embedding", "pool", "lstm", "gru"});
}

/// Some copying and much elementwise work are part of many a healthy model.
double minShareOf(WasteKind kind) {
    return warningShare * (kind == WasteKind::Elementwise ? 3 : (kind == WasteKind::Copies ? 2 : 1));
}

/// An image's few channels cannot fill a vector unit, and no rewriting gives it more.
bool convolvesImage(const CodeCost& cost) {
    const std::vector<TensorInput> inputs = parseInputs(cost.shapes);
    const std::size_t image = contains(cost.name, "backward") ? 1 : 0;
    return contains(cost.name, "conv") && inputs.size() > image && inputs[image].shape.size() > 2 &&
           inputs[image].shape[1] <= 4;
}

bool runsOnHost(const CodeCost& cost, const CostTime& time) {
    constexpr double maxDispatch = 300e-6;
    // Reading a value waits, and allocating calls the driver.
    return cost.device == 0 && cost.syncs == 0 && cost.name.starts_with("aten::") &&
           !contains(cost.name, "empty") && time.host > maxDispatch * cost.calls;
}

class WasteFinder {
public:
    explicit WasteFinder(const Evidence& evidence)
        : evidence_(evidence), uses_(evidence.run.code.places.size()) {
        const std::vector<ModuleTime>& modules = evidence.code.modules;
        const ModuleTime* unoptimized = nullptr;
        for (const ModuleTime& module : modules) {
            if (unoptimized == nullptr || module.depth <= unoptimized->depth) {
                unoptimized = module.info.unoptimized ? &module : nullptr;
            }
            modules_[module.info.path] = {
                static_cast<double>(std::max<std::int64_t>(module.info.instances, 1)),
                unoptimized != nullptr ? unoptimized->info.path : ""};
        }
        forEachCost(evidence, [&](const CodeCost& cost, const CodePlace& /*place*/, const CostTime& time) {
            if (isJudged(cost)) {
                uses_[cost.place].calls += cost.phase == Phase::Forward ? cost.callerCalls : 0;
                uses_[cost.place].time += time.total();
                uses_[cost.place].hasStandardLayer |= isStandardLayer(cost);
            }
        });
    }

    std::optional<Waste> largest() {
        for (const bool loopsOnly : {true, false}) {
            forEachCost(evidence_, [&](const CodeCost& cost, const CodePlace& place, const CostTime& time) {
                if (isJudged(cost) && isInLoop(cost, place) == loopsOnly) {
                    judge(cost, place, time);
                }
            });
        }
        const Group* most = nullptr;
        double mostWeight = 0;
        for (const auto& [key, group] : groups_) {
            const double time = group.waste.places.total();
            const double weight = evidence_.shareOf(time) / minShareOf(key.kind);
            if (weight >= 1 && time > 1e-3 && weight > mostWeight) {
                most = &group;
                mostWeight = weight;
            }
        }
        return most != nullptr ? std::optional(most->waste) : std::nullopt;
    }

private:
    struct Use {
        double calls = 0;
        double time = 0;
        bool hasStandardLayer = false;
    };
    struct Module {
        double instances = 1;
        std::string unoptimizedRoot;
    };
    struct Key {
        WasteKind kind;
        std::string module;
        std::string function;

        auto operator<=>(const Key&) const = default;
    };
    struct Group {
        Waste waste;
        double longestTime = 0;
    };

    [[nodiscard]] bool isJudged(const CodeCost& cost) const {
        const CodePlace& place = evidence_.run.code.places[cost.place];
        return (cost.phase == Phase::Forward || cost.phase == Phase::Backward) && !isCompiled(cost) &&
               !(place.line.file.empty() && place.module.empty());
    }

    bool isInLoop(const CodeCost& cost, const CodePlace& place) {
        const Use& use = uses_[cost.place];
        const double passes = modules_[place.module].instances *
                              evidence_.run.observedNumber(SettingKey::GradAccum).value_or(1);
        // A trace with stacks gives a whole function one line.
        const bool hasLines = evidence_.watched() && evidence_.framework != Framework::BuiltIn;
        return use.calls > (hasLines ? 1 : 5) * maxCallsOfLine * passes && use.time < tinyCall * use.calls &&
               !containsAny(cost.caller, {"c10d", "FSDP"});
    }

    void add(const Key& key, const CodeCost& cost, const CodePlace& place, double time) {
        Group& group = groups_[key];
        group.waste.kind = key.kind;
        group.waste.module = key.module;
        group.waste.places.add(place, time);
        const auto index = static_cast<std::size_t>(&cost - evidence_.run.code.costs.data());
        const double whole = evidence_.code.costs[index].total();
        group.waste.needed[index] = whole > 0 ? std::max(0.0, 1 - time / whole) : 0;
        group.waste.calls += cost.phase == Phase::Forward ? cost.callerCalls : 0;
        if (time > group.longestTime) {
            group.longestTime = time;
            group.waste.longest = &cost;
        }
    }

    void judge(const CodeCost& cost, const CodePlace& place, const CostTime& time) {
        const std::string function = place.line.file + ":" + place.line.function;
        const Key loop{WasteKind::TinyCalls, "", function};
        const auto floor = evidence_.code.roofline.floorOf(cost);
        const std::string& unoptimized = modules_[place.module].unoptimizedRoot;
        if (cost.phase == Phase::Backward && !unoptimized.empty()) {
            add({WasteKind::UnusedGradients, unoptimized}, cost, {unoptimized, place.line, place.library},
                time.total());
        } else if (isInLoop(cost, place)) {
            // One large call would do the same arithmetic.
            add(loop, cost, place,
                std::max(0.0, time.total() - (cost.flops ? floor.value_or(0) * cost.calls : 0)));
        } else {
            judgeOutsideLoops(cost, place, time,
                              groups_.contains(loop) ? loop : Key{WasteKind::Python, place.module, function});
        }
    }

    void judgeOutsideLoops(const CodeCost& cost, const CodePlace& place, const CostTime& time,
                           const Key& python) {
        const bool onDevice = !evidence_.run.gpuActivity.empty();
        const std::string function = place.line.file + ":" + place.line.function;
        if (!cost.name.starts_with("aten::")) {
            // The caller of the backward pass waits for other ranks, as PyTorch's own hooks do.
            const bool isPython = cost.phase == Phase::Forward
                                      ? cost.name.empty()
                                      : !place.module.empty() && place.line != forwardLineOf(cost);
            if (isPython && !place.inPytorch) {
                add(python, cost, place,
                    std::max(0.0, time.host - pythonForCall * (uses_[cost.place].calls +
                                                               modules_[place.module].instances)));
            }
        } else if (onDevice && (cost.transfers > 0 || runsOnHost(cost, time))) {
            add({WasteKind::WrongDevice, place.module, function}, cost, place, time.total());
        } else if (isPlainCopy(cost)) {
            add({WasteKind::Copies, place.module, function}, cost, place, onDevice ? time.device : time.host);
        } else if (const double excess = timeBeyondRoof(cost, onDevice ? time.device : time.host);
                   excess > 0) {
            add({WasteKind::SlowOperator, place.module, function}, cost, place, excess);
        } else if (const double own = onDevice ? time.device : time.host;
                   !cost.flops && !place.inPytorch && !uses_[cost.place].hasStandardLayer &&
                   own > tinyCall * cost.calls) {
            add({WasteKind::Elementwise, place.module, function}, cost, place, own);
        }
    }

    /// Empty for a place that only the backward pass has, as a hook's.
    [[nodiscard]] SourceLine forwardLineOf(const CodeCost& cost) const {
        return uses_[cost.place].calls > 0 ? evidence_.run.code.places[cost.place].line : SourceLine();
    }

    /// Only matrix work has a floor that a good kernel comes near.
    [[nodiscard]] double timeBeyondRoof(const CodeCost& cost, double time) const {
        const Roofline& roofline = evidence_.code.roofline;
        const double floor =
            cost.flops && roofline.bytesPerSecond ? roofline.floorOf(cost).value_or(0) * cost.calls : 0;
        const bool isEmulated = evidence_.onCpu && !cost.shapes.starts_with("fp32");
        const double limit = evidence_.onCpu ? farFromRoofOnCpu : farFromRoofOnGpu;
        return floor > 0 && !isEmulated && time > limit * floor && time > 5 * tinyCall * cost.calls &&
                       !convolvesImage(cost)
                   ? time - limit / 3 * floor
                   : 0;
    }

    const Evidence& evidence_;
    std::vector<Use> uses_; ///< By place.
    std::map<std::string, Module> modules_;
    std::map<Key, Group> groups_;
};

} // namespace

std::optional<Waste> largestWaste(const Evidence& evidence) {
    return WasteFinder(evidence).largest();
}

} // namespace stepscope::findings
