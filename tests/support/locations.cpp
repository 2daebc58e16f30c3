#include "support/locations.h"

#include "os/files.h"
#include "os/machine.h"

namespace mlbuild::test {

std::string mlbuild_program() {
  return absolute_path(environment_variable("MLBUILD").value_or(installation_folder() + "/bin/mlbuild"));
}

std::string source_folder() {
  return MLBUILD_SOURCE_FOLDER;
}

std::string compiler_program() {
  return MLBUILD_COMPILER;
}

}  // namespace mlbuild::test
