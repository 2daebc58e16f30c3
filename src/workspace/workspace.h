#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "graph/label.h"

namespace mlbuild {

/// Where things are, and what workspace.toml says. Paths are absolute and hold no links.
struct Workspace {
  std::string top;   ///< The folder with workspace.toml.
  std::string root;  ///< The folder that `//` names.
  std::optional<uint64_t> cache_limit;

  /// The workspace around the current folder. Throws a usage error if there is none.
  static Workspace find();

  /// The top of that workspace, without reading its settings; empty if there is none.
  static std::string find_top();

  std::string state_folder() const { return top + "/.mlbuild"; }
  std::string output_folder() const { return top + "/mlbuild-out"; }
  std::string lineage_file() const { return state_folder() + "/lineage.db"; }

  /// Holds a file for each run that printed something, named by the run's id.
  std::string log_folder() const { return state_folder() + "/logs"; }

  /// MLBUILD_CACHE_DIR, or a folder inside the state folder.
  std::string store_folder() const;

  /// Makes the state folder, hidden from git.
  void prepare_state_folder() const;

  /// The package that `:name` means on the command line.
  std::string current_package() const;

  /// Read what the user typed. Both throw a usage error for malformed text.
  OutputLabel parse_label(const std::string& text) const;
  Pattern parse_pattern(const std::string& text) const;
};

}  // namespace mlbuild
