#include "store/mountable.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <unordered_map>

#include "base/encoding.h"
#include "base/error.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "store/tree_files.h"

namespace mlbuild {
namespace {

/// They lie one level down, so that marking the folder as in use changes no status among them.
constexpr std::string_view kFiles = "files";

/// A read-only blob with another name may be linked into mlbuild-out, where nothing else protects it.
void give_writable_mode(const std::string& blob) {
  struct stat status{};
  if (lstat(blob.c_str(), &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IWUSR) == 0 &&
      status.st_nlink == 1) {
    chmod(blob.c_str(), 0644);
  }
}

/// Without `trusts_blobs`, each is checked and repaired first.
bool write_links(Store& store, const Tree& tree, const std::string& to, const std::string& spare,
                 bool trusts_blobs) {
  // Tools such as tar would notice if equal files were one file.
  std::unordered_map<Digest, const TreeEntry*> first;
  for (const TreeEntry& entry : tree) {
    first.try_emplace(entry.content.digest, &entry);
  }
  return write_folder(tree, to, [&](const TreeEntry& entry, const std::string& path) {
    const Digest& digest = entry.content.digest;
    const std::string other = spare.empty() ? "" : join_path(spare, entry.path);
    if (entry.content.kind == Content::Kind::File && first.at(digest) == &entry &&
        (trusts_blobs || store.put_copy(other, digest))) {
      const std::string blob = store.layout().blob(digest);
      give_writable_mode(blob);
      if (link(blob.c_str(), path.c_str()) == 0) {
        return true;
      }
    }
    return store.get_copy(entry.content, path, other);
  });
}

std::string provide(Store& store, const Content& folder, const Tree& tree, const std::string& spare) {
  const std::string path = store.layout().tree(folder.digest);
  const auto is_sound = [&](const std::string& place) {
    return output_content(join_path(place, kFiles), store.digests()) == folder;
  };
  // gc leaves what was touched since the oldest running build began.
  const auto claim = [&] {
    const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);
    return touch_file(path);
  };
  if (claim()) {
    if (is_sound(path)) {
      return join_path(path, kFiles);
    }
    // Another build's step may be reading it, so it is left for gc.
    rename_file(path, path + "-" + random_name());
  }
  for (const bool trusts_blobs : {true, false}) {
    const RemovalGuard draft(store.scratch());
    if (write_links(store, tree, join_path(draft.path(), kFiles), spare, trusts_blobs) &&
        is_sound(draft.path())) {
      make_folders(std::string(parent_path(path)));
      const bool is_ours = rename(draft.path().c_str(), path.c_str()) == 0;
      return claim() && (is_ours || is_sound(path)) ? join_path(path, kFiles) : "";
    }
  }
  return {};
}

/// Gives a file its blob's name too. Says no if there is such a blob, or if the file has other names, through
/// which it could be changed.
bool link_as_blob(const std::string& file, const std::string& blob) {
  struct stat status{};
  if (lstat(file.c_str(), &status) != 0 || status.st_nlink != 1) {
    return false;
  }
  // gc leaves a blob that was written during a running build.
  const bool has_own_time = status.st_mtim.tv_sec == status.st_ctim.tv_sec;
  if (((status.st_mode & ALLPERMS) != 0644 && chmod(file.c_str(), 0644) != 0) ||
      (!has_own_time && !touch_file(file))) {
    return false;
  }
  if (link(file.c_str(), blob.c_str()) == 0) {
    return true;
  }
  if (errno != ENOENT) {
    return false;
  }
  make_folders(std::string(parent_path(blob)));
  return link(file.c_str(), blob.c_str()) == 0;
}

}  // namespace

void put_mountable(Store& store, const std::string& path, const Scan& scan, int64_t fresh_since_ns) {
  if (!scan.tree || scan.tree->size() <= kLargestUnmountedFolder) {
    store.put_moved(path, scan, fresh_since_ns);
    return;
  }
  constexpr uint64_t kBlock = 4096;
  std::atomic<uint64_t> unshared = 0;
  std::atomic<bool> is_intact = true;
  for_each_file(*scan.tree, [&](const TreeEntry& entry) {
    const std::string file = join_path(path, entry.path);
    const std::string blob = store.layout().blob(entry.content.digest);
    if (entry.content.kind == Content::Kind::Executable) {
      is_intact = false;
    }
    if (link_as_blob(file, blob)) {
      return;
    }
    // A blob that is there stays, as older folders may share it.
    if (!store.put_copy(file, entry.content.digest) || (!touch_file(blob) && errno == ENOENT)) {
      throw failure(printable(file) + " changed after its step ended");
    }
    unshared += entry.content.size + kBlock;
  });
  store.put_bytes(encode(*scan.tree));
  const RemovalGuard draft(store.scratch());
  make_folders(draft.path());
  rename_file(path, join_path(draft.path(), kFiles));
  // gc does not count what the folder holds beside the blobs, so that must be little.
  if (is_intact && unshared < (scan.content.size + kBlock * scan.tree->size()) / 16) {
    make_folders(store.layout().area("trees"));
    rename(draft.path().c_str(), store.layout().tree(scan.content.digest).c_str());
  }
}

bool has_exposed_blobs(const Store& store) {
  return status_of(store.layout().area("linked")).exists();
}

std::string mountable_file(Store& store, const Digest& digest, const std::string& spare) {
  std::string blob = store.layout().blob(digest);
  // Before the check too, or the change of mode would have the next build read it again.
  give_writable_mode(blob);
  if (!store.put_copy(spare, digest)) {
    return {};
  }
  give_writable_mode(blob);
  return blob;
}

std::string mountable_folder(Store& store, const Content& folder, const Tree& tree,
                             const std::string& spare) {
  // After a failure a copy will do, or will name the cause.
  return unless_failed([&] { return provide(store, folder, tree, spare); }).value_or("");
}

}  // namespace mlbuild
