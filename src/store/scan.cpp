#include "store/scan.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/text.h"
#include "os/fs/draft.h"

namespace mlbuild {
namespace {

using Type = FolderEntry::Type;

Error special_file(const std::string& path) {
  return failure(fmt::format("{} is a socket, pipe or device, which cannot be stored", printable(path)));
}

Digest stamp_of(const FileStatus& status) {
  return Digest::of({reinterpret_cast<const char*>(&status), sizeof(status)});
}

Digest write_stamp_of(FileStatus status) {
  status.mode = 0;
  status.changed_ns = 0;
  return stamp_of(status);
}

std::shared_ptr<const Strings> shared(Strings paths) {
  return paths.empty() ? nullptr : std::make_shared<const Strings>(std::move(paths));
}

/// Sums, so that the order of the threads does not matter.
struct Stamps {
  Digest all;
  Digest writes;
  Digest folders;
  bool are_stable = true;

  void add(const FileStatus& status, int64_t began_ns) {
    are_stable = are_stable && has_stable_status(status, began_ns);
    all += stamp_of(status);
    (status.is_folder() ? folders : writes) += write_stamp_of(status);
  }
};

class FolderScanner {
 public:
  FolderScanner(const std::string& path, bool is_source, FileDigests& digests)
      : path_(path), is_source_(is_source), digests_(digests) {}

  Scan run() {
    list_all();
    auto tree = std::make_shared<Tree>(place_folder(0, 0));
    parallel_for(folders_.size(), 4, [&](size_t i) { flatten(folders_[i], *tree); });
    digest_files(*tree);
    std::ranges::sort(links_);
    return {content_of(*tree),
            std::move(tree),
            stamps_.all,
            stamps_.writes,
            stamps_.folders,
            shared(std::move(links_)),
            shared(std::move(left_out_)),
            stamps_.are_stable};
  }

 private:
  struct Folder {
    std::string path;
    size_t parent = 0;
    FileStatus status;
    std::vector<FolderEntry> entries;
    size_t first_child = 0;
    size_t first_entry = 0;  ///< In the tree, of all that is below it.
    size_t end_entry = 0;
  };

  std::string full(const std::string& path) const { return join_path(path_, path); }

  /// The top of a mounted disk has this folder, which only root may list.
  bool is_filesystems_own(const Folder& folder, const FolderEntry& entry) const {
    return entry.name == "lost+found" && access(full(join_path(folder.path, entry.name)).c_str(), R_OK) != 0;
  }

  /// Turns a link among sources into what it points to. Says whether the entry stays.
  bool admit(const Folder& folder, FolderEntry& entry) {
    if (!is_source_ && entry.type == Type::Other) {
      throw special_file(full(join_path(folder.path, entry.name)));
    }
    if (!is_source_) {
      return true;
    }
    const bool is_link = entry.type == Type::Link;
    if (is_link && !is_never_a_source(entry.name)) {
      const std::string path = full(join_path(folder.path, entry.name));
      const FileStatus status = status_of(path);
      // Editors leave hidden links to nowhere as their lock files.
      if (!status.exists() && !entry.name.starts_with('.')) {
        throw failure(fmt::format("{} is a link to {}, which does not exist", printable(path),
                                  printable(read_link(path))));
      }
      entry.type = status.is_folder() ? Type::Folder : status.is_file() ? Type::File : Type::Other;
    }
    const bool stays = entry.type != Type::Other && !is_never_a_source(entry.name) && !is_draft(entry.name) &&
                       !is_filesystems_own(folder, entry);
    if (!stays || is_link) {
      const std::lock_guard lock(mutex_);
      (stays ? links_ : left_out_).push_back(join_path(folder.path, entry.name));
    }
    return stays;
  }

  void list(size_t index) {
    Folder& folder = folders_[index];
    const Descriptor opened = open_file(full(folder.path), O_RDONLY | O_DIRECTORY);
    folder.status = status_of(opened);
    for (size_t above = index; above != 0;) {
      above = folders_[above].parent;
      if (folders_[above].status.inode == folder.status.inode &&
          folders_[above].status.device == folder.status.device) {
        throw failure(fmt::format("{} is a link to a folder that holds it", printable(full(folder.path))));
      }
    }
    folder.entries = digests_.entries_of(opened, folder.status, full(folder.path));
    std::erase_if(folder.entries, [&](FolderEntry& entry) { return !admit(folder, entry); });
  }

  void list_all() {
    folders_.emplace_back();
    for (size_t level = 0; level < folders_.size();) {
      const size_t end = folders_.size();
      parallel_for(end - level, 4, [&](size_t i) { list(level + i); });
      std::vector<Folder> children;
      for (; level < end; ++level) {
        Folder& folder = folders_[level];
        stamps_.add(folder.status, began_ns_);
        folder.first_child = end + children.size();
        for (const FolderEntry& entry : folder.entries) {
          if (entry.type == Type::Folder) {
            children.push_back({join_path(folder.path, entry.name), level});
          }
        }
      }
      std::ranges::move(children, std::back_inserter(folders_));
    }
  }

  /// Gives the folder and those below it their ranges in the tree, and returns the end of its own.
  size_t place_folder(size_t index, size_t at) {
    Folder& folder = folders_[index];
    folder.first_entry = at;
    size_t child = folder.first_child;
    for (const FolderEntry& entry : folder.entries) {
      at = entry.type == Type::Folder ? place_folder(child++, at + 1) : at + 1;
    }
    return folder.end_entry = at;
  }

  void flatten(Folder& folder, Tree& tree) {
    size_t at = folder.first_entry;
    size_t child = folder.first_child;
    for (const FolderEntry& entry : std::exchange(folder.entries, {})) {
      TreeEntry& added = tree[at++];
      added.path = join_path(folder.path, entry.name);
      if (entry.type == Type::Folder) {
        added.content.kind = Content::Kind::Folder;
        at = folders_[child++].end_entry;
      } else if (entry.type == Type::Link) {
        added.content.kind = Content::Kind::Link;
        added.link = read_link(full(added.path));
      }
    }
  }

  void digest_files(Tree& tree) {
    // Batches of neighbours keep the threads in different folders, and so off each other's locks.
    const size_t batch = std::clamp<size_t>(tree.size() / 32, 4, 1024);
    parallel_for((tree.size() + batch - 1) / batch, 1, [&](size_t number) {
      Stamps stamps;
      OpenFolder folder;
      for (size_t i = number * batch; i < std::min(tree.size(), (number + 1) * batch); ++i) {
        if (tree[i].content.kind == Content::Kind::None) {
          stamps.add(digest_file(tree[i], folder), began_ns_);
        }
      }
      const std::lock_guard lock(mutex_);
      stamps_.all += stamps.all;
      stamps_.writes += stamps.writes;
      stamps_.are_stable = stamps_.are_stable && stamps.are_stable;
    });
  }

  /// The folder of the last file. From it, the kernel has one name to look up for the next.
  struct OpenFolder {
    std::string_view path;
    Descriptor descriptor;
  };

  FileStatus digest_file(TreeEntry& entry, OpenFolder& folder) {
    if (!folder.descriptor || parent_path(entry.path) != folder.path) {
      folder = {parent_path(entry.path), open_file(full(std::string(parent_path(entry.path))), O_PATH)};
    }
    const std::string name(file_name(entry.path));
    FileStatus status = status_of(name, folder.descriptor.get());
    if (!status.is_file()) {
      throw system_failure("read", full(entry.path), status.exists() ? EISDIR : errno);
    }
    try {
      entry.content = digests_.of(name, status, folder.descriptor.get());
    } catch (const Error& error) {
      throw Error(error.kind(),
                  fmt::format("in {}: {}", printable(full(std::string(folder.path))), error.what()),
                  error.hint());
    }
    return status;
  }

  const std::string& path_;
  bool is_source_;
  FileDigests& digests_;
  int64_t began_ns_ = unix_nanoseconds();
  std::vector<Folder> folders_;
  std::mutex mutex_;
  Stamps stamps_;
  Strings links_;
  Strings left_out_;
};

Scan scan(const std::string& path, bool is_source, FileDigests& digests) {
  FileStatus status = is_source ? status_of(path) : link_status_of(path);
  if (status.is_file()) {
    const Content content = digests.of(path, status);
    return {content, nullptr, stamp_of(status), write_stamp_of(status)};
  }
  if (status.is_folder()) {
    return FolderScanner(path, is_source, digests).run();
  }
  if (status.exists() && !status.is_link()) {
    throw special_file(path);
  }
  return {status.is_link() ? Content{Content::Kind::Link, Digest::of(read_link(path))} : Content()};
}

/// The sum of the stamps of a folder and of all its folders and files, as a scan takes it. A folder's status
/// stands for its names and links.
Digest stamp_of_folder(const std::string& top) {
  std::mutex mutex;
  Digest total;
  Strings next;
  const auto add_folder = [&](const std::string& path) {
    constexpr size_t kBatch = 4096;
    const Descriptor folder = open_file(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    const std::vector<FolderEntry> entries = list_folder(folder, path, FolderOrder::Any);
    parallel_for(entries.size() / kBatch + 1, 1, [&](size_t batch) {
      Digest sum = batch == 0 ? stamp_of(status_of(folder)) : Digest();
      Strings folders;
      for (size_t i = batch * kBatch; i < std::min(entries.size(), (batch + 1) * kBatch); ++i) {
        if (entries[i].type == FolderEntry::Type::Folder) {
          folders.push_back(join_path(path, entries[i].name));
        } else if (entries[i].type != FolderEntry::Type::Link) {
          sum += stamp_of(link_status_of(entries[i].name, folder.get()));
        }
      }
      const std::lock_guard lock(mutex);
      total += sum;
      std::ranges::move(folders, std::back_inserter(next));
    });
  };
  for (Strings level{top}; !level.empty(); level = std::exchange(next, {})) {
    parallel_for(level.size(), std::clamp<size_t>(level.size() / 32, 1, 64),
                 [&](size_t i) { add_folder(level[i]); });
  }
  return total;
}

}  // namespace

Scan scan_source(const std::string& path, FileDigests& digests) {
  return scan(path, true, digests);
}

Scan scan_output(const std::string& path, FileDigests& digests) {
  return scan(path, false, digests);
}

Content output_content(const std::string& path, FileDigests& digests) {
  constexpr size_t kSmallestRemembered = 256;
  FileStatus status = link_status_of(path);
  if (status.is_file()) {
    return digests.of(path, status);
  }
  if (const std::optional<FileDigests::FolderMemo> known = digests.find_folder(status);
      known && known->stamp == stamp_of_folder(path)) {
    return known->content;
  }
  const Scan scan = scan_output(path, digests);
  if (scan.tree && scan.tree->size() >= kSmallestRemembered && scan.is_stable) {
    digests.put_folder(status, {scan.stamp, scan.content});
  }
  return scan.content;
}

}  // namespace mlbuild
