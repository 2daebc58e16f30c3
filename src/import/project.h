#pragma once

#include <string>

#include "base/yaml.h"
#include "os/fs/files.h"
#include "os/python_imports.h"

namespace mlbuild::import {

/// The files around the one that is imported. Paths are from its folder, which becomes the package.
struct Project {
  std::string folder;  ///< Absolute.
  std::string top;     ///< The absolute folder that the places in messages start from.

  FileStatus status(const std::string& path) const;
  std::string on_disk(const std::string& path) const;
  /// Empty if the file cannot be read.
  std::string text_of(const std::string& path) const;

  /// A failure to read is reported at `cause`, the place that names the file.
  Yaml load(const std::string& path, const Location& cause = {}) const;

  /// Finds the project's Python modules. The project must outlive it.
  PythonImports python() const;
};

/// Whether `text` has a scheme, as in s3://bucket/key.
bool is_url(std::string_view text);

}  // namespace mlbuild::import
