#pragma once

#include <optional>
#include <string>

#include "workspace/params/params_format.h"

namespace mlbuild::apply {

/// Where an entry of a table, or an item of a list, is in a text. All are offsets in bytes.
struct EntryPlace {
  size_t start = 0;  ///< Before `key` if that is the end of a dotted key.
  size_t key = 0;
  size_t value = 0;  ///< After any anchor and tag.
  size_t end = 0;
  bool is_in_brackets = false;
  bool is_header = false;  ///< Of a TOML table, whose entries are not included.
};

/// The keys of a list are its indexes. Nothing for an entry with no text of its own, such as one that YAML
/// merges in, or a table that dotted keys imply. The text must be valid.
std::optional<EntryPlace> find_place(const std::string& text, ParamsFormat format, const Strings& keys);

/// Parses a text. Unlike `parse_params`, it gives TOML's floats the spelling that they have there.
Yaml parse_as_spelled(const std::string& text, ParamsFormat format, const std::string& name);

/// The start of the line that holds an offset, and its end before any carriage return.
size_t line_start(std::string_view text, size_t at);
size_t line_end(std::string_view text, size_t at);

}  // namespace mlbuild::apply
