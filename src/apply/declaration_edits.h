#pragma once

#include <span>

#include "action/action.h"
#include "workspace/declarations/package.h"

namespace mlbuild::apply {

/// One change to a BUILD.toml or to a file of params.
struct ConfigEdit {
  Strings keys;               ///< From the top of the file.
  std::optional<Yaml> value;  ///< Nothing to remove the key.
  std::string text;           ///< For people. Empty for a change of spelling alone.
  bool loses_nothing = true;  ///< False if it replaces more of a declaration than a param's value.
  bool is_masked = false;     ///< It cannot be made, as the record has a mask in place of a credential.
  bool is_met = false;        ///< It need not be made, but no other edit may go against it.
  std::optional<std::string> after;  ///< As for ConfigEditor::set.
};

/// A target as it is declared now, beside the runs that it is to match.
struct TargetToMatch {
  std::span<DeclaredTarget> members;  ///< One, unless it has a matrix.
  std::vector<Action> runs;           ///< Several for a matrix. The first decides what they have in common.
  bool is_read_whole = false;  ///< A later run read all of the matrix, so it may have no other members.

  const Target& target() const { return members[0].target; }

  /// The params that the matrix varies.
  Strings axes() const;
};

/// The edits to the target's params and matrix. `table` is its table in BUILD.toml.
std::vector<ConfigEdit> param_edits(const TargetToMatch& match, const Yaml& table,
                                    const Workspace& workspace);

/// The edits to a target's command, inputs, outputs, variables and resources.
std::vector<ConfigEdit> step_edits(const Target& target, const Action& run, const Yaml& table,
                                   const Workspace& workspace);

/// The edit that makes `srcs` list the run's sources by name.
ConfigEdit sources_edit(const Target& target, const Action& run);

/// The edits that make a file give what the run's step read of it, which is `wanted`. There is one for each
/// key, whether or not the file has its value.
std::vector<ConfigEdit> params_file_edits(const TargetToMatch& match, const ParamsFile& file,
                                          const Yaml& wanted);

}  // namespace mlbuild::apply
