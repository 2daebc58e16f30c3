#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "executors/multinode/node_protocol.h"

// What the other nodes write to their copies of the checkpoint appears in node 0's, as on a shared
// filesystem. Where both write one path, node 0's file stays.
namespace mlbuild {

/// The size and time of each file of a checkpoint.
using ShardStamps = std::map<std::string, std::pair<uint64_t, int64_t>>;

class ShardSender {
 public:
  /// The checkpoint in `kept` is still node 0's.
  ShardSender(const Action& action, std::string kept);

  /// Sends the files that have changed since they were last sent. Throws if one cannot be read.
  void send_changes(const std::function<void(NodeMessage::Kind, std::string)>& send);

 private:
  const Action& action_;
  std::string kept_;
  ShardStamps sent_;
};

/// Thread-safe.
class ShardReceiver {
 public:
  /// Node 0's step has not started yet.
  ShardReceiver(const Action& action, std::string kept);

  void take(int rank, const NodeMessage& message);

 private:
  std::string place_of(const std::string& path) const;

  const Action& action_;
  std::string kept_;
  std::mutex mutex_;
  ShardStamps replaceable_;  ///< The files that node 0's step has not written, while they have these stamps.
};

/// Whether the checkpoint in `kept` lacks shards that are on their way.
bool awaits_shards(const std::string& kept);

}  // namespace mlbuild
