#pragma once

#include <string>

#include "registry/provenance_bundle.h"

namespace mlbuild {

/// An in-toto Statement v1 with SLSA provenance v1, as JSON. Its subjects are the files that the first run
/// made.
std::string slsa_statement(const ProvenanceBundle& bundle);

/// The files that it can give no SHA-256 for, as their bytes were gone.
Strings unhashed_files(const ProvenanceBundle& bundle);

}  // namespace mlbuild
