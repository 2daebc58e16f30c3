#pragma once

#include <optional>
#include <string>

#include "store/store.h"

namespace mlbuild::apply {

/// Finds versions of the user's files: in the work tree, in the store and in git. Paths are absolute.
class FileVersions {
 public:
  explicit FileVersions(Store& store) : store_(store) {}

  Store& store() { return store_; }

  /// What is at the path now. A folder or link has only its kind.
  Content present(const std::string& path);

  /// Whether the store or git has the file that is at the path now.
  bool is_saved(const std::string& path);

  /// A file with those bytes, which `path` once had: itself, a stored copy, or its version in that commit or
  /// in HEAD. Empty if there is none.
  std::string find_copy(const std::string& path, const Content& content, const std::string& commit = "");

  /// The file as a checkout of the commit would have it.
  std::optional<Content> committed(const std::string& path, const std::string& commit);

  /// Writes a scratch file, which `find_copy` then finds.
  Content keep_text(const std::string& text);

 private:
  std::string stored_copy(const Digest& digest) const;

  Store& store_;
  std::map<Digest, std::string> scratch_files_;
};

/// What git prints when it is run in that folder; nothing if it fails, or is not installed.
std::optional<std::string> git_answer(const std::string& folder, const Strings& command);

/// The files below a folder that a commit has and the work tree lacks, as absolute paths.
Strings deleted_since(const std::string& commit, const std::string& folder);

/// The path with its links followed, as far as it exists.
std::string resolved_path(const std::string& path);

/// The path for a message: from the current folder, and printable.
std::string shown_path(const std::string& path);

}  // namespace mlbuild::apply
