#include "core/ingest/devices.h"

#include "core/base/text.h"
#include "core/ingest/rank_facts.h"

#include <algorithm>

namespace stepscope {
namespace {

/// NVML puts a prefix before the digits that PyTorch gives.
std::string bareUuid(const std::string& uuid) {
    return lowercase(uuid.starts_with("GPU-") || uuid.starts_with("MIG-") ? uuid.substr(4) : uuid);
}

class DeviceList {
public:
    explicit DeviceList(Run& run) : run_(run) {}

    int add(const Journal& journal, const Device& device) {
        const std::string& host = journal.host;
        const std::string number = device.kind + " " + std::to_string(device.index.value_or(0));
        // Each process on a split card may have another slice.
        const std::string identity = namesCardOfSlice(device) ? host + " " + std::to_string(journal.pid)
                                     : !device.uuid.empty()   ? bareUuid(device.uuid)
                                     : device.kind == "cpu"   ? "cpu"
                                                              : host + " " + number;
        auto known = ids_.find(identity);
        if (known == ids_.end()) {
            known =
                ids_.emplace(identity, busiestUnclaimed(host, device).value_or(run_.devices.size())).first;
        }
        if (known->second == run_.devices.size()) {
            run_.devices.push_back(device);
            hosts_.push_back(host);
        }
        Device& merged = run_.devices[known->second];
        merged.name = merged.name.empty() ? device.name : merged.name;
        merged.index = merged.index ? merged.index : device.index;
        merged.memoryBytes = merged.memoryBytes ? merged.memoryBytes : device.memoryBytes;
        merged.used = merged.used || device.used;
        return static_cast<int>(known->second);
    }

private:
    /// CUDA may give a MIG slice its card's UUID, which NVML's list of slices lacks.
    [[nodiscard]] bool namesCardOfSlice(const Device& device) const {
        return device.used && !ids_.contains(bareUuid(device.uuid)) &&
               std::ranges::any_of(run_.devices, [&](const Device& listed) {
                   return listed.uuid.starts_with("MIG-") && listed.name == device.name;
               });
    }

    /// A slice reports no utilisation, so there the memory that it gained stands in.
    [[nodiscard]] std::vector<std::pair<double, std::int64_t>> workByDevice() const {
        std::vector<std::pair<double, std::int64_t>> work(run_.devices.size());
        std::map<int, std::int64_t> firstMemory;
        for (const GpuSample& sample : run_.gpuSamples) {
            auto& [utilisation, gain] = work[static_cast<std::size_t>(sample.device)];
            utilisation += sample.utilisationPercent.value_or(0);
            if (sample.memoryBytes) {
                const std::int64_t first =
                    firstMemory.emplace(sample.device, *sample.memoryBytes).first->second;
                gain = std::max(gain, *sample.memoryBytes - first);
            }
        }
        return work;
    }

    /// Older PyTorch gives no UUID, and its numbering is not NVML's. The GPU that worked is the best guess.
    [[nodiscard]] std::optional<std::size_t> busiestUnclaimed(const std::string& host,
                                                              const Device& device) const {
        if ((!device.uuid.empty() && !namesCardOfSlice(device)) || device.kind != "cuda" || !device.used) {
            return std::nullopt;
        }
        const auto work = workByDevice();
        std::optional<std::size_t> best;
        for (std::size_t id = 0; id < run_.devices.size(); ++id) {
            const Device& listed = run_.devices[id];
            if (hosts_[id] == host && listed.name == device.name && !listed.used &&
                (!best || work[id] > work[*best])) {
                best = id;
            }
        }
        return best;
    }

    Run& run_;
    std::map<std::string, std::size_t> ids_;
    std::vector<std::string> hosts_;
};

/// The position in the journal's list of the GPU that its process trained on.
std::optional<std::size_t> trainingGpuOf(const Journal& journal) {
    const auto setting = journal.settings.find(std::string(keyOf(SettingKey::Device)));
    const std::string observed = setting != journal.settings.end() && setting->second.observed
                                     ? toText(*setting->second.observed)
                                     : "";
    std::optional<std::size_t> found;
    for (std::size_t place = 0; place < journal.devices.size(); ++place) {
        const Device& device = journal.devices[place];
        const bool isNamed = observed == device.kind + ":" + std::to_string(device.index.value_or(-1));
        found = device.used && device.kind != "cpu" && (!found || isNamed) ? place : found;
    }
    return found;
}

} // namespace

void addDevicesAndSamples(Run& run, const std::vector<Journal>& journals, const std::string& firstHost) {
    const bool hasRanks =
        std::ranges::any_of(journals, [](const Journal& journal) { return journal.rank > 0; });
    if (hasRanks) {
        addFactsOfRanks(run, journals, firstHost);
    }
    DeviceList devices(run);
    for (const bool trains : {false, true}) {
        for (const Journal& journal : journals) {
            if (journal.steps.empty() == trains) {
                continue;
            }
            std::vector<int> ids;
            ids.reserve(journal.devices.size());
            for (const Device& device : journal.devices) {
                ids.push_back(devices.add(journal, device));
            }
            if (const auto gpu = trainingGpuOf(journal); gpu && trains && hasRanks && journal.rank) {
                run.setFact({FactKey::DeviceOfRank, std::to_string(*journal.rank)}, std::int64_t{ids[*gpu]});
            }
            for (GpuSample sample : journal.gpuSamples) {
                sample.device = ids[static_cast<std::size_t>(sample.device)];
                run.gpuSamples.push_back(sample);
            }
            if (journal.host == firstHost) {
                run.cpuSamples.insert(run.cpuSamples.end(), journal.cpuSamples.begin(),
                                      journal.cpuSamples.end());
            }
        }
    }
    std::ranges::stable_sort(run.gpuSamples, {}, &GpuSample::time);
    std::ranges::stable_sort(run.cpuSamples, {}, &CpuSample::time);
    for (Device& device : run.devices) {
        device.used = device.used || (device.kind == "cpu" && run.observedText(SettingKey::Device) == "cpu");
    }
}

} // namespace stepscope
