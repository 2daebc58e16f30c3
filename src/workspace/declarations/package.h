#pragma once

#include <span>
#include <string>
#include <vector>

#include "os/fs/files.h"
#include "workspace/declarations/declaration.h"
#include "workspace/declarations/override.h"
#include "workspace/declarations/rule.h"

namespace mlbuild {

struct DeclaredTarget {
  Target target;
  const Rule* rule = nullptr;

  /// What the loader has found out about it.
  enum class Visit : uint8_t { New, Open, Done };
  Visit visit = Visit::New;
  bool needs_manual = false;
  bool is_template = false;
  const Target* varied_by = nullptr;  ///< A sweep whose template it is.
  bool needed = false;
  TargetId place = 0;  ///< The target's index among the visited targets.
};

/// A matrix whose members are counted, and not yet made.
struct DeclaredMatrix {
  Declaration declaration;
  const Rule* rule = nullptr;
  size_t size = 0;
};

struct Package {
  std::string path;
  std::vector<FolderEntry> listing;
  std::vector<DeclaredTarget> targets;   ///< Sorted by declared name; a matrix's members are together.
  std::vector<DeclaredMatrix> matrices;  ///< Empty once they are expanded.
  RecordedReads reads;                   ///< Which targets it has follows from these.

  /// The target of that name, or all the members if it is the plain name of a matrix.
  std::span<DeclaredTarget> find(const Label& label);

  /// The folders beside its BUILD.toml, and the overrides of its targets.
  RecordedRead surroundings(const std::vector<Override>& overrides) const;

  /// Reads its BUILD.toml into `targets` and `matrices`. Throws a declaration error.
  void load(const Workspace& workspace, RuleBook& rules, const std::vector<Override>& overrides);

  /// Moves the members of `matrices` into `targets`. Throws a declaration error.
  void expand_matrices(const Workspace& workspace);
};

}  // namespace mlbuild
