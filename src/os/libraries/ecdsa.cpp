#include "os/libraries/ecdsa.h"

#include <openssl/evp.h>
#include <openssl/pem.h>

#include <array>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "os/fs/files.h"
#include "os/libraries/sha256.h"
#include "os/libraries/shared_library.h"

#define OPENSSL_CALL(name) MLBUILD_IMPORT(libcrypto(), name)

namespace mlbuild {
namespace {

const SharedLibrary& libcrypto() {
  static const SharedLibrary library(MLBUILD_LIBCRYPTO);
  return library;
}

using Stream = std::unique_ptr<BIO, void (*)(BIO*)>;
using DigestContext = std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)>;

DigestContext new_digest_context() {
  return {OPENSSL_CALL(EVP_MD_CTX_new)(), OPENSSL_CALL(EVP_MD_CTX_free)};
}

const unsigned char* unsigned_data(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace

EcdsaKey::EcdsaKey(const std::string& path, Part part) {
  const std::string text = read_file(path);
  const Stream stream(OPENSSL_CALL(BIO_new_mem_buf)(text.data(), static_cast<int>(text.size())),
                      OPENSSL_CALL(BIO_free_all));
  const auto read =
      part == Part::Public ? OPENSSL_CALL(PEM_read_bio_PUBKEY) : OPENSSL_CALL(PEM_read_bio_PrivateKey);
  const bool is_other_part = part == Part::Public && contains(text, "PRIVATE KEY-----");
  key_.reset(is_other_part ? nullptr : read(stream.get(), nullptr, nullptr, nullptr),
             OPENSSL_CALL(EVP_PKEY_free));
  constexpr const char* kMakeKey =
      "make one with `openssl ecparam -name prime256v1 -genkey -noout -out KEY.pem`";
  if (!key_ && part == Part::Public) {
    throw failure(printable(path) + " is not a public key in PEM",
                  "`openssl pkey -in KEY.pem -pubout` gives the public key of a private one");
  }
  if (!key_) {
    throw contains(text, "ENCRYPTED") ? failure("the passphrase does not open " + printable(path))
                                      : failure(printable(path) + " is not a private key in PEM", kMakeKey);
  }
  static const std::map<std::string, std::string> digests{
      {"prime256v1", "SHA256"}, {"secp384r1", "SHA384"}, {"secp521r1", "SHA512"}};
  std::array<char, 64> curve{};
  OPENSSL_CALL(EVP_PKEY_get_group_name)(key_.get(), curve.data(), curve.size() - 1, nullptr);
  if (!digests.contains(curve.data())) {
    throw failure(printable(path) + " is not a key on the curve P-256, P-384 or P-521", kMakeKey);
  }
  digest_name_ = digests.at(curve.data());
}

std::string EcdsaKey::fingerprint() const {
  const Stream stream(OPENSSL_CALL(BIO_new)(OPENSSL_CALL(BIO_s_mem)()), OPENSSL_CALL(BIO_free_all));
  std::array<char, 4096> text{};
  const int size = OPENSSL_CALL(PEM_write_bio_PUBKEY)(stream.get(), key_.get()) == 1
                       ? OPENSSL_CALL(BIO_read)(stream.get(), text.data(), static_cast<int>(text.size()))
                       : 0;
  if (size <= 0) {
    throw failure("OpenSSL cannot write the public key");
  }
  return sha256_of({text.data(), static_cast<size_t>(size)});
}

std::string EcdsaKey::sign(std::string_view message) const {
  const DigestContext context = new_digest_context();
  auto size = static_cast<size_t>(OPENSSL_CALL(EVP_PKEY_get_size)(key_.get()));
  std::string signature(size, '\0');
  if (OPENSSL_CALL(EVP_DigestSignInit_ex)(context.get(), nullptr, digest_name_.c_str(), nullptr, nullptr,
                                          key_.get(), nullptr) != 1 ||
      OPENSSL_CALL(EVP_DigestSign)(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                                   unsigned_data(message), message.size()) != 1) {
    throw failure("OpenSSL cannot sign with that key");
  }
  signature.resize(size);
  return signature;
}

bool EcdsaKey::verifies(std::string_view message, std::string_view signature) const {
  const DigestContext context = new_digest_context();
  return OPENSSL_CALL(EVP_DigestVerifyInit_ex)(context.get(), nullptr, digest_name_.c_str(), nullptr, nullptr,
                                               key_.get(), nullptr) == 1 &&
         OPENSSL_CALL(EVP_DigestVerify)(context.get(), unsigned_data(signature), signature.size(),
                                        unsigned_data(message), message.size()) == 1;
}

}  // namespace mlbuild
