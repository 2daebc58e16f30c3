#pragma once

#include <span>

#include "data/data_sources.h"
#include "execution/job.h"

namespace mlbuild {

/// The files of one input of a job, divided as its `each` says. Files of one stem have one hash. The
/// hashes are halved until no part has more than one and a half times `batch`, so a new file changes one
/// share or splits it in two.
class Shares {
 public:
  /// Throws unless that input is one folder.
  Shares(Job whole, DataSources& data);

  size_t size() const { return starts_.size() - 1; }

  Label label(size_t share) const;

  /// An ordinary job, whose input holds only that share.
  Job job(size_t share) const;

  /// Stores what a share's job needs in order to run.
  void prepare(size_t share, Store& store) const;

  /// Throws if a share's run looked for a file that another share has. `facts` are the run's.
  void require_own_files(size_t share, const std::vector<Fact>& facts) const;

  /// Names its first few files.
  std::string files_text(size_t share) const;

  /// The union of the shares' outputs, with its listings stored. Throws if two wrote one path.
  std::vector<MadeOutput> unite(std::span<const Result> results, Store& store) const;

 private:
  struct File {
    uint64_t hash;
    const TreeEntry* entry;
  };

  void divide(size_t first, size_t end, uint64_t bit);
  std::span<const File> files_of(size_t share) const;
  Tree tree_of(size_t share) const;

  Job whole_;
  Label label_;
  size_t divided_;
  std::shared_ptr<const Tree> listing_;
  std::vector<File> files_;     ///< By hash.
  std::vector<size_t> starts_;  ///< Of each share in `files_`, and then the end.
};

}  // namespace mlbuild
