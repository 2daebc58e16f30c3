#pragma once

#include "registry/registry.h"

namespace mlbuild {

/// A CycloneDX 1.6 ML-BOM, as JSON, of what the first run made. `found` is null unless that is registered.
std::string cyclonedx_bom(const ProvenanceBundle& bundle, const Registry::Found* found);

}  // namespace mlbuild
