#pragma once

#include <mutex>
#include <string>

#include "environment/host/host.h"
#include "executors/remote/protocol.h"
#include "executors/remote/transfer.h"
#include "os/fs/lock.h"

namespace mlbuild {

/// The files through which a job and whoever asks about it meet.
struct JobFolder {
  JobFolder(const std::string& remote_folder, const std::string& job);

  std::string file(std::string_view name) const;

  std::string path;
  std::string locks;
  uint64_t slot;  ///< Locked by the process that runs it.
};

/// A remote worker's folder, with its store open.
struct RemoteFolder {
  explicit RemoteFolder(const std::string& folder);

  std::string path;
  FileDigests digests{path + "/file-digests"};
  Store store{path + "/store", digests};
};

/// Answers requests about a remote folder, which holds a store and the jobs. Over SSH this runs on the other
/// machine; with Slurm, whose nodes share the folder, it runs here.
class RemoteServer : public RpcChannel {
 public:
  /// `top` is what `//` means in host inputs.
  RemoteServer(const std::string& folder, std::string top);

  std::string ask(const RemoteRequest& request) override;
  /// Answers the requests on standard input until it ends.
  void serve();

  /// Checks the sets of host inputs in a job's file `questions`, until none has come for a while.
  void serve_files(const std::string& job);

  /// Gives an encoded RemoteAnswer, with any error in it.
  std::string answer(const RemoteRequest& request);

 private:
  void start(const std::string& job, const Strings& secrets) const;

  RemoteFolder folder_;
  std::string top_;
  std::mutex mutex_;
  Store& store_ = folder_.store;
  PieceReceiver receiver_{store_};
};

/// Makes the folder, for this user alone, and gives its real path.
std::string prepare_remote_folder(const std::string& folder);

/// The blobs that the folder's finished jobs made, for as long as a build may still come for them.
std::vector<Digest> uncollected_blobs(const std::string& remote_folder, const StoreLayout& store);

/// This machine's.
RemoteCapacity local_capacity();

}  // namespace mlbuild
