#include "os/fs/files.h"
#include "os/machine.h"
#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

constexpr bool kHasTrainer = MLBUILD_TRAINER;

/// Runs CMake's or CPack's installation, one at a time, as both write to the build folder.
void install(const TestWorkspace& ws, const std::string& command) {
  ws.shell("flock " + shell_word(installation_folder() + "/install.lock") + " " + command);
}

void pack(const TestWorkspace& ws, const std::string& generator) {
  install(ws, shell_word(MLBUILD_CPACK) + " -B ../packages -G " + generator + " --config " +
                  shell_word(installation_folder() + "/CPackConfig.cmake"));
}

/// Moves the installation, and uses it in an empty folder with nothing of the build on PATH.
void check_installation(TestWorkspace& ws, const std::string& unpacked) {
  ws.shell("mv " + unpacked + " '../moved here'");
  const Strings files = files_below(ws.path("../moved here"));
  for (const char* name : {"bin/mlbuild", "lib/mlbuild/libmlbuild-re2.so", "share/mlbuild/rules/torch.toml",
                           "share/man/man1/mlbuild.1", "share/bash-completion/completions/mlbuild",
                           "share/zsh/vendor-completions/_mlbuild", "share/doc/mlbuild/installing.md"}) {
    CHECK_MENTIONS(join(files, "\n"), name);
  }
  for (const char* name : {"bin/mlbuild-torch", "lib/mlbuild/libmlbuild-torch.so", "lib/mlbuild/trainer.json",
                           "lib/mlbuild/include/mlbuild/network.h", "include/mlbuild/network.h"}) {
    CHECK(contains(files, name) == kHasTrainer);
  }
  CHECK(ws.read("../moved here/share/man/man1/mlbuild.1") == ws.run({"manual"}).out);

  ws.put_first_on_path("../moved here/bin");
  ws.write("BUILD.toml", step("a", "echo loss 0.5; touch $OUT", "scrape = { loss = 'loss (.+)' }"));
  CHECK(json_at(ws.shell("mlbuild //:a --json"), "/targets/~1~1:a/metrics/loss") == "0.5");
  if (!kHasTrainer) {
    return;
  }
  if (!contains(environment_variable("MLBUILD_MIRRORS").value_or(""), "fashion-mnist")) {
    SKIP("MLBUILD_MIRRORS has no fashion-mnist folder");
  }
  const std::string built = ws.shell(
      "mkdir ../empty; cd ../empty; mlbuild init --example fashion >&2; mlbuild //models:fashion_test "
      "--json");
  CHECK(json_at(built, "/targets/~1~1models:fashion_train/status") == "ran");
  CHECK(std::stod(json_at(built, "/targets/~1~1models:fashion_test/metrics/accuracy")) >= 0.83);
}

}  // namespace

TEST_CASE("what cmake installs can be moved, and builds the example") {
  TestWorkspace ws;
  install(ws, shell_word(MLBUILD_CMAKE) + " --install " + shell_word(installation_folder()) + " --prefix " +
                  shell_word(ws.path("../prefix")));
  check_installation(ws, "../prefix");
}

TEST_CASE("the unpacked tarball can be moved, and builds the example") {
  TestWorkspace ws;
  pack(ws, "TGZ");
  ws.shell("mkdir ../unpacked; tar -C ../unpacked -xf ../packages/mlbuild-*.tar.gz");
  check_installation(ws, "../unpacked/mlbuild-*");
}

TEST_CASE("the unpacked .deb says what it needs, can be moved, and builds the example") {
  TestWorkspace ws;
  ws.need_program("dpkg-deb");
  const bool uses_system =
      !contains(read_file(installation_folder() + "/CPackConfig.cmake"), "no package provides");
  if (uses_system) {
    ws.need_program("dpkg-shlibdeps");
    ws.need_program("file");
  }
  pack(ws, "DEB");
  const std::string depends = ws.shell("dpkg-deb --field ../packages/mlbuild_*.deb Depends");
  CHECK_MENTIONS(depends, "libc6");
  if (uses_system) {
    for (const char* library : {"libsqlite3", "libyaml-cpp", "libcurl", "libarchive", "libgit2", "libssl"}) {
      CHECK_MENTIONS(depends, library);
    }
    CHECK(contains(depends, "libtorch") == kHasTrainer);
  } else {
    CHECK_MENTIONS(ws.shell("dpkg-deb --field ../packages/mlbuild_*.deb Description"),
                   "needs the libraries in /");
  }
  ws.shell("dpkg-deb --extract ../packages/mlbuild_*.deb ../unpacked");
  check_installation(ws, "../unpacked/usr");
}

TEST_CASE("init writes the example as the repository has it, and overwrites nothing") {
  const TestWorkspace ws;
  CHECK(json_at(ws.run({"init", "--example", "fashion", "new", "--json"}).out, "/created/2") ==
        "new/models/BUILD.toml");
  for (const std::string name : {"data/BUILD.toml", "models/BUILD.toml"}) {
    CHECK_MENTIONS(read_file(source_folder() + "/examples/" + name), ws.read("new/" + name));
  }
  CHECK_MENTIONS(ws.run({"init", "--example", "fashion", "new"}).out, "nothing was changed");

  ws.write("models/BUILD.toml", "# mine\n");
  CHECK_MENTIONS(ws.run({"init", "--example", "fashion"}, 1).err, "models/BUILD.toml exists already");
  CHECK(ws.read("models/BUILD.toml") == "# mine\n");
  CHECK_FALSE(ws.exists("data"));
  CHECK_MENTIONS(ws.run({"init", "--example", "fashon"}, 2).err, "did you mean \"fashion\"?");
}

}  // namespace mlbuild::test
