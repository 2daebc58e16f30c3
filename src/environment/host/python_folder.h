#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "os/fs/files.h"

namespace mlbuild {

/// A search for the .start files, and the .pth files other than those that `is_distutils_shim`.
constexpr std::string_view kPathFiles = "*.pth but shims";

/// Whether it is the .pth file that setuptools, or that uv and virtualenv, put in a venv to patch distutils.
bool is_distutils_shim(const std::string& path);

/// A listing of a folder that Python searches for modules and distributions.
class PythonFolder {
 public:
  PythonFolder(std::string path, const std::vector<FolderEntry>& entries);

  /// The entries that may decide a search, in the listing's order. `wanted` is the name of a module or a
  /// distribution, `*.pth`, `*.egg-link`, kPathFiles, `*-info` for all distributions, `[GROUP]` for those
  /// with such entry points, or `{MODULE}` for those that may provide that module. Not thread-safe.
  /// Stored results hold digests of these lists, so matching another entry reruns their steps.
  Strings entries_for(const std::string& wanted) const;

  /// The `.dist-info` folders that installed these files, whose paths start in this folder. It leaves out
  /// modules that are named as their distribution is: it finds `scikit_learn` for `sklearn`, and not `numpy`.
  Strings other_distributions(std::set<std::string, std::less<>> files) const;

 private:
  struct Entry {
    std::string name;
    std::string stem;
    bool is_metadata = false;
    std::string distribution;
    mutable std::optional<std::set<std::string, std::less<>>> modules = std::nullopt;  ///< Read on demand.
  };

  bool may_provide(const Entry& entry, std::string_view module) const;

  std::string path_;
  std::vector<Entry> entries_;
};

}  // namespace mlbuild
