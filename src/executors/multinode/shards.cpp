#include "executors/multinode/shards.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/path.h"
#include "os/fs/files.h"
#include "worker/script_checkpoint.h"

namespace mlbuild {
namespace {

/// Has a file for each node that is sending, which holds the bytes so far.
constexpr const char* kIncoming = "/incoming";

ShardStamps::mapped_type shard_stamp(const std::string& file) {
  const FileStatus status = link_status_of(file);
  return {status.size, status.modified_ns};
}

void add_shard_stamps(const std::string& place, const std::string& path, ShardStamps& stamps) {
  if (const FileStatus status = link_status_of(place); status.is_file()) {
    stamps[path] = {status.size, status.modified_ns};
  } else if (status.is_folder()) {
    for (const FolderEntry& entry : list_folder(place)) {
      add_shard_stamps(join_path(place, entry.name), join_path(path, entry.name), stamps);
    }
  }
}

ShardStamps shard_stamps(const Action& action, const std::string& kept) {
  ShardStamps stamps;
  add_shard_stamps(checkpoint_place(action, kept, action.script_checkpoint.path),
                   action.script_checkpoint.path, stamps);
  return stamps;
}

}  // namespace

ShardSender::ShardSender(const Action& action, std::string kept)
    : action_(action), kept_(std::move(kept)), sent_(shard_stamps(action, kept_)) {}

void ShardSender::send_changes(const std::function<void(NodeMessage::Kind, std::string)>& send) {
  using enum NodeMessage::Kind;
  const ShardStamps now = shard_stamps(action_, kept_);
  ShardStamps changed;
  std::ranges::set_symmetric_difference(now, sent_, std::inserter(changed, changed.end()));
  if (changed.empty()) {
    return;
  }
  send(ShardsChanged, encode(transformed(changed, [](const auto& entry) { return entry.first; })));
  bool is_whole = true;
  for (const auto& [path, ignored] : changed) {
    sent_.erase(path);
    const std::string file = checkpoint_place(action_, kept_, path);
    if (const Descriptor source = try_open(file, O_RDONLY); source && now.contains(path)) {
      read_chunks(source, file, [&](std::string_view bytes) { send(ShardBytes, std::string(bytes)); });
      const bool is_same = shard_stamp(file) == now.at(path);
      send(ShardWhole, is_same ? path : "");
      sent_[path] = now.at(path);
      is_whole = is_whole && is_same;
    }
  }
  if (is_whole) {
    send(ShardsChanged, encode(Strings()));
  }
}

ShardReceiver::ShardReceiver(const Action& action, std::string kept)
    : action_(action), kept_(std::move(kept)), replaceable_(shard_stamps(action, kept_)) {
  remove_tree(kept_ + kIncoming);
  make_folders(kept_ + kIncoming);
}

std::string ShardReceiver::place_of(const std::string& path) const {
  if (normal_path(path) != path || leaves_folder(path) || !is_within(path, action_.script_checkpoint.path)) {
    throw failure("a node sent " + quote(path) + ", which is not in the checkpoint");
  }
  return checkpoint_place(action_, kept_, path);
}

void ShardReceiver::take(int rank, const NodeMessage& message) {
  const std::string draft = join_path(kept_ + kIncoming, std::to_string(rank));
  if (message.kind == NodeMessage::Kind::ShardBytes) {
    write_all(open_file(draft, O_WRONLY | O_APPEND), message.bytes, draft);
    return;
  }
  const std::lock_guard lock(mutex_);
  if (message.kind == NodeMessage::Kind::ShardWhole) {
    if (const std::string& path = message.bytes; !path.empty()) {
      const std::string place = place_of(path);
      make_folders(std::string(parent_path(place)));
      if (link(draft.c_str(), place.c_str()) == 0) {
        replaceable_[path] = shard_stamp(draft);
      } else if (errno != EEXIST) {
        throw system_failure("save", place);
      }
    }
    replace_file(draft, "");
    return;
  }
  const Strings paths = decode<Strings>(message.bytes).value_or(Strings());
  if (paths.empty()) {
    remove_tree(draft);
    return;
  }
  replace_file(draft, "");
  // After a kill, a script notices a shard that is missing, but not one of an earlier epoch.
  for (const std::string& path : paths) {
    if (const auto known = replaceable_.extract(path);
        known && known.mapped() == shard_stamp(place_of(path))) {
      remove_tree(place_of(path));
    }
  }
}

bool awaits_shards(const std::string& kept) {
  return !list_folder(kept + kIncoming).empty();
}

}  // namespace mlbuild
