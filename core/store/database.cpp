#include "core/store/database.h"

#include "core/base/files.h"
#include "core/base/text.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

namespace stepscope {
namespace {

std::string uriOf(const std::filesystem::path& path) {
    std::string uri = "file://";
    for (const char letter : std::filesystem::absolute(path).string()) {
        uri += letter == '%' ? "%25"
                             : (letter == '?' ? "%3F" : (letter == '#' ? "%23" : std::string(1, letter)));
    }
    return uri;
}

/// Some cluster file systems refuse every lock. SQLite leaves the byte that this tries alone.
bool canBeLocked(const std::filesystem::path& path) {
    struct flock lock {
        .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_len = 1
    };
    return ::fcntl(openForReading(path).number(), F_SETLK, &lock) == 0;
}

std::string nameFor(const std::filesystem::path& path, Database::Access access) {
    switch (access) {
    case Database::Access::InMemory: return ":memory:";
    case Database::Access::Write: return uriOf(path) + (canBeLocked(path) ? "" : "?nolock=1");
    default: return uriOf(path) + "?immutable=1";
    }
}

} // namespace

Database::Stamp Database::stampOf(const std::filesystem::path& path) {
    struct stat status {};
    ::stat(path.c_str(), &status);
    return {status.st_ino, {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

bool Database::wasReplaced() const {
    int moved = 0;
    sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved != 0;
}

bool Database::wasOverwritten() const {
    const Stamp now = stampOf(path_);
    return now.inode == opened_.inode && now.content != opened_.content && !wasReplaced();
}

bool startsLikeSqlite(std::string_view bytes) {
    return bytes.starts_with("SQLite format 3");
}

Database::Database(std::filesystem::path path, Access access)
    : path_(std::move(path)), opened_(stampOf(path_)), handle_(nullptr, sqlite3_close) {
    const std::string name = nameFor(path_, access);
    const int mode = access == Access::Read || access == Access::ReadForeign ? SQLITE_OPEN_READONLY
                                                                             : SQLITE_OPEN_READWRITE;
    // Counting allocations would make threads that read at once take turns.
    [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3* opened = nullptr;
    const int status =
        sqlite3_open_v2(name.c_str(), &opened, mode | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI, nullptr);
    handle_.reset(opened);
    if (status != SQLITE_OK) {
        fail();
    }
    sqlite3_busy_timeout(opened, 5000);
    sqlite3_db_config(opened, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
    for (const int feature :
         {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER}) {
        sqlite3_db_config(opened, feature, 0, nullptr);
    }
    sqlite3_drop_modules(opened, nullptr);
    sqlite3_limit(opened, SQLITE_LIMIT_LENGTH, 256 << 20);
    execute("PRAGMA cell_size_check = ON");
}

void Database::execute(const std::string& sql) const {
    if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
        fail();
    }
}

std::vector<std::string> Database::columnsOf(const std::string& table) const {
    std::vector<std::string> names;
    for (Statement row = query("PRAGMA table_info(" + table + ")"); row.next();) {
        row.column<int>();
        row.read(names.emplace_back());
    }
    return names;
}

Statement Database::inserter(const std::string& table) const {
    const std::vector<std::string> slots(columnsOf(table).size(), "?");
    return query("INSERT INTO " + table + " VALUES (" + joined(slots, ",") + ")");
}

bool Database::hasTable(const std::string& table) const {
    return query("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?").bind(table).next();
}

std::string Database::serialised() const {
    sqlite3_int64 size = 0;
    const std::unique_ptr<void, void (*)(void*)> bytes(sqlite3_serialize(handle_.get(), "main", &size, 0),
                                                       sqlite3_free);
    if (!bytes) {
        failOn(path_, "cannot be written: out of memory");
    }
    return {static_cast<const char*>(bytes.get()), static_cast<std::size_t>(size)};
}

void Database::failAsDamaged(const std::string& cause) const {
    failOn(path_, "is damaged: " + cause);
}

void Database::fail() const {
    const int code = sqlite3_errcode(handle_.get());
    const std::string message = sqlite3_errmsg(handle_.get());
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) {
        failAsDamaged(message);
    }
    failOn(path_, message);
}

Statement::Statement(const Database& database, const std::string& sql)
    : database_(database), handle_(nullptr, sqlite3_finalize) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(database.handle_.get(), sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK) {
        database.fail();
    }
    handle_.reset(prepared);
}

bool Statement::next() {
    position_ = 0;
    const int status = sqlite3_step(handle_.get());
    if (status != SQLITE_ROW && status != SQLITE_DONE) {
        database_.fail();
    }
    return status == SQLITE_ROW;
}

void Statement::reset() {
    sqlite3_reset(handle_.get());
    position_ = 0;
}

void Statement::putNull() {
    sqlite3_bind_null(handle_.get(), ++position_);
}

void Statement::putInteger(std::int64_t value) {
    sqlite3_bind_int64(handle_.get(), ++position_, value);
}

void Statement::put(double value) {
    sqlite3_bind_double(handle_.get(), ++position_, value);
}

// SQLite takes a null pointer for NULL, so an empty value needs an address.
void Statement::put(std::string_view text) {
    if (sqlite3_bind_text64(handle_.get(), ++position_, text.empty() ? "" : text.data(), text.size(),
                            SQLITE_TRANSIENT, SQLITE_UTF8) != SQLITE_OK) {
        database_.fail();
    }
}

void Statement::put(Blob blob) {
    if (sqlite3_bind_blob64(handle_.get(), ++position_, blob.bytes.empty() ? "" : blob.bytes.data(),
                            blob.bytes.size(), SQLITE_TRANSIENT) != SQLITE_OK) {
        database_.fail();
    }
}

void Statement::put(const TypedValue& typed) {
    if (!typed.value) {
        putNull();
        putNull();
        return;
    }
    constexpr std::array<std::string_view, 4> typeNames{"boolean", "integer", "real", "text"};
    std::visit([this](const auto& value) { put(value); }, *typed.value);
    put(typeNames.at(typed.value->index()));
}

bool Statement::skipNull() {
    const bool isNull = sqlite3_column_type(handle_.get(), position_) == SQLITE_NULL;
    position_ += isNull ? 1 : 0;
    return isNull;
}

std::int64_t Statement::takeInteger() {
    return sqlite3_value_int64(sqlite3_column_value(handle_.get(), position_++));
}

void Statement::take(std::optional<std::int64_t>& value) {
    sqlite3_value* column = sqlite3_column_value(handle_.get(), position_++);
    value = sqlite3_value_type(column) == SQLITE_NULL
                ? std::nullopt
                : std::optional<std::int64_t>(sqlite3_value_int64(column));
}

void Statement::take(double& value) {
    value = sqlite3_column_double(handle_.get(), position_++);
}

void Statement::take(std::string& text) {
    text = validUtf8(column<Blob>().bytes);
}

void Statement::take(Blob& blob) {
    const void* bytes = sqlite3_column_blob(handle_.get(), position_);
    const int size = sqlite3_column_bytes(handle_.get(), position_++);
    blob.bytes = {static_cast<const char*>(bytes), static_cast<std::size_t>(size)};
}

void Statement::take(TypedValue& typed) {
    switch (sqlite3_column_type(handle_.get(), position_)) {
    case SQLITE_NULL: ++position_; break;
    case SQLITE_INTEGER: typed.value = takeInteger(); break;
    case SQLITE_FLOAT: typed.value = column<double>(); break;
    default: typed.value = column<std::string>();
    }
    if (column<Blob>().bytes == "boolean" && typed.value) {
        typed.value = toNumber(*typed.value) != 0.0;
    }
}

void Statement::failOnColumn() const {
    database_.failAsDamaged(std::string("unknown value in column ") +
                            sqlite3_column_name(handle_.get(), position_ - 1));
}

} // namespace stepscope
