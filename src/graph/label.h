#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

namespace mlbuild {

/// Names a target. A member of a matrix has its params in brackets: `train[seed=1]`.
/// A trial of a sweep has its number: `tune[trial-3]`.
struct Label {
  std::string package;
  std::string name;

  /// `//package:name`.
  std::string text() const;

  /// The name without the brackets.
  std::string_view declared_name() const;

  /// What is between the brackets; empty for an ordinary target.
  std::string_view member() const;

  /// The label of one of its shares under `each`: `embed[share-3fa1]`.
  Label share(std::string_view id) const;

  /// The target's folder below mlbuild-out.
  std::string output_folder() const;

  auto operator<=>(const Label&) const = default;
  static auto fields(auto& self) { return std::tie(self.package, self.name); }
};

/// A label, and the output that `#` picks, if any.
struct OutputLabel {
  Label label;
  std::string output;
};

/// One target, the targets of a package, or those of all the packages below a folder.
struct Pattern {
  enum class Scope { Target, Package, Tree };
  Scope scope = Scope::Target;
  Label label;

  auto operator<=>(const Pattern&) const = default;
  static auto fields(auto& self) { return std::tie(self.scope, self.label); }
};

/// Whether a label, or its name, is that of a share.
bool names_share(std::string_view label);

/// Whether `text` matches [A-Za-z0-9_-]+.
bool is_name(std::string_view text);

// A module's packages and files have paths that start with `@NAME`, as if that were a folder of the root.

/// That start; empty for a path of the workspace itself.
std::string_view module_of(std::string_view path);
/// Whether it starts with `//` or `@NAME//`.
bool starts_at_a_root(std::string_view text);
/// The path that such text means in `package`, where `//` is the root of its own module.
std::string from_root(std::string_view text, std::string_view package);

/// Whether a declared value is meant as a label rather than a path.
bool looks_like_label(std::string_view text);

/// `package` is what a leading `:` refers to. Both give nothing for malformed text.
std::optional<OutputLabel> parse_label(std::string_view text, std::string_view package);
std::optional<Pattern> parse_pattern(std::string_view text, std::string_view package);

}  // namespace mlbuild
