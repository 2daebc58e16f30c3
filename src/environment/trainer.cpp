#include "environment/trainer.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/path.h"
#include "environment/pytorch.h"
#include "os/fs/files.h"
#include "os/machine.h"

namespace mlbuild {

bool Trainer::is_for_pytorch() {
  const nlohmann::json description = nlohmann::json::parse(
      try_read_file(join_path(installation_folder(), "lib/mlbuild/trainer.json")).value_or(""), nullptr,
      false);
  return description.is_object() && !description.value("pytorch", "").empty();
}

Trainer Trainer::find() {
  Trainer trainer;
  trainer.program = join_path(installation_folder(), "bin/mlbuild-torch");
  trainer.library_folder = join_path(installation_folder(), "lib/mlbuild");
  const std::string path = join_path(trainer.library_folder, "trainer.json");
  const std::optional<std::string> text = try_read_file(path);
  if (!text || !status_of(trainer.program).is_executable()) {
    throw failure("this rule needs the trainer, which is not installed",
                  "install the extra mlbuild[torch] from mlbuild's two wheels: pip install FOLDER/*.whl; or "
                  "use the ./mlbuild launcher of a clone");
  }
  try {
    const nlohmann::json description = nlohmann::json::parse(*text);
    description.at("sources").get_to(trainer.identity.sources);
    description.at("libtorch").get_to(trainer.identity.libtorch);
    description.at("toolchain").get_to(trainer.identity.toolchain);
    description.at("cuda").get_to(trainer.cuda);
    description.at("folders").get_to(trainer.folders);
    if (const std::string release = description.value("pytorch", ""); !release.empty()) {
      const InstalledPytorch pytorch = InstalledPytorch::find(release);
      trainer.folders.insert(trainer.folders.end(), pytorch.folders.begin(), pytorch.folders.end());
      trainer.identity.libtorch = pytorch.identity;
      trainer.cuda = pytorch.cuda;
      trainer.libtorch_folder = pytorch.library_folder;
    }
  } catch (const nlohmann::json::exception& error) {
    throw failure(printable(path) + " is damaged: " + error.what(), "build the trainer again");
  }
  return trainer;
}

}  // namespace mlbuild
