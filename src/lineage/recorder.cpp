#include "lineage/recorder.h"

#include <unistd.h>
#include <algorithm>
#include <chrono>
#include <csignal>
#include <exception>
#include <unordered_set>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "lineage/locks.h"
#include "lineage/rows/team_rows.h"
#include "lineage/schema.h"
#include "os/fs/files.h"
#include "os/machine.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

void end_build(sqlite::Database& database, int64_t build, const BuildEnd& end) {
  const auto count = [](size_t number) { return static_cast<int64_t>(number); };
  database.run(
      "UPDATE build SET status = ?, ended_ms = ?, ran = ?, cached = ?, failed = ?, skipped = ? "
      "WHERE number = ?",
      {name_of(end.status), unix_milliseconds(), count(end.ran), count(end.cached), count(end.failed),
       count(end.skipped), build});
}

}  // namespace

Recorder::Recorder(std::string database, BuildStart start, Filesystem filesystem)
    : path_(std::move(database)),
      start_(std::move(start)),
      filesystem_(filesystem),
      thread_([this] { work(); }) {}

void Recorder::add(Change change) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(change));
  if (queue_.size() == 1) {
    woken_.notify_one();
  }
}

void Recorder::stop(const BuildEnd& end) {
  if (thread_.joinable()) {
    {
      const std::lock_guard lock(mutex_);
      end_ = end;
    }
    woken_.notify_one();
    thread_.join();
  }
}

void Recorder::work() {
  using std::chrono_literals::operator""ms;
  std::vector<Change> batch;
  std::optional<BuildEnd> end;
  try_to_write(batch, end);
  while (!end) {
    std::unique_lock lock(mutex_);
    // The pause gathers a batch, and gives other builds their turn.
    woken_.wait_for(lock, error_ ? 1000ms : 10ms, [this] { return end_.has_value(); });
    do {
      look_for_cancellation();
    } while (!woken_.wait_for(lock, 200ms, [this] { return end_ || error_ || !queue_.empty(); }));
    std::ranges::move(queue_, std::back_inserter(batch));
    queue_.clear();
    end = end_;
    lock.unlock();
    try_to_write(batch, end);
  }
  close();
}

void Recorder::look_for_cancellation() const {
  if (build_ != 0 && unlink(cancel_request_file(path_, build_).c_str()) == 0) {
    kill(getpid(), SIGTERM);
  }
}

/// A batch that fails stays for the next try, as a full disk may have room again by then.
void Recorder::try_to_write(std::vector<Change>& batch, const std::optional<BuildEnd>& end) {
  try {
    write(batch, end);
    batch.clear();
    error_ = nullptr;
  } catch (const std::exception&) {
    error_ = std::current_exception();
  }
}

void Recorder::write(const std::vector<Change>& batch, const std::optional<BuildEnd>& end) {
  if (!database_) {
    database_.emplace(open_lineage_to_write(path_, filesystem_ == Filesystem::Network));
  }
  sqlite::Transaction transaction(*database_, sqlite::Transaction::Mode::Write);
  const RunOwner owner{build_ != 0 ? build_ : begin_build(), start_.experiment};
  for (const Change& change : batch) {
    change(owner);
  }
  if (end) {
    end_build(*database_, owner.build, *end);
  }
  if (end && wrote_runs_) {
    give_up_runs(*database_, owner.build);
  }
  transaction.commit();
  build_ = owner.build;
}

int64_t Recorder::begin_build() {
  for (const int64_t dead : find_dead_builds(*database_)) {
    give_up_build(*database_, dead);
  }
  const int64_t build =
      start_.number != 0 ? start_.number : add_build(*database_, start_, RunStatus::Running);
  alive_ = lock_live_build(path_, build);
  return build;
}

void Recorder::close() {
  // Every first reader goes through the whole log, so even builds that run nothing must trim it at times.
  if (!error_ && (wrote_runs_ || status_of(path_ + "-wal").size > kMiB)) {
    try {
      flush_lineage(*database_);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // All is committed, and a later build flushes it.
    }
  }
  database_.reset();
  alive_.reset();
}

Recorder::~Recorder() {
  stop({.status = interrupt_count() > 0 ? RunStatus::Cancelled : RunStatus::Failed});
}

void Recorder::run_started(RunRecord record) {
  add([this, record = std::move(record)](const RunOwner& owner) {
    write_started_run(*database_, owner, record);
    wrote_runs_ = true;
  });
}

void Recorder::run_progressed(std::string run, RunProgress progress) {
  add([this, run = std::move(run), progress = std::move(progress)](const RunOwner& /*owner*/) {
    write_run_progress(*database_, run, progress);
  });
}

void Recorder::run_ended(RunDetails details) {
  add([this, details = std::move(details)](const RunOwner& owner) {
    write_ended_run(*database_, owner, details);
    queue_run(*database_, start_.team, details.record.result.run);
    wrote_runs_ = true;
  });
}

void Recorder::run_found(RunDetails details) {
  add([this, details = std::move(details)](const RunOwner& /*owner*/) {
    if (adopt_synced_run(*database_, details) || write_found_run(*database_, details)) {
      wrote_runs_ = true;
      // Its build here may have been killed between storing and recording it.
      queue_if_own(details.record.result.run);
    }
  });
}

void Recorder::result_uploaded(std::string run) {
  add([this, run = std::move(run)](const RunOwner& /*owner*/) { queue_if_own(run); });
}

void Recorder::queue_if_own(const std::string& run) {
  if (!start_.team.empty() &&
      database_->value<int64_t>("SELECT 1 FROM run WHERE id = ? AND build > 0", {run})) {
    queue_run(*database_, start_.team, run);
  }
}

void Recorder::run_reused(const std::string& run) {
  if (!start_.experiment.empty()) {
    add([this, run](const RunOwner& owner) {
      database_->run("INSERT OR IGNORE INTO experiment_hit VALUES (?, ?)", {owner.experiment, run});
    });
  }
}

void Recorder::outputs_placed(std::string label, std::string run) {
  add([this, label = std::move(label), run = std::move(run)](const RunOwner&) {
    database_->run("REPLACE INTO placement VALUES (?, ?)", {label, run});
    // If it was a matrix before, its folder has just replaced those of the members.
    database_->run(
        "DELETE FROM placement WHERE label > ?1 || '[' AND label < ?1 || '\\' AND label GLOB '*[[]*=*'",
        {label});
  });
}

void Recorder::members_placed(std::string label, Strings members) {
  add([this, label = std::move(label), members = std::move(members)](const RunOwner&) {
    const std::unordered_set<std::string> kept(members.begin(), members.end());
    for (const std::string& placed : database_->column<std::string>(
             "SELECT label FROM placement WHERE label = ?1 OR (label > ?1 || '[' AND label < ?1 || '\\')",
             {label})) {
      if (!kept.contains(placed)) {
        database_->run("DELETE FROM placement WHERE label = ?", {placed});
      }
    }
  });
}

int64_t Recorder::finish(const BuildEnd& end) {
  stop(end);
  if (error_) {
    std::rethrow_exception(error_);
  }
  return build_;
}

}  // namespace mlbuild
