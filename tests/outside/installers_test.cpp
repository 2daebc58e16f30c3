// Venvs as pip and uv really make them.

#include "os/process/variables.h"
#include "outside/server.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// A workspace with uv on its PATH, and a wheel of `numerics`, which has a console script, in ../wheels.
class Installers : public TestWorkspace {
 public:
  Installers() {
    if (json_at(run({"doctor", "--json"}).out, "/discovery") != "true") {
      SKIP("this kernel cannot observe what a step uses");
    }
    need_program(python);
    offer_program(*this, "uv");
    // That is a script, whose target steps cannot see. uv tells its children where it is.
    shell("mkdir -p ../.local/bin; uv run --no-project -p " + python + " sh -c 'cp $UV ../.local/bin/uv'");
    put_first_on_path("../.local/bin");
    const std::string info = "../wheel/numerics-1.dist-info/";
    write("../wheel/numerics.py",
          "import importlib.metadata as m\n"
          "def main(): print(m.version('numerics'), 'numerics.py' in map(str, m.files('numerics')))\n");
    write(info + "METADATA", "Metadata-Version: 2.1\nName: numerics\nVersion: 1\n");
    write(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    write(info + "entry_points.txt", "[console_scripts]\nnumerics = numerics:main\n");
    shell(
        "mkdir ../wheels; cd ../wheel; touch numerics-1.dist-info/RECORD; find * -type f -printf '%p,,\\n' > "
        "../record; "
        "mv ../record numerics-1.dist-info/RECORD; " +
        python + " -m zipfile -c ../wheels/numerics-1-py3-none-any.whl *");
  }

  const std::string python = environment_variable("MLBUILD_TEST_PYTHON").value_or("python3");
};

TEST_CASE("a result made in pip's venv is a hit in uv's, console script and all") {
  Installers ws;
  const std::string install = " install -q --no-index --find-links ../wheels numerics";
  ws.shell(ws.python + " -m venv --without-pip ../by-pip; " + ws.python + " -m pip --python " +
           ws.path("../by-pip/bin/python") + install);
  ws.shell("uv venv -q -p " + ws.python + " .venv; uv pip" + install);
  ws.write("BUILD.toml", step("a", "numerics > $OUT"));
  const std::string path = ws.launch.env["PATH"];
  ws.put_first_on_path("../by-pip/bin");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "1 True\n");
  ws.launch.env["PATH"] = path;
  ws.put_first_on_path(".venv/bin");
  const Report report = ws.build();
  INFO(report["//:a"].reasons);
  CHECK(report.ran() == "");
  ws.shell("sed -i 's/sys.exit(main())/sys.exit(print(2))/' .venv/bin/numerics");
  CHECK(ws.ran() == "a");
}

TEST_CASE("uv run uses the project's synced venv, which is not on PATH") {
  Installers ws;
  std::string sources = "srcs = ['pyproject.toml', 'uv.lock']";
  SECTION("with the project's files") {}
  SECTION("without them") {
    sources = "";
  }
  SECTION("without namespaces") {
    ws.launch.without_namespaces = true;
  }
  ws.write("pyproject.toml", "[project]\nname = 'proj'\nversion = '1'\ndependencies = ['numerics']\n");
  ws.shell("uv sync -q --no-index --find-links ../wheels -p " + ws.python);
  ws.write("BUILD.toml", step("a", "uv run numerics > $OUT", sources));
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "1 True\n");
  ws.shell("cd .venv/lib/*/site-packages; touch unrelated.py");
  const Report report = ws.build();
  INFO(report["//:a"].reasons);
  CHECK(report.ran() == "");
  ws.shell("cd .venv/lib/*/site-packages; echo 'def main(): print(2)' > numerics.py");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "2\n");
}

TEST_CASE("uv run in a subfolder's project uses that project's venv, wherever the checkout is") {
  Installers ws;
  SECTION("with namespaces") {}
  SECTION("without them") {
    ws.launch.without_namespaces = true;
  }
  const std::string project = "[project]\nname = 'proj'\nversion = '1'\ndependencies = ['numerics']\n";
  const auto sync = [&](const std::string& folder, const std::string& value) {
    ws.shell("cd " + folder + "; uv sync -q --no-index --link-mode copy --find-links " +
             ws.path("../wheels") + " -p " + ws.python +
             "; cd .venv/lib/*/site-packages; echo 'def main(): print(" + value + ")' > numerics.py");
  };
  ws.write("pyproject.toml", project);
  sync(".", "1");
  ws.write("sub/deep/BUILD.toml", step("in", "uv run numerics > $OUT"));
  ws.write("BUILD.toml", step("top", "uv run numerics > $OUT"));
  CHECK(ws.ran() == "in top");
  CHECK(ws.output("sub/deep/in/out") == "1\n");

  ws.write("sub/pyproject.toml", project);
  CHECK_MENTIONS(ws.build({}, 1)["//sub/deep:in"].hints, "uv sync");
  sync("sub", "2");
  ws.write("BUILD.toml", ws.read("BUILD.toml") +
                             step("cd", "cd sub && uv run numerics > $OUT", "may_read = ['.']") +
                             step("named", "uv run --project sub numerics > $OUT", "may_read = ['.']"));
  ws.write("both.sh", "uv run numerics; uv run --project sub numerics; cd sub && uv run numerics");
  ws.write("BUILD.toml", ws.read("BUILD.toml") + step("script", "sh both.sh > $OUT", "may_read = ['.']"));
  CHECK(ws.ran() == "cd in named script");
  CHECK(ws.output("script/out") == "1\n2\n2\n");
  CHECK(ws.output("top/out") + ws.output("sub/deep/in/out") + ws.output("cd/out") + ws.output("named/out") ==
        "1\n2\n2\n2\n");
  CHECK(ws.ran() == "");
  sync("sub", "33");
  CHECK(ws.ran() == "cd in named script");

  ws.write("BUILD.toml", ws.read("BUILD.toml") +
                             step("declared", "sh both.sh > $OUT", "srcs = ['both.sh', 'sub/uv.lock']"));
  CHECK_MENTIONS(ws.build({"//:declared"}, 1)["//:declared"].hints, "covers both projects");

  ws.shell("cp -a . ../moved; rm -r ../moved/.venv ../moved/sub/.venv sub/.venv .venv");
  sync("../moved", "1");
  sync("../moved/sub", "33");
  ws.launch.folder = "../moved";
  CHECK(ws.ran({"//:top", "//:cd", "//:named", "//sub/..."}) == "");
}

TEST_CASE("setuptools' editable install of a flat project leads to the step's own sources") {
  Installers ws;
  ws.write("pyproject.toml",
           "[project]\nname = 'proj'\nversion = '1'\nscripts.hello = 'proj:main'\n"
           "[tool.setuptools]\npackages = ['proj']\n");
  ws.write("proj/__init__.py", "def main(): print(1)\n");
  ws.shell("uv venv -q --system-site-packages -p " + ws.python +
           " .venv; uv pip install -q --offline --no-build-isolation -e .; ls "
           ".venv/lib/*/*/__editable__*finder.py");
  ws.put_first_on_path(".venv/bin");
  ws.write("BUILD.toml", step("a", "hello > $OUT", "srcs = ['proj/']"));
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "1\n");
}

}  // namespace
}  // namespace mlbuild::test
