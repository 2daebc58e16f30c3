#pragma once

#include <string>

#include "action/recipe.h"
#include "environment/declared/installed_environment.h"
#include "store/store.h"

// A container runtime pulls, builds and exports an image. Its files then stand in for the host's in mlbuild's
// own sandbox, so that a step in an image starts, ends and is confined like any other.
namespace mlbuild {

/// The digest of the image that the recipe names or builds. With `refresh`, the registry is asked even if the
/// runtime has an image of that name.
std::string pin_image(const Recipe& recipe, bool refresh, Store& store);

/// The files and variables of the pinned image, which is unpacked into the store if need be.
InstalledEnvironment unpack_image(const Recipe& recipe, const std::string& digest, Store& store);

/// The name by which another machine pulls exactly this environment's image. Throws if it has none.
std::string pinned_reference(const PinnedEnvironment& environment);

bool is_unpacked(const std::string& digest, const Store& store);

}  // namespace mlbuild
