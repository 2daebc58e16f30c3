#pragma once

#include <string>

#include "base/digest.h"
#include "os/fs/descriptor.h"

namespace mlbuild {

/// A new random key for `apply_cipher`.
std::string new_cipher_key();

/// Encrypts or decrypts, with AES-256 in counter mode, all that `read` gives to its sink. `plain` is the
/// digest of the plain bytes. It starts the counter, so equal bytes under one key give equal results.
void apply_cipher(const std::string& key, const Digest& plain,
                  const std::function<void(const ByteSink&)>& read, const ByteSink& sink);

}  // namespace mlbuild
