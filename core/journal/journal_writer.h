#pragma once

#include "core/base/time.h"
#include "core/run/fact.h"
#include "core/run/setting.h"

#include <filesystem>
#include <mutex>
#include <string_view>

// Standard library only, because the worker and the collector build without third-party libraries.
namespace stepscope {

inline constexpr int journalVersion = 1;
inline constexpr std::string_view journalExtension = ".journal";

Nanos monotonicNow();
Nanos unixNow();
std::string hostName();
/// Returns false after a failed write.
bool appendAll(int descriptor, std::string_view bytes);

/// One line of a journal; docs/formats.md lists them.
class JournalRecord {
public:
    explicit JournalRecord(std::string_view type);

    JournalRecord& add(std::string_view key, const Value& value);
    /// Leaves the key out where the value was not measured.
    template <typename Type>
    JournalRecord& add(std::string_view key, const std::optional<Type>& value) {
        return value ? add(key, Value(*value)) : *this;
    }
    /// For an array or an object that is JSON already.
    JournalRecord& addJson(std::string_view key, std::string_view json);

    [[nodiscard]] std::string line() const { return text_ + "}\n"; }

private:
    std::string text_;
};

/// Appends records, unbuffered and from any thread. After a failed write it does nothing, so that
/// training goes on.
class JournalWriter {
public:
    JournalWriter(const std::filesystem::path& folder, std::string_view producer);
    ~JournalWriter();
    JournalWriter(const JournalWriter&) = delete;
    JournalWriter& operator=(const JournalWriter&) = delete;

    void write(const JournalRecord& record);
    void requested(SettingKey key, const Value& value, std::string_view source);
    void observed(SettingKey key, const Value& value);
    void fact(const FactName& name, const Value& value);
    /// Announces what the process is doing now, for the progress line.
    void stage(std::string_view text);
    void note(std::string_view code, std::string_view text);

private:
    std::mutex mutex_;
    int descriptor_ = -1;
};

} // namespace stepscope
