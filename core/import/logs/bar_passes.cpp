#include "core/import/logs/bar_passes.h"

#include "core/base/text.h"
#include "core/import/logs/text_cursor.h"

#include <cmath>

namespace stepscope::logs {
namespace {

std::string patternOf(std::string_view label) {
    std::string pattern;
    TextCursor cursor(label);
    while (!cursor.rest().empty()) {
        cursor.takeWhile([](char letter) { return letter > 0 && !isLetter(letter); });
        const std::string_view word =
            cursor.takeWhile([](char letter) { return letter <= 0 || isLetter(letter); });
        if (word.size() > 1 && word != "nan" && word != "inf") {
            pattern.append(word).append(" ");
        }
    }
    return pattern;
}

BarDrawing onClockOf(const BarPass& pass, BarDrawing bar) {
    if (pass.clockStart > 0) {
        bar.elapsed = std::max(0.0, bar.elapsed - pass.clockStart);
        bar.pace = bar.done > 0 ? std::optional(bar.elapsed / bar.done) : std::nullopt;
    }
    return bar;
}

bool continues(const BarPass& pass, const BarDrawing& bar, std::size_t line) {
    const BarPoint& last = pass.last;
    if (bar.done < last.done) {
        // Where each rank draws a bar, one lags behind another.
        const bool sameMoment = bar.done > 0 && std::abs(last.elapsed - bar.elapsed) <= 1;
        const bool justBehind = sameMoment || (last.done - bar.done <= 2 && pass.total > 20);
        return justBehind && (last.done < pass.total || (pass.advances > 3 && bar.done >= 0.9 * pass.total));
    }
    if (bar.done > last.done) {
        return !last.timed || bar.elapsed >= last.elapsed / 2 - 2;
    }
    const bool onlyItsEnd = pass.advances == 1 && pass.firstLine == last.line &&
                            (pass.total == 0 || last.done == pass.total) && !pass.byTrainer;
    if (onlyItsEnd) {
        // A notebook or a pasted terminal keeps one drawing an epoch.
        return line <= last.line + 1 && bar.label == pass.label && bar.elapsed == last.elapsed &&
               bar.pace == last.pace;
    }
    return last.done == 0 || bar.elapsed >= last.elapsed / 2 - 2;
}

void advance(BarPass& pass, const BarDrawing& bar, std::size_t line) {
    const BarPoint point{bar.done, bar.elapsed, bar.pace, line, bar.timed};
    pass.showsTraining =
        pass.showsTraining || containsAny(bar.postfix, {"loss", "Loss", "v_num", "lr=", "Epoch "});
    if (pass.advances == 0 &&
        (bar.done == 0 || (bar.timed && bar.elapsed == 0 && !bar.pace && bar.done < bar.total))) {
        pass.start = pass.last = point;
    } else if (bar.done > pass.last.done) {
        pass.first = pass.advances++ == 0 ? point : pass.first;
        pass.early = pass.advances == 1 || pass.early.elapsed < pass.first.elapsed + 4 ? point : pass.early;
        pass.last = point;
        pass.unit = bar.unit;
    } else if (bar.done == pass.last.done && bar.elapsed == pass.last.elapsed && bar.pace) {
        pass.last.pace = bar.pace; // Closing draws the mean of the whole pass.
    }
    if (pass.advances == 0 || pass.last.line == line) {
        pass.label = bar.label;
    }
}

/// The clock is cut to whole seconds, so in a short pass the drawn rate says where in that second it ended.
double secondsFor(double steps, double elapsed, const std::optional<double>& pace) {
    return elapsed < 60 && pace ? std::clamp(steps * *pace, elapsed, elapsed + 1) : elapsed;
}

} // namespace

bool BarPass::finished() const {
    // A bar that is erased at its end is not drawn in its last moments.
    return last.done >= total ||
           (last.done >= 0.9 * total && (total - last.done) * (last.elapsed + 1) / last.done <= 0.5);
}

double BarPass::resumedAt() const {
    if (!first.timed) {
        return 0;
    }
    if (start.done > 0 && start.elapsed == 0 && first.elapsed + 2 < last.elapsed) {
        const double pace = (last.elapsed - first.elapsed) / std::max(1.0, last.done - first.done);
        if (start.done * pace > 2) {
            return start.done;
        }
    }
    // A resumed bar shows at first more steps than its clock had time for, at the pace that follows.
    const auto paceUntil = [&](const BarPoint& end) {
        return (end.elapsed - first.elapsed - 1) / (end.done - first.done);
    };
    const double pace = advances > 1 ? std::min(paceUntil(early), paceUntil(last)) : first.pace.value_or(0);
    const double margin = advances > 2 ? 2 : 3;
    if (first.done < 10 || (first.done - 1) * pace <= margin * (first.elapsed + 1)) {
        return 0;
    }
    // Trainer jumps to the step after the checkpoint, and its rate then counts the jump.
    const bool jumped = !first.pace || *first.pace < pace / margin;
    return first.done - (jumped ? 1 : std::max(1.0, std::round(first.elapsed / *first.pace)));
}

double BarPass::steps() const {
    return std::round((finished() ? std::max(total, last.done) : last.done) - resumedAt());
}

double BarPass::seconds() const {
    if (resumedAt() == 0) {
        return last.done > 0 ? steps() * secondsFor(last.done, last.elapsed, last.pace) / last.done : 0;
    }
    // The time until the first drawing went to loading and skipping.
    return steps() *
           (advances > 1 ? (last.elapsed - first.elapsed) / (last.done - first.done) : last.pace.value_or(0));
}

bool BarFollower::isLateRank(const Track& track, const BarDrawing& bar) const {
    if (!track.previous) {
        return false;
    }
    const BarPass& previous = passes[*track.previous];
    return previous.advances > 3 && passes[track.current].last.done <= previous.last.done / 4 &&
           bar.done >= 0.9 * previous.last.done && previous.finished();
}

/// A label can change as its bar runs, and other output can run into it.
std::optional<std::size_t> BarFollower::relabelled(const BarDrawing& bar) const {
    const auto latest = latestOfTotal_.find(bar.total);
    if (latest == latestOfTotal_.end() || bar.total == 0) {
        return std::nullopt;
    }
    const BarPass& pass = passes[latest->second];
    const bool goesOn = pass.last.done < pass.total && bar.done >= pass.last.done &&
                        bar.elapsed >= pass.last.elapsed &&
                        wordingOf(pass.label).otherWork() == wordingOf(bar.label).otherWork();
    return goesOn ? std::optional(latest->second) : std::nullopt;
}

std::size_t BarFollower::add(const BarDrawing& bar, std::size_t line, std::string_view heading) {
    const auto [entry, isNew] = tracks_.try_emplace({bar.total, patternOf(bar.label)});
    Track& track = entry->second;
    if (!isNew && isLateRank(track, bar)) {
        return track.current;
    }
    if (isNew || !continues(passes[track.current], onClockOf(passes[track.current], bar), line)) {
        track.previous = isNew ? std::nullopt : std::optional(track.current);
        track.current = relabelled(bar).value_or(passes.size());
    }
    if (track.current == passes.size()) {
        const BarPass* before = track.previous ? &passes[*track.previous] : nullptr;
        const bool clockRunsOn = before != nullptr && bar.done == 0 && before->finished() &&
                                 before->last.elapsed >= 1 &&
                                 bar.elapsed >= before->clockStart + before->last.elapsed;
        passes.push_back({.total = bar.total,
                          .firstLine = line,
                          .heading = wordingOfHeading(heading),
                          .clockStart = clockRunsOn ? bar.elapsed : 0});
    }
    BarPass& pass = passes[track.current];
    advance(pass, onClockOf(pass, bar), line);
    if (pass.last.line == line) {
        pass.pattern = entry->first.second;
    }
    latestOfTotal_[bar.total] = track.current;
    return track.current;
}

} // namespace stepscope::logs
