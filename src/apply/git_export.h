#pragma once

#include "apply/plan.h"

// Runs' code and params in git's forms. Neither has a file that git ignores, or one with a credential.
namespace mlbuild::apply {

struct GitExport {
  std::string text;  ///< The commit's id, or the patch.
  Strings files;     ///< Those that a commit changes, from the repository's top.
  Strings left_out;  ///< Sentences.
};

/// Throws unless the workspace is in a repository that can take a new branch of this name.
void require_new_branch(const Workspace& workspace, const std::string& branch);

/// Commits the plan on top of HEAD, as a new branch. The work tree and the index stay as they are.
GitExport commit_on_branch(const Plan& plan, const std::string& branch, const std::string& message,
                           const Workspace& workspace, FileVersions& versions);

/// The patch from one run's code and params, and those upstream, to another's.
GitExport patch_between(RunNumber before, RunNumber after, Lineage& lineage, const Workspace& workspace,
                        FileVersions& versions);

}  // namespace mlbuild::apply
