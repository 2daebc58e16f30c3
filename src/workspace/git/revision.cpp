#include "workspace/git/revision.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "graph/label.h"
#include "os/fs/files.h"
#include "workspace/git/libgit2.h"

namespace mlbuild {
namespace {

/// Comes before the absolute path in a stand-in's text, and changes nothing about where it leads.
constexpr std::string_view kStandInMark = "/././.";

Error git_failure(const std::string& doing) {
  const git_error* error = GIT(error_last)();
  return failure(fmt::format("cannot {}: {}", doing, printable(error != nullptr ? error->message : "")));
}

libgit2::Handle<git_repository> open_work_tree(const std::string& work_tree) {
  auto repository = libgit2::make(GIT(repository_open), GIT(repository_free), work_tree.c_str());
  if (!repository) {
    throw git_failure("open the repository at " + printable(work_tree));
  }
  return repository;
}

/// If the file only points to its content in Git LFS, and `git_folder` has that, puts it in its place.
void replace_lfs_pointer(const std::string& path, const std::string& git_folder) {
  constexpr std::string_view kId = "\noid sha256:";
  constexpr size_t kDigits = 64;
  const FileStatus status = link_status_of(path);
  const std::string text = status.is_file() && status.size < kKiB ? read_file(path) : "";
  if (!text.starts_with("version https://git-lfs.github.com/spec/") || !contains(text, kId)) {
    return;
  }
  const std::string id = text.substr(text.find(kId) + kId.size(), kDigits);
  if (id.size() != kDigits || !is_name(id)) {
    return;
  }
  const std::string object =
      join_path(git_folder, fmt::format("lfs/objects/{}/{}/{}", id.substr(0, 2), id.substr(2, 2), id));
  if (status_of(object).is_file() && remove_tree(path)) {
    make_stand_in(object, path);
  }
}

}  // namespace

std::string resolve_revision(const std::string& work_tree, const std::string& revision) {
  const auto repository = open_work_tree(work_tree);
  const auto object =
      libgit2::make(GIT(revparse_single), GIT(object_free), repository.get(), revision.c_str());
  if (object) {
    if (const auto commit =
            libgit2::make(GIT(object_peel), GIT(object_free), object.get(), GIT_OBJECT_COMMIT)) {
      return GIT(oid_tostr_s)(GIT(object_id)(commit.get()));
    }
  }
  throw usage_error(quote(revision) + " is not a commit of this git repository",
                    "a clone may lack it until `git fetch`, or have it as origin/NAME");
}

void export_commit(const std::string& work_tree, const std::string& commit, const std::string& folder) {
  const std::string git_folder = normal_path(GIT(repository_commondir)(open_work_tree(work_tree).get()));
  make_folders(folder);
  if (!libgit2::make(GIT(repository_init), GIT(repository_free), folder.c_str(), 0U)) {
    throw git_failure("make a repository at " + printable(folder));
  }
  write_file(folder + "/.git/objects/info/alternates", git_folder + "/objects\n");
  make_folders(folder + "/.git/info");
  write_file(folder + "/.git/info/exclude", try_read_file(git_folder + "/info/exclude").value_or(""));

  const auto repository = open_work_tree(folder);
  const auto object = libgit2::make(GIT(revparse_single), GIT(object_free), repository.get(), commit.c_str());
  git_checkout_options options{};
  options.version = GIT_CHECKOUT_OPTIONS_VERSION;
  options.checkout_strategy = GIT_CHECKOUT_FORCE;
  if (!object || GIT(checkout_tree)(repository.get(), object.get(), &options) != 0) {
    throw git_failure("read the files of commit " + commit);
  }

  const auto index = libgit2::make(GIT(repository_index), GIT(index_free), repository.get());
  if (!index) {
    throw git_failure("read the index of " + printable(folder));
  }
  const auto entry_at = GIT(index_get_byindex);
  for (size_t i = 0; const git_index_entry* entry = entry_at(index.get(), i); ++i) {
    const std::string path = join_path(folder, entry->path);
    if (entry->mode != GIT_FILEMODE_COMMIT) {
      replace_lfs_pointer(path, git_folder);
      continue;
    }
    // A submodule that is not at hand stays empty, so only the steps that use it have no result.
    unless_failed([&] {
      export_commit(join_path(work_tree, entry->path), GIT(oid_tostr_s)(&entry->id), path);
      return true;
    });
  }
}

void make_stand_in(const std::string& original, const std::string& path) {
  make_link(std::string(kStandInMark) + original, path);
}

std::string link_text(const std::string& path) {
  std::string text = read_link(path);
  return text.starts_with(kStandInMark) ? "" : text;
}

}  // namespace mlbuild
