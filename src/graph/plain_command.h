#pragma once

#include "graph/command.h"

namespace mlbuild {

/// A script that only starts one program, which can be done without a shell.
struct PlainCommand {
  Strings words;
  std::string output;  ///< The file after a last `>`, if there is one.

  static auto fields(auto& self) { return std::tie(self.words, self.output); }
};

/// Without words if the command is anything more, or is no script.
PlainCommand plain_command(const Command& command, const PlaceholderValues& values);

}  // namespace mlbuild
