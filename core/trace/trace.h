#pragma once

#include "core/run/phase_line.h"
#include "core/run/run.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

namespace stepscope {

inline constexpr std::size_t maxNameLength = 16'384;
inline constexpr std::size_t maxTracks = 100'000;

/// Interns strings. Index 0 is the empty string.
class NameTable {
public:
    NameTable() { intern(""); }
    NameTable(NameTable&&) = default;
    NameTable& operator=(NameTable&&) = default;
    NameTable(const NameTable&) = delete;
    NameTable& operator=(const NameTable&) = delete;
    ~NameTable() = default;

    std::uint32_t intern(std::string_view text);
    const std::string& operator[](std::uint32_t index) const { return texts_[index]; }
    [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(texts_.size()); }
    [[nodiscard]] std::vector<std::string> texts() const { return {texts_.begin(), texts_.end()}; }

    /// `judge(text)` for each name, so that a loop over intervals need not look at text.
    template <typename Judge>
    auto map(const Judge& judge) const {
        std::vector<decltype(judge(std::string_view()))> results;
        results.reserve(texts_.size());
        for (const std::string& text : texts_) {
            results.push_back(judge(std::string_view(text)));
        }
        return results;
    }

private:
    std::deque<std::string> texts_;
    std::unordered_map<std::string_view, std::uint32_t> indexes_;
};

/// An operator that may have made a node of autograd's graph, or the backward pass's run of that node.
struct AutogradMark {
    Nanos time = 0; ///< A node's start; a moment early in an operator.
    std::int64_t number = 0;
    bool isNode = false;
};

/// One process's events, as any reader hands them over: uninterpreted and in any order.
struct Trace {
    std::string source; ///< The file's name, for messages.
    std::string processId;
    std::optional<int> rank;
    std::optional<int> worldSize;
    std::string deviceKind = "cuda";
    std::map<int, Device> listedDevices; ///< Used or not.
    NameTable names;
    std::deque<Track> tracks;
    /// For device work whose category the format states, by name: copies and sets at least.
    std::map<std::uint32_t, KernelCategory> statedCategories;
    /// Where capture was on throughout, so that a step in it has all its kernels.
    SpanSet covered;
    /// The steps in which a profiler started. That holds up the host, so the GPU's idle time means nothing.
    SpanSet disturbed;
    CodeTrack code;
    std::vector<AutogradMark> autogradMarks;
    std::vector<MemoryEvent> memoryEvents;
    std::vector<HeldTensors> heldTensors;
    std::vector<Note> notes;

    /// Adds the track if it is new. The reference stays valid as more are added.
    Track& track(TrackKind kind, std::optional<int> device, const std::string& lane);
    void sort();
    void shift(Nanos offset);
    /// Takes over another trace of the same process.
    void absorb(Trace other);

    [[nodiscard]] std::vector<const Track*> tracksOf(TrackKind kind) const;
    [[nodiscard]] bool hasDeviceWork() const { return !tracksOf(TrackKind::GpuStream).empty(); }
    /// From the first start to the last end. Empty without intervals.
    [[nodiscard]] std::optional<Span> extent() const;
    /// The steps that this trace covers, and so has all the kernels of.
    [[nodiscard]] std::vector<Step*> capturedAmong(std::span<Step> steps) const;
    [[nodiscard]] Kernel kernelNamed(std::uint32_t name) const;
    [[nodiscard]] std::vector<const Interval*> intervalsNamed(std::initializer_list<TrackKind> kinds,
                                                              bool (*wanted)(std::string_view name)) const;
    [[nodiscard]] SpanSet spansNamed(std::initializer_list<TrackKind> kinds,
                                     bool (*wanted)(std::string_view name)) const;

private:
    std::map<std::tuple<TrackKind, std::optional<int>, std::string>, std::size_t> trackIndexes_;
};

/// Whether the spans hold the middle of the host's work on the step.
bool holdsMiddle(const SpanSet& spans, const Step& step);

} // namespace stepscope
