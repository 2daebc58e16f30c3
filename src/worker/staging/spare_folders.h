#pragma once

#include <memory>
#include <mutex>

#include "store/store.h"

namespace mlbuild {

/// Keeps the emptied folders of finished steps for later ones. To make and remove the parts of a step's
/// folder costs as much as to run a small command. Thread-safe.
class SpareFolders {
 public:
  explicit SpareFolders(Store& store) : store_(store) {}

  Store& store() const { return store_; }

  /// Makes the folder of that run. It may have some of `kUsualParts`, which are as if they were new.
  std::string take(const std::string& run);

  /// Removes such a folder from its place.
  void give_back(const std::string& folder);

 private:
  struct Emptied {
    std::mutex mutex;
    Strings folders;
  };

  Store& store_;
  std::shared_ptr<Emptied> emptied_ = std::make_shared<Emptied>();  ///< The store's thread may outlive this.
};

}  // namespace mlbuild
