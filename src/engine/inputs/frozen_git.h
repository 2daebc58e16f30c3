#pragma once

#include "action/run_record.h"
#include "graph/target.h"
#include "store/store.h"

namespace mlbuild {

/// Writes in the new folder `copies` the files from which git tells the commit, the branch and what is
/// staged. Gives each by the path that it stands for. `state` is that of the repository around `folder`.
std::vector<Named<std::string>> freeze_git_files(const std::string& folder, const GitState& state,
                                                 const std::string& copies);

struct StoredGitFile {
  std::string path;  ///< That it stands for.
  Digest blob;       ///< Zero if there was no such file.
  int64_t modified_ns = 0;

  static auto fields(auto& self) { return std::tie(self.path, self.blob, self.modified_ns); }
};

/// Puts what `freeze_git_files` gave in the store, for a build that runs later.
std::vector<StoredGitFile> store_git_files(const std::vector<Named<std::string>>& files, Store& store);

/// Gives them back, in the store's scratch folder. Throws if one is lost.
std::vector<Named<std::string>> restore_git_files(const std::vector<StoredGitFile>& files, Store& store);

}  // namespace mlbuild
