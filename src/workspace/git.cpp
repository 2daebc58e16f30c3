#include "workspace/git.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/path.h"
#include "os/files.h"
#include "workspace/libgit2.h"

namespace mlbuild {
namespace {

using libgit2::make;

/// Spares a workspace without a repository the time to load the library.
bool has_repository(std::string folder) {
  for (; !link_status_of(join_path(folder, ".git")).exists(); folder = std::string(parent_path(folder))) {
    if (folder == "/") {
      return false;
    }
  }
  return true;
}

std::string branch_of(git_repository* repository) {
  constexpr std::string_view kBranches = "refs/heads/";
  const auto head = make(GIT(reference_lookup), GIT(reference_free), repository, "HEAD");
  const char* name = head ? GIT(reference_symbolic_target)(head.get()) : nullptr;
  return name != nullptr && std::string_view(name).starts_with(kBranches) ? name + kBranches.size() : "";
}

bool has_changes(git_repository* repository) {
  git_status_options options{};
  options.version = GIT_STATUS_OPTIONS_VERSION;
  options.show = GIT_STATUS_SHOW_INDEX_AND_WORKDIR;
  const auto changes = make(GIT(status_list_new), GIT(status_list_free), repository, &options);
  return !changes || GIT(status_list_entrycount)(changes.get()) > 0;
}

Strings tracked_files(git_repository* repository) {
  Strings paths;
  const auto index = make(GIT(repository_index), GIT(index_free), repository);
  const auto entry_at = GIT(index_get_byindex);
  while (const git_index_entry* entry = index ? entry_at(index.get(), paths.size()) : nullptr) {
    paths.emplace_back(entry->path);
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

GitSnapshot::GitSnapshot(const std::string& folder) {
  if (!has_repository(folder)) {
    return;
  }
  try {
    const auto repository = make(GIT(repository_open_ext), GIT(repository_free), folder.c_str(),
                                 static_cast<unsigned>(GIT_REPOSITORY_OPEN_CROSS_FS), nullptr);
    const char* work_tree = repository ? GIT(repository_workdir)(repository.get()) : nullptr;
    if (work_tree == nullptr) {
      return;
    }
    work_tree_ = real_path(work_tree);
    state_.branch = branch_of(repository.get());
    git_oid commit;
    if (GIT(reference_name_to_id)(&commit, repository.get(), "HEAD") != 0) {
      state_.state = "unborn";
      return;
    }
    state_.commit = GIT(oid_tostr_s)(&commit);
    state_.state = has_changes(repository.get()) ? "dirty" : "clean";
    tracked_ = tracked_files(repository.get());
  } catch (const Error&) {
    state_ = {};
  }
}

GitState GitSnapshot::state_for(const Strings& paths) const {
  const auto is_tracked = [this](const std::string& full) {
    if (!is_within(full, work_tree_)) {
      return false;
    }
    // A submodule, or a link to a folder, is tracked as one entry.
    const std::string_view path = path_below(full, work_tree_);
    for (std::string_view above = path; !above.empty(); above = parent_path(above)) {
      if (std::ranges::binary_search(tracked_, above)) {
        return true;
      }
    }
    const auto next = std::ranges::lower_bound(tracked_, path.empty() ? "" : std::string(path) + "/");
    return next != tracked_.end() && is_within(*next, path);
  };
  GitState state = state_;
  if (state.state == "clean" && !std::ranges::all_of(paths, is_tracked)) {
    state.state = "dirty";
  }
  return state;
}

}  // namespace mlbuild
