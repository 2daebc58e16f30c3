#include "workspace/git/git.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "os/process/program.h"
#include "workspace/git/libgit2.h"

namespace mlbuild {
namespace {

using libgit2::make;

std::string branch_of(git_repository* repository) {
  constexpr std::string_view kBranches = "refs/heads/";
  const auto head = make(GIT(reference_lookup), GIT(reference_free), repository, "HEAD");
  const char* name = head ? GIT(reference_symbolic_target)(head.get()) : nullptr;
  return name != nullptr && std::string_view(name).starts_with(kBranches) ? name + kBranches.size() : "";
}

/// Nothing if libgit2 cannot tell. It takes the files that a sparse checkout leaves out for deleted ones.
std::optional<bool> has_changes(git_repository* repository, const Strings& left_out) {
  git_status_options options{};
  options.version = GIT_STATUS_OPTIONS_VERSION;
  options.show = GIT_STATUS_SHOW_INDEX_AND_WORKDIR;
  const auto changes = make(GIT(status_list_new), GIT(status_list_free), repository, &options);
  if (!changes) {
    return std::nullopt;
  }
  const auto change_at = GIT(status_byindex);
  for (size_t i = 0; const git_status_entry* change = change_at(changes.get(), i); ++i) {
    if (change->status != GIT_STATUS_WT_DELETED ||
        !std::ranges::binary_search(left_out, std::string_view(change->index_to_workdir->old_file.path))) {
      return true;
    }
  }
  return false;
}

void read_status(git_repository* repository, GitCheckout& checkout) {
  const auto index = make(GIT(repository_index), GIT(index_free), repository);
  if (!index) {
    return;
  }
  Strings left_out;
  const auto entry_at = GIT(index_get_byindex);
  while (const git_index_entry* entry = entry_at(index.get(), checkout.tracked.size())) {
    checkout.tracked.emplace_back(entry->path);
    if ((entry->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE) != 0) {
      left_out.emplace_back(entry->path);
    }
    if ((entry->flags & GIT_INDEX_ENTRY_VALID) != 0) {
      checkout.unwatched.emplace_back(entry->path);
    }
  }
  // libgit2 does not compare a file that is marked as left out, and is there all the same.
  const auto is_there = [&](const std::string& path) {
    return link_status_of(join_path(checkout.work_tree, path)).exists();
  };
  if (std::ranges::any_of(left_out, is_there)) {
    return;
  }
  std::ranges::sort(left_out);
  if (const std::optional<bool> changed = has_changes(repository, left_out)) {
    checkout.state.state = *changed ? "dirty" : "clean";
    checkout.is_certain = true;
  }
}

libgit2::Handle<git_repository> open_repository(const std::string& folder) {
  return make(GIT(repository_open_ext), GIT(repository_free), folder.c_str(),
              static_cast<unsigned>(GIT_REPOSITORY_OPEN_CROSS_FS), nullptr);
}

GitCheckout read_with_libgit2(const std::string& folder) {
  const auto repository = open_repository(folder);
  const char* work_tree = repository ? GIT(repository_workdir)(repository.get()) : nullptr;
  if (work_tree == nullptr) {
    return {};
  }
  GitCheckout checkout{.work_tree = real_path(work_tree)};
  checkout.state.branch = branch_of(repository.get());
  git_oid commit;
  if (GIT(reference_name_to_id)(&commit, repository.get(), "HEAD") != 0) {
    checkout.state.state = "unborn";
    checkout.is_certain = true;
    return checkout;
  }
  checkout.state.commit = GIT(oid_tostr_s)(&commit);
  checkout.state.state = "dirty";
  read_status(repository.get(), checkout);
  return checkout;
}

/// The records that a git command prints with -z. It writes nothing, fetches nothing and starts no monitor.
Strings ask_git(const std::string& work_tree, const Strings& command) {
  Invocation invocation{{"git", "-C", work_tree, "--no-optional-locks", "-c", "core.fsmonitor="},
                        {"GIT_NO_LAZY_FETCH=1"}};
  invocation.words.insert(invocation.words.end(), command.begin(), command.end());
  invocation.words.emplace_back("-z");
  const std::string output = output_of(std::move(invocation), "git failed");
  const std::vector<std::string_view> records = split(output, '\0');
  return {records.begin(), records.end()};
}

GitCheckout read_with_git(const std::string& work_tree) {
  constexpr std::string_view kCommit = "# branch.oid ";
  constexpr std::string_view kBranch = "# branch.head ";
  GitState state{.state = "clean"};
  for (const std::string& record : ask_git(work_tree, {"status", "--porcelain=v2", "--branch", "--no-renames",
                                                       "--no-ahead-behind", "--untracked-files=no"})) {
    if (record.starts_with(kCommit)) {
      state.commit = record.substr(kCommit.size());
    } else if (record.starts_with(kBranch) && record.substr(kBranch.size()) != "(detached)") {
      state.branch = record.substr(kBranch.size());
    } else if (!record.starts_with('#')) {
      state.state = "dirty";
    }
  }
  if (state.commit == "(initial)") {
    state = {"", state.branch, "unborn"};
  }
  GitCheckout checkout{state, real_path(work_tree), {}, true};
  // A record is a letter, a space and a path. The letter is H unless the file is assumed unchanged or
  // skipped.
  for (const std::string& record : ask_git(work_tree, {"ls-files", "--sparse", "-v"})) {
    checkout.tracked.push_back(record.substr(2));
    if (record[0] != 'H') {
      checkout.unwatched.push_back(record.substr(2));
    }
  }
  return checkout;
}

/// Null if the commit has nothing at that path, or cannot be read.
libgit2::Handle<git_tree_entry> entry_of(git_repository* repository, const std::string& commit,
                                         const std::string& path) {
  const auto tree = make(GIT(revparse_single), GIT(object_free), repository, (commit + "^{tree}").c_str());
  return tree ? make(GIT(tree_entry_bypath), GIT(tree_entry_free),
                     reinterpret_cast<const git_tree*>(tree.get()), path.c_str())
              : libgit2::Handle<git_tree_entry>(nullptr, GIT(tree_entry_free));
}

/// Whether a checkout of the commit would give the file these bytes, with or without converted line ends.
bool checks_out_as(git_repository* repository, const std::string& commit, const std::string& path,
                   const Digest& bytes) {
  const auto entry = entry_of(repository, commit, path);
  if (!entry) {
    return false;
  }
  const auto blob = make(GIT(blob_lookup), GIT(blob_free), repository, GIT(tree_entry_id)(entry.get()));
  if (!blob) {
    return false;
  }
  const std::string_view stored(static_cast<const char*>(GIT(blob_rawcontent)(blob.get())),
                                static_cast<size_t>(GIT(blob_rawsize)(blob.get())));
  if (Digest::of(stored) == bytes) {
    return true;
  }
  git_buf converted{};
  const bool is_same = GIT(blob_filter)(&converted, blob.get(), path.c_str(), nullptr) == 0 &&
                       Digest::of(std::string_view(converted.ptr, converted.size)) == bytes;
  GIT(buf_dispose)(&converted);
  return is_same;
}

}  // namespace

/// This spares a workspace without one the time to load libgit2.
std::optional<std::string> find_work_tree(std::string folder) {
  for (; !link_status_of(join_path(folder, ".git")).exists(); folder = std::string(parent_path(folder))) {
    if (folder == "/") {
      return std::nullopt;
    }
  }
  return folder;
}

std::string git_blob_id(const std::string& path) {
  git_oid id{};
  if (GIT(odb_hashfile)(&id, path.c_str(), GIT_OBJECT_BLOB) != 0) {
    throw system_failure("read", path);
  }
  return GIT(oid_tostr_s)(&id);
}

GitIgnore::GitIgnore(const std::string& folder) : folder_(folder) {
  const std::optional<std::string> work_tree = find_work_tree(folder);
  if (!work_tree) {
    return;
  }
  repository_ = make(GIT(repository_open_ext), GIT(repository_free), work_tree->c_str(), 0U, nullptr);
  if (!repository_) {
    const git_error* error = GIT(error_last)();
    const std::string cause = error != nullptr ? error->message : "no cause is known";
    throw failure(fmt::format("cannot tell what git ignores, as the repository at {} cannot be opened: {}",
                              printable(*work_tree), printable(cause)),
                  contains(cause, "sha256") || contains(cause, "objectformat")
                      ? "libgit2 cannot read SHA-256 repositories; `git fast-export --all` and `git "
                        "fast-import` copy one into a usual repository"
                      : "");
  }
  prefix_ = path_below(folder, *work_tree);
  if (const auto index = make(GIT(repository_index), GIT(index_free), repository_.get())) {
    const auto entry_at = GIT(index_get_byindex);
    while (const git_index_entry* entry = entry_at(index.get(), tracked_.size())) {
      tracked_.emplace_back(entry->path);
    }
  } else {
    tracked_ = ask_git(*work_tree, {"ls-files", "--sparse"});
  }
  // Only an index that ignores case has another order.
  if (!std::ranges::is_sorted(tracked_)) {
    std::ranges::sort(tracked_);
  }
}

bool GitIgnore::tracks(const std::string& path, bool is_folder) const {
  const std::string full = join_path(prefix_, path) + (is_folder ? "/" : "");
  const auto next = std::ranges::lower_bound(tracked_, full);
  return next != tracked_.end() && (is_folder ? next->starts_with(full) : *next == full);
}

Strings GitIgnore::tracked_in(const std::string& folder) const {
  const std::string full = join_path(prefix_, folder) + "/";
  Strings paths;
  for (auto next = std::ranges::lower_bound(tracked_, full);
       next != tracked_.end() && next->starts_with(full); ++next) {
    paths.emplace_back(path_below(*next, prefix_));
  }
  return paths;
}

bool GitIgnore::commit_has(const std::string& commit, const std::string& path) const {
  if (!repository_ || commit.empty()) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  return entry_of(repository_.get(), commit, join_path(prefix_, path)) != nullptr;
}

const GitIgnore* GitIgnore::nested_at(std::string_view path) const {
  if (path.empty() || leaves_folder(path)) {
    return nullptr;
  }
  if (const GitIgnore* outer = nested_at(parent_path(path))) {
    return outer;
  }
  auto known = nested_.find(path);
  if (known == nested_.end()) {
    const std::string top = join_path(folder_, path);
    const bool has_own_rules = link_status_of(top + "/.git").exists() &&
                               !ignores_by_own_rules(std::string(path), true) &&
                               make(GIT(repository_open_ext), GIT(repository_free), top.c_str(),
                                    static_cast<unsigned>(GIT_REPOSITORY_OPEN_NO_SEARCH), nullptr);
    known = nested_.emplace(path, has_own_rules ? std::make_shared<const GitIgnore>(top) : nullptr).first;
  }
  return known->second.get();
}

bool GitIgnore::ignores(const std::string& path, bool is_folder) const {
  if (tracks(path, is_folder)) {
    return false;
  }
  std::unique_lock lock(nested_mutex_);
  const GitIgnore* nested = nested_at(parent_path(path));
  lock.unlock();
  return nested != nullptr
             ? nested->ignores(std::string(path_below(join_path(folder_, path), nested->folder_)), is_folder)
             : ignores_by_own_rules(path, is_folder);
}

bool GitIgnore::ignores_by_own_rules(const std::string& path, bool is_folder) const {
  // The index has a submodule as it has a file.
  if (!repository_ || tracks(path, is_folder) || (is_folder && tracks(path, false))) {
    return false;
  }
  const std::string full = join_path(prefix_, path) + (is_folder ? "/" : "");
  int ignored = 0;
  const std::lock_guard lock(mutex_);
  GIT(ignore_path_is_ignored)(&ignored, repository_.get(), full.c_str());
  return ignored != 0;
}

GitSnapshot::GitSnapshot(const std::string& folder) {
  const std::optional<std::string> work_tree = find_work_tree(folder);
  if (!work_tree) {
    return;
  }
  try {
    checkout_ = read_with_libgit2(folder);
    // libgit2 needs no git installed, but cannot read all that git writes, such as a sparse or split index.
    if (!checkout_.is_certain) {
      checkout_ = read_with_git(*work_tree);
    }
  } catch (const Error&) {
    checkout_.tracked.clear();
  }
  std::ranges::sort(checkout_.tracked);
  std::ranges::sort(checkout_.unwatched);
}

Strings GitSnapshot::absent_files(const std::string& folder, std::string_view name) const {
  Strings absent;
  std::ranges::copy_if(checkout_.tracked, std::back_inserter(absent), [&](const std::string& path) {
    const std::string full = join_path(checkout_.work_tree, path);
    return (file_name(path) == name || path.ends_with('/')) && is_within(full, folder) &&
           !status_of(full).exists();
  });
  return absent;
}

bool GitSnapshot::tracks(const std::string& full) const {
  if (!is_within(full, checkout_.work_tree)) {
    return false;
  }
  // A submodule, or a link to a folder, is tracked as one entry.
  const std::string_view path = path_below(full, checkout_.work_tree);
  for (std::string_view above = path; !above.empty(); above = parent_path(above)) {
    if (std::ranges::binary_search(checkout_.tracked, above)) {
      return true;
    }
  }
  const auto next = std::ranges::lower_bound(checkout_.tracked, path.empty() ? "" : std::string(path) + "/");
  return next != checkout_.tracked.end() && is_within(*next, path);
}

bool GitSnapshot::has_committed(const std::string& full, const Digest& bytes, bool is_untouched) {
  if (!tracks(full)) {
    return false;
  }
  const std::string path(path_below(full, checkout_.work_tree));
  const bool is_in_index = std::ranges::binary_search(checkout_.tracked, path);
  if (!is_in_index || link_status_of(full).is_link()) {
    if (const std::string real = real_path(full); real != full) {
      return !real.empty() && has_committed(real, bytes, is_untouched);
    }
  }
  if (is_in_index && is_untouched && checkout_.state.state == "clean" &&
      !std::ranges::binary_search(checkout_.unwatched, path)) {
    return true;
  }
  if (is_in_index) {
    const auto repository = open_repository(checkout_.work_tree);
    return repository && checks_out_as(repository.get(), checkout_.state.commit, path, bytes);
  }

  std::string_view folder = path;
  while (!folder.empty() && !std::ranges::binary_search(checkout_.tracked, folder)) {
    folder = parent_path(folder);
  }
  const auto [submodule, is_new] = submodules_.try_emplace(std::string(folder));
  if (is_new && !folder.empty()) {
    submodule->second = open_submodule(submodule->first);
  }
  return submodule->second && submodule->second->has_committed(full, bytes, is_untouched);
}

std::unique_ptr<GitSnapshot> GitSnapshot::open_submodule(const std::string& path) const {
  const auto repository = open_repository(checkout_.work_tree);
  if (!repository) {
    return nullptr;
  }
  auto submodule = std::make_unique<GitSnapshot>(join_path(checkout_.work_tree, path));
  const auto entry = entry_of(repository.get(), checkout_.state.commit, path);
  const bool is_at_named_commit =
      entry && submodule->checkout_.state.commit == GIT(oid_tostr_s)(GIT(tree_entry_id)(entry.get()));
  return is_at_named_commit ? std::move(submodule) : nullptr;
}

}  // namespace mlbuild
