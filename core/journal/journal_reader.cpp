#include "core/journal/journal_reader.h"

#include "core/base/byte_stream.h"
#include "core/base/text.h"
#include "core/journal/journal_writer.h"

#include <fmt/format.h>
#include <simdjson.h>

namespace stepscope {
namespace {

/// One line's keys. A key that is missing, null or of another type reads as not measured.
class RecordFields {
public:
    explicit RecordFields(simdjson::dom::object object) : object_(object) {}

    template <typename Type>
    [[nodiscard]] std::optional<Type> get(std::string_view key) const {
        Type value{};
        return object_[key].get(value) == simdjson::SUCCESS ? std::optional(value) : std::nullopt;
    }
    [[nodiscard]] std::string text(std::string_view key) const {
        return std::string(get<std::string_view>(key).value_or(""));
    }
    [[nodiscard]] std::optional<std::int64_t> count(std::string_view key,
                                                    std::int64_t maximum = durationLimit) const {
        const auto value = get<std::int64_t>(key);
        return value && *value >= 0 && *value <= maximum ? value : std::nullopt;
    }
    [[nodiscard]] bool isOn(std::string_view key) const { return get<bool>(key).value_or(false); }
    [[nodiscard]] SourceLine sourceLine(const std::string& prefix = "") const {
        return {text(prefix + "file"), static_cast<int>(count(prefix + "line", 1 << 30).value_or(0)),
                text(prefix + "function")};
    }
    /// Half the usual limit, which leaves room for moving between clocks.
    [[nodiscard]] std::optional<Nanos> time(std::string_view key) const { return count(key, timeLimit / 2); }
    [[nodiscard]] std::optional<Value> value(std::string_view key) const {
        if (const auto flag = get<bool>(key)) {
            return *flag;
        }
        if (const auto whole = get<std::int64_t>(key)) {
            return *whole;
        }
        if (const auto number = get<double>(key)) {
            return *number;
        }
        const auto words = get<std::string_view>(key);
        return words ? std::optional<Value>(std::string(*words)) : std::nullopt;
    }

private:
    simdjson::dom::object object_;
};

/// Each `add` returns whether the record was valid.
class JournalParser {
public:
    explicit JournalParser(const std::filesystem::path& path) { journal_.path = path; }

    void parse(std::string_view line, bool isWhole) {
        if (trimmed(line).empty()) {
            return;
        }
        simdjson::dom::object object;
        bool parsed = parser_.parse(line.data(), line.size()).get(object) == simdjson::SUCCESS;
        if (!parsed) {
            const std::string repaired = validUtf8(line);
            parsed = parser_.parse(repaired.data(), repaired.size()).get(object) == simdjson::SUCCESS;
        }
        if (journal_.producer.empty()) {
            if (!parsed || !addHeader(RecordFields(object))) {
                failOn(journal_.path, "is not a Stepscope journal, or its first line is damaged");
            }
        } else if (!(parsed && add(RecordFields(object))) && isWhole) {
            ++journal_.malformedLines;
        }
    }

    Journal take() && { return std::move(journal_); }

private:
    bool add(const RecordFields& record) {
        using Adder = bool (JournalParser::*)(const RecordFields&);
        static const std::map<std::string_view, Adder> adders{
            {"step", &JournalParser::addStep},       {"step_update", &JournalParser::addStepUpdate},
            {"span", &JournalParser::addSpan},       {"site", &JournalParser::addSite},
            {"setting", &JournalParser::addSetting}, {"fact", &JournalParser::addFact},
            {"device", &JournalParser::addDevice},   {"gpu_sample", &JournalParser::addGpuSample},
            {"trace", &JournalParser::addTrace},     {"cpu_sample", &JournalParser::addCpuSample},
            {"run", &JournalParser::addRun},         {"rank", &JournalParser::addRank},
            {"module", &JournalParser::addModule},   {"place", &JournalParser::addPlace},
            {"moments", &JournalParser::addMoments}, {"source", &JournalParser::addSource},
            {"tensors", &JournalParser::addTensors}, {"graph_break", &JournalParser::addGraphBreak},
            {"note", &JournalParser::addNote},       {"end", &JournalParser::addEnd}};
        const auto type = record.get<std::string_view>("type");
        const auto adder = adders.find(type.value_or(""));
        return adder != adders.end() ? (this->*adder->second)(record) : type.has_value();
    }

    bool addHeader(const RecordFields& record) {
        if (const auto version = record.count("version"); version > journalVersion) {
            failOn(journal_.path,
                   fmt::format("has the newer journal version {}, and this Stepscope reads up to "
                               "version {}. Update Stepscope to open it.",
                               version.value_or(0), journalVersion));
        }
        const auto started = record.time("time");
        const auto startedUnix = record.time("unix");
        journal_.producer = record.text("producer");
        journal_.host = record.text("host");
        journal_.pid = record.count("pid").value_or(0);
        journal_.started = started.value_or(0);
        journal_.startedUnix = startedUnix.value_or(0);
        return record.text("type") == "stepscope_journal" && started && startedUnix &&
               !journal_.producer.empty();
    }

    /// Trims any overlap with earlier spans, so that phases never add up to more than the time that passed.
    Nanos addPhase(Span span, Phase phase) {
        span.start =
            std::max(span.start, journal_.phases.empty() ? span.start : journal_.phases.back().span.end);
        if (span.length() <= 0 || phase == Phase::Other) {
            return 0;
        }
        journal_.phases.push_back({span, phase});
        return span.length();
    }

    void addPhases(Step& step, simdjson::dom::array spans) {
        std::vector<PhaseSpan> listed;
        for (const simdjson::dom::element span : spans) {
            std::string_view key;
            Nanos offset = 0;
            Nanos length = 0;
            if (span.at(0).get(key) == simdjson::SUCCESS && span.at(1).get(offset) == simdjson::SUCCESS &&
                span.at(2).get(length) == simdjson::SUCCESS && offset >= -durationLimit &&
                offset < step.duration) {
                const Nanos end =
                    std::min(offset + std::clamp<Nanos>(length, 0, durationLimit), step.duration);
                listed.push_back({{step.start + std::max<Nanos>(offset, 0), step.start + end},
                                  fromKey<Phase>(key).value_or(Phase::Other)});
            }
        }
        std::ranges::sort(listed, {}, [](const PhaseSpan& entry) { return entry.span.start; });
        for (const auto& [span, phase] : listed) {
            step.host[phase] += addPhase(span, phase);
        }
    }

    void readLateValues(Step& step, const RecordFields& record) {
        if (const auto object = record.get<simdjson::dom::object>("device_ns")) {
            const auto end = record.time("device_end");
            // Journals without `device_end` have no better figure for the device's own time.
            PhaseTimes& times =
                end ? (journal_.deviceReadings[step.index] = {*end}).spans : step.device.emplace();
            for (const Phase phase : allOf<Phase>()) {
                times[phase] = RecordFields(*object).count(keyOf(phase)).value_or(0);
            }
        }
        const auto loss = record.get<double>("loss");
        const auto tokens = record.count("tokens");
        step.loss = loss ? loss : step.loss;
        step.tokens = tokens ? tokens : step.tokens;
    }

    static StepRole roleOf(const RecordFields& record) {
        if (record.isOn("profiled")) {
            return StepRole::Profiled;
        }
        return record.isOn("first_graph_capture") || record.isOn("warmup") ? StepRole::Warmup
                                                                           : StepRole::Clean;
    }

    bool addStep(const RecordFields& record) {
        const auto index = record.count("index", std::numeric_limits<std::int32_t>::max());
        const auto start = record.time("start");
        const auto end = record.time("end");
        const Step* last = journal_.steps.empty() ? nullptr : &journal_.steps.back();
        if (!index || !start || !end || *end < *start || *end - *start > durationLimit ||
            (last != nullptr && (*index <= last->index || *start < last->start))) {
            return false;
        }
        Step& step = journal_.steps.emplace_back(Step{.index = static_cast<std::int32_t>(*index),
                                                      .role = roleOf(record),
                                                      .start = *start,
                                                      .duration = *end - *start,
                                                      .samples = record.count("samples"),
                                                      .paddedTokens = record.count("padded_tokens"),
                                                      .microBatches = record.count("micro_batches"),
                                                      .memoryBytes = record.count("memory_bytes"),
                                                      .compiles = record.count("compiles"),
                                                      .cpuFallbacks = record.count("cpu_fallbacks"),
                                                      .shape = record.text("shape")});
        if (const auto spans = record.get<simdjson::dom::array>("spans")) {
            addPhases(step, *spans);
        }
        step.host[Phase::Other] = step.duration - step.host.sum();
        readLateValues(step, record);
        return true;
    }

    bool addStepUpdate(const RecordFields& record) {
        const std::int64_t index = record.count("index").value_or(-1);
        const auto step = std::ranges::lower_bound(journal_.steps, index, {}, &Step::index);
        if (step != journal_.steps.end() && step->index == index) {
            readLateValues(*step, record);
        }
        return index >= 0;
    }

    bool addSpan(const RecordFields& record) {
        const auto start = record.time("start");
        const auto end = record.time("end");
        if (!start || !end || *end - *start > durationLimit) {
            return false;
        }
        addPhase({*start, *end}, fromKey<Phase>(record.text("phase")).value_or(Phase::Other));
        return true;
    }

    bool addSite(const RecordFields& record) {
        const auto time = record.count("ns");
        if (time) {
            SourceLine line = record.sourceLine();
            journal_.sourceSamples.push_back(
                {.phase = fromKey<Phase>(record.text("phase")).value_or(Phase::Other),
                 .file = std::move(line.file),
                 .line = line.line,
                 .function = std::move(line.function),
                 .callee = record.text("callee"),
                 .time = *time,
                 .preparesInput = record.isOn("prepares_input")});
        }
        return time.has_value();
    }

    bool addModule(const RecordFields& record) {
        journal_.code.modules.push_back({.path = record.text("path"),
                                         .className = record.text("class"),
                                         .parent = record.text("parent"),
                                         .instances = record.count("instances").value_or(1),
                                         .unoptimized = record.isOn("unoptimized")});
        return true;
    }

    bool addPlace(const RecordFields& record) {
        const bool isNext = record.count("id") == std::ssize(journal_.code.places);
        if (isNext) {
            journal_.code.places.push_back({record.text("module"), record.sourceLine(),
                                            record.sourceLine("library_"), record.isOn("in_pytorch")});
        }
        return isNext;
    }

    bool addMoments(const RecordFields& record) {
        const auto start = record.time("unix");
        const auto list = record.get<simdjson::dom::array>("moments");
        if (!start || !list) {
            return false;
        }
        CodeTrack& code = journal_.code;
        std::array<std::int64_t, 3> numbers{};
        std::size_t count = 0;
        for (const simdjson::dom::element number : *list) {
            if (number.get(numbers.at(count++ % numbers.size())) != simdjson::SUCCESS) {
                return false;
            }
            const auto [offset, place, entersModule] = numbers;
            if (offset < -durationLimit || offset > durationLimit || place < 0 ||
                place >= std::ssize(code.places)) {
                return false;
            }
            if (count % numbers.size() == 0) {
                // The Unix clock can be set back.
                const Nanos time =
                    std::max(*start + offset, code.moments.empty() ? 0 : code.moments.back().time);
                code.moments.push_back({time, static_cast<std::size_t>(place), entersModule != 0});
            }
        }
        return true;
    }

    bool addSource(const RecordFields& record) {
        const SourceLine line = record.sourceLine();
        journal_.source[{line.file, line.line}] = record.text("text");
        return true;
    }

    bool addTensors(const RecordFields& record) {
        const auto bytes = record.count("bytes");
        if (bytes) {
            journal_.heldTensors.push_back(
                {fromKey<MemoryRole>(record.text("role")).value_or(MemoryRole::Other), record.text("module"),
                 record.text("shape"), static_cast<double>(*bytes)});
        }
        return bytes.has_value();
    }

    bool addGraphBreak(const RecordFields& record) {
        journal_.graphBreaks.push_back({record.sourceLine(), record.text("reason")});
        return true;
    }

    bool addSetting(const RecordFields& record) {
        const Setting given{record.value("requested"), record.value("observed"), record.text("source")};
        const std::string key = record.text("key");
        if (!key.empty() && (given.requested || given.observed)) {
            journal_.settings[key].overrideWith(given);
        }
        return !key.empty();
    }

    bool addFact(const RecordFields& record) {
        const std::string key = record.text("key");
        if (auto value = record.value("value"); value && !key.empty()) {
            journal_.facts[key] = std::move(*value);
        }
        return !key.empty();
    }

    bool addDevice(const RecordFields& record) {
        const auto index = record.count("index", maxRanks);
        journal_.devices.push_back({.kind = record.text("kind"),
                                    .name = record.text("name"),
                                    .uuid = record.text("uuid"),
                                    .index = index ? std::optional(static_cast<int>(*index)) : std::nullopt,
                                    .memoryBytes = record.count("memory_bytes"),
                                    .used = record.isOn("used")});
        return true;
    }

    bool addGpuSample(const RecordFields& record) {
        const auto time = record.time("time");
        const std::string uuid = record.text("uuid");
        if (!time || uuid.empty()) {
            return false;
        }
        std::vector<Device>& devices = journal_.devices;
        const auto device = std::ranges::find(devices, uuid, &Device::uuid) - devices.begin();
        if (device == std::ssize(devices)) {
            devices.push_back({.kind = "cuda", .uuid = uuid});
        }
        journal_.gpuSamples.push_back({*time, static_cast<int>(device),
                                       record.get<double>("utilisation_percent"),
                                       record.count("memory_bytes"), record.get<double>("power_watts"),
                                       record.count("sm_clock_mhz"), record.count("memory_clock_mhz"),
                                       record.count("throttle_reasons"), record.count("other_processes")});
        return true;
    }

    bool addCpuSample(const RecordFields& record) {
        const auto time = record.time("time");
        if (time) {
            journal_.cpuSamples.push_back({*time, record.get<double>("run_cores"),
                                           record.get<double>("other_cores"), record.count("memory_bytes"),
                                           record.count("available_memory_bytes")});
        }
        return time.has_value();
    }

    bool addTrace(const RecordFields& record) {
        // Only the name counts: a journal cannot point outside its folder.
        const auto name = std::filesystem::path(record.text("file")).filename();
        const auto firstStep = record.count("first_step");
        if (firstStep) {
            journal_.traces.push_back({journal_.path.parent_path() / name, *firstStep});
        }
        return firstStep.has_value();
    }

    bool addRun(const RecordFields& record) {
        journal_.run = RunInfo{.name = record.text("name"),
                               .kind = fromKey<RunKind>(record.text("kind")).value_or(RunKind::Record),
                               .source = record.text("source")};
        return true;
    }

    bool addRank(const RecordFields& record) {
        const auto rank = record.count("rank", maxRanks - 1);
        journal_.rank = rank ? static_cast<int>(*rank) : journal_.rank;
        return rank.has_value();
    }

    bool addNote(const RecordFields& record) {
        journal_.notes.push_back(
            {record.text("code"), record.text("text"), record.count("count").value_or(1)});
        return true;
    }

    bool addEnd(const RecordFields& record) {
        const auto status = fromKey<RunStatus>(record.text("status"));
        if (!status || status == RunStatus::Running) {
            return false;
        }
        journal_.ending = {*status, record.text("message")};
        return true;
    }

    simdjson::dom::parser parser_;
    Journal journal_;
};

} // namespace

bool looksLikeJournal(std::string_view start) {
    const std::string_view firstLine = trimmed(start).substr(0, trimmed(start).find('\n'));
    return firstLine.starts_with('{') && contains(firstLine.substr(0, 1000), "\"stepscope_journal\"");
}

Journal readJournal(const std::filesystem::path& path) {
    constexpr std::size_t maxLineBytes = std::size_t{16} << 20U;
    JournalParser parser(path);
    forEachLine(path, maxLineBytes,
                [&](std::string_view line, bool isWhole) { parser.parse(line, isWhole); });
    return std::move(parser).take();
}

} // namespace stepscope
