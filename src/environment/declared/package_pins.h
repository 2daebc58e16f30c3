#pragma once

#include <string>

#include "action/recipe.h"

// From installed packages to pins, which hold no credential, and from pins to what installers are asked for.
namespace mlbuild {

/// Of a conda pin.
std::string channel_of(const std::string& pin);

/// `channels` are those that it was installed from.
Strings conda_pins(const std::string& prefix, const Strings& channels);
Strings pip_pins(const std::string& prefix);

/// The requests for conda and for pip take what a pin leaves out from what was `declared`.
Strings conda_requests(const Strings& pins, const Strings& declared);
Strings pip_requests(const Strings& pins, const Strings& declared);

}  // namespace mlbuild
