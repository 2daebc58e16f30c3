#include "engine/inputs/frozen_sources.h"

#include <fmt/format.h>

#include "base/parallel.h"
#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "worker/refusals.h"
#include "worker/staging/file_times.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

/// Throws if a module's file, or one in its folder, only points to its content in Git LFS. `origin` is its
/// path as the user knows it.
void refuse_lfs_pointers(const LocalFile& local, const std::string& origin) {
  const auto check = [&](const std::string& below, const Content& content) {
    const std::string text = content.size < kKiB ? read_file(join_path(local.path, below)) : "";
    if (text.starts_with("version https://git-lfs.github.com/spec/") && contains(text, "\noid sha256:")) {
      throw failure(printable(join_path(origin, below)) +
                        " is a Git LFS pointer, and a module's LFS files are not downloaded",
                    "get the file with the rule `fetch`; the pointer has its sha256");
    }
  };
  for_each_file("", local.scan.content, local.scan.tree ? *local.scan.tree : Tree(), check);
}

/// The file or folder itself, with an empty path, and then all that it holds.
Tree entries_with_top(const Scan& scan) {
  Tree entries{{"", scan.content, ""}};
  if (scan.tree) {
    entries.insert(entries.end(), scan.tree->begin(), scan.tree->end());
  }
  return entries;
}

}  // namespace

Scan FrozenSources::scan(const std::string& path, Source& source) {
  const double began = context_.clock.steady_seconds();
  Scan found = scan_source(path, context_.store.digests());
  // A large folder that many steps read must not be scanned for each.
  if (found.tree && found.tree->size() > kLargestCopiedSourceFolder) {
    const double ended = context_.clock.steady_seconds();
    source.trusted_until = ended + std::min(1.0, 20 * (ended - began));
  }
  return found;
}

/// A large folder's listing is not saved, as none of its files are: it has to be found as it was.
Scan FrozenSources::frozen_scan(const std::string& path, Source& source) {
  const Workspace& workspace = context_.workspace;
  const Lazy<Scan> now([&] { return scan(workspace.on_disk(path), source); });
  if (!workspace.frozen) {
    return now.get();
  }
  Scan then = recall(workspace.frozen, FrozenReads::Kind::Source, path, [&] {
    return now->tree && now->tree->size() > kLargestCopiedSourceFolder ? Scan{now->content} : now.get();
  });
  if (then.tree || !then.content.is_folder()) {
    return then;
  }
  return now->content == then.content ? now.get() : throw changed_since_build_began(path);
}

FrozenSources::Source& FrozenSources::source_at(const std::string& path) {
  std::unique_lock all(mutex_);
  Source& source = sources_[path];
  all.unlock();
  const std::lock_guard lock(source.mutex);
  if (source.is_read) {
    return source;
  }
  const Workspace& workspace = context_.workspace;
  LocalFile local{workspace.on_disk(path), {}, false};
  local.scan = source.scan = frozen_scan(path, source);
  if (is_within(local.path, workspace.state_folder() + "/modules")) {
    refuse_lfs_pointers(local, path);
  }
  DataSources::Resolved resolved = context_.data.resolve(path, local.scan);
  if (resolved.content.kind == Content::Kind::None) {
    throw failure(resolved.has_absent_part
                      ? fmt::format("{} has no {}", workspace.tracked_at(path).at(0)->text(), printable(path))
                      : printable(local.path) + " is gone, or is a link to nothing");
  }
  source.file = {resolved.content, resolved.has_absent_part ? LocalFile{local.path} : std::move(local),
                 std::move(resolved.versions)};
  source.is_read = true;
  return source;
}

void FrozenSources::keep(const std::string& path, Store::Shelf shelf) {
  Source& source = source_at(path);
  const std::lock_guard lock(source.mutex);
  const size_t most = shelf == Store::Shelf::Sources ? kLargestCopiedSourceFolder : kLargestCopiedInputFolder;
  if (std::exchange(source.is_kept, true) || (source.scan.tree && source.scan.tree->size() > most)) {
    return;
  }
  // A folder with absent tracked data is staged as a stored one is.
  shelf = source.file.local.is_stored ? Store::Shelf::Blobs : shelf;
  const std::string& top = source.file.local.path;
  Tree small;
  uint64_t bytes = 0;
  Tree entries = entries_with_top(source.scan);
  const std::vector<int64_t> times =
      recall(context_.workspace.frozen, FrozenReads::Kind::SourceTimes, path, [&] {
        return transformed(entries, [&](const TreeEntry& entry) {
          return status_of(join_path(top, entry.path)).modified_ns;
        });
      });
  for (size_t i = 0; i < entries.size(); ++i) {
    TreeEntry& entry = entries[i];
    const Content& content = entry.content;
    source.times[entry.path] = times.at(i);
    if (content.is_file() && content.size <= kLargestCopiedFile &&
        bytes + content.size <= kCopiedBytesForStep) {
      bytes += content.size;
      small.push_back(std::move(entry));
    }
  }
  Store& store = context_.store;
  const std::string& root = context_.workspace.root;
  parallel_for(small.size(), 64, [&](size_t i) {
    const Digest& digest = small[i].content.digest;
    const std::string file = join_path(top, small[i].path);
    // The touch keeps gc from taking a blob during this build.
    const bool is_there = shelf == Store::Shelf::Sources ? status_of(store.layout().source(digest)).exists()
                                                         : touch_file(store.layout().blob(digest));
    if (!is_there && !(is_within(file, root) && git_->ignores(std::string(path_below(file, root)), false))) {
      store.put_copy(file, digest, shelf);
    }
  });
}

std::vector<Digest> FrozenSources::kept() {
  const std::lock_guard lock(mutex_);
  std::vector<Digest> digests;
  for (const auto& [path, source] : sources_) {
    for (const TreeEntry& entry : source.times.empty() ? Tree() : entries_with_top(source.scan)) {
      if (entry.content.is_file()) {
        digests.push_back(entry.content.digest);
      }
    }
  }
  return digests;
}

/// What the store lacks is a link to the original, so nothing large is copied.
LocalFile FrozenSources::copy_of(const std::string& path, const Source& source, const Scan& wanted) {
  if (wanted.tree && wanted.tree->size() > kLargestCopiedSourceFolder) {
    throw changed_since_build_began(path);
  }
  Store& store = context_.store;
  const std::string& original = source.file.local.path;
  const std::string copy = join_path(store.scratch_path(), file_name(original));
  make_folders(std::string(parent_path(copy)));
  const Tree entries = entries_with_top(wanted);
  for (const TreeEntry& entry : entries) {
    const Content& content = entry.content;
    const std::string to = join_path(copy, entry.path);
    const auto copy_from = [&](const std::string& stored) {
      const mode_t executable = content.kind == Content::Kind::Executable ? S_IXUSR : 0;
      return content.size <= kLargestCopiedFile &&
             copy_checked(stored, to, content.digest,
                          (status_of(stored).mode & Store::kReadOnly) | S_IWUSR | executable);
    };
    if (content.is_folder()) {
      make_folders(to);
    } else if (!copy_from(store.layout().source(content.digest)) &&
               !copy_from(store.layout().blob(content.digest))) {
      const std::string file = join_path(original, entry.path);
      if (unless_failed([&] { return scan_source(file, store.digests()).content; }) != content) {
        throw changed_since_build_began(join_path(path, entry.path));
      }
      make_link(file, to);
    }
  }
  for (const TreeEntry& entry : entries) {
    const std::string to = join_path(copy, entry.path);
    if (source.times.contains(entry.path) && !link_status_of(to).is_link()) {
      set_time(to, source.times.at(entry.path));
    }
  }
  LocalFile local{copy, scan_source(copy, store.digests()), false};
  return local.scan.content == wanted.content ? local : throw changed_since_build_began(path);
}

void FrozenSources::restore(Job& job, bool has_changed) {
  for (size_t i = 0; i < job.local.size(); ++i) {
    LocalFile& local = job.local[i];
    // A share's files are copied, which shows any change, and the rest of their folder does not matter.
    if (local.is_stored || (local.is_share && !has_changed)) {
      continue;
    }
    const std::string& path = job.action.files[i].origin;
    Source& source = source_at(path);
    const std::lock_guard lock(source.mutex);
    if (local.is_share) {
      local.path = copy_of(path, source, local.scan).path;
      continue;
    }
    LocalFile& present = source.present = source.present.path.empty() ? source.file.local : source.present;
    if (has_changed || context_.clock.steady_seconds() >= source.trusted_until) {
      // A file that was only touched has new stamps, which the watch on a mounted one goes by.
      const Scan now = unless_failed([&] { return scan(present.path, source); }).value_or(Scan());
      if (now.content == source.scan.content) {
        present.scan = now;
      } else {
        source.trusted_until = 0;
        present = copy_of(path, source, source.scan);
      }
    }
    local = present;
  }
}

}  // namespace mlbuild
