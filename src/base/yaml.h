#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/value.h"

namespace mlbuild {

/// A node of a YAML 1.2 document, with aliases and merge keys resolved. Its text is valid UTF-8.
/// The accessors throw a declaration error, at the node's place, for a node of another kind.
struct Yaml {
  enum class Kind { Null, Scalar, List, Map };

  Kind kind = Kind::Null;
  std::string key;  ///< What the map around it calls it, if one does.
  std::string text;
  bool is_plain = false;    ///< Unquoted, so that it may be a number or a boolean.
  std::vector<Yaml> items;  ///< Of a list or a map, in the file's order.
  Location location;
  std::string tag;  ///< In full; empty if the file gives it none.
  bool key_is_plain = false;
  size_t id = 0;  ///< Unique within a parsed document.

  /// The ids of the nodes that an alias or a merge copied this one from, the nearest last.
  std::vector<size_t> copy_of;

  bool is_null() const { return kind == Kind::Null; }
  bool is_scalar() const { return kind == Kind::Scalar; }
  bool is_list() const { return kind == Kind::List; }
  bool is_map() const { return kind == Kind::Map; }

  /// As in 010, which is 8 in YAML 1.1 and 10 in YAML 1.2.
  bool has_leading_zero() const;

  /// A map's entry, or null if there is none.
  const Yaml* find(std::string_view name) const;

  /// A member by name, or a null node if there is none.
  const Yaml& operator[](std::string_view name) const;

  /// An entry that must be there and have a value.
  const Yaml& required(std::string_view name) const;

  /// A null node counts as an empty list, an empty map, and `otherwise`.
  const std::vector<Yaml>& list() const;
  const std::vector<Yaml>& map() const;
  bool boolean(bool otherwise) const;
  std::string string_or(std::string_view otherwise) const;

  const std::string& string() const;
  Value scalar() const;

  /// The readers of numbers take one in quotes too, as JSON forms of an API write them.
  Value number() const;
  Value count() const;

  Strings keys() const;

  /// `problem` continues a sentence that starts with the node's name.
  Error error(std::string_view problem, std::string hint = {}) const;
};

/// Reads the one document in `bytes`, which may be UTF-8, UTF-16 or UTF-32. `name` is for errors.
Yaml parse_yaml(std::string_view bytes, const std::string& name);

std::string yaml_text(const Yaml& node);

}  // namespace mlbuild
