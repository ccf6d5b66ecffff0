#pragma once

#include <kernary/error.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace kernary::sqlite {

/// The database could not be read or written.
class Failure : public Error {
 public:
  enum class Cause : std::uint8_t { not_a_database, corrupt, busy, other };

  Failure(const std::string& message, Cause cause)
      : Error(message, cause <= Cause::corrupt ? ErrorCode::damaged : ErrorCode::io),
        cause_(cause) {}
  [[nodiscard]] Cause cause() const { return cause_; }
  [[nodiscard]] bool is_damage() const {
    return cause_ == Cause::not_a_database || cause_ == Cause::corrupt;
  }

 private:
  Cause cause_;
};

struct Blob {
  std::string_view bytes;
};

class Database;

/// A statement being run. Its text and blob parameters must outlive it.
class Query {
 public:
  Query(const Query&) = delete;
  Query(Query&&) = default;
  Query& operator=(const Query&) = delete;
  Query& operator=(Query&&) = default;
  ~Query() = default;

  /// Moves to the next row, if there is one.
  bool next();
  [[nodiscard]] std::int64_t integer(int column) const;
  /// Text or a blob. A column that the row lacks is empty, and as an integer 0.
  [[nodiscard]] std::string bytes(int column) const;

 private:
  friend class Database;
  Query(Database& database, sqlite3_stmt* statement);
  void bind(int position, std::int64_t value);
  void bind(int position, std::string_view value);
  void bind(int position, Blob value);

  Database* database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;  // Resets it.
};

/// One connection. For one thread at a time.
class Database {
 public:
  enum class Mode : std::uint8_t {
    existing,   ///< Reads and writes.
    read_only,  ///< Reads the file and its write-ahead log, in step with writers.
    unlocked,   ///< The same with no locks, for a log whose index cannot be made on the disk.
    immutable,  ///< Reads the file alone, with no locks.
  };

  Database(const std::filesystem::path& path, Mode mode);
  /// Reads from memory, which must outlive it.
  Database(std::string name, std::span<const std::byte> content);

  /// The path, or the name given with the memory.
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Whether its path no longer leads to the file that is open.
  [[nodiscard]] bool has_moved() const;
  [[nodiscard]] bool is_read_only() const;

  /// Runs statements that take no parameters.
  void execute(const std::string& sql);

  /// Each distinct `sql` is prepared once, so it cannot be run again while its query lives.
  template <class... Parameters>
  Query query(std::string_view sql, const Parameters&... parameters) {
    Query query(*this, prepared(sql));
    [[maybe_unused]] int position = 0;
    (query.bind(++position, parameters), ...);
    return query;
  }

  /// The first column of the first row, or 0 if there is no row.
  template <class... Parameters>
  std::int64_t integer(std::string_view sql, const Parameters&... parameters) {
    Query rows = query(sql, parameters...);
    return rows.next() ? rows.integer(0) : 0;
  }

  /// Runs a statement, and returns how many rows it changed.
  template <class... Parameters>
  std::int64_t change(std::string_view sql, const Parameters&... parameters) {
    query(sql, parameters...).next();
    return changes();
  }

  /// Does all of `work` under the write lock, or none of it. Inside a transaction, it joins that.
  void transaction(const std::function<void()>& work);
  /// Another connection's lock makes `work` fail at once.
  void without_waiting(const std::function<void()>& work);

 private:
  friend class Query;
  void open(const std::string& uri, int flags);
  void check(int status) const;
  [[nodiscard]] std::int64_t changes() const;
  sqlite3_stmt* prepared(std::string_view sql);

  std::string name_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>, std::less<>>
      statements_;
};

}  // namespace kernary::sqlite
