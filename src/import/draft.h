#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/yaml.h"

namespace mlbuild::import {

/// Keys and their values, in the order of writing.
using Entries = std::vector<std::pair<std::string, Value>>;

Value list_of(std::vector<Value> items);
Value list_of_strings(const Strings& texts);
Value table_of(const Entries& entries);

/// Hands out names that mlbuild accepts, each near to the one asked for, and each only once.
struct Names {
  std::set<std::string> taken;

  std::string take(std::string_view wanted);
};

/// The inputs, outputs or params of a target.
class NamedValues {
 public:
  /// Returns the name that it got. Adding the same again changes nothing.
  std::string add(const std::string& wanted, const Value& value);

  /// Adds it under that very name, unless the name is taken.
  void put(const std::string& name, const Value& value) {
    if (names_.taken.insert(name).second) {
      entries_.emplace_back(name, value);
    }
  }

  /// Keeps `add` from giving out this name.
  void reserve(std::string_view name) { names_.taken.emplace(name); }

  const Entries& entries() const { return entries_; }

 private:
  Names names_;
  std::map<std::pair<std::string, std::string>, std::string> given_;
  Entries entries_;
};

/// Something that was left out, changed or guessed.
struct Note {
  Location location;
  std::string text;

  std::string place() const;
};

struct DraftTarget {
  std::string name;
  std::string description;
  std::string rule;
  Strings srcs;
  Strings may_read;
  NamedValues inputs;
  NamedValues outputs;
  NamedValues params;
  Strings params_from;
  std::map<std::string, std::string> file_params;  ///< The file of each param that `params_from` gives.
  Entries env;
  Entries settings;  ///< The target's other keys.
  bool manual = false;
  std::string command;

  /// What would change its result. Each becomes a line that fails the command, for the user to delete.
  std::vector<Note> blockers;

  /// Lets the step find a file or folder at its usual place, whatever its name holds.
  void add_source(const std::string& path);
};

/// The target's table in a BUILD.toml.
std::string toml_target(const DraftTarget& target);

/// A BUILD.toml in the making, and what goes with it.
struct Draft {
  std::string format;  ///< What was imported, in words.
  std::deque<DraftTarget> targets;
  std::map<std::string, std::string> files;  ///< More files for the package, by name.
  std::vector<Note> notes;

  DraftTarget& add_target(std::string_view wanted_name);

  /// A repeated note at the same place is kept once.
  void note(const Location& location, const std::string& text);

  /// A note that also makes `target` fail until the user has dealt with it.
  void block(DraftTarget& target, const Note& cause);

  /// Notes each key of a map that is not among `known`.
  void note_other_keys(const Yaml& map, const Strings& known);

  /// The text of BUILD.toml. `source` is the imported file's name.
  std::string toml(std::string_view source) const;

 private:
  Names names_{.taken = {"all", "rules"}};
  std::set<std::string> noted_;
};

/// `path` spelled so that a declaration takes it for a path, not a label.
Value path_value(const std::string& path);

}  // namespace mlbuild::import
