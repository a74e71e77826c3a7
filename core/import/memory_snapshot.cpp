#include "core/import/memory_snapshot.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/import/pickle_data.h"
#include "core/trace/memory_blocks.h"

#include <utility>

namespace stepscope {
namespace {

using PickleNode = PickleData::Node;

double sizeIn(const PickleNode& node) {
    return static_cast<double>(std::max<std::int64_t>(node.number, 0));
}

/// Frames come innermost first. A snapshot has no phases, so the functions' names must tell the role.
MemoryHolder holderOfStack(const PickleNode& frames, double bytes) {
    constexpr std::size_t maxFrames = 200;
    constexpr std::size_t maxText = 300;
    MemoryHolder holder{.bytes = bytes};
    for (const PickleNode* frame : std::span(frames.items).first(std::min(frames.items.size(), maxFrames))) {
        const std::string_view file = (*frame)["filename"].text.substr(0, maxText);
        const std::string_view name = (*frame)["name"].text.substr(0, maxText);
        if (!file.ends_with(".py") && !file.starts_with("<ipython")) {
            continue;
        }
        if (holder.line.file.empty() && !containsAny(file, {"/torch/", "/lib/python"})) {
            holder.line = {validUtf8(file), static_cast<int>((*frame)["line"].number), validUtf8(name)};
        }
        if (holder.role == MemoryRole::Other) {
            holder.role = contains(file, "/torch/optim/") ? MemoryRole::Optimizer
                          : name == "forward"             ? MemoryRole::Activations
                          : name == "_apply" || name == "from_pretrained" ||
                                  (name == "__init__" && contains(file, "/torch/nn/"))
                              ? MemoryRole::Parameters
                              : MemoryRole::Other;
        }
    }
    return holder;
}

class SnapshotReader {
public:
    /// Events are a microsecond apart, since older snapshots have no times.
    void readTrace(const PickleNode& trace) {
        for (const PickleNode* entry : trace.items) {
            const std::string_view action = (*entry)["action"].text;
            const std::int64_t address = (*entry)["addr"].number;
            const double bytes = sizeIn((*entry)["size"]);
            now_ += microsecond;
            if (action == "alloc") {
                open_[address] = blocks_.size();
                blocks_.push_back({holderOfStack((*entry)["frames"], bytes), {now_, timeLimit}});
                noteAllocation();
            } else if (const auto known = open_.find(address);
                       action == "free_completed" && known != open_.end()) {
                blocks_[known->second].life.end = now_;
                open_.erase(known);
            } else if (action == "free_completed") {
                blocks_.push_back({{.bytes = bytes}, {-timeLimit, now_}});
            } else if (action == "oom") {
                failedRequest_ = bytes;
            }
        }
    }

    /// The blocks that are older than the trace.
    void readSegment(const PickleNode& segment) {
        reserved_ += sizeIn(segment["total_size"]);
        auto address = static_cast<std::uint64_t>(segment["address"].number);
        for (const PickleNode* block : segment["blocks"].items) {
            const double requested = sizeIn((*block)["requested_size"]);
            if ((*block)["state"].text == "active_allocated" &&
                !open_.contains(static_cast<std::int64_t>(address))) {
                blocks_.push_back({holderOfStack((*block)["frames"],
                                                 requested > 0 ? requested : sizeIn((*block)["size"]))});
            }
            address += static_cast<std::uint64_t>((*block)["size"].number);
        }
    }

    [[nodiscard]] std::size_t blockCount() const { return blocks_.size(); }

    void addTo(Run& run) const {
        run.memory = profileOfBlocks(blocks_, {0, now_ + microsecond}, {});
        run.memory.demands.clear();
        if (reserved_ > 0) {
            run.setFact(FactKey::ReservedBytes, reserved_);
        }
        if (failedRequest_) {
            run.addNote("allocation_failed",
                        "A request for " + formatBytes(*failedRequest_) + " ran out of memory.");
        }
    }

private:
    /// The backward pass leaves no Python stack. What it makes after a forward pass is a gradient if it is
    /// still there when Python next allocates, and else an activation's.
    void noteAllocation() {
        const MemoryHolder& latest = blocks_.back().holder;
        if (latest.role == MemoryRole::Other && latest.line.file.empty() && hasSeenForward_) {
            inBackward_.push_back(blocks_.size() - 1);
            blocks_.back().holder.role = MemoryRole::Activations;
            return;
        }
        hasSeenForward_ = hasSeenForward_ || latest.role == MemoryRole::Activations;
        for (const std::size_t index : std::exchange(inBackward_, {})) {
            blocks_[index].holder.role =
                blocks_[index].life.end == timeLimit ? MemoryRole::Gradients : MemoryRole::Activations;
        }
    }

    std::vector<MemoryBlock> blocks_;
    std::unordered_map<std::int64_t, std::size_t> open_;
    std::vector<std::size_t> inBackward_;
    bool hasSeenForward_ = false;
    Nanos now_ = 0;
    double reserved_ = 0;
    std::optional<double> failedRequest_;
};

} // namespace

bool looksLikeMemorySnapshot(std::string_view start) {
    return start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 &&
           containsAny(start.substr(0, 64), {"segments", "device_traces"});
}

Capture readMemorySnapshot(const std::filesystem::path& path) {
    constexpr std::size_t maxEntries = 2'000'000;
    const PickleData pickle(path);
    const std::vector<const PickleNode*>& traces = pickle.root()["device_traces"].items;
    const std::vector<const PickleNode*>& segments = pickle.root()["segments"].items;
    const auto longest =
        std::ranges::max_element(traces, {}, [](const PickleNode* trace) { return trace->items.size(); });
    const bool hasTrace = longest != traces.end() && !(*longest)->items.empty();
    // A pickle can list one long segment many times over.
    std::size_t entries = hasTrace ? (*longest)->items.size() : 0;
    for (const PickleNode* segment : segments) {
        entries += (*segment)["blocks"].items.size();
    }
    if (entries > maxEntries) {
        failOn(path, "holds more than " + formatCount(maxEntries) +
                         " allocations. Record fewer, with max_entries.");
    }

    SnapshotReader reader;
    if (hasTrace) {
        reader.readTrace(**longest);
    }
    for (const PickleNode* segment : segments) {
        if ((*segment)["device"].number ==
            (hasTrace ? longest - traces.begin() : (*segments.front())["device"].number)) {
            reader.readSegment(*segment);
        }
    }
    if (reader.blockCount() == 0) {
        failOn(path, "is a PyTorch memory snapshot without allocations. Record the script instead: stepscope "
                     "record --steps 30 -- python YOUR_SCRIPT");
    }
    Capture capture;
    capture.run.observeIfUnknown(SettingKey::Device, std::string(keyOf(DeviceKind::Cuda)));
    reader.addTo(capture.run);
    capture.run.addNote("snapshot_limits",
                        "A memory snapshot holds no steps, modules or batch, and its tensors' roles are read "
                        "from their stacks. stepscope record measures all of these.");
    return capture;
}

} // namespace stepscope
