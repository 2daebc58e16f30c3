#pragma once

#include <string>

#include "base/text.h"

// What some tests need from outside the repository. Each function skips the test if it is absent.
namespace mlbuild::test {

/// A file or folder under ../shared/data.
std::string shared_data(const std::string& name);

/// The folder among $MLBUILD_MIRRORS that has Fashion-MNIST's files.
std::string fashion_folder();

/// Runs a command of peers.py with $MLBUILD_TEST_PYTHON, and gives its standard output.
std::string run_peer(const Strings& arguments);

}  // namespace mlbuild::test
