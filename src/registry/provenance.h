#pragma once

#include <string>

#include "registry/dossier.h"

namespace mlbuild {

/// An in-toto Statement v1 with SLSA provenance v1, as JSON. Its subjects are the files that the first run
/// made.
std::string slsa_statement(const Dossier& dossier);

/// The files that it can give no SHA-256 for, as their bytes were gone.
Strings unhashed_files(const Dossier& dossier);

}  // namespace mlbuild
