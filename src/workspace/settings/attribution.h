#pragma once

#include <string>
#include <tuple>

namespace mlbuild {

/// An entry of [attribution] in workspace.toml.
struct Attribution {
  std::string subject;  ///< A path from the root, a label, or the start of an hf:// or s3:// address.
  std::string license;
  std::string origin;

  static auto fields(auto& self) { return std::tie(self.subject, self.license, self.origin); }
};

}  // namespace mlbuild
