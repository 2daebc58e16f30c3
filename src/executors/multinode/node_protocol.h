#pragma once

#include <optional>
#include <string>

#include "base/encoding.h"
#include "executors/multinode/node_logs.h"
#include "executors/remote/protocol.h"
#include "os/net/sockets.h"
#include "worker/worker.h"

// What the workers of a step's nodes say to each other. Node 0's worker is the leader, and each of the others
// is a follower, with a stream to it.
namespace mlbuild {

struct NodeMessage {
  enum class Kind : uint8_t {
    // From the leader.
    Place,  ///< The folder that has each follower's copy of the checkpoint.
    Entry,  ///< A TreeEntry of the checkpoint. A file's bytes follow.
    Bytes,
    Start,    ///< NodeStart.
    Stop,     ///< Whether the cluster is taking a node away.
    Dismiss,  ///< The step will not start again.

    // From a follower.
    Printed,
    Notice,
    Exited,         ///< Whether it failed.
    Ended,          ///< The node's Outcome.
    Leaving,        ///< The cluster is taking it away. Its last shards follow, and no outcome.
    ShardsChanged,  ///< The paths of the checkpoint that it wrote or removed.
    ShardBytes,
    ShardWhole,  ///< The ShardStamp of those bytes; with no path if the file changed meanwhile.
    ShardsSent,  ///< It has just found nothing more to send. Whether its step has ended.
  };

  Kind kind = Kind::Stop;
  std::string bytes;

  static auto fields(auto& self) { return std::tie(self.kind, self.bytes); }

  bool send_to(const Descriptor& stream) const { return send_all(stream, framed(encode(*this))); }

  /// Nothing at the stream's end.
  static std::optional<NodeMessage> read_from(const Descriptor& stream) {
    const std::optional<std::string> bytes = read_framed(stream.get());
    return bytes ? decode<NodeMessage>(*bytes) : std::nullopt;
  }
};

struct ShardStamp {
  std::string path;
  uint64_t size = 0;
  int64_t modified_ns = 0;

  auto operator<=>(const ShardStamp&) const = default;
  static auto fields(auto& self) { return std::tie(self.path, self.size, self.modified_ns); }
};

struct NodeStart {
  std::string address;
  int port = 0;
  std::vector<ShardStamp> checkpoint;

  static auto fields(auto& self) { return std::tie(self.address, self.port, self.checkpoint); }
};

/// A follower's first bytes over TCP. They are of one length, so a stranger's cost nothing to refuse.
inline std::string node_greeting(const std::string& token, int rank) {
  return Digest::of(token + " " + std::to_string(rank)).hex();
}

struct LedAttempt {
  Outcome outcome;
  int lost = 0;  ///< A node that vanished without an outcome; 0 for none.
};

/// Runs node 0, and has the followers run the others. `followers` has the stream of node 1 first. The first
/// failure stops them all, and is the step's. Throws only SourceChanged.
LedAttempt lead_nodes(Job job, const NodePlace& place, const std::vector<Descriptor>& followers,
                      NodeLogs& logs, JobListener& listener, Worker& worker);

/// Runs a node other than 0, once the leader at the other end of `stream` says so. Says whether the leader
/// then dismissed it. `place` needs no address or port.
bool follow_leader(Job job, const NodePlace& place, const Descriptor& stream, Worker& worker);

}  // namespace mlbuild
