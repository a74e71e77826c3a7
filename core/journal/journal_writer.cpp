#include "core/journal/journal_writer.h"

#include "core/base/json_string.h"

#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <ctime>
#include <fcntl.h>
#include <unistd.h>

namespace stepscope {
namespace {

Nanos readClock(clockid_t clock) {
    timespec now{};
    clock_gettime(clock, &now);
    return now.tv_sec * second + now.tv_nsec;
}

struct JsonEncoder {
    std::string operator()(bool value) const { return value ? "true" : "false"; }
    std::string operator()(std::int64_t value) const { return std::to_string(value); }
    std::string operator()(const std::string& value) const { return jsonString(value); }
    std::string operator()(double value) const {
        if (!std::isfinite(value)) {
            return "null";
        }
        std::array<char, 32> digits{};
        return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
    }
};

} // namespace

Nanos monotonicNow() {
    return readClock(CLOCK_MONOTONIC);
}

Nanos unixNow() {
    return readClock(CLOCK_REALTIME);
}

std::string hostName() {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

bool appendAll(int descriptor, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = write(descriptor, bytes.data(), bytes.size());
        if (written >= 0) {
            bytes.remove_prefix(static_cast<std::size_t>(written));
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

JournalRecord::JournalRecord(std::string_view type) : text_("{\"type\":" + jsonString(type)) {}

JournalRecord& JournalRecord::add(std::string_view key, const Value& value) {
    return addJson(key, std::visit(JsonEncoder{}, value));
}

JournalRecord& JournalRecord::addJson(std::string_view key, std::string_view json) {
    text_.append(",").append(jsonString(key)).append(":").append(json);
    return *this;
}

JournalWriter::JournalWriter(const std::filesystem::path& folder, std::string_view producer) {
    const std::string host = hostName();
    const std::string name = std::string(producer) + "-" + host + "-" + std::to_string(getpid());
    const std::filesystem::path path = folder / (name + std::string(journalExtension));
    descriptor_ = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    write(JournalRecord("stepscope_journal")
              .add("version", journalVersion)
              .add("producer", std::string(producer))
              .add("host", host)
              .add("pid", getpid())
              .add("time", monotonicNow())
              .add("unix", unixNow()));
}

JournalWriter::~JournalWriter() {
    if (descriptor_ >= 0) {
        close(descriptor_);
    }
}

void JournalWriter::write(const JournalRecord& record) {
    const std::string line = record.line();
    const std::lock_guard lock(mutex_);
    if (descriptor_ >= 0 && !appendAll(descriptor_, line)) {
        close(descriptor_);
        descriptor_ = -1;
    }
}

void JournalWriter::requested(SettingKey key, const Value& value, std::string_view source) {
    write(JournalRecord("setting")
              .add("key", std::string(keyOf(key)))
              .add("requested", value)
              .add("source", std::string(source)));
}

void JournalWriter::observed(SettingKey key, const Value& value) {
    write(JournalRecord("setting").add("key", std::string(keyOf(key))).add("observed", value));
}

void JournalWriter::fact(const FactName& name, const Value& value) {
    write(JournalRecord("fact").add("key", name.text).add("value", value));
}

void JournalWriter::stage(std::string_view text) {
    write(JournalRecord("stage").add("time", monotonicNow()).add("text", std::string(text)));
}

void JournalWriter::note(std::string_view code, std::string_view text) {
    write(JournalRecord("note").add("code", std::string(code)).add("text", std::string(text)));
}

} // namespace stepscope
