#include "support/locations.h"

#include "base/path.h"
#include "os/fs/files.h"
#include "os/machine.h"

namespace mlbuild::test {

std::string mlbuild_program() {
  return absolute_path(environment_variable("MLBUILD").value_or(installation_folder() + "/bin/mlbuild"));
}

Strings needed_folders() {
  const auto prefix_of = [](const std::string& program) {
    return std::string(parent_path(parent_path(program)));
  };
  Strings folders{source_folder(), prefix_of(mlbuild_program()), prefix_of(compiler_program())};
  if (const char* programs = getenv("MLBUILD_TEST_PATH")) {
    folders.emplace_back(parent_path(programs));
  }
  return folders;
}

std::string source_folder() {
  return MLBUILD_SOURCE_FOLDER;
}

std::string compiler_program() {
  return MLBUILD_COMPILER;
}

}  // namespace mlbuild::test
