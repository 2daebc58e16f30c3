#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/target.h"
#include "workspace/params/params_file.h"

namespace mlbuild {

class Setting;

/// A target as far as it has been declared: by its rule, then by its own table, then by --set.
struct Declaration {
  Target target;
  std::vector<Named<Value>> matrix;
  std::vector<ParamsEntry> params_from;

  /// The params that flags after `--` gave values to, and those that they added.
  Strings set_by_flags;
  Strings added_by_flags;
};

/// The keys that rules and targets share.
const Strings& declaration_keys();

/// Applies one key. Tables merge by name and `srcs` and `params_from` add up; other values replace what was
/// there. Paths and labels are relative to `package`. Returns false if there is no such key.
bool apply_key(std::string_view key, const Setting& setting, std::string_view package,
               Declaration& declaration);

/// A declared path as one from the root, or an absolute one.
std::string resolve_path(std::string_view text, std::string_view package);

/// Points `input` at a path or label.
void set_input_source(Input& input, const std::string& text, std::string_view package,
                      std::string_view owner);

/// Returns what is wrong with the value; empty if it was applied.
std::string set_resource(Resources& resources, std::string_view name, const Value& value);
const Strings& resource_names();

/// Throws unless a step may be given a variable of this name.
void check_variable_name(std::string_view name, const Location& location, std::string_view owner);

/// Throws unless `name` can name a target, input, output or param.
void check_name(std::string_view name, const Location& location, std::string_view what);

}  // namespace mlbuild
