#include "core/ingest/code_details.h"

namespace stepscope {
namespace {

using FileAndLine = SourceText::key_type;
using TimeByLine = std::map<FileAndLine, double>;

TimeByLine timeOfSamples(const std::vector<SourceSample>& samples) {
    TimeByLine times;
    for (const SourceSample& sample : samples) {
        times[{sample.file, sample.line}] += toSeconds(sample.time);
    }
    return times;
}

TimeByLine timeInWindow(const CodeProfile& code, bool onDevice) {
    TimeByLine times;
    for (const CodeCost& cost : code.costs) {
        for (const SourceLine* line : {&code.places[cost.place].line, &code.places[cost.place].library}) {
            times[{line->file, line->line}] += onDevice ? cost.device : cost.host;
        }
    }
    return times;
}

void keepSourceAround(SourceText& kept, const SourceText& all, const FileAndLine& line) {
    constexpr int context = 2;
    kept.insert(all.lower_bound({line.first, line.second - context}),
                all.upper_bound({line.first, line.second + context}));
}

/// Around each line with a noticeable share of these times, which bounds their number too.
void keepHotSource(SourceText& kept, const SourceText& all, const TimeByLine& times) {
    constexpr double minShare = 0.004;
    double total = 0;
    for (const auto& [line, time] : times) {
        total += time;
    }
    for (const auto& [line, time] : times) {
        if (time > minShare * total) {
            keepSourceAround(kept, all, line);
        }
    }
}

} // namespace

void addCodeDetails(Run& run, const std::vector<Journal>& journals) {
    SourceText source;
    std::map<SourceLine, std::string> graphBreaks;
    std::map<std::tuple<std::string, int, std::string>, SourceSample> inWorkers;
    for (const Journal& journal : journals) {
        source.insert(journal.source.begin(), journal.source.end());
        for (const GraphBreak& graphBreak : journal.graphBreaks) {
            graphBreaks.try_emplace(graphBreak.line, graphBreak.reason);
        }
        for (const SourceSample& sample : journal.producer == "loader" ? std::span(journal.sourceSamples)
                                                                       : std::span<const SourceSample>()) {
            const auto [entry, isNew] =
                inWorkers.try_emplace({sample.file, sample.line, sample.callee}, sample);
            entry->second.time = std::min(entry->second.time + (isNew ? 0 : sample.time), timeLimit);
        }
    }
    for (const auto& [place, sample] : inWorkers) {
        run.workerSamples.push_back(sample);
    }
    for (const auto& [line, reason] : graphBreaks) {
        run.code.graphBreaks.push_back({line, reason});
        keepSourceAround(run.code.source, source, {line.file, line.line});
    }
    for (const TimeByLine& times : {timeInWindow(run.code, false), timeInWindow(run.code, true),
                                    timeOfSamples(run.sourceSamples), timeOfSamples(run.workerSamples)}) {
        keepHotSource(run.code.source, source, times);
    }
}

} // namespace stepscope
