#include "os/libraries/base64.h"

#include <openssl/evp.h>

#include "os/libraries/shared_library.h"

namespace mlbuild {

std::string base64_of(std::string_view bytes) {
  static const SharedLibrary library(MLBUILD_LIBCRYPTO);
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(MLBUILD_IMPORT(library, EVP_EncodeBlock)(reinterpret_cast<unsigned char*>(text.data()),
                                                       reinterpret_cast<const unsigned char*>(bytes.data()),
                                                       static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  static const SharedLibrary library(MLBUILD_LIBCRYPTO);
  std::string bytes(text.size(), '\0');
  const int size = MLBUILD_IMPORT(library, EVP_DecodeBlock)(
      reinterpret_cast<unsigned char*>(bytes.data()), reinterpret_cast<const unsigned char*>(text.data()),
      static_cast<int>(text.size()));
  // OpenSSL counts the padding as bytes.
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  return size < padding ? std::nullopt : std::optional(bytes.substr(0, static_cast<size_t>(size - padding)));
}

}  // namespace mlbuild
