#include "core/analysis/operator_attribution.h"

#include "core/run/steps.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>
#include <utility>

namespace stepscope {
namespace {

/// Name 0 is the empty one.
constexpr std::uint32_t noOperator = 0;

std::vector<std::size_t> tracksOfKind(const TimelineSource& reader, int rank, TrackKind kind) {
    std::vector<std::size_t> found;
    for (std::size_t track = 0; track < reader.tracks().size(); ++track) {
        if (reader.tracks()[track].rank == rank && reader.tracks()[track].kind == kind) {
            found.push_back(track);
        }
    }
    return found;
}

std::optional<std::size_t> operatorTrackBeside(const TimelineSource& reader, std::size_t launches) {
    const TrackInfo& thread = reader.tracks()[launches];
    for (const std::size_t track : tracksOfKind(reader, thread.rank, TrackKind::Operators)) {
        if (reader.tracks()[track].lane == thread.lane) {
            return track;
        }
    }
    return std::nullopt;
}

/// Finds the innermost operator around each of a series of calls, which must come in order.
class OperatorStack {
public:
    explicit OperatorStack(std::vector<Interval> operators) : operators_(std::move(operators)) {}

    const Interval* around(const Interval& call) {
        for (; next_ < operators_.size() && operators_[next_].start <= call.start; ++next_) {
            open_.push_back(&operators_[next_]);
        }
        while (!open_.empty() && open_.back()->end() < call.start + (call.duration + 1) / 2) {
            open_.pop_back();
        }
        return open_.empty() ? nullptr : open_.back();
    }

private:
    std::vector<Interval> operators_;
    std::vector<const Interval*> open_;
    std::size_t next_ = 0;
};

struct LaunchedWork {
    double count = 0;
    double time = 0;
};

/// Sums kernels by name and operator, a stretch of time at a time, so that memory does not grow with the run.
class OperatorTally {
public:
    OperatorTally(TimelineSource& reader, const Run& run, std::optional<Span> slice)
        : reader_(reader), run_(run), slice_(slice) {}

    void addRank(int rank, const std::function<void(double)>& progress) {
        Span whole{timeLimit, -timeLimit};
        std::int64_t count = 0;
        for (const TrackInfo& track : reader_.tracks()) {
            if (track.rank == rank && track.kind != TrackKind::Phases && track.count > 0) {
                whole = {std::min(whole.start, track.first), std::max(whole.end, track.last + 1)};
                count += track.count;
            }
        }
        constexpr std::int64_t intervalsAtOnce = 100'000;
        const Nanos length = count == 0 ? 1 : whole.length() / (count / intervalsAtOnce + 1) + 1;
        recent_.clear();
        older_.clear();
        for (Nanos start = whole.start; start < whole.end; start += length) {
            progress(static_cast<double>(start - whole.start) / static_cast<double>(whole.length()));
            readLaunches(rank, {start, start + length});
            readKernels(rank, {start, start + length});
        }
    }

    /// By kernel name, then by operator name.
    std::map<std::uint32_t, std::map<std::uint32_t, LaunchedWork>> work;

private:
    void readLaunches(int rank, Span span) {
        constexpr std::size_t remembered = 200'000;
        if (recent_.size() > remembered) {
            older_ = std::exchange(recent_, {});
        }
        for (const std::size_t track : tracksOfKind(reader_, rank, TrackKind::Launches)) {
            const auto operators = operatorTrackBeside(reader_, track);
            if (!operators) {
                continue;
            }
            // Clocks of host and device differ a little, so a kernel can seem to precede its launch.
            const Nanos end = span.end + millisecond;
            OperatorStack stack(reader_.intervals(*operators, span.start, end));
            for (const Interval& call : reader_.intervals(track, span.start, end)) {
                const Interval* around = call.start >= span.start ? stack.around(call) : nullptr;
                if (around != nullptr && call.correlation != 0) {
                    recent_[call.correlation] = around->name;
                }
            }
        }
    }

    [[nodiscard]] std::uint32_t operatorOf(const Interval& kernel) const {
        for (const auto* launches : {&recent_, &older_}) {
            if (const auto found = launches->find(kernel.correlation); found != launches->end()) {
                return found->second;
            }
        }
        return noOperator;
    }

    [[nodiscard]] bool isInSlice(std::span<const Step> steps, const Interval& kernel) const {
        if (!slice_ || kernel.step < 0 || kernel.step >= std::ssize(steps)) {
            return !slice_;
        }
        const Step& step = steps[static_cast<std::size_t>(kernel.step)];
        const Nanos middle = step.start + step.duration / 2;
        return middle >= slice_->start && middle <= slice_->end;
    }

    void readKernels(int rank, Span span) {
        const std::span<const Step> steps = stepsOfRank(run_, rank);
        for (const std::size_t track : tracksOfKind(reader_, rank, TrackKind::GpuStream)) {
            for (const Interval& kernel : reader_.intervals(track, span.start, span.end - 1)) {
                if (kernel.start >= span.start && isInSlice(steps, kernel)) {
                    LaunchedWork& total = work[kernel.name][operatorOf(kernel)];
                    total.count += 1;
                    total.time += static_cast<double>(kernel.duration);
                }
            }
        }
    }

    TimelineSource& reader_;
    const Run& run_;
    std::optional<Span> slice_;
    std::unordered_map<std::int64_t, std::uint32_t> recent_;
    std::unordered_map<std::int64_t, std::uint32_t> older_;
};

void appendShares(std::vector<KernelRow>& rows, const KernelRow& kernel,
                  const std::map<std::uint32_t, LaunchedWork>& launchers,
                  const std::vector<std::string>& names) {
    LaunchedWork whole;
    for (const auto& [name, work] : launchers) {
        whole = {whole.count + work.count, whole.time + work.time};
    }
    for (const auto& [name, work] : launchers) {
        KernelRow& row = rows.emplace_back(kernel);
        row.kernel.name = row.shortName = name == noOperator ? "(no operator recorded)" : names[name];
        const double calls = work.count / whole.count;
        const double time = whole.time > 0 ? work.time / whole.time : calls;
        row.count = std::llround(static_cast<double>(kernel.count) * calls);
        row.callsPerStep *= calls;
        row.time *= time;
        row.timePerStep *= time;
    }
}

} // namespace

std::optional<TrackInterval> findLauncher(TimelineSource& reader, const TrackInterval& kernel) {
    if (kernel.interval.correlation == 0) {
        return std::nullopt;
    }
    const auto threads = tracksOfKind(reader, reader.tracks()[kernel.track].rank, TrackKind::Launches);
    // The host can be far ahead of the GPU, so the search goes back in growing strides.
    Nanos end = kernel.interval.end() + millisecond;
    for (Nanos stride = 4 * millisecond; stride < 60 * second; end -= stride, stride *= 2) {
        for (const std::size_t track : threads) {
            const auto calls = reader.intervals(track, end - stride, end);
            const auto call = std::ranges::find(calls, kernel.interval.correlation, &Interval::correlation);
            if (call == calls.end()) {
                continue;
            }
            if (const auto operators = operatorTrackBeside(reader, track)) {
                OperatorStack stack(reader.intervals(*operators, call->start, call->end()));
                if (const Interval* around = stack.around(*call)) {
                    return TrackInterval{*operators, *around};
                }
            }
            return TrackInterval{track, *call};
        }
    }
    return std::nullopt;
}

std::vector<KernelRow> kernelsByOperator(const Summary& summary, const Run& run, std::optional<Span> slice,
                                         TimelineSource& reader,
                                         const std::function<void(double)>& progress) {
    if (summary.kernelsAreOperators) {
        return summary.kernels;
    }
    std::set<int> ranks;
    for (const TrackInfo& track : reader.tracks()) {
        ranks.insert(track.rank);
    }
    OperatorTally tally(reader, run, slice);
    double done = 0;
    for (const int rank : ranks) {
        tally.addRank(rank,
                      [&](double share) { progress((done + share) / static_cast<double>(ranks.size())); });
        done += 1;
    }
    std::map<std::string_view, std::map<std::uint32_t, LaunchedWork>> byKernel;
    for (auto& [name, launchers] : tally.work) {
        byKernel[reader.names()[name]] = std::move(launchers);
    }
    std::vector<KernelRow> rows;
    for (const KernelRow& kernel : summary.kernels) {
        auto& launchers = byKernel[kernel.kernel.name];
        if (launchers.empty()) {
            launchers[noOperator] = {1, 1};
        }
        appendShares(rows, kernel, launchers, reader.names());
    }
    return rows;
}

} // namespace stepscope
