#pragma once

#include <string>
#include <string_view>

#include "action/recipe.h"
#include "workspace/toml_file.h"

// What the readers of pyproject.toml, pixi.toml and their lock files have in common.
namespace mlbuild {

struct ProjectFile {
  std::string path;   ///< Absolute.
  std::string shown;  ///< What errors call it.

  ProjectFile beside(const std::string& name) const;
  bool exists() const;
  toml::table read() const { return read_toml(path, shown); }

  /// A URL as it is, and a path or a `file:` URL as an absolute path.
  std::string place(const std::string& text) const;
};

using TomlView = toml::node_view<const toml::node>;

/// The readers below give an empty value for an absent one, and throw for one of another type. `key` is for
/// that error.
std::string string_in(TomlView value, std::string_view key);
Strings strings_in(TomlView value, std::string_view key);
const toml::table& table_in(TomlView value, std::string_view key);
const toml::array& array_in(TomlView value, std::string_view key);

/// One of Python's dependency specifiers: `name[extras] range ; marker`, or with `@ url` for the range.
struct Requirement {
  std::string name;
  Strings extras;
  std::string range;
  std::string url;
  std::string marker;
  Location location;

  static Requirement parse(const toml::node& node);

  /// As a line of a requirements file. Throws if its URL is a local path.
  std::string text() const;
};

/// The URL of a table with `url`, or with `git` and a revision; empty for any other.
std::string source_url(const toml::table& source);

/// pip's form of a lock file's `git+URL?rev=...&subdirectory=...#commit`.
std::string locked_git_url(const std::string& source);

/// The error for a package that lies in a folder.
Error local_package_error(const std::string& name, const Location& location);

/// The error for a lock file that `command` must bring up to date.
Error stale_lock_error(const ProjectFile& lock, const std::string& problem, const Location& location,
                       std::string_view command);

}  // namespace mlbuild
