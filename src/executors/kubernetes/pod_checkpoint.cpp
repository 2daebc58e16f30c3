#include "executors/kubernetes/pod_checkpoint.h"

#include <unistd.h>

#include "action/code_use.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/path.h"
#include "cache/result_index.h"
#include "executors/multinode/shards.h"
#include "os/process/interrupt.h"
#include "worker/checkpoint.h"
#include "worker/script_checkpoint.h"

namespace mlbuild {
namespace {

/// The worker's own files in a checkpoint's folder. They only grow, so they may be read after the step's.
const Strings kNotes{"origin", "trace", "kept/metrics.jsonl"};
constexpr const char* kData = "/kept/checkpoint";

struct SavedCheckpoint {
  std::string job_name;
  Strings writers;
  Content data;
  Strings notes;

  static auto fields(auto& self) { return std::tie(self.job_name, self.writers, self.data, self.notes); }
};

/// Waits until the shards that the other nodes have written so far are here, and says whether they are.
bool hears_from_all_nodes(const std::string& kept) {
  // What is heard sooner may have been on its way already.
  const int64_t since_ns = unix_nanoseconds() + 300'000'000;
  for (const double began = steady_seconds(); !has_all_shards(kept, since_ns); usleep(20'000)) {
    if (steady_seconds() > began + 2) {
      return false;
    }
  }
  return true;
}

}  // namespace

PodCheckpoint::PodCheckpoint(Job job, const PodConfig& config, const std::string& pod, CacheBackend& remote,
                             CacheMessages& messages, Store& store, Notice notice)
    : job_(std::move(job)),
      config_(config),
      remote_(remote),
      messages_(messages),
      store_(store),
      notice_(std::move(notice)),
      folder_(store.layout().checkpoint(job_.key, job_.snapshot_key())),
      writers_{pod} {
  download();
  uploader_ = std::jthread([this](const std::stop_token& stop) {
    for (double due = 0; !stop.stop_requested() && interrupt_count() == 0; usleep(100'000)) {
      if (const double began = steady_seconds(); began > due) {
        try {
          upload_if_changed();
        } catch (const Error& error) {
          notice_(interrupt_count() == 0 ? std::string("its checkpoint was not uploaded: ") + error.what()
                                         : "");
        }
        // It takes at most a tenth of the time, unless that would leave it over ten minutes behind.
        due = steady_seconds() + std::clamp(9 * (steady_seconds() - began), 2.0, 600.0);
      }
    }
  });
}

void PodCheckpoint::download() {
  try {
    if (!restore() && job_.purpose == Job::Purpose::Build && !job_.action.grows.empty()) {
      restore_seed();
    }
  } catch (const BlobLost&) {
    notice_("the shared cache has lost a part of its checkpoint, so it starts anew");
  }
}

void PodCheckpoint::roll_back_if_incomplete() {
  const std::lock_guard lock(mutex_);
  if (!has_all_shards(folder_ + "/kept")) {
    notice_("a node ended before it had sent all that it saved, so all go back to the last whole checkpoint");
    remove_tree(folder_);
    writers_.resize(1);
    download();
  }
}

bool PodCheckpoint::restore() {
  const std::optional<CacheMessage> message = messages_.find(config_.checkpoint);
  const std::optional<SavedCheckpoint> saved =
      message ? decode<SavedCheckpoint>(message->bytes) : std::nullopt;
  if (!message || !saved || saved->notes.size() != kNotes.size()) {
    return false;
  }
  if (job_.purpose == Job::Purpose::Rebuild && saved->job_name != config_.job_name) {
    messages_.withdraw(config_.checkpoint);
    return false;
  }
  messages_.download(message->blobs);
  make_folders(folder_ + "/kept");
  if (!store_.get_copy(saved->data, folder_ + kData)) {
    throw BlobLost();
  }
  for (size_t i = 0; i < kNotes.size(); ++i) {
    write_file(join_path(folder_, kNotes[i]), saved->notes[i]);
  }
  writers_.insert(writers_.end(), saved->writers.begin(), saved->writers.end());
  return true;
}

void PodCheckpoint::restore_seed() {
  const std::optional<CacheMessage> message = messages_.find(config_.seed);
  const std::optional<RunRecord> record = message ? decode<RunRecord>(message->bytes) : std::nullopt;
  const std::string& grows = job_.action.grows;
  const Named<Value>* reached =
      record && record->action ? find_named(record->action->params, grows) : nullptr;
  if (!message || !record || reached == nullptr ||
      reached->value.number() >= find_named(job_.action.params, grows)->value.number()) {
    return;
  }
  if (!config_.is_sealed && !record->result.observed) {
    notice_(
        "it starts anew, as the shorter run could not be watched, and its image or a volume may have "
        "changed");
    return;
  }
  for (const bool is_encrypted : {false, true}) {
    std::vector<SharedBlob> blobs = message->blobs;
    std::erase_if(blobs, [&](const SharedBlob& blob) { return blob.is_encrypted != is_encrypted; });
    try {
      messages_.download(blobs);
    } catch (const BlobLost&) {
      // Without another checkout's code, any edit to it counts.
      if (!is_encrypted) {
        throw;
      }
    }
  }
  store_.put_result(*record, false);
  add_seed(job_.action, reached->value, record->result.storage_key(), store_.layout());
}

/// What is uploaded is the folder as it was at one moment, which is what a kill would have left.
void PodCheckpoint::upload_if_changed() {
  const std::lock_guard lock(mutex_);
  const std::string origin = try_read_file(folder_ + "/origin").value_or("");
  const RemovalGuard copies(store_.scratch());
  Store store(copies.path(), store_.digests());
  Content content;
  std::vector<Digest> blobs;
  const std::optional<int64_t> last_shard = time_of_last_shard(folder_ + "/kept");
  try {
    const CheckpointState state(job_.action, folder_ + "/kept", store_.digests());
    content = content_of(state.tree);
    if (origin.empty() || state.tree.empty() || !last_shard ||
        Digest::of(origin + encode(content)) == uploaded_) {
      return;
    }
    blobs.push_back(store.put_bytes(encode(state.tree)));
    for (const TreeEntry& entry : state.tree) {
      if (entry.content.is_file() && !store.put_copy(state.path_of(entry), entry.content.digest)) {
        return;
      }
      blobs.push_back(entry.content.digest);
    }
    if (CheckpointState(job_.action, folder_ + "/kept", store_.digests()).stamp != state.stamp) {
      return;
    }
    if (!hears_from_all_nodes(folder_ + "/kept") || time_of_last_shard(folder_ + "/kept") != last_shard) {
      return;
    }
  } catch (const Error& error) {
    if (error.system_code != 0 && error.system_code != ENOENT) {
      throw;
    }
    return;  // The step is writing.
  }
  SavedCheckpoint saved{config_.job_name, writers_, content};
  for (const std::string& name : kNotes) {
    saved.notes.push_back(try_read_file(join_path(folder_, name)).value_or(""));
  }
  CacheMessages messages(remote_, store, config_.key, copies.path() + "/sha256");
  const bool is_open = !is_given_credentials(job_);
  messages.send(config_.checkpoint,
                {encode(saved), messages.upload(blobs, [&](const Digest& /*blob*/) { return is_open; })},
                is_open);
  uploaded_ = Digest::of(origin + encode(content));
}

/// Other checkouts may start from it too, so it has no more of the record than that takes.
void PodCheckpoint::send_seed(RunRecord record) {
  record.result.outputs.clear();
  record.result.log = {};
  record.manifest.clear();
  record.action =
      std::make_shared<const Action>(Action{.params = {*find_named(job_.action.params, job_.action.grows)}});
  const std::string read =
      record.result.workspace_inputs ? store_.get_bytes(record.result.workspace_inputs).value_or("") : "";
  const std::vector<Digest> code = code_texts(decode<ObservedInputs>(read).value_or(ObservedInputs()));
  const bool is_open = !is_given_credentials(job_);
  const auto is_open_blob = [&](const Digest& blob) {
    return is_open && std::ranges::count(code, blob) == 0;
  };
  messages_.send(config_.seed,
                 {encode(record), messages_.upload(blobs_of(record, store_.layout()), is_open_blob)},
                 is_open);
}

void PodCheckpoint::retire() {
  const std::optional<RunRecord> record = latest_record(job_.key, store_);
  if (record && record->result.run == job_.run && record->checkpoint.is_folder()) {
    send_seed(*record);
  }
  messages_.withdraw(config_.checkpoint);
}

}  // namespace mlbuild
