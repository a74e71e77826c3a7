#include "core/store/codec.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/run/spans.h"

#include <zstd.h>

#include <memory>
#include <numeric>

namespace stepscope {
namespace {

constexpr std::size_t maxVarintBytes = 10;
constexpr std::size_t intervalColumns = 6;
constexpr std::size_t maxBlockSize = (intervalsPerBlock + 1) * intervalColumns * maxVarintBytes;
constexpr std::size_t maxBlobBytes = std::size_t{256} << 20U;

std::string compressed(std::string_view bytes) {
    thread_local const std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                                       ZSTD_freeCCtx);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
    std::string result(ZSTD_compressBound(bytes.size()), '\0');
    const std::size_t size =
        ZSTD_compress2(context.get(), result.data(), result.size(), bytes.data(), bytes.size());
    if (ZSTD_isError(size) != 0) {
        throw Error(std::string("Cannot compress the run: ") + ZSTD_getErrorName(size));
    }
    result.resize(size);
    return result;
}

std::optional<std::string> decompressed(std::string_view blob, std::size_t limit) {
    thread_local const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                       ZSTD_freeDCtx);
    const unsigned long long size = ZSTD_getFrameContentSize(blob.data(), blob.size());
    if (size > limit) {
        return std::nullopt;
    }
    std::string result(size, '\0');
    if (ZSTD_decompressDCtx(context.get(), result.data(), result.size(), blob.data(), blob.size()) != size) {
        return std::nullopt;
    }
    return result;
}

void putVarint(std::string& bytes, std::uint64_t value) {
    for (; value >= 0x80; value >>= 7U) {
        bytes += static_cast<char>(value | 0x80U);
    }
    bytes += static_cast<char>(value);
}

/// Differences wrap around, so that any two values have one.
class DeltaCoder {
public:
    std::uint64_t encode(std::int64_t value) {
        const std::uint64_t delta = static_cast<std::uint64_t>(value) - previous_;
        previous_ += delta;
        return (delta << 1U) ^ (0 - (delta >> 63U));
    }
    std::int64_t decode(std::uint64_t zigzag) {
        previous_ += (zigzag >> 1U) ^ (0 - (zigzag & 1U));
        return static_cast<std::int64_t>(previous_);
    }

private:
    std::uint64_t previous_ = 0;
};

struct VarintReader {
    std::string_view rest;
    bool overran = false;

    std::uint64_t next() {
        std::uint64_t value = 0;
        for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += 7) {
            const auto byte = static_cast<unsigned char>(rest.front());
            rest.remove_prefix(1);
            value |= std::uint64_t{byte & 0x7FU} << shift;
            if (byte < 0x80) {
                return value;
            }
        }
        overran = true;
        return 0;
    }
};

/// Older traces count whole microseconds; dividing saves a byte on every time.
Nanos commonTimeUnit(std::span<const Interval> intervals) {
    Nanos unit = microsecond;
    for (const Interval& interval : intervals) {
        unit = std::gcd(unit, std::gcd(interval.start % unit, interval.duration % unit));
        if (unit == 1) {
            break;
        }
    }
    return unit;
}

} // namespace

std::string encodeIntervals(std::span<const Interval> intervals) {
    const Nanos unit = commonTimeUnit(intervals);
    std::string bytes;
    putVarint(bytes, intervals.size());
    putVarint(bytes, static_cast<std::uint64_t>(unit));
    const auto putColumn = [&](auto valueOf) {
        DeltaCoder delta;
        for (const Interval& interval : intervals) {
            putVarint(bytes, static_cast<std::uint64_t>(valueOf(interval, delta)));
        }
    };
    putColumn(
        [&](const Interval& interval, DeltaCoder& delta) { return delta.encode(interval.start / unit); });
    putColumn([&](const Interval& interval, DeltaCoder&) { return interval.duration / unit; });
    putColumn([](const Interval& interval, DeltaCoder& delta) { return delta.encode(interval.correlation); });
    putColumn([](const Interval& interval, DeltaCoder&) { return interval.name; });
    putColumn([](const Interval& interval, DeltaCoder&) { return interval.detail; });
    putColumn([](const Interval& interval, DeltaCoder& delta) { return delta.encode(interval.step); });
    return compressed(bytes);
}

std::optional<std::vector<Interval>> decodeIntervals(std::string_view blob) {
    const auto bytes = decompressed(blob, maxBlockSize);
    VarintReader reader{bytes ? std::string_view(*bytes) : ""};
    const std::uint64_t count = reader.next();
    const auto unit = static_cast<Nanos>(reader.next());
    if (reader.overran || count > intervalsPerBlock || unit < 1 || unit > microsecond) {
        return std::nullopt;
    }
    std::vector<Interval> intervals(count);
    const auto takeColumn = [&](auto member, bool deltaCoded) {
        DeltaCoder delta;
        for (Interval& interval : intervals) {
            const std::uint64_t raw = reader.next();
            using Type = std::remove_reference_t<decltype(interval.*member)>;
            interval.*member = deltaCoded ? static_cast<Type>(delta.decode(raw)) : static_cast<Type>(raw);
        }
    };
    takeColumn(&Interval::start, true);
    takeColumn(&Interval::duration, false);
    takeColumn(&Interval::correlation, true);
    takeColumn(&Interval::name, false);
    takeColumn(&Interval::detail, false);
    takeColumn(&Interval::step, true);
    const Nanos latest = timeLimit / unit;
    const Nanos longest = durationLimit / unit;
    for (Interval& interval : intervals) {
        if (interval.start < -latest || interval.start > latest || interval.duration < 0 ||
            interval.duration > longest) {
            return std::nullopt;
        }
        interval.start *= unit;
        interval.duration *= unit;
    }
    return reader.overran ? std::nullopt : std::optional(std::move(intervals));
}

std::string encodeTasks(const std::vector<StepTask>& tasks) {
    std::string bytes;
    std::int64_t index = 0;
    for (const StepTask& task : tasks) {
        for (const std::int64_t field : std::initializer_list<std::int64_t>{
                 static_cast<int>(task.kind), static_cast<int>(task.phase), static_cast<int>(task.category),
                 task.precision ? static_cast<int>(*task.precision) + 1 : 0, task.cost + 1, task.stream,
                 task.after < 0 ? 0 : index - task.after, task.time, task.latency, task.gap}) {
            putVarint(bytes, static_cast<std::uint64_t>(field));
        }
        ++index;
    }
    return compressed(bytes);
}

std::optional<std::vector<StepTask>> decodeTasks(std::string_view blob) {
    const auto bytes = decompressed(blob, maxBlobBytes / 8);
    VarintReader reader{bytes ? std::string_view(*bytes) : "", !bytes};
    const auto below = [&reader](auto limit) {
        const std::uint64_t value = reader.next();
        reader.overran = reader.overran || value >= static_cast<std::uint64_t>(limit);
        return static_cast<std::int64_t>(reader.overran ? 0 : value);
    };
    std::vector<StepTask> tasks;
    while (!reader.rest.empty() && !reader.overran) {
        StepTask task;
        task.kind = static_cast<TaskKind>(below(3));
        task.phase = static_cast<Phase>(below(allOf<Phase>().size()));
        task.category = static_cast<KernelCategory>(below(allOf<KernelCategory>().size()));
        const std::int64_t precision = below(allOf<Precision>().size() + 1);
        task.precision = precision > 0 ? std::optional(static_cast<Precision>(precision - 1)) : std::nullopt;
        task.cost = static_cast<std::int32_t>(below(INT32_MAX) - 1);
        task.stream = static_cast<std::int32_t>(below(TaskGraph::maxStreams));
        const std::int64_t back = below(tasks.size() + 1);
        task.after = static_cast<std::int32_t>(back == 0 ? -1 : std::ssize(tasks) - back);
        for (Nanos* time : {&task.time, &task.latency, &task.gap}) {
            *time = below(timeLimit);
        }
        tasks.push_back(task);
    }
    return reader.overran ? std::nullopt : std::optional(std::move(tasks));
}

std::string encodeNames(const std::vector<std::string>& names) {
    std::string bytes;
    for (const std::string& name : names) {
        putVarint(bytes, name.size());
        bytes += name;
    }
    return compressed(bytes);
}

std::optional<std::vector<std::string>> decodeNames(std::string_view blob) {
    const auto bytes = decompressed(blob, maxBlobBytes);
    if (!bytes) {
        return std::nullopt;
    }
    std::vector<std::string> names;
    for (VarintReader reader{*bytes}; !reader.rest.empty();) {
        const std::uint64_t size = reader.next();
        if (reader.overran || size > reader.rest.size() || names.size() >= maxNames) {
            return std::nullopt;
        }
        names.push_back(validUtf8(reader.rest.substr(0, size)));
        reader.rest.remove_prefix(size);
    }
    return names;
}

std::string encodeBins(const std::vector<std::uint8_t>& bins) {
    return compressed(std::string(bins.begin(), bins.end()));
}

std::optional<std::vector<std::uint8_t>> decodeBins(std::string_view blob) {
    const auto bytes = decompressed(blob, maxBlobBytes / 4);
    return bytes ? std::optional(std::vector<std::uint8_t>(bytes->begin(), bytes->end())) : std::nullopt;
}

} // namespace stepscope
