#pragma once

#include <set>
#include <vector>

#include "cli/output/run_text.h"
#include "lineage/trace.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// The short form of a lineage: for each run, what people ask first. Its text is safe for a terminal.
class RunOutline {
 public:
  /// `runs` is an upstream trace from `starts`, and must outlive this.
  RunOutline(const std::vector<TracedRun>& runs, const RunNumbers& starts);

  /// The starts, then the rest from the newest. A download is left out: the run that read it names it.
  const std::vector<const TracedRun*>& runs() const { return shown_; }

  /// The lines below a run's headline.
  void add_details(Details& details, const TracedRun& traced) const;

 private:
  std::vector<const TracedRun*> shown_;
  std::set<RunNumber> downloads_;
};

/// Details that name a run's versions in the registry, and the latest scores of the targets that read it.
void add_later_uses(Details& details, const StoredRun& run, Lineage& lineage, const Workspace& workspace);

}  // namespace mlbuild::cli
