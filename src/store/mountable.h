#pragma once

#include <string>

#include "store/store.h"

// Stored content in a form that a step can be shown in place. `cp` and `shutil.copy` hand a file's mode on,
// and their copy must be one that the step can edit. So these have writable modes, and it is for the caller's
// mount to protect them. `spare` is where another copy may be, to repair the store from.
namespace mlbuild {

/// A stored folder with more entries than this may be mounted.
constexpr size_t kLargestUnmountedFolder = 1000;

/// Like `Store::put_moved`. A large folder of new files is kept as it is, ready to be mounted.
void put_mountable(Store& store, const std::string& path, const Scan& scan, int64_t fresh_since_ns);

/// Whether some blobs may have a name in a checkout's mlbuild-out, where they can be written to at any time.
bool has_exposed_blobs(const Store& store);

/// The path of a checked blob; empty if it is lost.
std::string mountable_file(Store& store, const Digest& digest, const std::string& spare);

/// The path of a checked folder of hard links to the tree's blobs, which stays until the build ends. Empty if
/// there can be none.
std::string mountable_folder(Store& store, const Content& folder, const Tree& tree, const std::string& spare);

}  // namespace mlbuild
