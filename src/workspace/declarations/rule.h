#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "workspace/declarations/declaration.h"
#include "workspace/workspace.h"

namespace mlbuild {

struct InputSpec {
  std::string name;
  std::string doc;
  bool optional = false;
};

struct ParamSpec {
  std::string name;
  std::string doc;
  std::string type = "any";
  bool has_type = false;      ///< Whether the rule gives `type`.
  std::string items = "any";  ///< The type of a list's items.
  std::optional<Value> default_value;
  bool optional = false;
  std::optional<double> min;
  std::optional<double> max;
  std::vector<Value> choices;

  /// Makes `value` of this type where nothing is lost, as from 1 to 1.0. Returns what is wrong with it.
  std::string conform(Value& value) const;
};

/// A target with holes.
struct Rule {
  std::string name;  ///< A built-in rule's name, or a label.
  Declaration prototype;
  std::vector<InputSpec> inputs;
  std::vector<ParamSpec> params;

  /// That one takes any inputs, and further outputs.
  bool is_notebook() const { return name == "notebook"; }
  bool takes_any_param() const {
    return name == "python_function" || name == "python_network" || is_notebook();
  }

  /// Checks a target's inputs and params against the holes. Throws a declaration error.
  void conform(Target& target) const;

  /// Throws a declaration error if a hole that must be filled is not.
  void require_complete(const Target& target) const;
};

using Rules = std::map<std::string, Rule, std::less<>>;

const Rules& builtin_rules();

/// Finds rules by name or label, reading each package's once. Thread-safe.
class RuleBook {
 public:
  explicit RuleBook(const Workspace& workspace) : workspace_(workspace) {}

  /// The rule that a target's `rule` key names.
  const Rule& find(const Setting& setting, std::string_view package);

  const Rules& of_package(const std::string& package);

 private:
  const Workspace& workspace_;
  std::mutex mutex_;
  std::map<std::string, Rules> packages_;
};

/// The params that a target has, and those that its rule, if it has one, would let it have.
Strings settable_params(const Target& target, const Rule* rule);

/// A package's BUILD.toml, as a path from the workspace's top.
std::string build_file_name(const Workspace& workspace, std::string_view package);

}  // namespace mlbuild
