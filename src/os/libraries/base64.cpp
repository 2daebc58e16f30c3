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

}  // namespace mlbuild
