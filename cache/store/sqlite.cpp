#include "cache/store/sqlite.h"

#include <sqlite3.h>

#include <chrono>
#include <thread>

#include "cache/base/fork.h"
#include "cache/base/text.h"

namespace kernary::sqlite {
namespace {

/// How long to wait for another process's lock before going on without the file.
constexpr std::chrono::seconds busy_timeout{3};

/// SQLite's own handler soon tries only ten times a second, and then loses to busy writers.
int nap_while_busy(void* /*context*/, int naps_taken) {
  constexpr std::chrono::milliseconds nap{2};
  if (naps_taken * nap >= busy_timeout) return 0;
  std::this_thread::sleep_for(nap);
  return 1;
}

void wait_when_busy(sqlite3* connection) {
  sqlite3_busy_handler(connection, nap_while_busy, nullptr);
}

std::string uri_of(const std::filesystem::path& path) {
  std::string uri = "file://";
  for (const char c : std::filesystem::absolute(path).string()) {
    uri += c == '?' || c == '#' || c == '%' ? fmt::format("%{:02X}", int{c}) : std::string(1, c);
  }
  return uri;
}

Failure::Cause cause_of(int status) {
  switch (status & 0xFF) {
    case SQLITE_NOTADB:
      return Failure::Cause::not_a_database;
    case SQLITE_CORRUPT:
    case SQLITE_ERROR:  // Our statements are sound, so the schema is not what it should be.
    case SQLITE_CONSTRAINT:
      return Failure::Cause::corrupt;
    case SQLITE_BUSY:
    case SQLITE_PROTOCOL:
      return Failure::Cause::busy;
    default:
      return Failure::Cause::other;
  }
}

// SQLite has mutexes of its own, and nothing else shields a destructor.
int close_connection(sqlite3* connection) {
  const ForkShield shield;
  return sqlite3_close_v2(connection);
}

int finalize_statement(sqlite3_stmt* statement) {
  const ForkShield shield;
  return sqlite3_finalize(statement);
}

/// SQLite takes a null pointer for NULL, even with a length of 0.
const char* never_null(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

Query::Query(Database& database, sqlite3_stmt* statement)
    : database_(&database), statement_(statement, sqlite3_reset) {}

void Query::bind(int position, std::int64_t value) {
  database_->check(sqlite3_bind_int64(statement_.get(), position, value));
}

void Query::bind(int position, std::string_view value) {
  database_->check(sqlite3_bind_text64(statement_.get(), position, never_null(value), value.size(),
                                       SQLITE_STATIC, SQLITE_UTF8));
}

void Query::bind(int position, Blob value) {
  database_->check(sqlite3_bind_blob64(statement_.get(), position, never_null(value.bytes),
                                       value.bytes.size(), SQLITE_STATIC));
}

bool Query::next() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_->check(status);
  return status == SQLITE_ROW;
}

std::int64_t Query::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string Query::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (data == nullptr) return {};
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

Database::Database(const std::filesystem::path& path, Mode mode)
    : name_(path.string()), connection_(nullptr, close_connection) {
  switch (mode) {
    case Mode::existing:
      open(uri_of(path), SQLITE_OPEN_READWRITE);
      break;
    case Mode::read_only:
      open(uri_of(path), SQLITE_OPEN_READONLY);
      break;
    case Mode::unlocked:
      open(uri_of(path) + "?vfs=unix-none", SQLITE_OPEN_READONLY);
      // It would take itself for the log's last user, and delete it.
      sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
      execute("PRAGMA locking_mode = EXCLUSIVE");  // Keeps the log's index on the heap.
      break;
    case Mode::immutable:
      open(uri_of(path) + "?immutable=1", SQLITE_OPEN_READONLY);
  }
}

Database::Database(std::string name, std::span<const std::byte> content)
    : name_(std::move(name)), connection_(nullptr, close_connection) {
  open(":memory:", SQLITE_OPEN_READWRITE);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the READONLY flag forbids writes.
  auto* bytes = const_cast<unsigned char*>(reinterpret_cast<const unsigned char*>(content.data()));
  check(sqlite3_deserialize(connection_.get(), "main", bytes, std::ssize(content),
                            std::ssize(content), SQLITE_DESERIALIZE_READONLY));
}

void Database::open(const std::string& uri, int flags) {
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(uri.c_str(), &connection,
                                     flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  check(status);
  wait_when_busy(connection);
  // The file may come from anywhere, so its schema gets no say.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
}

void Database::check(int status) const {
  if (status == SQLITE_OK) return;
  std::string message = fmt::format("{}: {}", name_, sqlite3_errmsg(connection_.get()));
  const int system_error = sqlite3_system_errno(connection_.get());
  if ((status == SQLITE_IOERR || status == SQLITE_CANTOPEN) && system_error != 0) {
    message += fmt::format(" ({})", std::generic_category().message(system_error));
  }
  throw Failure(message, cause_of(status));
}

void Database::execute(const std::string& sql) {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

bool Database::has_moved() const {
  int moved = 0;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

bool Database::is_read_only() const { return sqlite3_db_readonly(connection_.get(), "main") == 1; }

std::int64_t Database::changes() const { return sqlite3_changes(connection_.get()); }

void Database::transaction(const std::function<void()>& work) {
  if (sqlite3_get_autocommit(connection_.get()) == 0) return work();
  query("BEGIN IMMEDIATE").next();
  try {
    work();
    query("COMMIT").next();
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::without_waiting(const std::function<void()>& work) {
  const std::unique_ptr<sqlite3, void (*)(sqlite3*)> restorer(connection_.get(), wait_when_busy);
  sqlite3_busy_handler(connection_.get(), nullptr, nullptr);
  work();
}

sqlite3_stmt* Database::prepared(std::string_view sql) {
  if (const auto found = statements_.find(sql); found != statements_.end()) {
    return found->second.get();
  }
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v3(connection_.get(), sql.data(), static_cast<int>(sql.size()),
                           SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
  statements_.try_emplace(std::string(sql), statement, finalize_statement);
  return statement;
}

}  // namespace kernary::sqlite
