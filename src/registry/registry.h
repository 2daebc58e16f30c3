#pragma once

#include <string>

#include "registry/provenance_bundle.h"
#include "registry/registry_file.h"

namespace mlbuild {

/// Numbered, immutable versions of models and data. registry.toml has their names and digests; their bytes
/// and provenance bundles are in the store, safe from gc, and in the shared cache.
class Registry {
 public:
  Registry(const Workspace& workspace, Store& store, SharedCache& shared)
      : workspace_(workspace), store_(store), shared_(shared) {}

  /// Whether it has the form NAME@VERSION.
  static bool is_reference(std::string_view text);

  struct Found {
    std::string name;
    int64_t number = 0;
    RegisteredVersion version;
    Strings private_paths;  ///< From `add`: what its runs read, and a clone will lack.

    std::string reference() const { return name + "@" + std::to_string(number); }
  };

  /// NAME@3, NAME@latest or NAME@ALIAS; NAME alone is the latest. Throws a failure if there is none.
  Found find(const std::string& reference) const;

  /// Gives the next version of `name` to what the provenance bundle's first run made. Throws if that holds a
  /// secret and there is a shared cache to go to.
  Found add(const std::string& name, ProvenanceBundle bundle);
  /// Without a reference, the alias is removed.
  void set_alias(const std::string& name, const std::string& alias, const std::string& reference);
  void set_signature(const Found& found, const std::string& signed_by, const std::string& signature);
  /// Says whether the shared cache has it now. Throws if it holds a secret or a private file.
  bool push(const std::string& reference);

  /// A version's provenance bundle, which is in the lineage afterwards.
  ProvenanceBundle provenance(const std::string& reference);
  /// Like `provenance`, and the version's files are in the store afterwards.
  ProvenanceBundle obtain(const std::string& reference);

 private:
  void change(const std::function<void(RegistryFile&)>& edit) const;
  void keep(const RegisteredVersion& version, const ProvenanceBundle& bundle) const;
  Error unavailable(const Found& found) const;

  const Workspace& workspace_;
  Store& store_;
  SharedCache& shared_;
};

}  // namespace mlbuild
