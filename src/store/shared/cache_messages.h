#pragma once

#include <mutex>
#include <optional>

#include "os/fs/journal.h"
#include "store/shared/shared_blobs.h"

namespace mlbuild {

/// A message, with the blobs that it speaks of.
struct CacheMessage {
  std::string bytes;
  std::vector<SharedBlob> blobs;
};

/// The shared cache lacks a blob of a message, or has the wrong bytes for it.
class BlobLost : public Error {
 public:
  BlobLost() : Error(Kind::Failure, "the shared cache has lost or damaged one of its files", "build again") {}
};

/// Passes messages between machines through the shared cache, under names that they agree on. Trouble with
/// the cache is thrown. Unless it is sent openly, a message or a blob is encrypted with a key that only one
/// checkout and its pods have. Thread-safe.
class CacheMessages {
 public:
  /// `journal` is a file in which to remember each blob's SHA-256.
  CacheMessages(CacheBackend& remote, Store& store, std::string key, const std::string& journal);
  CacheMessages(const CacheMessages&) = delete;
  CacheMessages& operator=(const CacheMessages&) = delete;
  ~CacheMessages() { sha256_.save(); }

  /// Uploads those that the cache lacks, or `all`. `provide` must put a blob into the store, and is called
  /// only if its bytes are needed.
  std::vector<SharedBlob> upload(std::vector<Digest> digests,
                                 const std::function<bool(const Digest&)>& is_open,
                                 const std::function<void(const Digest&)>& provide = {}, bool all = false);

  /// Replaces any message of that name.
  void send(const std::string& name, const CacheMessage& message, bool is_open = false);
  void withdraw(const std::string& name) { send(name, {}, true); }
  /// Nothing for one that is encrypted with another key.
  std::optional<CacheMessage> find(const std::string& name);

  /// A download throws BlobLost.
  void download(const std::vector<SharedBlob>& blobs);
  void download(const CacheMessage& message, const Content& content);

 private:
  Digest journal_row(const Digest& blob, bool is_encrypted) const;
  std::string through_cipher(std::string_view bytes, const Digest& plain) const;

  CacheBackend& remote_;
  Store& store_;
  std::string key_;
  Journal sha256_;
};

}  // namespace mlbuild
