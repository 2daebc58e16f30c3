#pragma once

#include "adopt/probe.h"
#include "adopt/shown_files.h"

namespace mlbuild::adopt {

/// What a discovery run took from the workspace. Paths are from the root, and sorted.
struct Reads {
  Strings files;
  Strings changed;               ///< Those among them that it changed in place.
  Strings inputs;                ///< Folders of which it read very many files.
  std::vector<BuiltPlace> made;  ///< Other targets' outputs.
  bool leaves_package = false;
};

Reads find_reads(const DiscoveryRun& discovery, const ShownFiles& shown,
                 const std::vector<BuiltPlace>& places);

/// Whether the next run would choose another name: it holds a date or a time, or a run's number.
bool is_passing_name(std::string_view name);

/// What it wrote there.
struct Writes {
  struct Place {
    std::string path;  ///< From the root. It has wildcards where a name would be another in the next run.
    bool is_folder = false;
  };

  std::vector<Place> places;
  Strings folders_to_make;  ///< In those places. They were there, so the command may count on them.
};

Writes find_writes(const DiscoveryRun& discovery, const ShownFiles& shown, const Reads& reads);

}  // namespace mlbuild::adopt
