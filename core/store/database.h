#pragma once

#include "core/base/enum_names.h"
#include "core/run/value.h"

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace stepscope {

struct Blob {
    std::string_view bytes;
};

/// Two columns: the value, and its type's name, since SQLite has no boolean.
struct TypedValue {
    std::optional<Value> value;
};

class Database;

/// A prepared statement. Values are bound and columns are read from left to right.
class Statement {
public:
    Statement(const Database& database, const std::string& sql);

    /// Binds the values, runs the statement and readies it for the next row.
    template <typename... Values>
    void run(const Values&... values) {
        bind(values...);
        next();
    }
    template <typename... Values>
    Statement& bind(const Values&... values) {
        reset();
        (put(values), ...);
        return *this;
    }

    bool next();
    template <typename... Values>
    void read(Values&... values) {
        (take(values), ...);
    }
    template <typename Type>
    Type column() {
        Type value{};
        take(value);
        return value;
    }

private:
    void reset();
    void putNull();
    void putInteger(std::int64_t value);
    void put(double value);
    void put(std::string_view text);
    void put(Blob blob);
    void put(const TypedValue& typed);
    template <std::integral Integer>
    void put(Integer value) {
        putInteger(static_cast<std::int64_t>(value));
    }
    template <typename Enum>
    requires std::is_enum_v<Enum>
    void put(Enum value) { put(keyOf(value)); }
    template <typename Type>
    void put(const std::optional<Type>& value) {
        value ? put(*value) : putNull();
    }
    template <typename Enum, typename Number>
    void put(const EnumArray<Enum, Number>& array) {
        for (const Number value : array.values) {
            put(value);
        }
    }

    bool skipNull();
    std::int64_t takeInteger();
    void take(std::optional<std::int64_t>& value);
    void take(double& value);
    void take(std::string& text);
    /// Valid until the next row.
    void take(Blob& blob);
    void take(TypedValue& typed);
    template <std::integral Integer>
    void take(Integer& value) {
        value = static_cast<Integer>(takeInteger());
    }
    template <typename Enum>
    requires std::is_enum_v<Enum>
    void take(Enum& value) {
        const auto known = fromKey<Enum>(column<Blob>().bytes);
        if constexpr (requires { Enum::Other; }) {
            value = known.value_or(Enum::Other); // A later version may have more.
        } else {
            value = known ? *known : (failOnColumn(), Enum{});
        }
    }
    template <typename Type>
    void take(std::optional<Type>& value) {
        value = skipNull() ? std::nullopt : std::optional(column<Type>());
    }
    template <typename Enum, typename Number>
    void take(EnumArray<Enum, Number>& array) {
        for (Number& value : array.values) {
            take(value);
        }
    }
    [[noreturn]] void failOnColumn() const;

    const Database& database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
    int position_ = 0;
};

/// A SQLite connection that trusts nothing in the file: no views, no triggers, no schema functions.
/// Every failure throws Error, naming the file.
class Database {
public:
    /// Reading takes no locks, which a cluster may lack, and leaves no -wal or -shm file.
    enum class Access { Read, ReadForeign, Write, InMemory };

    /// For InMemory, the path only names the database in errors.
    Database(std::filesystem::path path, Access access);

    void execute(const std::string& sql) const;
    [[nodiscard]] Statement query(const std::string& sql) const { return {*this, sql}; }
    /// A statement that takes a value for each of the table's columns.
    [[nodiscard]] Statement inserter(const std::string& table) const;
    [[nodiscard]] std::vector<std::string> columnsOf(const std::string& table) const;
    [[nodiscard]] bool hasTable(const std::string& table) const;
    /// The bytes of the database as a file.
    [[nodiscard]] std::string serialised() const;

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    /// Whether the path now names another file. This one can still be read.
    [[nodiscard]] bool wasReplaced() const;
    /// Whether this very file was written to since it was opened, so that what was read may be a mixture.
    [[nodiscard]] bool wasOverwritten() const;

    [[noreturn]] void failAsDamaged(const std::string& cause) const;

private:
    struct Stamp {
        std::uint64_t inode = 0;
        std::array<std::int64_t, 3> content{};
    };

    friend class Statement;
    static Stamp stampOf(const std::filesystem::path& path);
    [[noreturn]] void fail() const;

    std::filesystem::path path_;
    Stamp opened_;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

bool startsLikeSqlite(std::string_view bytes);

} // namespace stepscope
