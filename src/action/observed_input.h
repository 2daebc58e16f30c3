#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/digest.h"

namespace mlbuild {

/// Something outside its key that a step was seen to use or look for, and how it was then. Those that are
/// part of the machine are its host inputs.
struct ObservedInput {
  enum class Kind : uint8_t {
    File,      ///< `name` is a path, which may be missing.
    Listing,   ///< `name` is a folder whose names the step read.
    Program,   ///< `name` was looked up on PATH, and found at `detail`.
    Anchor,    ///< The program `name` read files beside itself, so its folder matters too.
    Module,    ///< Python looked for `detail` in the folder `name`.
    Variable,  ///< `name` chose which version of a tool ran.
    Tree,      ///< All that is below the workspace's folder `name`.
    Presence,  ///< Whether the workspace's path `name` is a file, a program, a folder or nothing.
    Code,      ///< The Python file `name` of the workspace, of which only a CodeUse, in `detail`, counts.
  };

  Kind kind = Kind::File;
  std::string name;
  std::string detail;
  Digest state;  ///< Zero if it was not there.

  auto operator<=>(const ObservedInput&) const = default;
  static auto fields(auto& self) { return std::tie(self.kind, self.name, self.detail, self.state); }
};

/// The `detail` of a Presence that is only about whether the path is a symbolic link, and its text.
constexpr std::string_view kAsLink = "link";

inline bool is_about_link(const ObservedInput& input) {
  return input.kind == ObservedInput::Kind::Presence && input.detail == kAsLink;
}

/// Sorted. Many results share one set, so records name it by its digest.
using ObservedInputs = std::vector<ObservedInput>;

}  // namespace mlbuild
