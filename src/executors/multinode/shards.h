#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "executors/multinode/node_protocol.h"

// What the other nodes write to their copies of the checkpoint appears in node 0's, as on a shared
// filesystem. Where both write one path, node 0's file stays. A file keeps its time, so its stamp is the same
// on all nodes.
namespace mlbuild {

/// Sorted, with one for each file of a checkpoint.
using ShardStamps = std::vector<ShardStamp>;

class ShardSender {
 public:
  /// `kept` has a copy of node 0's checkpoint, whose files get the times of these stamps.
  ShardSender(const Action& action, std::string kept, ShardStamps first);

  /// Sends the files that have changed since they were last sent. Throws if one cannot be read.
  void send_changes(const std::function<void(NodeMessage::Kind, std::string)>& send, bool has_exited);

 private:
  const Action& action_;
  std::string kept_;
  ShardStamps sent_;
};

/// Thread-safe.
class ShardReceiver {
 public:
  /// Node 0's step has not started yet. This first takes in what the others had not sent when a kill came.
  ShardReceiver(const Action& action, std::string kept);

  /// Where the others keep their copies, each under its rank. On a shared filesystem those outlast a kill.
  std::string copies() const;
  const ShardStamps& first() const { return known_.first; }

  void take(int rank, const NodeMessage& message);

 private:
  /// A file that has one of these stamps was not written by node 0's step.
  struct Known {
    ShardStamps first;
    ShardStamps received;

    static auto fields(auto& self) { return std::tie(self.first, self.received); }
  };

  std::string place_of(const std::string& path) const;
  std::string draft_of(const std::string& rank) const;
  bool is_known(const ShardStamp& stamp) const;
  void remove_unless_own(const std::string& path) const;
  void place(const std::string& draft, const ShardStamp& stamp);
  void recover(const std::string& rank);

  const Action& action_;
  std::string kept_;
  std::mutex mutex_;
  Known known_;
};

/// When a shard last came to the checkpoint in `kept`; nothing while one is on its way.
std::optional<int64_t> time_of_last_shard(const std::string& kept);

/// Whether each of the other nodes has sent all its shards since that time, or has sent its last ones.
bool has_all_shards(const std::string& kept, int64_t since_ns = INT64_MAX);

}  // namespace mlbuild
