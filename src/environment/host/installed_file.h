#pragma once

#include <string>
#include <string_view>

#include "environment/host/installations.h"

// What an installer writes differs between equal installations: it holds their paths, and pip and uv spell
// it differently. Here `name` is that of a file in one, such as `<venv>/pyvenv.cfg`. Stored results hold
// digests of the portable forms, so a change to them reruns steps.
namespace mlbuild {

/// Whether it only records who installed a distribution and why. It does not count.
bool is_installers_note(std::string_view name);

/// Whether the file may have a portable form that is not its bytes.
bool may_be_rewritten(const std::string& name, const Installations& installations);

/// What is equal in two files that mean the same, each in its own installation.
std::string portable_form(const std::string& name, std::string_view bytes,
                          const Installations& installations);

}  // namespace mlbuild
