#include "environment/pytorch.h"

#include <fmt/format.h>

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

}  // namespace

InstalledPytorch InstalledPytorch::find(const std::string& release) {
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
                  hint + ", or install a trainer that was built for that version");
  }

  InstalledPytorch found{package + "/lib",
                         {package},
                         fmt::format("torch-{}-{}", version, digest_of_build(package).hex().substr(0, 16)),
                         status_of(package + "/lib/libtorch_cuda.so").exists()};
  if (const std::string nvidia = join_path(parent_path(package), "nvidia"); status_of(nvidia).exists()) {
    found.folders.push_back(nvidia);
  }
  // conda's package has links to the environment's libraries.
  const std::string library = real_path(package + "/lib/libtorch_cpu.so");
  if (library.empty()) {
    throw failure(printable(package) + " has no lib/libtorch_cpu.so", "install PyTorch again");
  }
  if (!is_within(library, package) && !is_within(library, "/usr")) {
    found.folders.emplace_back(parent_path(parent_path(library)));
  }
  return found;
}

}  // namespace mlbuild
