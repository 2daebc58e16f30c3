#pragma once

// toml_library.cpp compiles the library once, for every file that includes this.
#define TOML_HEADER_ONLY 0
#include <toml++/toml.h>

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"
#include "base/value.h"

namespace mlbuild {

/// Parses a file as editors save it: with a byte order mark, CRLF line ends, or in UTF-16.
/// `name` is what errors call it.
toml::table parse_toml(std::string text, const std::string& name);
toml::table read_toml(const std::string& path, const std::string& name);

/// The bytes that `read_toml` parses.
std::string read_toml_text(const std::string& path, const std::string& name);

/// The TOML value that `text` spells, else `text` as a string.
Value parse_value(const std::string& text);

/// The lines that the locations in a parsed file count.
Strings toml_lines(std::string text, const std::string& name);

/// Spells the floats in `value`, which was read from `node`, as the file does, if JSON can.
void keep_spelling(Value& value, const toml::node& node, const Strings& lines);

Location location_of(const toml::node& node);
Location location_of(const toml::key& key);

/// A declared value, with the words that errors call it by. Each reader throws if it is of another type.
class Setting {
 public:
  /// `owner` and `key` are joined, as in `//a:b: params`. They must outlive the Setting.
  Setting(const toml::node& node, std::string_view owner, std::string_view key, std::string_view subkey = {})
      : node_(node), owner_(owner), key_(key), subkey_(subkey) {}

  const toml::node& node() const { return node_; }
  Location location() const { return location_of(node_); }

  /// Another value that belongs to this one: an item, or the entry `subkey`.
  Setting part(const toml::node& node, std::string_view subkey = {}) const;

  std::string string() const;
  bool boolean() const;
  int integer(int least) const;
  double number() const;
  Strings strings() const;
  const toml::array& array() const;
  const toml::table& table() const;
  Value value() const;

  /// Like `table`, but refuses keys other than `known`.
  const toml::table& table_of(const Strings& known) const;

  /// A table's keys, each with its `part`. If `known` has any keys, it refuses others.
  std::vector<std::pair<const toml::key&, Setting>> entries(const Strings& known = {}) const;

  /// "OWNER: KEY " followed by `problem`.
  Error error(std::string_view problem, std::string hint = {}) const;
  Error wrong_type(std::string_view wanted, std::string hint = {}) const;

 private:
  const toml::node& node_;
  std::string_view owner_;
  std::string_view key_;
  std::string subkey_;  ///< With dots, if it lies deeper.
};

}  // namespace mlbuild
