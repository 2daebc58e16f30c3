#pragma once

#include <functional>
#include <string>

#include "base/text.h"

namespace mlbuild {

/// Finds a project's own Python modules from the text of their import statements, without running Python.
struct PythonImports {
  std::function<bool(const std::string& path)> exists;
  std::function<std::string(const std::string& path)> read;  ///< Gives "" for what cannot be read.

  /// The files that `python -m name` needs, when started in `from`; none if it is not the project's own.
  Strings of_module(const std::string& name, const std::string& from) const;

  /// The project's files that `files` import, directly or not. Modules are looked for beside `files` and in
  /// `roots`.
  Strings of_files(const Strings& files, Strings roots) const;
};

}  // namespace mlbuild
