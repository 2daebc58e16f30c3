#include "store/hub.h"

namespace mlbuild {

Hub::Pinned Hub::pin(const std::string& address) {
  throw failure(address);
}

void Hub::supply(const std::string& origin, const Content& /*content*/) {
  throw failure(origin);
}

}  // namespace mlbuild
