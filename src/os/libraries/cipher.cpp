#include "os/libraries/cipher.h"

#include <openssl/evp.h>
#include <sys/random.h>

#include <memory>

#include "base/encoding.h"
#include "base/error.h"
#include "os/libraries/shared_library.h"

#define CRYPTO(name) MLBUILD_IMPORT(library, name)

namespace mlbuild {
namespace {

constexpr size_t kKeyBytes = 32;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace

std::string new_cipher_key() {
  std::string key(kKeyBytes, '\0');
  if (getrandom(key.data(), key.size(), 0) != static_cast<ssize_t>(key.size())) {
    throw system_failure("make", "a key");
  }
  return key;
}

void apply_cipher(const std::string& key, const Digest& plain,
                  const std::function<void(const ByteSink&)>& read, const ByteSink& sink) {
  static const SharedLibrary library(MLBUILD_LIBCRYPTO);
  static const EVP_CIPHER* const method = CRYPTO(EVP_CIPHER_fetch)(nullptr, "AES-256-CTR", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context(CRYPTO(EVP_CIPHER_CTX_new)(),
                                                                           CRYPTO(EVP_CIPHER_CTX_free));
  if (key.size() != kKeyBytes || method == nullptr || !context ||
      CRYPTO(EVP_EncryptInit_ex)(context.get(), method, nullptr, bytes_of(key), bytes_of(encode(plain))) !=
          1) {
    throw failure("OpenSSL cannot encrypt with AES-256");
  }
  const auto update = CRYPTO(EVP_EncryptUpdate);
  std::string result;
  read([&](std::string_view chunk) {
    result.resize(chunk.size());
    int size = 0;
    if (update(context.get(), reinterpret_cast<unsigned char*>(result.data()), &size, bytes_of(chunk),
               static_cast<int>(chunk.size())) != 1) {
      throw failure("OpenSSL cannot encrypt with AES-256");
    }
    sink(result);
  });
}

}  // namespace mlbuild
