#include "executors/multinode/shards.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.h"
#include "os/fs/files.h"
#include "worker/script_checkpoint.h"
#include "worker/staging/file_times.h"

namespace mlbuild {
namespace {

/// Has a file for each node that is sending, which holds the bytes so far.
constexpr const char* kIncoming = "/incoming";
/// Has a file for each node that may write more. Its time is when that node last had nothing to send.
constexpr const char* kUnfinished = "/unfinished";
constexpr const char* kKnownShards = "/known-shards";

ShardStamp shard_stamp(const std::string& file, const std::string& path) {
  const FileStatus status = link_status_of(file);
  return {path, status.size, status.modified_ns};
}

void add_shard_stamps(const std::string& place, const std::string& path, ShardStamps& stamps) {
  if (const FileStatus status = link_status_of(place); status.is_file()) {
    stamps.push_back({path, status.size, status.modified_ns});
  } else if (status.is_folder()) {
    for (const FolderEntry& entry : list_folder(place)) {
      add_shard_stamps(join_path(place, entry.name), join_path(path, entry.name), stamps);
    }
  }
}

ShardStamps shard_stamps(const Action& action, const std::string& kept) {
  ShardStamps stamps;
  const std::string& top = action.script_checkpoint.path;
  add_shard_stamps(checkpoint_place(action, kept, top), top, stamps);
  std::ranges::sort(stamps);
  return stamps;
}

}  // namespace

ShardSender::ShardSender(const Action& action, std::string kept, ShardStamps first)
    : action_(action), kept_(std::move(kept)), sent_(std::move(first)) {
  for (const ShardStamp& stamp : sent_) {
    set_time(checkpoint_place(action_, kept_, stamp.path), stamp.modified_ns);
  }
}

void ShardSender::send_changes(const std::function<void(NodeMessage::Kind, std::string)>& send,
                               bool has_exited) {
  using enum NodeMessage::Kind;
  ShardStamps now = shard_stamps(action_, kept_);
  ShardStamps changed;
  std::ranges::set_symmetric_difference(now, sent_, std::back_inserter(changed));
  if (!changed.empty()) {
    send(ShardsChanged, encode(transformed(changed, &ShardStamp::path)));
  }
  bool is_whole = true;
  for (const ShardStamp& stamp : changed) {
    const std::string file = checkpoint_place(action_, kept_, stamp.path);
    if (const Descriptor source = try_open(file, O_RDONLY);
        source && std::ranges::binary_search(now, stamp)) {
      read_chunks(source, file, [&](std::string_view bytes) { send(ShardBytes, std::string(bytes)); });
      const bool is_same = shard_stamp(file, stamp.path) == stamp;
      send(ShardWhole, encode(is_same ? stamp : ShardStamp()));
      is_whole = is_whole && is_same;
    }
  }
  sent_ = std::move(now);
  if (is_whole) {
    send(ShardsSent, encode(has_exited));
  }
}

ShardReceiver::ShardReceiver(const Action& action, std::string kept)
    : action_(action),
      kept_(std::move(kept)),
      known_(unseal<Known>(try_read_file(kept_ + kKnownShards).value_or("")).value_or(Known())) {
  make_folders(kept_ + kIncoming);
  for (const FolderEntry& copy : list_folder(copies())) {
    recover(copy.name);
  }
  remove_tree(copies());
  remove_tree(kept_ + kIncoming);
  make_folders(kept_ + kIncoming);
  make_folders(kept_ + kUnfinished);
  for (int rank = 1; rank < action.nodes; ++rank) {
    write_file(join_path(kept_ + kUnfinished, std::to_string(rank)), "");
  }
  known_ = {shard_stamps(action, kept_), {}};
  replace_file(kept_ + kKnownShards, seal(known_));
}

std::string ShardReceiver::copies() const {
  return join_path(parent_path(kept_), "nodes");
}

std::string ShardReceiver::place_of(const std::string& path) const {
  if (normal_path(path) != path || leaves_folder(path) || !is_within(path, action_.script_checkpoint.path)) {
    throw failure("a node sent " + quote(path) + ", which is not in the checkpoint");
  }
  return checkpoint_place(action_, kept_, path);
}

std::string ShardReceiver::draft_of(const std::string& rank) const {
  return join_path(kept_ + kIncoming, rank);
}

bool ShardReceiver::is_known(const ShardStamp& stamp) const {
  return std::ranges::binary_search(known_.first, stamp) ||
         std::ranges::binary_search(known_.received, stamp);
}

void ShardReceiver::remove_unless_own(const std::string& path) const {
  if (is_known(shard_stamp(place_of(path), path))) {
    remove_tree(place_of(path));
  }
}

void ShardReceiver::place(const std::string& draft, const ShardStamp& stamp) {
  const std::string file = place_of(stamp.path);
  make_folders(std::string(parent_path(file)));
  set_time(draft, stamp.modified_ns);
  if (link(draft.c_str(), file.c_str()) != 0) {
    if (errno != EEXIST) {
      throw system_failure("save", file);
    }
    return;
  }
  std::erase_if(known_.received, [&](const ShardStamp& old) { return old.path == stamp.path; });
  known_.received.insert(std::ranges::lower_bound(known_.received, stamp), stamp);
  replace_file(kept_ + kKnownShards, seal(known_));
}

void ShardReceiver::recover(const std::string& rank) {
  const std::string copy = join_path(copies(), rank) + "/kept";
  // Without a trace, the node's step had not started.
  for (const ShardStamp& stamp : status_of(join_path(copies(), rank) + "/trace").exists()
                                     ? shard_stamps(action_, copy)
                                     : ShardStamps()) {
    if (!is_known(stamp)) {
      remove_tree(draft_of(rank));
      copy_file(checkpoint_place(action_, copy, stamp.path), draft_of(rank), DEFFILEMODE);
      remove_unless_own(stamp.path);
      place(draft_of(rank), stamp);
    }
  }
}

void ShardReceiver::take(int rank, const NodeMessage& message) {
  const std::string draft = draft_of(std::to_string(rank));
  if (message.kind == NodeMessage::Kind::ShardBytes) {
    write_all(open_file(draft, O_WRONLY | O_APPEND), message.bytes, draft);
    return;
  }
  const std::lock_guard lock(mutex_);
  if (message.kind == NodeMessage::Kind::ShardWhole) {
    if (const ShardStamp stamp = decode<ShardStamp>(message.bytes).value(); !stamp.path.empty()) {
      place(draft, stamp);
    }
    replace_file(draft, "");
    return;
  }
  if (message.kind == NodeMessage::Kind::ShardsSent) {
    remove_tree(draft);
    const std::string unfinished = join_path(kept_ + kUnfinished, std::to_string(rank));
    if (decode<bool>(message.bytes).value()) {
      remove_tree(unfinished);
    } else {
      touch_file(unfinished);
    }
    return;
  }
  const Strings paths = decode<Strings>(message.bytes).value();
  replace_file(draft, "");
  // If the node is lost now, a script notices a shard that is missing, but not one of an earlier epoch.
  for (const std::string& path : paths) {
    remove_unless_own(path);
  }
}

std::optional<int64_t> time_of_last_shard(const std::string& kept) {
  const int64_t time = status_of(kept + kIncoming).modified_ns;
  return list_folder(kept + kIncoming).empty() ? std::optional(time) : std::nullopt;
}

bool has_all_shards(const std::string& kept, int64_t since_ns) {
  return std::ranges::all_of(list_folder(kept + kUnfinished), [&](const FolderEntry& node) {
    return status_of(join_path(kept + kUnfinished, node.name)).modified_ns > since_ns;
  });
}

}  // namespace mlbuild
