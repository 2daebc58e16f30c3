#include "outside.h"

#include <filesystem>
#include <sstream>

#include "step/context.h"
#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {

std::string shared_data(const std::string& name) {
  const auto path = std::filesystem::path(source_folder()).parent_path() / "shared" / "data" / name;
  if (!std::filesystem::exists(path)) {
    SKIP("there is no ../shared/data/" + name);
  }
  return path;
}

std::string fashion_folder() {
  std::istringstream mirrors(trainer::variable("MLBUILD_MIRRORS").value_or(""));
  std::string folder;
  while (std::getline(mirrors, folder, ':')) {
    if (std::filesystem::exists(folder + "/train-images-idx3-ubyte.gz")) {
      return folder;
    }
  }
  SKIP("no folder of MLBUILD_MIRRORS has Fashion-MNIST");
  return {};
}

std::string run_peer(const Strings& arguments) {
  constexpr int kCannotDownload = 77;
  const auto python = trainer::variable("MLBUILD_TEST_PYTHON");
  if (!python) {
    SKIP("MLBUILD_TEST_PYTHON does not name a Python with PyTorch");
  }
  Strings words = {*python, source_folder() + "/tests/torch/peers.py"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  const TestWorkspace scratch;
  Launch launch{scratch.top, scratch.launch.env};
  launch.env["OMP_NUM_THREADS"] = "1";
  launch.env["HF_HUB_DISABLE_TELEMETRY"] = "1";
  const Outcome outcome = Process(words, launch).wait(600);
  if (outcome.status == kCannotDownload) {
    SKIP("the weights cannot be downloaded: " + outcome.err);
  }
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

}  // namespace mlbuild::test
