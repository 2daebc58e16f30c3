#pragma once

#include <functional>

#include "worker/staging/staging.h"

// What a step wrote in its folder, outside its scratch places, and is not stored as an output.
namespace mlbuild {

/// Gives the owner the rights that the step's own modes may deny: to read a file, and to change a folder.
FileStatus open_up(const std::string& path);

/// Calls `visit` for each file and link that the step wrote at or below `path`, until it says false.
bool visit_written(const std::string& path, const StagedTest& is_staged,
                   const std::function<bool(const std::string& path, const FileStatus& status)>& visit);

/// The files and links that the step wrote in a folder, from that folder.
Strings written_files(const std::string& folder, const StagedFiles& staged);

/// A place in the target's folder for each of these paths from the step's folder, laid out as leftovers are.
Strings places_beside_outputs(const Strings& paths, const Action& action);

struct Leftover {
  std::string path;
  std::string place;  ///< Where `get` puts it, which is in none of the `outputs`.
};

/// None unless one of them holds something. `package` is the step's.
std::vector<Leftover> find_leftovers(const std::string& folder, const std::string& package,
                                     const std::vector<MadeOutput>& outputs, const StagedTest& is_staged);

/// Tells staged files by their times, in the folder of a step whose build was killed.
StagedTest staged_by_time(const std::string& folder);

/// The leftovers in a run's folder in the store, whether they were sorted out or its build was killed first.
std::vector<Leftover> kept_leftovers(const std::string& folder, const std::string& package,
                                     const std::vector<MadeOutput>& outputs);

}  // namespace mlbuild
