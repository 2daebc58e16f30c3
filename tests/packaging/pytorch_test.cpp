#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// A venv as pip leaves it, with a script for a trainer and only the names of PyTorch's files.
class PipInstallation : public TestWorkspace {
 public:
  PipInstallation() {
    need_program("python3");
    shell("python3 -m venv --without-pip ../venv; cp " + shell_word(mlbuild_program()) + " ../venv/bin");
    write("../venv/bin/mlbuild-torch", "#!/bin/sh\ncat \"$MLBUILD_LIBTORCH/libtorch_cpu.so\"\n", 0755);
    write(
        "../venv/lib/mlbuild/trainer.json",
        R"({"sources": "s", "libtorch": "", "toolchain": "t", "pytorch": "2.11.0", "cuda": false, "folders": []})");
    write("BUILD.toml", step("a", "mlbuild-torch > $OUT", "environment.builtin = 'torch'"));
    package_ = std::string(trim(shell("cd ..; echo $PWD/venv/lib/python*/site-packages"))) + "/torch";
  }

  void install_pytorch(const std::string& version) const {
    put_file(package_ + "/__init__.py", "raise SystemExit('it is not to be imported')");
    put_file(package_ + "/version.py", "__version__ = '" + version + "'\n");
    put_file(package_ + "/lib/libtorch_cpu.so", version);
  }

  std::string said(const std::string& venv = "venv") const {
    return shell("../" + venv + "/bin/mlbuild :a 2>&1 || true");
  }

 private:
  std::string package_;
};

TEST_CASE("the trainer that pip installed takes the PyTorch of its venv, whose build is in the key") {
  const PipInstallation ws;
  ws.write("torch/__init__.py", "");
  ws.install_pytorch("2.11.0+cpu");
  CHECK_MENTIONS(ws.said(), "1 ran");
  CHECK(ws.output("a/out") == "2.11.0+cpu");
  ws.shell("cp -a ../venv ../teammate");
  CHECK_MENTIONS(ws.said("teammate"), "1 cached");
  ws.install_pytorch("2.11.0+cu130");
  CHECK_MENTIONS(ws.said(), "1 ran");
  CHECK(ws.output("a/out") == "2.11.0+cu130");
}

TEST_CASE("that trainer says which PyTorch to install, if there is none or another") {
  const PipInstallation ws;
  CHECK_MENTIONS(ws.said(), "-m pip install torch==2.11.0");
  CHECK_MENTIONS(ws.shell("../venv/bin/mlbuild doctor"), "needs PyTorch 2.11.0");
  ws.install_pytorch("2.12.0");
  CHECK_MENTIONS(ws.said(), "built for PyTorch 2.11.0");
  CHECK_MENTIONS(ws.said(), "has 2.12.0");
  CHECK_MENTIONS(ws.said(), "MLBUILD_TORCH=2.12.0");
}

}  // namespace
}  // namespace mlbuild::test
