#pragma once

#include "action/content.h"
#include "evidence/recorded_read.h"
#include "graph/target.h"
#include "os/fs/files.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// Reads the workspace for a declaration or a lookup, and records each read. Paths are from the root.
class WorkspaceReader {
 public:
  WorkspaceReader(const Workspace& workspace, RecordedReads& reads) : workspace_(workspace), reads_(reads) {}

  /// Nothing unless the path is a file that can be read.
  std::optional<std::string> text(const std::string& path);
  /// For a caller that opens the file, to check it first.
  std::string text(const std::string& path, const std::function<Descriptor()>& open);
  /// Throws a declaration error, in which the file is called `name`.
  std::string toml_text(const std::string& path, const std::string& name);

  /// Unlike the others, these two take an absolute path.
  bool exists(const std::string& path) { return status(path).exists(); }
  bool is_file(const std::string& path) { return status(path).is_file(); }

  /// The caller's variables whose names match one of these patterns, between spaces.
  std::vector<Named<std::string>> variables(const std::string& patterns);

  Strings glob(const std::string& pattern);
  std::vector<FolderEntry> list(const std::string& folder);
  std::string link(const std::string& path);  ///< Its text; empty if the path is no link.

 private:
  FileStatus status(const std::string& path);

  const Workspace& workspace_;
  RecordedReads& reads_;
};

/// `status_of` and `list_folder`, as a detached build found them when it was frozen. They record no read.
FileStatus frozen_status(const Workspace& workspace, const std::string& full);
std::vector<FolderEntry> frozen_listing(const Workspace& workspace, const std::string& full);

/// The same for another way to list a folder.
std::vector<FolderEntry> frozen_listing(const Workspace& workspace, FrozenReads::Kind kind,
                                        const std::string& full,
                                        const std::function<std::vector<FolderEntry>()>& list);

/// The answer of a read that found this content.
Digest answer_for(const Content& content);

}  // namespace mlbuild
