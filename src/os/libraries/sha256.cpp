#include "os/libraries/sha256.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "os/fs/files.h"
#include "os/libraries/shared_library.h"
#include "os/process/interrupt.h"

#define CRYPTO(name) MLBUILD_IMPORT(library, name)

namespace mlbuild {

std::string sha256_of_chunks(const std::function<void(const ByteSink&)>& read) {
  static const SharedLibrary library(MLBUILD_LIBCRYPTO);
  // Looked up once: OpenSSL would do so for each file, in a lock-free table that ThreadSanitizer cannot
  // follow.
  static const EVP_MD* const method = CRYPTO(EVP_MD_fetch)(nullptr, "SHA256", nullptr);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(CRYPTO(EVP_MD_CTX_new)(),
                                                                   CRYPTO(EVP_MD_CTX_free));
  if (method == nullptr || !context || CRYPTO(EVP_DigestInit_ex)(context.get(), method, nullptr) != 1) {
    throw failure("OpenSSL offers no SHA-256");
  }
  const auto update = CRYPTO(EVP_DigestUpdate);
  read([&](std::string_view chunk) {
    throw_if_interrupted();
    update(context.get(), chunk.data(), chunk.size());
  });
  std::array<unsigned char, 32> digest{};
  CRYPTO(EVP_DigestFinal_ex)(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string sha256_of_file(const std::string& path) {
  return sha256_of_chunks([&](const ByteSink& sink) { read_chunks(open_file(path, O_RDONLY), path, sink); });
}

std::string sha256_of(std::string_view bytes) {
  return sha256_of_chunks([&](const ByteSink& sink) { sink(bytes); });
}

}  // namespace mlbuild
