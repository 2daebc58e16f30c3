#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "executors/remote/cluster.h"
#include "store/store.h"

// What travels to and from a remote folder. Blobs go in batches, and only those that are missing.
namespace mlbuild {

/// Puts pieces together into a store.
class PieceReceiver {
 public:
  explicit PieceReceiver(Store& store, bool sync = false) : store_(store), sync_(sync) {}

  /// `sender` keeps apart those who send the same blob at once. Returns the blobs whose bytes were wrong.
  std::vector<Digest> take(const std::string& sender, const std::vector<Piece>& pieces);

 private:
  Store& store_;
  bool sync_;
  std::map<std::pair<std::string, Digest>, std::string> drafts_;
};

/// The next batch of the `wanted` pieces, from the files that `path_of` names.
std::vector<Piece> read_pieces(std::span<const Piece> wanted,
                               const std::function<std::string(const Digest&)>& path_of);

struct BlobSource {
  std::string path;  ///< The user's file; or, for one that is in the store, a spare copy.
  bool stored = false;
};

/// All the blobs that the action reads.
std::map<Digest, BlobSource> files_to_send(const Job& job, Store& store);

/// A job in the folder of a RemoteServer, as Slurm's and SSH's are.
class ServedJob : public ClusterJob {
 public:
  ServedJob(RpcChannel& server, std::string name, Store& store)
      : server_(server), name_(std::move(name)), store_(store) {}

  void send(const Submission& submission) override;
  JobState poll(bool reads_log) override;
  void fetch(const Content& content, bool sync) override;
  void cancel() override { server_.ask({RemoteRequest::Verb::Cancel, name_, ""}); }
  void forget() override { server_.ask({RemoteRequest::Verb::Forget, name_, ""}); }

 protected:
  RpcChannel& server_;
  const std::string name_;

 private:
  Store& store_;
  uint64_t log_size_ = 0;
};

}  // namespace mlbuild
