#include "base/digest_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mlbuild {

void update_with_avx2(void* state, const char* bytes, size_t size) {
  XXH3_128bits_update(static_cast<XXH3_state_t*>(state), bytes, size);
}

}  // namespace mlbuild
