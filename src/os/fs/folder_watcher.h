#pragma once

#include <functional>
#include <map>
#include <string>

#include "os/fs/descriptor.h"

namespace mlbuild {

/// Notices changes in folders, through inotify. Changes are queued from the moment that a folder is added.
class FolderWatcher {
 public:
  /// `is_ignored` is asked about the path of each entry. No hidden folder is entered unless it is added
  /// itself.
  explicit FolderWatcher(std::function<bool(const std::string&)> is_ignored);

  /// Watches a folder's own entries.
  void add_folder(const std::string& folder) { watch(folder); }
  /// Watches a folder and those below it, also the ones that appear later.
  void add_tree(const std::string& folder);
  size_t size() const { return folders_.size(); }

  /// Returns after a change and the quiet that follows it, or at an interrupt.
  void wait();

 private:
  struct Watched {
    std::string path;
    bool is_tree = false;
  };

  /// Takes the queued changes, and says whether there were any.
  bool take_changes();
  Watched* watch(const std::string& folder);

  std::function<bool(const std::string&)> is_ignored_;
  Descriptor events_;
  std::map<int, Watched> folders_;
};

}  // namespace mlbuild
