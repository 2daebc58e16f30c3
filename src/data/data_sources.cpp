#include "data/data_sources.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "data/known_paths.h"

namespace mlbuild {
namespace {

/// The versions that an action's file was taken from.
std::vector<TrackedPath> versions_behind(const Action& action, const UsedInput& file) {
  std::vector<TrackedPath> found;
  for (const Named<std::string>& version : action.data_versions) {
    if (file.producer.empty() &&
        (is_within(file.origin, version.name) || is_within(version.name, file.origin))) {
      found.push_back({version.name, version.value, {}, 0});
    }
  }
  return found;
}

Content content_at(const Tree& tree, std::string_view path) {
  const TreeEntry* entry = find_entry(tree, path);
  return entry == nullptr             ? Content()
         : entry->content.is_folder() ? content_of(subtree(tree, path))
                                      : entry->content;
}

}  // namespace

PinnedAddress DataSources::pin(const std::string& address) {
  if (!is_bucket_url(address)) {
    return pin_from_hub(address, workspace_, store_);
  }
  const std::lock_guard lock(buckets_mutex_);
  Content& content = pinned_buckets_[address];
  if (!content.is_folder()) {
    content = pin_from_bucket(address, *workspace_.pins, store_);
  }
  return {address, std::string(file_name(normal_path(address))), content};
}

/// Stores the listing of a folder inside it.
Content DataSources::part_of(const TrackedPath& tracked, const std::string& path) {
  if (path == tracked.path) {
    return tracked.content;
  }
  const std::shared_ptr<const DataVersion> data = versions_.get(tracked);
  const std::string_view inner = path_below(path, tracked.path);
  const Content content = content_at(data->tree, inner);
  if (content.is_folder()) {
    store_.put_bytes(encode(subtree(data->tree, inner)));
  }
  return content;
}

void DataSources::report_difference(const TrackedPath& tracked) {
  require_finished_pull(workspace_, tracked.path);
  const std::string problem =
      fmt::format("{} differs from its version {}", printable(tracked.path), tracked.text());
  const std::string hint = "`mlbuild data add` makes a new version, and `mlbuild data pull` brings that one";
  if (workspace_.pins->mode == Lockfile::Mode::Locked) {
    throw failure(problem + ", and --locked forbids that", hint);
  }
  if (const std::lock_guard lock(mutex_); reported_.insert(tracked.path).second) {
    notice_(problem + ", and is used as it is; " + hint);
  }
}

Tree DataSources::absent_entries(const std::string& path) {
  const auto tracked = std::ranges::find(workspace_.tracked(), path, &TrackedPath::path);
  if (tracked == workspace_.tracked().end() || !workspace_.is_absent(*tracked)) {
    return {};
  }
  if (!tracked->content.is_folder()) {
    return {{path, tracked->content, ""}};
  }
  Tree entries{{path, {Content::Kind::Folder, {}, 0}, ""}};
  const std::shared_ptr<const DataVersion> data = versions_.get(*tracked);
  for (const TreeEntry& entry : data->tree) {
    entries.push_back({join_path(path, entry.path), entry.content, ""});
  }
  return entries;
}

void DataSources::fetch_absent(const std::string& path) {
  for (const TrackedPath* tracked : workspace_.tracked_at(path)) {
    if (workspace_.is_absent(*tracked)) {
      versions_.fetch(*tracked, transformed(versions_.get(*tracked)->blobs, &SharedBlob::digest));
    }
  }
}

std::vector<Named<std::string>> DataSources::versions_with(const std::vector<UsedInput>& sources) {
  std::vector<Named<std::string>> found;
  for (const TrackedPath& tracked : workspace_.tracked()) {
    const auto is_inside = [&](const UsedInput& file) {
      return file.is_source() && is_within(file.name, tracked.path);
    };
    const std::shared_ptr<const DataVersion> data =
        std::ranges::any_of(sources, is_inside) ? versions_.find(tracked.version) : nullptr;
    const auto differs = [&](const UsedInput& file) {
      return is_inside(file) &&
             file.content != (file.name == tracked.path
                                  ? data->content
                                  : content_at(data->tree, path_below(file.name, tracked.path)));
    };
    if (data && std::ranges::none_of(sources, differs)) {
      found.push_back({tracked.path, tracked.version, {}});
    }
  }
  return found;
}

DataSources::Resolved DataSources::resolve(const std::string& path, const Scan& on_disk) {
  Resolved resolved{on_disk.content, false, {}};
  Tree grafts;
  for (const TrackedPath* tracked : workspace_.tracked_at(path)) {
    const bool is_inside = is_within(path, tracked->path);
    const std::string_view place = is_inside ? "" : path_below(tracked->path, path);
    if (workspace_.is_absent(*tracked)) {
      resolved.has_absent_part = true;
      if (is_inside) {
        resolved.content = part_of(*tracked, path);
      } else {
        for (const TreeEntry& entry : absent_entries(tracked->path)) {
          grafts.push_back({std::string(path_below(entry.path, path)), entry.content, ""});
        }
      }
    } else {
      // To compare a part, the version's listing would have to be fetched; the whole needs none.
      const Content present = path == tracked->path ? on_disk.content
                              : is_inside
                                  ? scan_source(workspace_.on_disk(tracked->path), store_.digests()).content
                              : on_disk.tree ? content_at(*on_disk.tree, place)
                                             : Content();
      if (present != tracked->content) {
        report_difference(*tracked);
        continue;
      }
    }
    resolved.versions.push_back({tracked->path, tracked->version, {}});
  }
  if (!grafts.empty()) {
    std::ranges::copy(on_disk.tree ? *on_disk.tree : Tree(), std::back_inserter(grafts));
    const Tree tree = assemble_tree(std::move(grafts)).tree;
    store_.put_bytes(encode(tree));
    resolved.content = content_of(tree);
  }
  return resolved;
}

bool DataSources::check_used(const ObservedInputs& inputs) {
  bool uses_any = false;
  for (const TrackedPath& tracked : workspace_.tracked()) {
    const auto is_inside = [&](const ObservedInput& input) {
      return input.kind != ObservedInput::Kind::Presence && input.kind != ObservedInput::Kind::Variable &&
             (is_within(input.name, tracked.path) ||
              (input.kind == ObservedInput::Kind::Tree && is_within(tracked.path, input.name)));
    };
    if (std::ranges::none_of(inputs, is_inside)) {
      continue;
    }
    uses_any = true;
    std::unique_lock lock(mutex_);
    if (!scanned_.contains(tracked.path)) {
      // A file that cannot be read is a difference, and no fault of a step that did not use it.
      const auto scan = [&] {
        return scan_source(workspace_.on_disk(tracked.path), store_.digests()).content;
      };
      scanned_[tracked.path] =
          workspace_.is_absent(tracked) ? tracked.content : unless_failed(scan).value_or(Content());
    }
    if (scanned_[tracked.path] != tracked.content) {
      lock.unlock();
      report_difference(tracked);
    }
  }
  return uses_any;
}

void DataSources::check_shown(const WorkspaceView& view) {
  for (const TrackedPath& tracked : workspace_.tracked()) {
    if (workspace_.pins->mode == Lockfile::Mode::Locked && view.covers(tracked.path) &&
        !view.hides(tracked.path)) {
      check_used({{ObservedInput::Kind::Tree, tracked.path}});
    }
  }
}

std::shared_ptr<const Tree> DataSources::listing(const Action& action, const UsedInput& file,
                                                 const std::string& spare) {
  if (std::shared_ptr<const Tree> tree = store_.get_tree(file.content.digest)) {
    return tree;
  }
  if (file.is_from_hub()) {
    supply_from_hub(file.origin, file.content, workspace_, store_);
  }
  for (const TrackedPath& tracked : versions_behind(action, file)) {
    store_.put_bytes(encode(versions_.get(tracked)->tree));
  }
  return store_.get_tree(file.content, spare);
}

void DataSources::supply(const Action& action, const UsedInput& file) {
  if (file.is_from_hub()) {
    supply_from_hub(file.origin, file.content, workspace_, store_);
    return;
  }
  const std::vector<TrackedPath> behind = versions_behind(action, file);
  if (behind.empty() && !file.is_from_bucket()) {
    return;
  }
  const std::shared_ptr<const Tree> tree = file.content.is_folder() ? listing(action, file, "") : nullptr;
  if (tree && file.is_from_bucket()) {
    supply_from_bucket(file.origin, *tree, store_);
  }
  // What the workspace has is not downloaded, and may never have been pushed.
  std::vector<Digest> digests;
  const auto look_for = [&](const std::string& path, const Content& content) {
    if (!store_.put_copy(path, content.digest)) {
      digests.push_back(content.digest);
    }
  };
  if (!behind.empty()) {
    for_each_file(workspace_.on_disk(file.origin), file.content, tree ? *tree : Tree(), look_for);
  }
  for (const TrackedPath& tracked : digests.empty() ? std::vector<TrackedPath>() : behind) {
    versions_.fetch(tracked, digests);
  }
}

}  // namespace mlbuild
