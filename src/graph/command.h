#pragma once

#include <functional>
#include <string>

#include "graph/target.h"

namespace mlbuild {

/// The words that a placeholder stands for, by its name, such as `params.lr`.
using PlaceholderValues = std::function<Strings(std::string_view)>;

/// Whether further arguments have a plain place: the command is one call, or says where with "$@".
bool takes_arguments(const Command& command);

/// The program and arguments to run. `more` are for a command that `takes_arguments`, and are filled in too.
Strings command_line(const Command& command, const PlaceholderValues& values, const Strings& more = {});

/// `text` with its placeholders filled, and a list's items separated by spaces.
std::string fill_placeholders(std::string_view text, const PlaceholderValues& values);

/// A script that only starts one program, which can be done without a shell.
struct PlainCommand {
  Strings words;
  std::string output;  ///< The file after a last `>`, if there is one.

  static auto fields(auto& self) { return std::tie(self.words, self.output); }
};

/// Without words if the command is anything more, or is no script.
PlainCommand plain_command(const Command& command, const PlaceholderValues& values);

}  // namespace mlbuild
