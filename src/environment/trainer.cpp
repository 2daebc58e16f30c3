#include "environment/trainer.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "os/machine.h"
#include "os/process/program.h"

namespace mlbuild {
namespace {

/// Prints the package's folder and version without importing it, which takes seconds. The working folder is
/// kept off the path.
constexpr const char* kQuestion = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
from importlib.util import find_spec
folder = find_spec("torch").origin.rpartition("/")[0]
facts = {}
with open(folder + "/version.py") as file:
    exec(file.read(), facts)
sys.stdout.write("\0".join(["\0mlbuild", folder, str(facts["__version__"]), "end"]))
)";

/// Its build, and the packages beside it that do its arithmetic on a GPU.
Digest digest_of_build(const std::string& package) {
  Strings parts{read_file(package + "/version.py")};
  for (const FolderEntry& entry : list_folder(package + "/lib")) {
    parts.push_back(fmt::format("{} {}", entry.name, status_of(package + "/lib/" + entry.name).size));
  }
  for (const FolderEntry& entry : list_folder(std::string(parent_path(package)))) {
    if (entry.name.starts_with("nvidia_cu") && entry.name.ends_with(".dist-info")) {
      parts.push_back(entry.name);
    }
  }
  return Digest::of(join(parts, "\n"));
}

/// Makes the trainer run on the libtorch inside an installed PyTorch: that of the Python beside this program,
/// or else of `python3`. Throws unless it is of this release.
void use_installed_pytorch(const std::string& release, Trainer& trainer) {
  const std::string beside = join_path(installation_folder(), "bin/python");
  const std::string python = status_of(beside).is_executable() ? beside : "python3";
  const std::string hint = fmt::format("{} -m pip install torch=={}", shell_word(python), release);
  const Completion answer = run_program({{"env", python, "-c", kQuestion}});
  // What a start-up file prints comes before or after.
  const std::vector<std::string_view> words = split(answer.out, '\0');
  if (answer.status != 0 || words.size() < 4) {
    throw failure(fmt::format("the trainer needs PyTorch {}, and {} has none", release, printable(python)),
                  hint);
  }
  const std::string package = real_path(std::string(words[words.size() - 3]));
  const std::string_view version = words[words.size() - 2];
  if (version.substr(0, version.find('+')) != release) {
    throw failure(fmt::format("the trainer was built for PyTorch {}, and {} has {}", release,
                              printable(python), printable(version)),
                  fmt::format("either run `{}`, or keep your PyTorch and install mlbuild from its source "
                              "again with MLBUILD_TORCH={} set",
                              hint, printable(version.substr(0, version.find('+')))));
  }

  trainer.libtorch_folder = package + "/lib";
  trainer.folders.push_back(package);
  trainer.identity.libtorch =
      fmt::format("torch-{}-{}", version, digest_of_build(package).hex().substr(0, 16));
  trainer.cuda = status_of(package + "/lib/libtorch_cuda.so").exists();
  if (const std::string nvidia = join_path(parent_path(package), "nvidia"); status_of(nvidia).exists()) {
    trainer.folders.push_back(nvidia);
  }
  // conda's package has links to the environment's libraries.
  const std::string library = real_path(package + "/lib/libtorch_cpu.so");
  if (library.empty()) {
    throw failure(printable(package) + " has no lib/libtorch_cpu.so", "install PyTorch again");
  }
  if (!is_within(library, package) && !is_within(library, "/usr")) {
    trainer.folders.emplace_back(parent_path(parent_path(library)));
  }
}

}  // namespace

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
                  "install the wheel that has it, with the extra mlbuild[torch]; or use the ./mlbuild "
                  "launcher of a clone");
  }
  try {
    const nlohmann::json description = nlohmann::json::parse(*text);
    description.at("sources").get_to(trainer.identity.sources);
    description.at("libtorch").get_to(trainer.identity.libtorch);
    description.at("toolchain").get_to(trainer.identity.toolchain);
    description.at("cuda").get_to(trainer.cuda);
    description.at("folders").get_to(trainer.folders);
    if (const std::string release = description.value("pytorch", ""); !release.empty()) {
      use_installed_pytorch(release, trainer);
    }
  } catch (const nlohmann::json::exception& error) {
    throw failure(printable(path) + " is damaged: " + error.what(), "build the trainer again");
  }
  return trainer;
}

}  // namespace mlbuild
