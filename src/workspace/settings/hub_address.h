#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace mlbuild {

/// `hf://org/name[@revision][/file]`, or `hf://org/name[@revision]/{file,pattern}`.
struct HubAddress {
  std::string repository;  ///< org/name, or datasets/org/name.
  std::string revision;    ///< Empty for the default branch.
  std::string path;        ///< A file or folder in it; empty for all.

  /// In place of a path: files, which the repository need not have, and patterns as `fnmatch` takes them. An
  /// entry such as `*!*.h5!*.ot` leaves out what matches the patterns after its first.
  Strings list;

  /// Whether an entry of the list stands for the file.
  bool selects(const std::string& file) const;

  static std::optional<HubAddress> parse(std::string_view text);

  /// The address's one spelling, which `parse` reads back.
  std::string text() const;

  /// The address of the whole repository. The lock file has its commit under this name.
  std::string repository_text() const { return HubAddress{repository, revision, ""}.text(); }
};

/// Whether a repository's name starts with its kind, as all but a model's do.
inline bool starts_with_hub_kind(std::string_view repository) {
  return repository.starts_with("datasets/") || repository.starts_with("spaces/");
}

/// The lock file's sections: the commit of each revision, and the content of each address at a commit.
constexpr const char* kHubCommitsSection = "hub_commits";
constexpr const char* kHubContentsSection = "hub_contents";

}  // namespace mlbuild
