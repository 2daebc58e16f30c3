#include "store/gc.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/first_few.h"
#include "base/path.h"
#include "base/units.h"
#include "os/fs/optional_file.h"
#include "os/fs/scratch_folder.h"
#include "os/process/interrupt.h"
#include "store/run_folders.h"
#include "store/tagged_runs.h"

namespace mlbuild {
namespace {

/// Something that is kept or removed whole, and the blobs that it needs.
struct Item {
  std::string path;  ///< Empty for a blob that stands alone.
  std::string description;
  int64_t used_ns = 0;
  uint64_t size = 0;
  std::vector<Digest> blobs;
  int64_t moved_ns = 0;  ///< For a folder, which a build may put in place without writing in it.
  Digest key;            ///< For results, the key of their action.
  bool is_tagged = false;
};

/// What a detached build needs.
struct BuildRoot {
  std::string owner;
  std::vector<Digest> blobs;

  static auto fields(auto& self) { return std::tie(self.owner, self.blobs); }
};

std::string build_root_file(const StoreLayout& layout, const std::string& owner) {
  return join_path(layout.area("queued"), Digest::of(owner).hex());
}

struct Blob {
  uint64_t size = 0;
  int64_t written_ns = 0;
  bool named = false;
  bool kept = false;
};

void set_modified(const std::string& path, int64_t nanoseconds) {
  const timespec time{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  const std::array times{time, time};
  utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
}

/// A step may leave a folder that cannot be listed. It names no blob, so it need not stop gc.
uint64_t visible_size(const std::string& path) {
  const FileStatus status = link_status_of(path);
  if (!status.is_folder()) {
    return status.size;
  }
  const Descriptor folder = try_open(path, O_RDONLY | O_DIRECTORY);
  uint64_t size = 0;
  for (const FolderEntry& entry : folder ? list_folder(folder, path) : std::vector<FolderEntry>()) {
    size += visible_size(join_path(path, entry.name));
  }
  return size;
}

class Collector {
 public:
  Collector(const StoreLayout& layout, const GcPolicy& policy) : layout_(layout), policy_(policy) {}

  GcReport run() {
    const FileLock lock = layout_.lock_contents(FileLock::Mode::Exclusive);
    in_use_since_ =
        ScratchFolder::sweep(layout_.area("in-progress")).value_or(std::numeric_limits<int64_t>::max());
    list_blobs();
    keep_registered();
    keep_queued();
    keep(policy_.needed);
    tagged_ = read_tagged(layout_);
    keep(tagged_.blobs);
    const std::vector<FolderEntry> use_lists = list_folder(layout_.area("uses"));
    list_results(read_uses(use_lists));
    list_folders("checkpoints", "unfinished checkpoint ");
    for (const std::string_view area : kRunAreas) {
      list_folders(area, "leftovers of the run ");
    }
    list_folders("snapshots", "snapshot for may_read ");
    list_folders("named-caches", "cache ");
    list_folders("environments", "environment ");
    list_folders("shared", "notes on the shared cache ");
    std::ranges::stable_sort(items_, std::greater(), &Item::used_ns);
    std::ranges::stable_partition(items_, &Item::is_tagged);
    list_lone_blobs();
    remove_all(keep_what_fits());
    if (!policy_.preview) {
      for (const FolderEntry& list : use_lists) {
        remove_tree(join_path(layout_.area("uses"), list.name));
      }
      remove_dead_seeds();
      remove_dead_index();
      remove_dead_trees();
    }
    report_.sources = tree_size(layout_.area("sources"));
    return report_;
  }

 private:
  using Uses = std::unordered_map<uint64_t, int64_t>;

  void list_blobs() {
    layout_.for_each("blobs", [&](const Digest& digest, const std::string& path) {
      const FileStatus status = link_status_if_present(path);
      blobs_[digest] = {status.size, status.modified_ns};
    });
  }

  void keep_registered() {
    for (const FolderEntry& entry : list_folder(layout_.area("registered"))) {
      const std::string path = join_path(layout_.area("registered"), entry.name);
      const std::optional<std::vector<Digest>> digests =
          unseal<std::vector<Digest>>(read_if_present(path).value_or(""));
      if (!digests && !contains(entry.name, ".")) {
        throw failure(printable(path) + " is damaged, so gc cannot tell what is registered",
                      "`mlbuild model get` of each version writes it anew");
      }
      keep(digests.value_or(std::vector<Digest>()));
    }
  }

  bool is_tagged(const std::string& run) const { return std::ranges::binary_search(tagged_.runs, run); }

  void keep_queued() {
    for (const FolderEntry& entry : list_folder(layout_.area("queued"))) {
      const std::string path = join_path(layout_.area("queued"), entry.name);
      const std::optional<BuildRoot> root = unseal<BuildRoot>(read_if_present(path).value_or(""));
      // Another user's build may be in a folder that this one cannot look into.
      if (root && (status_of(root->owner).exists() || errno != ENOENT)) {
        keep(root->blobs);
      } else if (!policy_.preview) {
        remove_tree(path);
      }
    }
  }

  void keep(const std::vector<Digest>& digests) {
    for (const Digest& digest : digests) {
      if (const auto blob = blobs_.find(digest); blob != blobs_.end() && !blob->second.kept) {
        blob->second.kept = blob->second.named = true;
        report_.kept += blob->second.size;
        counted_ += blob->second.size;
      }
    }
  }

  Uses read_uses(const std::vector<FolderEntry>& lists) const {
    Uses uses;
    for (const FolderEntry& entry : lists) {
      const std::string path = join_path(layout_.area("uses"), entry.name);
      const int64_t time = status_of(path).modified_ns;
      const std::string list = read_if_present(path).value_or("");
      for (size_t at = 0; at + sizeof(uint64_t) <= list.size(); at += sizeof(uint64_t)) {
        uint64_t key = 0;
        std::memcpy(&key, list.data() + at, sizeof(key));
        uses[key] = std::max(uses[key], time);
      }
    }
    return uses;
  }

  void list_results(const Uses& uses) {
    layout_.for_each("results", [&](const Digest& key, const std::string& path) {
      throw_if_interrupted();
      const FileStatus status = link_status_if_present(path);
      Item item{path, "damaged result", status.modified_ns, status.size, {}};
      if (const auto use = uses.find(key.low); use != uses.end() && use->second > item.used_ns) {
        item.used_ns = use->second;
        if (!policy_.preview) {
          set_modified(path, item.used_ns);
        }
      }
      for (const RunRecord& record : read_results(path).value_or(std::vector<RunRecord>())) {
        item.is_tagged = item.is_tagged || is_tagged(record.result.run);
        item.key = record.result.key.digest;
        item.description = record.label + " of " + time_text(record.started_ms);
        std::ranges::copy(blobs_of(record, layout_), std::back_inserter(item.blobs));
      }
      sort_unique(item.blobs);
      std::erase_if(item.blobs, [&](const Digest& digest) { return !blobs_.contains(digest); });
      for (const Digest& digest : item.blobs) {
        blobs_[digest].named = true;
      }
      items_.push_back(std::move(item));
    });
  }

  void list_folders(std::string_view area, const std::string& description) {
    for (const FolderEntry& entry : list_folder(layout_.area(area))) {
      const std::string path = join_path(layout_.area(area), entry.name);
      const FileStatus status = link_status_if_present(path);
      items_.push_back(
          {path, description + entry.name, status.modified_ns, visible_size(path), {}, status.changed_ns});
      items_.back().is_tagged = is_tagged(entry.name.substr(0, entry.name.find('-')));
    }
  }

  /// These come last: a blob that nothing names is of least worth, whatever its age.
  void list_lone_blobs() {
    const auto first = std::ssize(items_);
    for (const auto& [digest, blob] : blobs_) {
      if (!blob.named || blob.written_ns >= in_use_since_) {
        items_.push_back({"", "", blob.written_ns, 0, {digest}});
      }
    }
    std::ranges::sort(items_.begin() + first, items_.end(), std::greater(), &Item::used_ns);
  }

  /// Goes through the items in order, and returns those that are not kept. One that does not fit takes no
  /// room from the rest, even if it has to stay for a running build: else one large output would empty the
  /// store.
  std::vector<const Item*> keep_what_fits() {
    const double oldest = static_cast<double>(unix_nanoseconds()) - policy_.max_age.value_or(1e12) * 1e9;
    std::vector<const Item*> unwanted;
    for (const Item& item : items_) {
      uint64_t size = item.size;
      for (const Digest& digest : item.blobs) {
        size += blobs_[digest].kept ? 0 : blobs_[digest].size;
      }
      const bool in_use = std::max(item.used_ns, item.moved_ns) >= in_use_since_;
      const bool fits = !policy_.max_size || (*policy_.max_size > 0 && counted_ + size <= *policy_.max_size);
      if (!in_use && !item.is_tagged && (!fits || static_cast<double>(item.used_ns) < oldest)) {
        unwanted.push_back(&item);
        continue;
      }
      kept_keys_.insert(item.key);
      counted_ += fits || item.is_tagged ? size : 0;
      report_.kept += size;
      report_.in_use += in_use ? size : 0;
      for (const Digest& digest : item.blobs) {
        blobs_[digest].kept = true;
      }
    }
    return unwanted;
  }

  void remove(const std::string& path, uint64_t size) {
    throw_if_interrupted();
    if (policy_.preview) {
      report_.freed += size;
      return;
    }
    // A folder leaves its place whole, so that a kill cannot leave half a checkpoint to resume from.
    const std::string doomed = join_path(layout_.area("in-progress"), "gc-" + random_name());
    const bool moved = link_status_of(path).is_folder() && rename(path.c_str(), doomed.c_str()) == 0;
    (remove_tree(moved ? doomed : path) ? report_.freed : report_.kept) += size;
  }

  void remove_all(const std::vector<const Item*>& unwanted) {
    for (const Item* item : unwanted) {
      if (!item->path.empty()) {
        remove(item->path, item->size);
        report_.removed.push_back(item->description);
      }
    }
    for (const auto& [digest, blob] : blobs_) {
      // A build stores its inputs without the lock, so look again at whether one just did.
      if (!blob.kept && link_status_of(layout_.blob(digest)).modified_ns < in_use_since_) {
        remove(layout_.blob(digest), blob.size);
      }
    }
  }

  /// They are hard links, whose size is counted with the blobs.
  void remove_dead_trees() {
    for (const FolderEntry& entry : list_folder(layout_.area("trees"))) {
      const std::string path = join_path(layout_.area("trees"), entry.name);
      const auto listing = blobs_.find(Digest::parse(entry.name).value_or(Digest()));
      if ((listing == blobs_.end() || !listing->second.kept) &&
          link_status_of(path).modified_ns < in_use_since_) {
        remove(path, 0);
      }
    }
  }

  void remove_dead_index() const {
    const auto is_stored = [&](const ActionKey& key) {
      return status_if_present(layout_.results(key)).exists();
    };
    layout_.for_each("aliases", [&](const Digest& /*key*/, const std::string& path) {
      if (std::ranges::none_of(read_aliases(path), is_stored)) {
        remove_tree(path);
      }
    });
    layout_.for_each("path-sets", [&](const Digest& key, const std::string& path) {
      if (!kept_keys_.contains(key)) {
        remove_tree(path);
      }
    });
  }

  void remove_dead_seeds() const {
    for (const FolderEntry& family : list_folder(layout_.area("seeds"))) {
      const std::string folder = join_path(layout_.area("seeds"), family.name);
      for (const FolderEntry& seed : list_folder(folder)) {
        const std::optional<Digest> key = Digest::parse(seed.name.substr(seed.name.rfind('@') + 1));
        if (key && !status_if_present(layout_.results({*key})).exists()) {
          remove_tree(join_path(folder, seed.name));
        }
      }
      if (list_folder(folder).empty()) {
        remove_tree(folder);
      }
    }
  }

  const StoreLayout& layout_;
  const GcPolicy& policy_;
  int64_t in_use_since_ = 0;
  uint64_t counted_ = 0;  ///< The part of what is kept that counts towards the size.
  std::unordered_map<Digest, Blob> blobs_;
  std::unordered_set<Digest> kept_keys_;
  TaggedRuns tagged_;
  std::vector<Item> items_;
  GcReport report_;
};

}  // namespace

void keep_for_build(const StoreLayout& layout, const std::string& owner, std::vector<Digest> blobs) {
  make_folders(layout.area("queued"));
  replace_file(build_root_file(layout, owner), seal(BuildRoot{owner, std::move(blobs)}));
}

void release_for_build(const StoreLayout& layout, const std::string& owner) {
  remove_tree(build_root_file(layout, owner));
}

GcReport collect_garbage(const StoreLayout& layout, const GcPolicy& policy) {
  if (!layout.exists()) {
    return {};
  }
  layout.open();
  return Collector(layout, policy).run();
}

Strings apply_size_cap(const StoreLayout& layout, uint64_t max_size,
                       const std::function<std::vector<Digest>()>& needed) {
  GcReport report;
  try {
    report =
        collect_garbage(layout, {.max_size = max_size, .needed = needed ? needed() : std::vector<Digest>()});
  } catch (const Error& error) {
    return {fmt::format("the store was not trimmed to its max_size: {}", error.what())};
  }
  Strings notices;
  if (report.freed > 0 || !report.removed.empty()) {
    notices.push_back(fmt::format(
        "removed {} from the store, for its max_size of {}: {}", size_text(report.freed), size_text(max_size),
        report.removed.empty() ? "files that no result needs" : printable(first_few(report.removed))));
  }
  if (report.kept > max_size) {
    notices.push_back(fmt::format(
        "the store holds {}, over its max_size of {}, as what is registered, tagged or just used stays",
        size_text(report.kept), size_text(max_size)));
  }
  return notices;
}

}  // namespace mlbuild
