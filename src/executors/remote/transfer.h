#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "executors/remote/protocol.h"
#include "store/store.h"

// Blobs between two stores, in batches, and only those that are missing.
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

/// Sends those that the remote side lacks. Throws SourceChanged.
void send_files(const Job& job, Store& store, RpcChannel& channel, const std::string& name);

/// With `sync`, it is on the disk when this returns.
void fetch_content(const Content& content, Store& store, RpcChannel& channel, bool sync);

}  // namespace mlbuild
