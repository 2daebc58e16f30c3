#include "team/sender.h"

#include "base/encoding.h"
#include "lineage/rows/team_rows.h"
#include "lineage/schema.h"
#include "os/libraries/sha256.h"
#include "os/process/interrupt.h"
#include "store/shared/shared_log.h"
#include "team/run_packer.h"

namespace mlbuild::team {
namespace {

struct Waiting {
  std::string id;
  std::string annotation;  ///< Encoded; empty for a run.
  int64_t slot = 0;        ///< Where it was sent before, if it was.
  TeamState outcome = TeamState::Sent;
};

std::vector<Waiting> next_waiting(sqlite::Database& database, const std::string& team) {
  constexpr int64_t kLargestBatch = 500;
  return database
      .query(
          "SELECT id, annotation, slot FROM team_entry WHERE team = ? AND state IN ('waiting', 'sent') "
          "AND state = 'waiting' ORDER BY rowid LIMIT ?",
          {team, kLargestBatch})
      .all(&Waiting::id, &Waiting::annotation, &Waiting::slot);
}

/// Uploads the records and what they name, and gives the batch that lists them.
LogBatch upload_records(std::vector<Waiting>& entries, Lineage& lineage, const Workspace& workspace,
                        Store& store, SharedCache& shared) {
  RunPacker packer(workspace, store, lineage);
  LogBatch batch;
  std::vector<SharedBlob> blobs;
  for (Waiting& entry : entries) {
    throw_if_interrupted();
    const RunNumber run = lineage.run_with_id(entry.id).value_or(0);
    if (run != 0 && lineage.summary(run).build == 0 && entry.slot == 0 && shared.has_result_of(entry.id)) {
      entry.outcome = TeamState::Elsewhere;
      continue;
    }
    const std::string record =
        run != 0 ? packer.pack(run, blobs)
                 : encode(TeamRecord{std::string(kFormat), workspace.cache.project, entry.id, std::nullopt,
                                     decode<Annotation>(entry.annotation)});
    batch.entries.push_back({entry.id, {store.put_bytes(record), sha256_of(record), record.size()}});
  }
  std::ranges::sort(blobs, {}, &SharedBlob::digest);
  blobs.erase(std::ranges::unique(blobs, {}, &SharedBlob::digest).begin(), blobs.end());
  // What is sent a second time was damaged, and may have kept its size.
  if (std::ranges::all_of(entries, [](const Waiting& entry) { return entry.slot == 0; })) {
    blobs = missing_from(*shared.remote(), blobs);
  }
  std::ranges::transform(batch.entries, std::back_inserter(blobs), &LogEntry::blob);
  upload_blobs(*shared.remote(), store, blobs);
  return batch;
}

}  // namespace

size_t send_waiting(const Workspace& workspace, Store& store, SharedCache& shared) {
  const std::string team = name_to_queue_for(workspace);
  if (team.empty() || !status_of(workspace.lineage_file()).exists()) {
    return 0;
  }
  sqlite::Database database = open_lineage_to_write(workspace.lineage_file());
  size_t runs = 0;
  for (std::vector<Waiting> entries; !(entries = next_waiting(database, team)).empty();) {
    Lineage lineage = Lineage::open(workspace.lineage_file()).value();
    LogBatch batch = upload_records(entries, lineage, workspace, store, shared);
    for (const int64_t lost :
         database.column<int64_t>("SELECT slot FROM team_fault WHERE team = ? AND id = ''", {team})) {
      if (std::ranges::count(entries, lost, &Waiting::slot) > 0) {
        batch.repairs.push_back(lost);
      }
    }
    const int64_t slot =
        batch.entries.empty() ? 0 : SharedLog(*shared.remote(), store, workspace.cache.project).append(batch);
    sqlite::Transaction transaction(database, sqlite::Transaction::Mode::Write);
    for (const Waiting& entry : entries) {
      database.run(
          "UPDATE team_entry SET state = ?, slot = ? WHERE id = ? AND team = ? AND state = 'waiting'",
          {name_of(entry.outcome), slot, entry.id, team});
      runs += entry.outcome == TeamState::Sent && entry.annotation.empty() ? 1 : 0;
    }
    for (const int64_t lost : batch.repairs) {
      database.run("DELETE FROM team_fault WHERE team = ? AND slot = ?", {team, lost});
    }
    transaction.commit();
  }
  return runs;
}

Sender::Sender(const Workspace& workspace, Store& store, SharedCache& shared)
    : send_([&] { shared.attempt(true, [&] { send_waiting(workspace, store, shared); }); }) {
  if (!shared.is_writable()) {
    return;
  }
  thread_ = std::thread([this] {
    std::unique_lock lock(mutex_);
    while (!stopped_.wait_for(lock, std::chrono::seconds(2), [this] { return is_stopped_; })) {
      lock.unlock();
      send_();
      lock.lock();
    }
  });
}

void Sender::stop() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  lock.unlock();
  stopped_.notify_one();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void Sender::finish() {
  stop();
  send_();
}

}  // namespace mlbuild::team
