#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_pkey_st;

namespace mlbuild {

/// A key on the curve P-256, P-384 or P-521. It signs the SHA-2 digest of the curve's size.
class EcdsaKey {
 public:
  enum class Part { Public, Private };

  /// Reads a PEM file. OpenSSL asks for the passphrase of an encrypted one.
  EcdsaKey(const std::string& path, Part part);

  /// The SHA-256 of the public key's PEM text.
  std::string fingerprint() const;

  /// Signatures are DER.
  std::string sign(std::string_view message) const;
  bool verifies(std::string_view message, std::string_view signature) const;

 private:
  std::shared_ptr<evp_pkey_st> key_;
  std::string digest_name_;
};

}  // namespace mlbuild
