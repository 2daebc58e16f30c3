#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mlbuild {

/// `hf://org/name[@revision][/file]`.
struct HubAddress {
  std::string repository;  ///< org/name, or datasets/org/name.
  std::string revision;    ///< Empty for the default branch.
  std::string path;        ///< A file or folder in it; empty for all.

  static std::optional<HubAddress> parse(std::string_view text);

  /// The address's one spelling, which `parse` reads back.
  std::string text() const;

  /// The address of the whole repository. The lock file has its commit under this name.
  std::string repository_text() const { return HubAddress{repository, revision, ""}.text(); }
};

/// The lock file's sections: the commit of each revision, and the content of each address at a commit.
constexpr const char* kHubCommitsSection = "hub_commits";
constexpr const char* kHubContentsSection = "hub_contents";

}  // namespace mlbuild
