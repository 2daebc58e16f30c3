#pragma once

#include "action/action.h"
#include "workspace/settings/hub_address.h"

// An hf:// input with a list also appears in the cache of Hugging Face's library, so that a script finds it
// by the repository's name.
namespace mlbuild {

struct CachedRepository {
  const UsedInput& file;
  HubAddress address;     ///< Its revision is a commit.
  std::string reference;  ///< The revision as it was declared, such as main.

  /// Where the files are, below the step's folder.
  std::string snapshot() const;
};

std::vector<CachedRepository> cached_repositories(const Action& action);

/// The repository's part of that cache, below the step's folder.
std::string hub_cache_place(const std::string& repository);

/// Writes what the library needs beside the files to work offline: the commit of the reference, and which of
/// the listed files the repository lacks.
void write_hub_notes(const CachedRepository& cached, const Tree& files, const std::string& step_folder);

}  // namespace mlbuild
