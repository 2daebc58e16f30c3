#include "worker/staging/staging.h"

#include <fmt/format.h>

#include <sys/stat.h>
#include <unistd.h>

#include <unordered_map>

#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "store/mountable.h"
#include "worker/staging/file_times.h"
#include "worker/staging/hub_cache.h"
#include "worker/staging/real_times.h"

namespace mlbuild {
namespace {

/// Each mount costs time, and the kernel allows 100,000. Past these, files are copied, and a step can
/// edit its copies.
constexpr size_t kMostMountedFiles = 20'000;
constexpr size_t kMostProtectedFiles = 1000;

/// One of the action's files, with its place on this machine.
struct GivenFile {
  const UsedInput& file;
  const LocalFile& local;

  Store::Shelf shelf() const { return file.is_source() ? Store::Shelf::Sources : Store::Shelf::Blobs; }

  Error lost() const {
    return failure(
        fmt::format("an output of {} was lost from both the store and mlbuild-out during this build",
                    printable(file.origin_for_display())),
        "build again, which makes it anew");
  }
};

bool is_large(const UsedInput& file, std::span<const TreeEntry> entries) {
  if (entries.size() > (file.is_source() ? kLargestCopiedSourceFolder : kLargestCopiedInputFolder)) {
    return true;
  }
  uint64_t size = 0;
  for (const TreeEntry& entry : entries) {
    size += entry.content.size;
  }
  return size > kCopiedBytesForStep;
}

/// Those of `paths` that are below `part` of a scanned folder, with no link on the way from there.
Strings reached_from(const std::string& part, const std::shared_ptr<const Strings>& paths, const Scan& scan) {
  Strings reached = paths ? *paths : Strings();
  std::erase_if(reached, [&](const std::string& path) {
    if (path == part || !is_within(path, part)) {
      return true;
    }
    std::string_view above = parent_path(path);
    while (above != part && !(scan.links && std::ranges::binary_search(*scan.links, above, std::less()))) {
      above = parent_path(above);
    }
    return above != part;
  });
  return reached;
}

class Stager {
 public:
  Stager(const Job& job, const std::string& folder, Store& store, Staging staging)
      : job_(job), action_(job.action), folder_(folder), store_(store), staging_(staging) {}

  Staged run() {
    if (action_.readable) {
      put_snapshot();
    }
    for (const std::string_view part : kUsualParts) {
      ensure_folder(std::string(part));
    }
    ensure_folder(join_path(kWorkTree, action_.package));
    for (const Output& output : action_.outputs) {
      const std::string place = join_path(kOutputTree, output.path);
      ensure_folder(output.shape == Output::Shape::Folder ? place : std::string(parent_path(place)));
    }
    for (size_t i = 0; i < action_.files.size(); ++i) {
      if (const UsedInput& file = action_.files[i]; file.is_source()) {
        put({file, job_.local[i]}, file_place(action_, file));
      } else {
        files_by_input_[file.input_name()].push_back(i);
      }
    }
    for (const ActionInput& input : action_.inputs) {
      if (!input.file_name.empty()) {
        put_input(input, input_place(input));
      }
      if (!input.file_name.empty() && !input.at.empty()) {
        put_input(input, is_in_home(input.at) ? join_path(kHomeTree, path_below(input.at, "~"))
                                              : normal_path(join_path(kWorkTree, input.at)));
      }
    }
    for (const CachedRepository& cached : cached_repositories(action_)) {
      put_input(*find_named(action_.inputs, cached.file.input_name()), cached.snapshot());
      write_hub_notes(cached, *store_.get_tree(cached.file.content, ""), folder_);
    }
    real_times_.apply(folder_, staged_.files);
    return std::move(staged_);
  }

 private:
  std::string full(const std::string& place) const { return join_path(folder_, place); }

  void ensure_folder(const std::string& place) {
    if (!made_.contains(place)) {
      if (!parent_path(place).empty()) {
        ensure_folder(std::string(parent_path(place)));
      }
      make_folders(full(place));
      made_.insert(place);
    }
  }

  void put_snapshot() {
    ensure_folder("work");
    staged_.snapshot = std::make_unique<Snapshot>(job_, store_, full(std::string(kWorkTree)), staged_.files);
    // Scripts count on the folders that they write to.
    for (const Output& output : action_.outputs) {
      const std::string place = output.place_from(action_.package);
      ensure_folder(normal_path(join_path(kWorkTree, parent_path(place.substr(0, place.find('*')) + "x"))));
    }
  }

  /// Whether the step may write over a file that it is given, as it would by hand.
  bool may_be_replaced(const std::string& place) const {
    const auto holds_it = [&](const Output& output) {
      return is_within(place, join_path(kWorkTree, output.place_from(action_.package)));
    };
    return job_.is_discovery || (action_.readable && std::ranges::any_of(action_.outputs, holds_it));
  }

  void add_overlay(const std::string& place) {
    const std::string work = fmt::format("overlays/{}", staged_.mounts.size());
    ensure_folder(work);
    staged_.mounts.back().overlay = full(place);
    staged_.mounts.back().overlay_work = full(work);
  }

  void put_input(const ActionInput& input, const std::string& place) {
    const std::vector<size_t>& indexes = files_by_input_[input.name];
    for (const size_t i : indexes) {
      const UsedInput& file = action_.files[i];
      put({file, job_.local[i]}, join_path(place, path_below(file.name, input.name)));
    }
    if (indexes.empty()) {
      ensure_folder(place);
    }
  }

  void put(const GivenFile& given, const std::string& place) {
    const Content& content = given.file.content;
    ensure_folder(std::string(parent_path(place)));
    if (!content.is_folder()) {
      put_file(given, content, given.local.path, place, times_of_writing(Tree(1))[0]);
      return;
    }
    const std::shared_ptr<const Tree> tree =
        given.local.is_stored ? store_.get_tree(content, given.local.path) : given.local.scan.tree;
    if (!tree) {
      throw given.lost();
    }
    ensure_folder(place);
    if (!given.local.is_stored) {
      store_.put_bytes(encode(*tree), given.shelf());
    }
    const std::vector<int64_t> times = action_.readable && given.local.is_stored
                                           ? times_of_writing(*tree)
                                           : std::vector<int64_t>(tree->size());
    put_part({given, *tree, times, place}, "");
  }

  /// A given folder, and where it goes.
  struct GivenFolder {
    const GivenFile& given;
    const Tree& tree;
    const std::vector<int64_t>& times;  ///< For each entry.
    const std::string& place;
  };

  /// Puts what is below `part` of the folder, by a mount if it is large.
  void put_part(const GivenFolder& folder, const std::string& part) {
    const LocalFile& local = folder.given.local;
    const std::span<const TreeEntry> entries = entries_below(folder.tree, part);
    const bool holds_package =
        is_within(join_path(kWorkTree, action_.package), join_path(folder.place, part));
    const bool may_mount = can_mount_ && !local.is_share && !holds_package;
    if (may_mount && local.is_stored && mount_stored(folder)) {
      return;
    }
    if (may_mount && !local.is_stored && is_large(folder.given.file, entries) && mount_part(folder, part)) {
      // What a link stands for goes on top of the link.
      for (const std::string& link : reached_from(part, local.scan.links, local.scan)) {
        const TreeEntry& entry = *find_entry(folder.tree, link);
        ensure_folder(std::string(parent_path(join_path(folder.place, link))));
        put_entry(folder, entry);
        if (entry.content.is_folder()) {
          put_part(folder, link);
        }
      }
      return;
    }
    for (const TreeEntry& entry : entries) {
      put_entry(folder, entry);
    }
  }

  void put_entry(const GivenFolder& folder, const TreeEntry& entry) {
    const std::string place = join_path(folder.place, entry.path);
    if (entry.content.is_folder()) {
      ensure_folder(place);
    } else if (entry.content.kind == Content::Kind::Link) {
      make_link(entry.link, full(place));
      note_staged(place);
    } else {
      put_file(folder.given, entry.content, join_path(folder.given.local.path, entry.path), place,
               folder.times[&entry - folder.tree.data()]);
    }
  }

  /// Copies have the better times, so they are kept for as long as they are cheap.
  bool mount_stored(const GivenFolder& folder) {
    if (staging_ != Staging::Overlays || job_.is_discovery ||
        folder.tree.size() <= (action_.readable ? kLargestCopiedSourceFolder : kLargestUnmountedFolder)) {
      return false;
    }
    const std::string source =
        mountable_folder(store_, folder.given.file.content, folder.tree, folder.given.local.path);
    if (source.empty() || !real_times_.allows_mount(source, folder.place, folder.tree)) {
      return false;
    }
    mount_content(source, folder.place, folder.given.file.content, folder.given.local.path);
    add_overlay(folder.place);
    staged_.has_stored_folder = true;
    return true;
  }

  void mount_content(const std::string& source, const std::string& place, const Content& content,
                     const std::string& origin) {
    staged_.mounts.push_back({source, place, false});
    if (has_exposed_blobs(store_)) {
      staged_.exposed.push_back({open_file(source, O_PATH), content, origin});
    }
  }

  /// Says whether a mount can show just what the scan lists, once its links are covered.
  bool mount_part(const GivenFolder& folder, const std::string& part) {
    const LocalFile& local = folder.given.local;
    const Strings left_out = reached_from(part, local.scan.left_out, local.scan);
    if (!can_overlay_ && (!left_out.empty() || local.scan.links)) {
      return false;
    }
    for (size_t hidden = 0; hidden < left_out.size(); ++hidden) {
      // In an overlay, this device stands for an entry that is absent.
      const std::string whiteout = join_path(folder.place, left_out[hidden]);
      ensure_folder(std::string(parent_path(whiteout)));
      if (mknod(full(whiteout).c_str(), S_IFCHR, 0) != 0) {
        while (hidden > 0) {
          remove_tree(full(join_path(folder.place, left_out[--hidden])));
        }
        return false;
      }
    }
    const std::string place = join_path(folder.place, part);
    mount_original(folder.given, join_path(local.path, part), place);
    if (can_overlay_) {
      add_overlay(place);
    }
    return true;
  }

  void note_staged(const std::string& place) { staged_.files.add(full(place), link_status_of(full(place))); }

  void put_file(const GivenFile& given, const Content& content, const std::string& origin,
                const std::string& place, int64_t written_at) {
    const bool stored = given.local.is_stored;
    const bool executable = content.kind == Content::Kind::Executable;
    // Blobs have no executable bit, so a stored program is copied whatever its size.
    if (can_mount_ && !may_be_replaced(place) && content.size > kLargestCopiedFile &&
        staged_.mounts.size() < kMostMountedFiles && !(stored && executable) && !given.local.is_share &&
        real_times_.allows_mount(stored ? store_.layout().blob(content.digest) : origin, place)) {
      write_file(full(place), "", 0444);
      note_staged(place);
      if (!stored) {
        mount_original(given, origin, place);
      } else if (const std::string blob = mountable_file(store_, content.digest, origin); !blob.empty()) {
        mount_content(blob, place, content, origin);
      } else {
        throw given.lost();
      }
      return;
    }
    if (!stored) {
      copy_source(given, content, origin, full(place));
    } else if (!store_.get_copy(content, full(place), origin)) {
      throw given.lost();
    }
    set_time(full(place), !action_.readable ? time_from_content(content.digest)
                          : stored          ? written_at
                                            : status_of(origin).modified_ns);
    note_staged(place);
    // Mounting a thing on itself makes it read-only, even to its owner.
    if (can_mount_ && !(action_.readable && is_within(place, kWorkTree) && !given.file.is_source()) &&
        !job_.is_discovery && ++protected_ <= kMostProtectedFiles) {
      staged_.mounts.push_back({full(place), place, false});
    }
  }

  void copy_source(const GivenFile& given, const Content& content, const std::string& origin,
                   const std::string& copy) {
    if (!copy_checked(origin, copy, content.digest,
                      content.kind == Content::Kind::Executable ? 0755 : 0644)) {
      throw SourceChanged(origin);
    }
    if (!given.local.is_share && content.size <= kLargestCopiedFile &&
        kept_bytes_ + content.size <= kCopiedBytesForStep) {
      kept_bytes_ += content.size;
      // The original gives the stored copy its mode, unless it has been edited since.
      if (!store_.put_copy(origin, content.digest, given.shelf())) {
        store_.put_copy(copy, content.digest, given.shelf());
      }
    }
  }

  void mount_original(const GivenFile& given, const std::string& origin, const std::string& place) {
    staged_.mounts.push_back({origin, place, false});
    if (mounted_.insert(&given.local).second) {
      staged_.mounted.push_back(&given.local);
    }
  }

  const Job& job_;
  const Action& action_;
  const std::string& folder_;
  Store& store_;
  Staging staging_;
  bool can_mount_ = staging_ != Staging::Copies;
  bool can_overlay_ = staging_ >= Staging::Overlays;
  RealTimes real_times_{job_};
  Staged staged_;
  std::unordered_set<std::string> made_;
  std::unordered_set<const LocalFile*> mounted_;
  std::unordered_map<std::string_view, std::vector<size_t>> files_by_input_;
  uint64_t kept_bytes_ = 0;
  size_t protected_ = 0;
};

}  // namespace

std::string input_place(const ActionInput& input) {
  return fmt::format("{}/{}/{}", kInputTree, input.name, input.file_name);
}

std::string file_place(const Action& action, const UsedInput& file) {
  return file.is_source() ? join_path(kWorkTree, file.name)
                          : join_path(input_place(*find_named(action.inputs, file.input_name())),
                                      path_below(file.name, file.input_name()));
}

Staged stage(const Job& job, const std::string& folder, Store& store, Staging staging) {
  return Stager(job, folder, store, staging).run();
}

void keep_sources(const Job& job, Store& store) {
  const auto keep = [&](const Content& content, const std::string& path) {
    if (content.is_file() && content.size <= kMiB &&
        !store.put_copy(path, content.digest, Store::Shelf::Sources)) {
      throw SourceChanged(path);
    }
  };
  for (size_t i = 0; i < job.local.size(); ++i) {
    const LocalFile& local = job.local[i];
    if (!job.action.files[i].is_source()) {
      continue;
    }
    keep(local.scan.content, local.path);
    if (local.scan.tree) {
      store.put_bytes(encode(*local.scan.tree), Store::Shelf::Sources);
      for (const TreeEntry& entry : *local.scan.tree) {
        keep(entry.content, join_path(local.path, entry.path));
      }
    }
  }
}

void keep_small_inputs(const Job& job, Store& store) {
  uint64_t kept = 0;
  const auto keep = [&](const Content& content, const std::string& path) {
    if (content.is_file() && content.size <= kLargestCopiedFile &&
        kept + content.size <= kCopiedBytesForStep) {
      kept += content.size;
      store.put_copy(path, content.digest);
    }
  };
  for (size_t i = 0; i < job.local.size(); ++i) {
    const LocalFile& local = job.local[i];
    keep(local.scan.content, local.path);
    if (!local.scan.tree || local.is_share) {
      continue;
    }
    store.put_bytes(encode(*local.scan.tree));
    if (!is_large(job.action.files[i], *local.scan.tree)) {
      for (const TreeEntry& entry : *local.scan.tree) {
        keep(entry.content, join_path(local.path, entry.path));
      }
    }
  }
}

}  // namespace mlbuild
