#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/target.h"

// The flags in a command, which `add` and the command line turn into params.
namespace mlbuild {

/// `--name value`, `--name=value`, `name=value`, or a switch, which has no value.
struct Flag {
  std::string lead;  ///< As spelled, with its dashes. Empty for an argument that is no flag.
  std::string name;
  bool is_joined = false;  ///< By `=`.
  Strings values;          ///< Without quotes. There are several only if all are numbers.
  bool is_literal = true;  ///< Whether the shell expands nothing in them, placeholders apart.

  /// Where it is: offsets in a script, or indexes of a list's words.
  size_t start = 0;
  size_t end = 0;

  /// What is in `${{ }}` if that is the whole value, or the whole switch; else empty.
  std::string placeholder() const;
};

/// Whether a param may have this name: those of targets may, and also `model.lr` and `db/engine`.
bool is_param_name(std::string_view name);

/// The flags of all the programs that the command starts.
std::vector<Flag> flags_in(const Command& command);

/// Splits plain words into flags and other arguments.
std::vector<Flag> flags_among(const Strings& words);

/// The number or truth value that `word` spells, else a string. Its text is always `word`.
Value value_as_typed(const std::string& word);

/// The flag's values as typed: one, a list of several, or true for a switch.
Value value_of(const Flag& flag);

/// The flag as it takes its value from the param of its name.
Strings words_with_param(const Flag& flag);

/// Puts words that need no quotes where the command has that flag.
void replace_flag(Command& command, const Flag& flag, const Strings& words);

/// Where further arguments go: before "$@", or at the end of the one program that does the work. Nothing if
/// that is unclear.
std::optional<size_t> place_for_arguments(const Command& command);

/// Adds a flag that takes its value from a param, or an argument that is no flag.
void insert_argument(Command& command, size_t place, const Flag& flag);

}  // namespace mlbuild
