#pragma once

#include <optional>
#include <string>

#include "workspace/params/params_format.h"

namespace mlbuild::apply {

/// Edits the values of a TOML, YAML or JSON text, and keeps its comments and layout. A place is given by its
/// keys from the top. Each edit is parsed again, and one that has any other effect is taken back.
class ConfigEditor {
 public:
  /// `name` is for errors. Throws if the text cannot be parsed.
  ConfigEditor(std::string text, ParamsFormat format, std::string name);

  const std::string& text() const { return text_; }

  /// Null if nothing is there. An edit ends the node's life.
  const Yaml* find(const Strings& keys) const;

  /// Both say whether they could. A new key goes after its sibling `after`; first if that is empty, and last
  /// if there is none.
  bool set(const Strings& keys, const Yaml& value, const std::optional<std::string>& after = {});
  bool remove(const Strings& keys);

 private:
  bool set_parts(const Strings& keys, const Yaml& value);
  bool replace(const Strings& keys, const Yaml& value);
  bool insert(const Strings& keys, const Yaml& value, const std::optional<std::string>& after);

  /// Takes the text if it differs from the present one only in that `keys` has `value`; null for nothing.
  bool accept(std::string text, const Strings& keys, const Yaml* value);

  std::string text_;
  ParamsFormat format_;
  std::string name_;
  Yaml root_;
};

/// Whether two nodes are spelled alike, apart from layout and the order of keys.
bool is_spelled_alike(const Yaml& first, const Yaml& second);

/// The keys with one more at the end.
Strings with_key(Strings keys, std::string key);

}  // namespace mlbuild::apply
