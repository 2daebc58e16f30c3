#pragma once

#include <string>
#include <string_view>

#include "os/fs/scratch_folder.h"

namespace mlbuild {

/// A free, hidden path on the filesystem of a place outside the store, where a file or folder is written
/// before it is renamed to there. What is left at the path goes away with this object. A link in the scratch
/// folder names it, so after a kill the sweep of that folder removes it too.
class Draft {
 public:
  /// The folders above `place` need not exist yet.
  Draft(ScratchFolder& scratch, const std::string& place);

  const std::string& path() const { return draft_.path(); }

 private:
  RemovalGuard link_;
  RemovalGuard draft_;
};

/// Whether a file's name is that of a draft.
bool is_draft(std::string_view name);

/// Removes the drafts of a scratch folder whose owner is gone.
void remove_abandoned_drafts(const std::string& scratch_folder);

/// Renames, and makes the folders above `to`. Throws if something is there.
void move_without_replacing(const std::string& from, const std::string& to);

/// `replace_file` for a caller that holds a lock against other writers of the file. The draft then needs no
/// name of its own, so one that a kill left is used up by the next write.
void replace_locked_file(const std::string& path, std::string_view bytes);

}  // namespace mlbuild
