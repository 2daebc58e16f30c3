#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/lazy.h"
#include "graph/label.h"
#include "store/store.h"

namespace mlbuild {

/// The outputs that a target last had in mlbuild-out, as far as that is remembered.
using PlacedOutputs = std::function<std::vector<MadeOutput>(const Label&)>;

/// mlbuild-out: copies of stored outputs, for people and other tools to read. What a user added or edited
/// there is moved to `.set-aside` before its folder is replaced or removed. Thread-safe.
class OutputFolder {
 public:
  /// A file larger than `link_above` is no copy, but a read-only hard link into the store.
  OutputFolder(std::string folder, Store& store, uint64_t link_above = UINT64_MAX, PlacedOutputs placed = {},
               std::function<void(const std::string&)> notice = {});

  std::string path_of(const Label& label, const std::string& output_path) const;

  /// The paths of the outputs that are not there as they were made.
  Strings altered(const Label& label, const std::vector<MadeOutput>& outputs);

  /// Replaces the target's folder in one step, and writes through no link. Returns false, and changes
  /// nothing, if the store cannot supply the outputs.
  bool place(const Label& label, const std::vector<MadeOutput>& outputs);

  /// Places folders file by file, touching only what differs. Returns false if `place` has to do it.
  bool update(const Label& label, const std::vector<MadeOutput>& outputs);

  /// Removes all else from the folder that holds the folders of these members of a matrix, or trials of a
  /// sweep.
  void keep_only(const std::vector<Label>& members);

  /// Removes the whole, apart from what has been set aside. Says whether there is any of that.
  bool remove();

 private:
  /// `coming` are the outputs that are about to be placed at `path`.
  void set_aside(const std::string& path, const std::vector<MadeOutput>& coming = {});
  void make_real_folders(std::string_view below);

  std::string folder_;
  Store& store_;
  uint64_t link_above_;
  PlacedOutputs placed_;
  std::function<void(const std::string&)> notice_;
  Lazy<ScratchFolder> scratch_;
};

}  // namespace mlbuild
