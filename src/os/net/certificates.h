#pragma once

#include <string>

namespace mlbuild {

/// The file of trusted certificates: the user's, or else the system's; empty if there is none. The libraries
/// that a package carries know only where it was on the machine that built them.
std::string certificate_bundle();

}  // namespace mlbuild
