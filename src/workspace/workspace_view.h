#pragma once

#include "action/content.h"
#include "graph/target.h"

namespace mlbuild {

/// How a step sees the workspace beyond the files that it is given. Paths are from the root.
struct WorkspaceView {
  Strings covered;  ///< The globs of `may_read`.
  Strings hidden;   ///< The globs of `!` entries.

  // The step's own places, which are hidden too.
  Strings outputs;  ///< Globs.
  Strings given;    ///< Those of its sources and inputs.

  /// The topmost files and folders that are shown lazily: they are neither copied nor digested until the step
  /// uses them. They are ignored by git, large, linked, or tracked data. Each has only its kind, and they are
  /// sorted by path.
  Tree lazy;
  Strings ignored;        ///< Those of them that git ignores. Sorted.
  Strings installations;  ///< Python installations, which count as the host's.

  /// The places of other targets' outputs, as globs, each with the input that would bring it. A file that
  /// has changed since the build began is here too, with no input.
  std::vector<Named<std::string>> made;

  std::vector<Named<Digest>> variables;  ///< The caller's, of those that can count. Sorted.
  int64_t frozen_ns = 0;                 ///< When all this was taken.

  Strings committed;  ///< Files in the step's own folders that are shown all the same, as git tracks them.
                      ///< Sorted.

  /// Where the step would meet the user's `.git`, if that cannot be shown to it.
  std::string unshown_git;

  bool covers(std::string_view path) const;
  bool hides(std::string_view path) const;
  bool leads_to_own_place(std::string_view folder) const;

  /// The lazy entry that is or holds a path that is shown; else null.
  const TreeEntry* lazy_top(std::string_view path) const;

  /// The lazy entries below a folder, at any depth.
  std::span<const TreeEntry> lazy_below(const std::string& folder) const;

  /// The entry of `made` that is or holds a path; else null.
  const Named<std::string>* maker_of(std::string_view path) const;

  static auto fields(auto& self) {
    return std::tie(self.covered, self.hidden, self.outputs, self.given, self.lazy, self.ignored,
                    self.installations, self.made, self.variables, self.frozen_ns, self.committed,
                    self.unshown_git);
  }
};

/// Whether a file is one of those that mlbuild reads itself, which `may_read` leaves out unless it names
/// them.
bool is_mlbuilds_own(std::string_view name);

}  // namespace mlbuild
