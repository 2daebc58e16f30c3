#pragma once

#include <map>
#include <mutex>

#include "store/shared/bucket.h"
#include "store/shared/transfers.h"
#include "store/store.h"
#include "workspace/workspace.h"

namespace mlbuild {

constexpr const char* kBucketsSection = "buckets";

/// Folders of S3 buckets, whose objects are pinned in the lock file and kept in the store. Thread-safe.
class BucketFolders {
 public:
  BucketFolders(const Workspace& workspace, Store& store) : workspace_(workspace), store_(store) {}

  /// What `s3://bucket/prefix/` stands for. Its listing is in the store afterwards. If the lock file lacks
  /// it, it is listed, downloaded and added.
  Content pin(const std::string& address);

  /// Brings these of its files into the store, unless they are there.
  void supply(const std::string& address, const Tree& files);

 private:
  struct PinnedObject {
    BucketObject object;
    Digest digest;
  };

  std::optional<std::vector<PinnedObject>> read_pin(const std::string& address) const;
  std::vector<PinnedObject> renew_pin(const std::string& address);
  void download(const std::string& address, const std::vector<PinnedObject*>& objects);
  Digest download(const std::string& address, const BucketObject& object, const TransferProgress& progress);

  const Workspace& workspace_;
  Store& store_;
  std::mutex mutex_;
  std::map<std::string, Content> pinned_;
};

}  // namespace mlbuild
