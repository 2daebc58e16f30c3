#include "environment/trainer.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/path.h"
#include "os/files.h"
#include "os/machine.h"

namespace mlbuild {

Trainer Trainer::find() {
  Trainer trainer;
  trainer.program = join_path(installation_folder(), "bin/mlbuild-torch");
  trainer.library_folder = join_path(installation_folder(), "lib/mlbuild");
  const std::string path = join_path(trainer.library_folder, "trainer.json");
  const std::optional<std::string> text = try_read_file(path);
  if (!text || !status_of(trainer.program).is_executable()) {
    throw failure("this rule needs the trainer, and there is none at " + printable(trainer.program),
                  "build it with libtorch installed and -DMLBUILD_TRAINER=ON, or use the ./mlbuild launcher");
  }
  try {
    const nlohmann::json description = nlohmann::json::parse(*text);
    description.at("sources").get_to(trainer.identity.sources);
    description.at("libtorch").get_to(trainer.identity.libtorch);
    description.at("toolchain").get_to(trainer.identity.toolchain);
    description.at("cuda").get_to(trainer.cuda);
    description.at("folders").get_to(trainer.folders);
  } catch (const nlohmann::json::exception& error) {
    throw failure(printable(path) + " is damaged: " + error.what(), "build the trainer again");
  }
  return trainer;
}

}  // namespace mlbuild
