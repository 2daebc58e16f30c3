#pragma once

#include <optional>
#include <string>

namespace mlbuild {

/// `hf://org/name[@revision][/file]`.
struct HubAddress {
  std::string repository;  ///< org/name
  std::string revision;    ///< Empty for the default branch.
  std::string path;        ///< A file or folder in it; empty for all.

  static std::optional<HubAddress> parse(std::string_view text);
};

}  // namespace mlbuild
