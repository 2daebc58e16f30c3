#pragma once

#include <vector>

#include "cli/command.h"
#include "workspace/declarations/loader.h"

namespace mlbuild::cli {

inline const Option kSetOption{"--set", "[LABEL.]KEY=VALUE",
                               "Override a param. KEY may also be inputs.NAME, env.NAME or resources.NAME"};

inline const Option kQuietOption{"-q,--quiet", "", "Print only warnings and failures"};

inline const Option kLockedOption{"--locked", "",
                                  "Fail if mlbuild.lock is out of date, and leave it as it is"};

inline const Option kExactOption{
    "--exact", "",
    "Rerun after any edit to a file that a step read, even to a comment, and ignore accepted edits"};

Lockfile::Mode pin_mode_of(const Arguments& arguments);

/// The operands as patterns, without any flags for the command; `//...` if there are none.
std::vector<Pattern> patterns_of(const Arguments& arguments, const Workspace& workspace);

/// The flags for the command, and then each `--set`. All have labels. By default the request is that of
/// `patterns_of`.
std::vector<Override> overrides_of(const Arguments& arguments, const Workspace& workspace,
                                   std::vector<Pattern> request = {});

/// Gives each override that has no label that of the one target of the request which has its key.
void add_labels(std::vector<Override>& overrides, const std::vector<Pattern>& request,
                const Workspace& workspace);

}  // namespace mlbuild::cli
