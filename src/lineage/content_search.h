#pragma once

#include <string>
#include <vector>

#include "base/digest.h"
#include "lineage/lineage.h"

// Finds files and folders in the lineage by their bytes, whatever they are called now.
namespace mlbuild {

/// The files and links at a path, as they are now. Modes and empty folders are left out, as copies lose them.
struct Sample {
  bool is_folder = false;
  Tree entries;  ///< For a file, one entry with the empty path.
};

/// Streams every file. Throws a usage error for what is missing, or is neither a file nor a folder.
Sample read_sample(const std::string& path);

/// An output or input of a run that is the sample, or holds it.
struct Sighting {
  RunNumber run = 0;
  std::string name;
  std::string inner;  ///< Where the sample lies within it; empty if it is the whole.

  auto operator<=>(const Sighting&) const = default;
};

/// Runs whose outputs are in mlbuild-out come first, then the newest. A folder that holds outputs of one
/// run, as a target's folder does, counts as made by it.
std::vector<Sighting> find_makers(Lineage& lineage, const Sample& sample);

/// The oldest comes first.
std::vector<Sighting> find_readers(Lineage& lineage, const Sample& sample);

struct PathReaders {
  std::vector<Sighting> sightings;  ///< The oldest comes first.
  size_t contents = 0;              ///< How many different ones the path has had, if it is a file.
};

/// The runs that read a file or folder at one of these spellings of a path, whatever it held then; and those
/// that read, under any name, `today` or what a file at that path once held.
PathReaders find_path_readers(Lineage& lineage, const Strings& spellings, const std::optional<Sample>& today);

/// The runs that read a version of a tracked path, by the start of its id; an empty `path` means any. A run
/// from before the version was made counts if it read the same `content`. The oldest comes first.
std::vector<Sighting> find_version_readers(Lineage& lineage, const std::string& path,
                                           const std::string& version, const Content& content);

}  // namespace mlbuild
