#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/digest.h"
#include "base/text.h"

// registry.toml. docs/reference/registry.md describes it.
namespace mlbuild {

struct RegisteredVersion {
  std::string label;
  std::string run;
  std::string registered;  ///< When, and by whom.
  std::string by;
  std::string record_sha256;  ///< Of its encoded ProvenanceBundle.
  Digest record_digest;
  std::map<std::string, std::string> files;  ///< Path to SHA-256.
  std::string signed_by;  ///< The key's fingerprint. Both are empty for an unsigned version.
  std::string signature;  ///< In base64.
};

struct RegisteredName {
  std::map<int64_t, RegisteredVersion> versions;
  std::map<std::string, int64_t> aliases;

  Strings aliases_of(int64_t version) const {
    Strings found;
    for (const auto& [alias, number] : aliases) {
      found.insert(found.end(), number == version ? 1 : 0, alias);
    }
    return found;
  }
};

using RegistryFile = std::map<std::string, RegisteredName>;

/// Empty if there is no such file. Throws a declaration error.
RegistryFile read_registry_file(const std::string& path);
std::string registry_text(const RegistryFile& registry);

/// Whether it is a name that does not mean a version already.
bool is_alias(std::string_view text);

}  // namespace mlbuild
