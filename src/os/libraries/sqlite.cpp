#include "os/libraries/sqlite.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "base/text.h"
#include "os/net/http.h"
#include "os/process/interrupt.h"
#include "os/process/wait_notice.h"

namespace mlbuild::sqlite {
namespace {

/// Polls at a steady pace: SQLite's own handler backs off, and so starves behind busier writers.
int wait_for_lock(void* /*context*/, int attempts) {
  constexpr int kAttemptsPerSecond = 500;
  const int seconds = interrupt_count() > 0 ? 2 : 60;
  if (attempts == static_cast<int>(kSecondsOfSilence * kAttemptsPerSecond)) {
    announce_wait("another program, which holds a lock on a database such as .mlbuild/lineage.db");
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(1000 / kAttemptsPerSecond));
  return attempts < seconds * kAttemptsPerSecond ? 1 : 0;
}

struct Binder {
  sqlite3_stmt* statement;
  int index;

  int operator()(std::nullptr_t) const { return sqlite3_bind_null(statement, index); }
  int operator()(int64_t number) const { return sqlite3_bind_int64(statement, index, number); }
  int operator()(double number) const { return sqlite3_bind_double(statement, index, number); }

  int operator()(std::string_view text) const {
    const char* bytes = text.empty() ? "" : text.data();  // A null pointer would bind NULL.
    return sqlite3_bind_text64(statement, index, bytes, text.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
  }

  int operator()(Blob blob) const {
    return sqlite3_bind_blob64(statement, index, blob.bytes.data(), blob.bytes.size(), SQLITE_TRANSIENT);
  }

  int operator()(const Digest& digest) const {
    return digest ? (*this)(std::string_view(digest.hex())) : (*this)(nullptr);
  }
};

}  // namespace

Rows::Rows(Database& database, std::string_view sql, const Parameters& parameters)
    : database_(database), statement_(database.prepare(sql)) {
  int index = 0;
  for (const Parameter& parameter : parameters) {
    if (std::visit(Binder{statement_, ++index}, parameter) != SQLITE_OK) {
      throw database_.last_error();
    }
  }
}

Rows::~Rows() {
  sqlite3_reset(statement_);
}

bool Rows::step() {
  const int code = sqlite3_step(statement_);
  if (code != SQLITE_ROW && code != SQLITE_DONE) {
    throw database_.last_error();
  }
  return code == SQLITE_ROW;
}

int64_t Rows::integer(int index) const {
  return sqlite3_column_int64(statement_, index);
}

void Rows::read(int index, double& value) const {
  const bool is_null = sqlite3_column_type(statement_, index) == SQLITE_NULL;
  value = is_null ? std::nan("") : sqlite3_column_double(statement_, index);
}

void Rows::read(int index, std::string& value) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, index));
  value.assign(bytes == nullptr ? "" : bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, index)));
}

void Rows::read(int index, Digest& value) const {
  std::string hex;
  read(index, hex);
  value = Digest::parse(hex).value_or(Digest{});
}

Database::Database(std::string path, Mode mode) : path_(std::move(path)), handle_(nullptr, sqlite3_close) {
  // Readers ask for write access too, to undo what a killed writer left. They get by without it.
  const int flags =
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (mode == Mode::Create ? SQLITE_OPEN_CREATE : 0);
  sqlite3* handle = nullptr;
  const int code =
      mode == Mode::Unlocked
          ? sqlite3_open_v2(fmt::format("file:{}?immutable=1", url_escaped(path_)).c_str(), &handle,
                            SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI, nullptr)
          : sqlite3_open_v2(path_.c_str(), &handle, flags, nullptr);
  handle_.reset(handle);
  if (code != SQLITE_OK) {
    throw last_error();
  }
  sqlite3_busy_handler(handle, wait_for_lock, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

Error Database::last_error() const {
  const int code = sqlite3_errcode(handle_.get());
  std::string hint;
  if (code == SQLITE_FULL) {
    hint = "free some space, for example with `mlbuild gc --max-size 10G`";
  } else if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    hint = "move it and its -wal file away to start a new lineage; stored results are not affected";
  } else if (code == SQLITE_BUSY) {
    hint = "another program holds a transaction open on it";
  }
  return failure(fmt::format("cannot use {}: {}", printable(path_), sqlite3_errmsg(handle_.get())), hint);
}

sqlite3_stmt* Database::prepare(std::string_view sql) {
  if (const auto known = statements_.find(sql); known != statements_.end()) {
    return known->second.get();
  }
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr) !=
      SQLITE_OK) {
    throw last_error();
  }
  statements_.try_emplace(std::string(sql), statement, sqlite3_finalize);
  return statement;
}

void Database::run_script(const std::string& sql) {
  if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    throw last_error();
  }
}

int64_t Database::last_inserted_row() const {
  return sqlite3_last_insert_rowid(handle_.get());
}

void Database::checkpoint() {
  sqlite3_busy_handler(handle_.get(), nullptr, nullptr);
  sqlite3_wal_checkpoint_v2(handle_.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  sqlite3_busy_handler(handle_.get(), wait_for_lock, nullptr);
}

Transaction::Transaction(Database& database, Mode mode)
    : database_(database), outermost_(sqlite3_get_autocommit(database.handle_.get()) != 0) {
  if (outermost_) {
    // A writer that began as a reader could not wait for the lock.
    database_.run(mode == Mode::Write ? "BEGIN IMMEDIATE" : "BEGIN");
  }
}

Transaction::~Transaction() {
  if (outermost_ && sqlite3_get_autocommit(database_.handle_.get()) == 0) {
    sqlite3_exec(database_.handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

void Transaction::commit() {
  if (outermost_) {
    database_.run("COMMIT");
  }
}

}  // namespace mlbuild::sqlite
