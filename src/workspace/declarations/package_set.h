#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "workspace/declarations/package.h"

namespace mlbuild {

/// The workspace's packages, each read when it is first asked for.
class PackageSet {
 public:
  /// Throws if an override names no target.
  PackageSet(const Workspace& workspace, std::vector<Override> overrides);

  /// The packages at or below a folder, sorted. Hidden folders and nested workspaces are left out.
  std::vector<Package*> below(const std::string& folder) { return read_listed(list_below(folder)); }

  /// One target, or a matrix's members. Throws, naming `location`, if there is none.
  std::span<DeclaredTarget> find(const Label& label, const Location& location);

  /// What a pattern covers, manual targets included.
  std::vector<DeclaredTarget*> match(const Pattern& pattern);

  /// A package that has been read.
  const Package& at(const std::string& path) const { return *packages_.at(path); }

  /// Throws if the target's output folder would be that of a package, too.
  void require_own_output_folder(Target& target) const;

  RuleBook& rules() { return rules_; }

  /// The folders with a BUILD.toml at or below one, sorted, listed and not yet read.
  std::vector<std::unique_ptr<Package>> search(const std::string& folder, RecordedReads& reads) const;

  /// The paths of those, whose listings it keeps for the two below.
  Strings list_below(const std::string& folder);

  /// Reads those that have not been read, on all processors.
  std::vector<Package*> read_listed(const Strings& paths);

  /// Package::surroundings for a package that need not have been read. Thread-safe.
  RecordedRead surroundings(const std::string& path) const;

  /// What all declarations depend on.
  RecordedRead settings() const;

  /// All that was read to find the packages, and to tell which targets they have.
  RecordedReads reads() const;

 private:
  Package& require(const std::string& path, const Location& location);

  /// Makes the matrices' members in packages that were just loaded, unless that would pass the limit on
  /// targets.
  void expand(const std::vector<Package*>& loaded);

  const Workspace& workspace_;
  std::vector<Override> overrides_;
  RuleBook rules_;
  std::unordered_map<std::string, std::unique_ptr<Package>> packages_;
  std::unordered_map<std::string, std::unique_ptr<Package>> listed_;  ///< And not read.
  RecordedReads reads_;
  size_t target_count_ = 0;
};

}  // namespace mlbuild
