#include "apply/file_versions.h"

#include "base/path.h"
#include "base/unless_failed.h"
#include "os/process/program.h"
#include "workspace/git/git.h"

namespace mlbuild::apply {
namespace {

/// Git is run there, so that it finds the submodule that a file is in.
std::string folder_above(std::string_view path) {
  std::string folder(parent_path(path));
  return status_of(folder).is_folder() ? folder : folder_above(folder);
}

}  // namespace

Content FileVersions::present(const std::string& path) {
  FileStatus status = link_status_of(path);
  if (status.is_file()) {
    return store_.digests().of(path, status);
  }
  return {!status.exists()     ? Content::Kind::None
          : status.is_folder() ? Content::Kind::Folder
                               : Content::Kind::Link};
}

std::string FileVersions::stored_copy(const Digest& digest) const {
  for (const std::string& copy : {store_.layout().source(digest), store_.layout().blob(digest)}) {
    if (const Descriptor file = try_open(copy, O_RDONLY); file && hash_file(file, copy) == digest) {
      return copy;
    }
  }
  return {};
}

bool FileVersions::is_saved(const std::string& path) {
  if (!stored_copy(present(path).digest).empty()) {
    return true;
  }
  const std::string folder = folder_above(path);
  const std::optional<std::string> id = git_answer(folder, {"hash-object", "--", path});
  return id && git_answer(folder, {"cat-file", "-e", std::string(trim(*id))});
}

std::string FileVersions::find_copy(const std::string& path, const Content& content,
                                    const std::string& commit) {
  if (const Content now = present(path); now.is_file() && now.digest == content.digest) {
    return path;
  }
  if (content.digest == Digest::of("")) {
    keep_text("");
  }
  if (std::string copy = stored_copy(content.digest); !copy.empty()) {
    return copy;
  }
  for (const std::string& revision : {commit, std::string("HEAD")}) {
    if (!scratch_files_.contains(content.digest)) {
      committed(path, revision);
    }
  }
  const auto found = scratch_files_.find(content.digest);
  return found != scratch_files_.end() ? found->second : "";
}

std::optional<Content> FileVersions::committed(const std::string& path, const std::string& commit) {
  // A record may come from a shared cache, and its commit must not become an option.
  if (!is_name(commit) || commit.starts_with('-')) {
    return std::nullopt;
  }
  const std::string folder = folder_above(path);
  const std::string name(path_below(path, folder));
  const std::string entry = git_answer(folder, {"ls-tree", commit, "--", name}).value_or("");
  const std::optional<std::string> bytes =
      entry.starts_with("100") ? git_answer(folder, {"cat-file", "--filters", commit + ":./" + name})
                               : std::nullopt;
  if (!bytes) {
    return std::nullopt;
  }
  Content content = keep_text(*bytes);
  content.kind = entry.starts_with("100755") ? Content::Kind::Executable : Content::Kind::File;
  return content;
}

Content FileVersions::keep_text(const std::string& text) {
  const Content content{Content::Kind::File, Digest::of(text), text.size()};
  if (const auto [file, is_new] = scratch_files_.try_emplace(content.digest, store_.scratch_path()); is_new) {
    write_file(file->second, text, S_IRUSR);
  }
  return content;
}

std::optional<std::string> git_answer(const std::string& folder, const Strings& command) {
  if (!find_work_tree(folder)) {
    return std::nullopt;
  }
  Invocation invocation{{"git", "-C", folder, "--literal-pathspecs"}};
  invocation.words.insert(invocation.words.end(), command.begin(), command.end());
  return unless_failed([&] { return output_of(std::move(invocation), "git failed"); });
}

Strings deleted_since(const std::string& commit, const std::string& folder) {
  const std::string listing =
      is_name(commit) && !commit.starts_with('-')
          ? git_answer(folder, {"ls-tree", "-r", "-z", "--name-only", commit}).value_or("")
          : "";
  Strings paths = transformed(split(listing, '\0'), std::bind_front(join_path, folder));
  std::erase_if(paths, [](const std::string& path) { return link_status_of(path).exists(); });
  return paths;
}

std::string resolved_path(const std::string& path) {
  const std::string real = real_path(path);
  return !real.empty() ? real : join_path(resolved_path(std::string(parent_path(path))), file_name(path));
}

std::string shown_path(const std::string& path) {
  return printable(relative_path(path, current_folder()));
}

}  // namespace mlbuild::apply
