#pragma once

#include "base/text.h"
#include "store/layout.h"

namespace mlbuild {

/// In the store's folder `registered`, what the name of a version of data starts with.
constexpr std::string_view kKeptDataPrefix = "data-";

/// A list in that folder, of the blobs that a version keeps from gc.
struct KeptVersion {
  std::string name;
  std::vector<Digest> blobs;
  std::vector<Digest> unsound;  ///< The blobs that are missing or damaged.
  bool is_damaged = false;      ///< The list itself.
};

struct FsckReport {
  size_t blobs = 0;
  size_t results = 0;
  Strings problems;
  Strings repairs;                ///< What was removed or restored.
  Strings read_errors;            ///< Of files that may be sound, so repair leaves them and what needs them.
  std::vector<KeptVersion> kept;  ///< Whether their unsound blobs are lost depends on the shared cache.
};

/// Reads every blob and result, trusting no remembered digest. With `repair` it removes what is damaged,
/// and the results that need it, so that their steps run again. A damaged blob that a version keeps cannot be
/// made again, and stays.
FsckReport check_store(const StoreLayout& layout, bool repair);

}  // namespace mlbuild
