#pragma once

#include <map>
#include <string>

#include "base/digest.h"

namespace mlbuild {

/// This program as an installation for another machine: with all its libraries but glibc's, and with the
/// trainer if that is one that finds PyTorch where it runs.
class ProgramCopy {
 public:
  static const ProgramCopy& get();

  /// Of its files' names and bytes.
  const Digest& digest() const { return digest_; }

  /// A ustar archive of plain files and folders, with bin/mlbuild.
  std::string archive(const std::string& scratch_area) const;

 private:
  ProgramCopy();
  void add_trainer();

  std::map<std::string, std::string> files_;  ///< By their paths in the copy.
  Digest digest_;
};

}  // namespace mlbuild
