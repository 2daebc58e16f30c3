#pragma once

#include "base/units.h"
#include "store/shared/cache_backend.h"
#include "store/shared/transfers.h"
#include "store/store.h"

// Moves blobs between the store and a shared cache. Trouble with the cache is thrown.
namespace mlbuild {

/// A blob under both its names. Only SHA-256 vouches for bytes that come from elsewhere.
struct SharedBlob {
  Digest digest;
  std::string sha256;
  uint64_t size = 0;

  /// The cache has only its encrypted bytes, and `sha256` is theirs. It is not encoded, as a data version is
  /// named by the bytes of its blobs' list.
  bool is_encrypted = false;

  static auto fields(auto& self) { return std::tie(self.digest, self.sha256, self.size); }
};

/// Reads a blob that the store has. With a key, it is described as encrypted with that.
SharedBlob describe_blob(const Digest& digest, const StoreLayout& layout, const std::string& key = "");

uint64_t size_of(const std::vector<SharedBlob>& blobs);

/// A login page answers every request with success, so a server's yes counts only if it can also say no.
void require_true_answers(CacheBackend& remote);
Error upload_not_stored();

/// The bytes of a blob that is no larger than `kLargestRecord`; nothing if it is missing or damaged.
std::optional<std::string> download_record(CacheBackend& remote, Store& store, const std::string& sha256);

/// Saves a blob at a new path. Says whether the cache has it, with the right bytes.
bool get_checked(CacheBackend& remote, const std::string& sha256, const std::string& path,
                 const TransferProgress& progress);

/// Downloads the blobs without storing them, and says whether the cache has them all with the right bytes.
bool verify_blobs(CacheBackend& remote, Store& store, const std::vector<SharedBlob>& blobs);

/// A blob that has another size in the cache is missing too.
std::vector<SharedBlob> missing_from(CacheBackend& remote, const std::vector<SharedBlob>& blobs);
std::vector<SharedBlob> missing_from(Store& store, const std::vector<SharedBlob>& blobs);

/// Says whether the cache had them all. It stops at the first that it lacks. `key` is for encrypted blobs.
bool download_blobs(CacheBackend& remote, Store& store, const std::vector<SharedBlob>& blobs,
                    const std::string& key = "");
void upload_blobs(CacheBackend& remote, Store& store, const std::vector<SharedBlob>& blobs,
                  const std::string& key = "");

constexpr uint64_t kLargestRecord = 1024 * kMiB;

/// Writes Bazel's ActionResult under a name in `ac/`. A server may drop it with any blob that it lists.
void put_listing(CacheBackend& remote, Store& store, const std::string& name,
                 const std::vector<SharedBlob>& records, const std::vector<SharedBlob>& blobs);

/// The records of such a listing; none if it is missing or damaged.
std::vector<SharedBlob> listed_records(CacheBackend& remote, Store& store, const std::string& name);

}  // namespace mlbuild
