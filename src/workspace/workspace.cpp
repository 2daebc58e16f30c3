#include "workspace/workspace.h"

#include <fmt/format.h>
#include <unistd.h>
#include <algorithm>

#include "base/path.h"

#include "os/fs/files.h"
#include "os/fs/optional_file.h"
#include "workspace/settings/settings_file.h"

namespace mlbuild {
namespace {

constexpr std::string_view kFile = "workspace.toml";

/// A store removes what it finds in its parts, so it must not take over a folder that is in use.
bool holds_other_files(const std::string& folder) {
  const auto is_store = [&] {
    return read_if_present(join_path(folder, "format")).value_or("").starts_with("mlbuild store ");
  };
  const auto is_foreign = [](const FolderEntry& entry) {
    return !entry.name.starts_with('.') && !entry.name.starts_with("format.") && entry.name != "lost+found";
  };
  // The second look is for a store that another build has begun meanwhile.
  return !is_store() && std::ranges::any_of(list_folder(folder), is_foreign) && !is_store();
}

Error malformed(std::string_view what, const std::string& text) {
  return usage_error(fmt::format("{} is not a {}", quote(text), what),
                     "a label looks like //package:name or :name, and //... means everything");
}

}  // namespace

std::string Workspace::find_top(const std::string& start) {
  for (std::string folder = absolute_path(start);; folder = std::string(parent_path(folder))) {
    if (status_of(join_path(folder, kFile)).exists()) {
      return folder;
    }
    if (folder == "/") {
      return {};
    }
  }
}

Workspace Workspace::find(std::shared_ptr<FrozenReads> frozen) {
  std::string top = recall(frozen, FrozenReads::Kind::Top, "", [] { return find_top(); });
  if (top.empty()) {
    throw usage_error("there is no workspace.toml in this folder or above it",
                      "start a workspace with `mlbuild init`");
  }
  return at(std::move(top), std::move(frozen));
}

Workspace Workspace::at(std::string top, std::shared_ptr<FrozenReads> frozen) {
  Workspace workspace;
  workspace.frozen = std::move(frozen);
  workspace.top = std::move(top);
  unlink(workspace.provisional_mark().c_str());
  workspace.root = workspace.top;
  workspace.pins = std::make_shared<Lockfile>(workspace.lock_file(), workspace.state_folder() + "/pins.lock");
  workspace.tracked_paths =
      std::make_shared<Lazy<std::vector<TrackedPath>>>([reads = workspace.frozen, top = workspace.top] {
        return recall(reads, FrozenReads::Kind::TrackedPaths, "", [&] { return read_tracked_paths(top); });
      });
  workspace.listings = std::make_shared<Lazy<Journal>>(
      [path = workspace.state_folder() + "/listings"] { return Journal(path); });
  read_settings(workspace);
  return workspace;
}

std::vector<FolderEntry> Workspace::list(const std::string& full,
                                         std::vector<FolderEntry> (*instead)(const std::string&)) const {
  // Every command reads the whole journal, so folders of data stay out of it.
  constexpr size_t kMostEntries = 2000;
  const auto list_now = [&] { return instead != nullptr ? instead(full) : list_folder(full); };
  return listings ? remembered_listing(
                        listings->get(),
                        {full, status_of(full), static_cast<uint8_t>(instead != nullptr), 0, kMostEntries},
                        list_now)
                  : list_now();
}

std::string Workspace::on_disk(const std::string& path) const {
  if (const std::string_view name = module_of(path); !name.empty()) {
    if (const auto module = modules.find(name.substr(1)); module != modules.end()) {
      return join_path(module->second->get(), path_below(path, name));
    }
  }
  if (path.starts_with("..")) {
    return normal_path(join_path(root, path));
  }
  return path.starts_with('/') ? path : join_path(root, path);
}

std::vector<const TrackedPath*> Workspace::tracked_at(const std::string& path) const {
  std::vector<const TrackedPath*> found;
  for (const TrackedPath& each : tracked()) {
    if (is_within(path, each.path) || is_within(each.path, path)) {
      found.push_back(&each);
    }
  }
  return found;
}

bool Workspace::is_absent(const TrackedPath& tracked) const {
  return recall(frozen, FrozenReads::Kind::IsAbsent, tracked.path,
                [&] { return !link_status_if_present(join_path(root, tracked.path)).exists(); });
}

std::string Workspace::path_from_root(const std::string& typed) const {
  return typed.starts_with("//") ? normal_path(typed.substr(2))
                                 : normal_path(relative_path(absolute_path(typed), root));
}

std::string Workspace::store_folder() const {
  const std::string chosen = variables.find("MLBUILD_CACHE_DIR").value_or("");
  if (chosen.empty()) {
    return state_folder() + "/store";
  }
  const std::string folder = path_from(top, chosen);
  return holds_other_files(folder) ? join_path(folder, "mlbuild-store") : folder;
}

void Workspace::prepare_state_folder() const {
  const std::string ignore = state_folder() + "/.gitignore";
  if (status_of(ignore).size == 0) {
    make_folders(state_folder());
    write_file(ignore, "*\n");
  }
}

std::string Workspace::current_package() const {
  const std::string folder = current_folder();
  return is_within(folder, root) ? std::string(path_below(folder, root)) : "";
}

OutputLabel Workspace::parse_label(const std::string& text) const {
  const std::optional<OutputLabel> label = mlbuild::parse_label(text, current_package());
  if (!label) {
    throw malformed("label", text);
  }
  return *label;
}

Pattern Workspace::parse_pattern(const std::string& text) const {
  const std::optional<Pattern> pattern = mlbuild::parse_pattern(text, current_package());
  if (!pattern) {
    throw malformed("label or pattern", text);
  }
  return *pattern;
}

}  // namespace mlbuild
