#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/yaml.h"

// Reads and writes the files of `params_from`. All three formats become one kind of tree, in which an
// unquoted scalar keeps its spelling, because parsers disagree on what `yes`, `010` and `1e-3` mean.
namespace mlbuild {

enum class ParamsFormat { Yaml, Json, Toml };

/// By the name's extension.
std::optional<ParamsFormat> params_format_of(std::string_view path);

struct ParamsDocument {
  ParamsFormat format = ParamsFormat::Yaml;
  std::string header;  ///< Hydra's `# @package` line, and a `%YAML` line, by which ruamel chooses its rules.
  Yaml root;           ///< A map, or null for an empty YAML file.
};

/// `name` is for errors, which are declaration errors.
ParamsDocument parse_params(const std::string& bytes, ParamsFormat format, const std::string& name);

/// Has no comments but the header, and one layout.
std::string params_text(const ParamsDocument& document);

/// A node on one line; and an entry of a table, which is its key and that.
std::string inline_text(const Yaml& node, ParamsFormat format);
std::string entry_text(const Yaml& node, ParamsFormat format);

/// Gives each float in `value` the last zeros that it has in `text`, from which it was read, as the version
/// 3.10 is not 3.1. Without a text, each float gets its shortest spelling.
Value with_spelling(Value value, std::string_view text = {});

/// The param that a node stands for. Null is the string "null".
Value param_value(const Yaml& node, ParamsFormat format);

/// False if the param's type may not be the one that the step reads, as for null, `yes`, `010`, a date, or
/// OmegaConf's `${...}` and `???`, or for a list that holds one of those.
bool has_clear_type(const Yaml& node, ParamsFormat format);

/// Gives a node another value, spelled so that every parser of the format reads that value. The parts
/// that do not change keep their spelling.
void set_param_value(Yaml& node, const Value& value, ParamsFormat format);

}  // namespace mlbuild
