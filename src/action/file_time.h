#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/text.h"

namespace mlbuild {

/// When a file or folder that a step is shown was last modified.
struct FileTime {
  enum class Role : uint8_t {
    Source,    ///< `path` is from the root.
    Readable,  ///< Under `may_read`; `path` is from the root.
    Input,     ///< `path` starts with the input's name.
  };

  Role role = Role::Source;
  std::string path;
  int64_t time = 0;  ///< In nanoseconds. In a FileOrder, its rank from the oldest.

  auto operator<=>(const FileTime&) const = default;
  static auto fields(auto& self) { return std::tie(self.role, self.path, self.time); }
};

/// The files whose times count for a result. Sorted by role and path.
using FileOrder = std::vector<FileTime>;

/// The real times for a step that is shown code which asks for them.
struct ShownTimes {
  bool is_asked = false;  ///< By the command or a declared file.
  Strings askers;         ///< The files under `may_read` that ask, which matter only if the step reads them.
  bool by_ctime = false;  ///< Some of that code goes by ctime.
  std::vector<FileTime> files;

  static auto fields(auto& self) { return std::tie(self.is_asked, self.askers, self.by_ctime, self.files); }
};

}  // namespace mlbuild
