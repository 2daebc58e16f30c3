#pragma once

#include "registry/provenance_bundle.h"

namespace mlbuild {

/// Of each target that read the outputs of the bundle's first run and reported metrics, the latest such run.
std::vector<ProvenanceBundle::Test> find_tests(Lineage& lineage, const ProvenanceBundle& bundle,
                                               const Workspace& workspace, Store& store);

}  // namespace mlbuild
