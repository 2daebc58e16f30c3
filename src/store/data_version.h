#pragma once

#include "store/shared/shared_blobs.h"

namespace mlbuild {

/// One version of a tracked path. The SHA-256 of its encoding names it, and so vouches for every file.
struct DataVersion {
  Content content;
  Tree tree;                      ///< Of a folder.
  std::vector<SharedBlob> blobs;  ///< The version's distinct files, sorted by digest.

  const SharedBlob* find_blob(const Digest& digest) const;
  static auto fields(auto& self) { return std::tie(self.content, self.tree, self.blobs); }
};

std::string data_version_file(const StoreLayout& layout, const std::string& version);

/// Null if the store lacks it, or has it damaged.
std::shared_ptr<const DataVersion> read_data_version(const StoreLayout& layout, const std::string& version);

}  // namespace mlbuild
