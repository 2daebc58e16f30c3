#include "team/receiver.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/encoding.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "graph/label.h"
#include "lineage/rows/run_rows.h"
#include "lineage/rows/team_rows.h"
#include "lineage/rows/tree_rows.h"
#include "lineage/schema.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "store/shared/shared_log.h"
#include "team/team_record.h"

namespace mlbuild::team {
namespace {

// These bound the memory that a sync takes.
constexpr size_t kSlotsAtOnce = 512;
constexpr uint64_t kRecordBytesAtOnce = 8 * kMiB;

constexpr int64_t kMostRetriedSlots = 100;

/// An entry of the list that is to be downloaded.
struct Arrival {
  int64_t slot = 0;
  LogEntry entry;
  bool is_own = false;  ///< Then it is only checked.
  std::optional<TeamRecord> record;
  std::string fault;
};

bool is_usable(const TeamRecord& record) {
  if (const std::optional<Annotation>& annotation = record.annotation) {
    const auto names_tag = [&] {
      check_tag_name(annotation->text);
      return true;
    };
    return !record.run && (annotation->kind == Annotation::Kind::Note ||
                           (annotation->kind <= Annotation::Kind::Untag && unless_failed(names_tag)));
  }
  const auto stays_inside = [](const MadeOutput& output) {
    return !output.path.empty() && output.path == normal_path(output.path) && !leaves_folder(output.path);
  };
  const auto has_kind = [](const Content& content) { return content.kind <= Content::Kind::Link; };
  const RunRecord* run = record.run ? &record.run->record : nullptr;
  return run != nullptr && run->result.run == record.id && !is_under_way(run->status) &&
         std::ranges::all_of(run->result.outputs, stays_inside) &&
         std::ranges::all_of(run->result.outputs, has_kind, &MadeOutput::content) &&
         std::ranges::all_of(run->inputs, has_kind, &UsedInput::content);
}

class Receiver {
 public:
  Receiver(const Workspace& workspace, Store& store, CacheBackend& remote, bool again)
      : workspace_(workspace), store_(store), remote_(remote), again_(again) {}

  Receipt run() {
    const int64_t cursor = valid_cursor();
    const SharedLog::End end = log_.end(cursor);
    std::vector<int64_t> slots = database_.column<int64_t>(
        "SELECT DISTINCT slot FROM team_fault WHERE team = ? AND slot <= ? ORDER BY slot DESC LIMIT ?",
        {team_, cursor, kMostRetriedSlots});
    std::ranges::reverse(slots);
    filled_ = {slots.begin(), slots.end()};
    filled_.insert(end.filled);
    receipt_.is_empty = end.claimed == 0;
    for (int64_t slot = cursor + 1; slot <= end.claimed; ++slot) {
      slots.push_back(slot);
    }
    last_read_ = cursor;
    for (size_t first = 0; first < slots.size(); first += kSlotsAtOnce) {
      read_slots(std::span(slots).subspan(first, std::min(kSlotsAtOnce, slots.size() - first)));
    }
    database_.run(
        "UPDATE team_entry SET state = 'waiting' WHERE team = ? AND state IN ('waiting', 'sent') AND state = "
        "'sent'",
        {team_});
    if (receipt_.runs + receipt_.annotations > 0) {
      flush_lineage(database_);
    }
    receipt_.faults =
        database_.column<std::string>("SELECT text FROM team_fault WHERE team = ? ORDER BY slot", {team_});
    return std::move(receipt_);
  }

 private:
  /// The last slot that was read; 0 if the list is to be read anew, as after the cache was emptied.
  int64_t valid_cursor() {
    int64_t slot = 0;
    Digest digest;
    database_.query("SELECT slot, digest FROM team_cursor WHERE team = ?", {team_}).next(slot, digest);
    if (slot != 0 && !again_ && Digest::of(encode(log_.read(slot).batch)) == digest) {
      return slot;
    }
    if (slot != 0 && !again_ && log_.end().claimed == 0) {
      throw failure("it no longer has the team's runs",
                    "if it was emptied on purpose, `mlbuild sync --again` in each checkout fills it anew");
    }
    sqlite::Transaction transaction(database_, sqlite::Transaction::Mode::Write);
    database_.run("DELETE FROM team_cursor WHERE team = ?", {team_});
    database_.run("DELETE FROM team_fault WHERE team = ?", {team_});
    database_.run("UPDATE team_entry SET state = 'sent' WHERE team = ? AND state = 'confirmed'", {team_});
    transaction.commit();
    return 0;
  }

  void add_fault(int64_t slot, const std::string& id, const std::string& text) {
    database_.run("REPLACE INTO team_fault VALUES (?, ?, ?, ?)", {team_, slot, id, text});
  }

  /// A run of this checkout's may have been sent when the cache had another address.
  std::optional<TeamState> state_of(const std::string& id, int64_t slot) {
    const auto state =
        database_.value<TeamState>("SELECT state FROM team_entry WHERE id = ? AND team = ?", {id, team_});
    if (state || !database_.query("SELECT 1 FROM run WHERE id = ? AND build > 0", {id}).next()) {
      return state;
    }
    database_.run("INSERT OR IGNORE INTO team_entry (id, team, state, slot) VALUES (?, ?, 'sent', ?)",
                  {id, team_, slot});
    return TeamState::Sent;
  }

  /// Empty slots are usual. One is lost only if something says that it was filled.
  void read_slots(std::span<const int64_t> slots) {
    std::vector<SharedLog::Slot> found(slots.size());
    transfer_each(slots.size(), [&](size_t i) { found[i] = log_.read(slots[i]); });
    std::map<int64_t, SharedLog::Slot> read;
    for (size_t i = 0; i < slots.size(); ++i) {
      if (found[i].batch || found[i].is_damaged || filled_.contains(slots[i])) {
        read[slots[i]] = std::move(found[i]);
      }
    }
    for (auto slot = read.rbegin(); slot != read.rend(); ++slot) {
      // It may have been written after it was read here, and before the slot that names it.
      if (!slot->second.batch && !slot->second.is_damaged) {
        slot->second = log_.read(slot->first);
      }
      if (const std::optional<LogBatch>& batch = slot->second.batch;
          batch && batch->previous > last_read_ && batch->previous < batch->slot) {
        read.try_emplace(batch->previous);
      }
    }
    uint64_t bytes = 0;
    std::vector<Arrival> arrivals;
    for (const auto& [number, slot] : read) {
      for (const LogEntry& entry : slot.batch ? slot.batch->entries : std::vector<LogEntry>()) {
        const std::optional<TeamState> state = state_of(entry.id, number);
        if (state != TeamState::Received && state != TeamState::Confirmed) {
          arrivals.push_back({number, entry, state && state != TeamState::Elsewhere});
          bytes += std::min(entry.blob.size, kRecordBytesAtOnce);
        }
        if (bytes >= kRecordBytesAtOnce) {
          take(std::exchange(arrivals, {}));
          bytes = 0;
        }
      }
    }
    take(std::move(arrivals));
    note_slots(read);
  }

  void note_slots(const std::map<int64_t, SharedLog::Slot>& read) {
    sqlite::Transaction transaction(database_, sqlite::Transaction::Mode::Write);
    const std::optional<LogBatch>* last = nullptr;
    for (const auto& [number, slot] : read) {
      if (!slot.batch) {
        add_fault(number, "",
                  fmt::format("part {} of the list of runs is {} ({})", number,
                              slot.is_damaged ? "damaged" : "missing", log_.batch_file(number)));
        continue;
      }
      std::vector<int64_t> whole = slot.batch->repairs;
      whole.push_back(number);
      for (const int64_t mended : whole) {
        database_.run("DELETE FROM team_fault WHERE team = ? AND slot = ? AND id = ''", {team_, mended});
      }
      last = number > last_read_ ? &slot.batch : last;
    }
    if (last != nullptr) {
      last_read_ = last->value().slot;
      database_.run("REPLACE INTO team_cursor VALUES (?, ?, ?)",
                    {team_, last_read_, Digest::of(encode(*last))});
    }
    transaction.commit();
  }

  void download(Arrival& arrival) {
    throw_if_interrupted();
    const LogEntry& entry = arrival.entry;
    const std::optional<std::string> bytes = download_record(remote_, store_, entry.blob.sha256);
    arrival.record = bytes ? decode<TeamRecord>(*bytes) : std::nullopt;
    const std::optional<TeamRecord>& record = arrival.record;
    if (!bytes) {
      arrival.fault = "is missing or damaged";
    } else if (!record || record->format != kFormat) {
      arrival.fault = "was not written by this release of mlbuild";
    } else if (record->project != workspace_.cache.project || record->id != entry.id || !is_name(entry.id) ||
               !is_usable(*record)) {
      arrival.fault = "is not one of this project's";
    }
  }

  bool lacks_detail(const Digest& digest) {
    return !has_tree(database_, digest) &&
           !database_.query("SELECT 1 FROM host_set WHERE digest = ?", {digest}).next();
  }

  /// Brings the listings and host inputs that the lineage lacks into the store.
  void download_details(std::vector<Arrival>& arrivals) {
    std::map<Digest, bool> is_whole;
    for (Arrival& arrival : arrivals) {
      if (!arrival.fault.empty() || !arrival.record || !arrival.record->run) {
        continue;
      }
      const SharedRun& run = *arrival.record->run;
      for (const SharedBlob& blob : run.details) {
        if (!is_whole.contains(blob.digest)) {
          is_whole[blob.digest] = arrival.is_own
                                      ? !again_ || verify_blobs(remote_, store_, {blob})
                                      : !lacks_detail(blob.digest) || store_.has_blob(blob.digest) ||
                                            download_blobs(remote_, store_, {blob});
        }
        if (!is_whole[blob.digest]) {
          arrival.fault = fmt::format("needs cas/{}, which is missing or damaged", printable(blob.sha256));
        }
      }
      if (arrival.is_own && again_ && !verify_blobs(remote_, store_, run.files)) {
        arrival.fault = "has lost a file";
      }
    }
  }

  void write_run(SharedRun& run) {
    RunDetails details{std::move(run.record), std::move(run.history)};
    for (const SharedBlob& blob : run.details) {
      if (!lacks_detail(blob.digest)) {
        continue;
      }
      if (blob.digest != details.record.result.host_inputs) {
        details.trees.emplace_back(blob.digest, store_.get_tree(blob.digest));
      } else if (auto inputs = decode<ObservedInputs>(store_.get_bytes(blob.digest).value_or(""))) {
        details.host_inputs = std::make_shared<const ObservedInputs>(std::move(*inputs));
      }
    }
    const RunProgress measured{.step_times = std::move(run.step_times), .usage = std::move(run.usage)};
    receipt_.runs += write_synced_run(database_, details, run.experiment, measured) ? 1 : 0;
  }

  void write_annotation(const Annotation& annotation) {
    ++receipt_.annotations;
    if (!write_teammates_annotation(database_, annotation)) {
      const int64_t run =
          database_.value<int64_t>("SELECT number FROM run WHERE id = ?", {annotation.run}).value_or(0);
      receipt_.taken_tags.push_back(printable(
          fmt::format("{} tagged run {} as {}, and here that tag stays where you put it", annotation.user,
                      run != 0 ? std::to_string(run) : annotation.run, annotation.text)));
    }
  }

  void write(Arrival& arrival) {
    const std::string& id = arrival.entry.id;
    const auto state = database_.value<TeamState>(
        "SELECT state FROM team_entry WHERE id = ? ORDER BY team != ?", {id, team_});
    const bool is_here =
        database_
            .query("SELECT 1 FROM team_entry WHERE id = ? AND team = ? AND state = 'received'", {id, team_})
            .next();
    if (is_here || (arrival.is_own && !arrival.fault.empty())) {
      return;
    }
    if (!arrival.fault.empty() || !arrival.record) {
      add_fault(
          arrival.slot, id,
          printable(fmt::format("the record {} (cas/{}) {}", id, arrival.entry.blob.sha256, arrival.fault)));
      return;
    }
    database_.run("DELETE FROM team_fault WHERE team = ? AND id = ?", {team_, id});
    if (arrival.is_own) {
      database_.run("UPDATE team_entry SET state = 'confirmed', slot = ? WHERE id = ? AND team = ?",
                    {arrival.slot, id, team_});
      return;
    }
    TeamRecord& record = *arrival.record;
    database_.run("REPLACE INTO team_entry (id, team, state, files) VALUES (?, ?, 'received', ?)",
                  {id, team_, sqlite::Blob{record.run ? encode(record.run->files) : ""}});
    if (record.run) {
      write_run(*record.run);
    } else if (record.annotation && !state) {  // Else it came before, from the cache under another address.
      write_annotation(*record.annotation);
    }
  }

  void take(std::vector<Arrival> arrivals) {
    transfer_each(arrivals.size(), [&](size_t i) { download(arrivals[i]); });
    download_details(arrivals);
    sqlite::Transaction transaction(database_, sqlite::Transaction::Mode::Write);
    for (Arrival& arrival : arrivals) {
      write(arrival);
    }
    transaction.commit();
  }

  const Workspace& workspace_;
  Store& store_;
  CacheBackend& remote_;
  const bool again_;
  const std::string team_ = name_of_list(workspace_);
  SharedLog log_{remote_, store_, workspace_.cache.project};
  sqlite::Database database_ = open_lineage_to_write(workspace_.lineage_file());
  std::set<int64_t> filled_;  ///< Slots that are known to have held a batch.
  int64_t last_read_ = 0;
  Receipt receipt_;
};

}  // namespace

Receipt receive(const Workspace& workspace, Store& store, CacheBackend& remote, bool again) {
  return Receiver(workspace, store, remote, again).run();
}

}  // namespace mlbuild::team
