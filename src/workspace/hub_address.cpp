#include "workspace/hub_address.h"

namespace mlbuild {

std::optional<HubAddress> HubAddress::parse(std::string_view /*text*/) {
  return std::nullopt;
}

}  // namespace mlbuild
