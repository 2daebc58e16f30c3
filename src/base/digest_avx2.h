#pragma once

#include <cstddef>

namespace mlbuild {

/// XXH3_128bits_update, from the one file that is compiled for AVX2. Call it only where AVX2 exists.
void update_with_avx2(void* state, const char* bytes, size_t size);

}  // namespace mlbuild
