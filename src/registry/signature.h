#pragma once

#include "os/libraries/ecdsa.h"
#include "registry/registry.h"

// Signatures in OpenSSF's model-signing format: a Sigstore bundle around an in-toto statement that lists each
// file's SHA-256. Ours also names the version's record.
namespace mlbuild {

constexpr std::string_view kSignatureFile = "model.sig";

/// The signature for registry.toml.
std::string sign_version(const Registry::Found& found, const ProvenanceBundle& bundle, const EcdsaKey& key);

/// The text of model.sig, for a signed version.
std::string signature_file(const Registry::Found& found, const ProvenanceBundle& bundle);

/// Throws unless that key signed this version, and the store has the bytes that it signed.
void verify_version(const Registry::Found& found, const ProvenanceBundle& bundle, Store& store,
                    const EcdsaKey& key);

struct SignedModel {
  std::string name;
  size_t files = 0;
  std::string record_sha256;  ///< Empty if another tool signed it.
};

/// Throws unless that key signed exactly what the folder or file at `path` holds.
SignedModel verify_files(const std::string& path, const std::string& signature_path, const EcdsaKey& key);

}  // namespace mlbuild
