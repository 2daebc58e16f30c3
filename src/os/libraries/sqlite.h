#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/digest.h"
#include "base/error.h"
#include "base/named_enum.h"

struct sqlite3;
struct sqlite3_stmt;

// SQLite's handles as RAII types. Every failure is an Error that names the file. Nothing is thread-safe.
namespace mlbuild::sqlite {

struct Blob {
  std::string_view bytes;
};

/// A value for one `?`. A Digest is stored as hexadecimal text; a zero Digest and NaN are NULL.
using Parameter = std::variant<std::nullptr_t, int64_t, double, std::string_view, Blob, Digest>;
using Parameters = std::vector<Parameter>;

class Database;

/// The answer to a query. It must end before the same SQL runs again.
class Rows {
 public:
  Rows(Database& database, std::string_view sql, const Parameters& parameters);
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows();

  /// Moves to the next row and reads its columns, in order. NULL gives zero, NaN or the empty string.
  template <class... Columns>
  bool next(Columns&... columns) {
    if (!step()) {
      return false;
    }
    [[maybe_unused]] int index = 0;
    (read(index++, columns), ...);
    return true;
  }

  /// Every row, with its columns in these members.
  template <class Row, class... Columns>
  std::vector<Row> all(Columns Row::*... members) {
    std::vector<Row> rows;
    for (Row row{}; next(row.*members...);) {
      rows.push_back(row);
    }
    return rows;
  }

 private:
  bool step();
  int64_t integer(int index) const;
  void read(int index, double& value) const;
  void read(int index, std::string& value) const;
  void read(int index, Digest& value) const;

  template <std::integral T>
  void read(int index, T& value) const {
    value = static_cast<T>(integer(index));
  }

  template <NamedEnum T>
  void read(int index, T& value) const {
    std::string name;
    read(index, name);
    value = value_named<T>(name).value_or(T());
  }

  Database& database_;
  sqlite3_stmt* statement_;
};

class Database {
 public:
  /// `Unlocked` only reads, and takes no lock, so it holds up no writer. What it reads counts only if the
  /// file has not changed meanwhile.
  enum class Mode { Existing, Create, Unlocked };

  Database(std::string path, Mode mode);

  const std::string& path() const { return path_; }

  /// Runs any number of statements that take no parameters.
  void run_script(const std::string& sql);

  /// The methods below compile each SQL text once.
  Rows query(std::string_view sql, const Parameters& parameters = {}) { return {*this, sql, parameters}; }
  void run(std::string_view sql, const Parameters& parameters = {}) { query(sql, parameters).next(); }

  /// The first column of every row.
  template <class T>
  std::vector<T> column(std::string_view sql, const Parameters& parameters = {}) {
    std::vector<T> values;
    Rows rows = query(sql, parameters);
    for (T value{}; rows.next(value);) {
      values.push_back(value);
    }
    return values;
  }

  /// The first column of the first row.
  template <class T>
  std::optional<T> value(std::string_view sql, const Parameters& parameters = {}) {
    T first{};
    return query(sql, parameters).next(first) ? std::optional<T>(first) : std::nullopt;
  }

  int64_t last_inserted_row() const;

  /// Moves the write-ahead log into the database and empties it, as far as others allow without waiting.
  /// Closing never does, as that would cost every command a sync.
  void checkpoint();

 private:
  friend class Rows;
  friend class Transaction;

  template <class T>
  using Owner = std::unique_ptr<T, int (*)(T*)>;

  sqlite3_stmt* prepare(std::string_view sql);
  Error last_error() const;

  std::string path_;
  Owner<sqlite3> handle_;
  std::map<std::string, Owner<sqlite3_stmt>, std::less<>> statements_;
};

/// Rolls back unless it is committed. Inside another transaction it does nothing.
class Transaction {
 public:
  enum class Mode { Read, Write };

  Transaction(Database& database, Mode mode);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  Database& database_;
  bool outermost_;
};

}  // namespace mlbuild::sqlite
