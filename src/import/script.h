#pragma once

#include <string>
#include <vector>

#include "import/draft.h"

namespace mlbuild::import {

/// The key of a file of params that a value in a command comes from.
struct ValueOrigin {
  std::string file;
  std::string key;
  Strings words;  ///< What the key's placeholder gives at the time of the import.
};

/// A command in the making, which keeps the user's code apart from the values that go into it.
/// Values become params, so that none is ever read as shell code or as a placeholder.
class Script {
 public:
  void add_code(std::string_view code);

  /// `name` is such as "outputs.model".
  void add_placeholder(const std::string& name);

  /// A value that the other tool would paste here. `location` is for notes. With `file`, `name` is its key in
  /// that file, where the value stays if the target's `params_from` has it.
  void add_value(const std::string& name, const Value& value, const Location& location,
                 const std::string& file = {});

  /// Unless the command reads that key through a placeholder, it fails once the key has another value.
  void add_origin(ValueOrigin origin) { origins_.push_back(std::move(origin)); }
  const std::vector<ValueOrigin>& origins() const { return origins_; }

  /// Adds lines that run `command` in `folder` as `sh -c` would: in a shell of its own, without `set -e`.
  void add_command(const Script& command, const std::string& folder);

  /// Adds a line that moves what the step wrote at `path` to an output. Only a path that cannot be the
  /// output's own, as it is outside the working folder, needs that.
  void add_move(const std::string& path, const std::string& output);

  /// The code, with the values pasted in.
  std::string pasted() const;

  /// The text for `command`, or for a value of `env`. Both add params to the target.
  std::string command_for(DraftTarget& target, Draft& draft) const;
  std::string variable_for(DraftTarget& target) const;

 private:
  struct Piece {
    enum class Kind { Code, Placeholder, Value, Braces };
    Kind kind = Kind::Code;
    std::string text;  ///< The code, the placeholder, or a value's name.
    Value value;
    Location location;
    std::string file;
  };

  /// With each literal `${{` as a piece of its own.
  std::vector<Piece> separated() const;

  /// The lines that check the origins of copied values. `live` has the keys that only placeholders read.
  std::string origin_checks(const DraftTarget& target, std::set<std::string> live) const;

  std::vector<Piece> pieces_;
  std::vector<ValueOrigin> origins_;
};

/// `path` as one word that no program takes for an option.
std::string path_word(const std::string& path);

}  // namespace mlbuild::import
