#pragma once

#include <string>

#include "registry/registry.h"

namespace mlbuild::cli {

/// The registry, for a command that builds nothing.
struct RegistryAccess {
  explicit RegistryAccess(const Workspace& workspace);

  /// For a push that has nowhere to go.
  Error unwritable_cache_error() const;

  const Workspace& workspace;
  FileDigests digests;
  Store store;
  SharedCache shared;
  Registry registry;
};

/// For NAME@VERSION, unless a file has that name, the id of its run, which is in the lineage afterwards.
/// Any other text comes back as it is.
std::string resolve_registered(const Workspace& workspace, const std::string& text);

/// Brings what is behind every registered version into the lineage, and names the records that cannot be had.
Strings import_all_registered(const Workspace& workspace, const RegistryFile& registry);

/// Says on standard error which files it has no SHA-256 for.
void warn_of_unhashed(const ProvenanceBundle& bundle);

/// Lays outputs out as in a target's folder. Throws if that would replace a file.
void lay_out(const std::vector<MadeOutput>& outputs, Store& store, const std::string& folder);

}  // namespace mlbuild::cli
