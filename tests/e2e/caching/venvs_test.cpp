// Venvs at other paths, unrelated installs, and editable installs.

#include <csignal>

#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

class Venvs : public TestWorkspace {
 public:
  Venvs() {
    if (json_at(run({"doctor", "--json"}).out, "/discovery") != "true") {
      SKIP("this kernel cannot observe what a step uses");
    }
    need_program("python3");
    path_ = launch.env["PATH"];
  }

  /// Makes a venv with the package `numerics` the only one on PATH. Returns its folder of packages.
  std::string activate_new(const std::string& place, const std::string& version = "1",
                           const std::string& options = "") {
    launch.env["PATH"] = path_;
    const std::string packages(trim(shell("python3 -m venv --without-pip " + options + " " + place +
                                          "; echo " + place + "/lib/*/site-packages")));
    write(packages + "/numerics/__init__.py", "V = " + version + "\ndef main(): print(V)\n");
    write(packages + "/numerics/core.py", "V = " + version + "\n");
    write(packages + "/numerics-" + version + ".dist-info/METADATA",
          "Name: numerics\nVersion: " + version + "\n");
    put_first_on_path(place + "/bin");
    return packages;
  }

  void declare(const std::string& code, const std::string& more = "") const {
    write("BUILD.toml", step("a", "python -c " + shell_word(code) + " > $OUT", more));
  }

  void expect_run(const std::string& wanted, const std::string& cause = "") const {
    const Report report = build();
    CHECK(report.starts("a") == 1);
    CHECK_MENTIONS(report["//:a"].reasons, cause);
    CHECK(output("a/out") == wanted + "\n");
  }

  void expect_hit() const {
    const Report report = build();
    INFO(report["//:a"].reasons);
    CHECK(report.ran() == "");
  }

 private:
  std::string path_;
};

TEST_CASE("an equal venv at another path is a hit, and one that differs names the package") {
  Venvs ws;
  ws.declare("import numerics.core; print(numerics.V)");
  ws.activate_new("../first");
  ws.expect_run("1");
  const std::string packages = ws.activate_new(".venv");
  ws.expect_hit();
  ws.write(packages + "/numerics/core.py", "patched = True\n");
  ws.expect_run("1", "Python package numerics: host file <venv>/lib/");
  ws.activate_new("../newer", "2");
  ws.expect_run("2", "Python package numerics: 1 -> 2");
  ws.activate_new("../wider", "2", "--system-site-packages");
  ws.expect_run("2", "pyvenv.cfg");
}

TEST_CASE("an equal venv of another interpreter is a miss") {
  Venvs ws;
  ws.declare("import numerics; print(numerics.V)");
  ws.activate_new("../first", "1", "--copies");
  ws.expect_run("1");
  ws.activate_new("../second", "1", "--copies");
  ws.expect_hit();
  ws.shell("echo patched >> ../second/bin/python");
  ws.expect_run("1", "program <venv>/bin/python changed");
}

TEST_CASE("a result whose output holds the venv's path is reused only at that path") {
  Venvs ws;
  SECTION("in a file") {
    ws.declare("import sys; print('.' * (2**20 - 9) + sys.prefix)");
  }
  SECTION("as a link") {
    ws.write(
        "BUILD.toml",
        "[a]\noutputs.d = 'd/'\ncommand = 'python -c pass; mkdir -p d; ln -s $(command -v python) d/p'\n");
  }
  ws.activate_new("../first");
  CHECK_MENTIONS(ws.build()["//:a"].warnings, "holds the path " + ws.path("../first"));
  ws.expect_hit();
  ws.activate_new("../second");
  CHECK_MENTIONS(ws.build()["//:a"].reasons, "its outputs hold the path " + ws.path("../first"));
}

TEST_CASE("a venv that a step reaches by its full path counts though an equal one comes first on PATH") {
  Venvs ws;
  const std::string packages = ws.activate_new("../first");
  ws.write("run.sh", ws.path("../first/bin/python") + " -c 'import numerics; print(numerics.V)'\n");
  ws.write("BUILD.toml", step("a", "sh run.sh > $OUT", "srcs = ['run.sh']"));
  ws.expect_run("1");
  ws.activate_new("../second");
  ws.launch.env["PATH"] += ":" + ws.path("../first/bin");
  ws.expect_hit();
  ws.write(packages + "/numerics/__init__.py", "V = 22\n");
  ws.expect_run("22", "first/lib");
}

TEST_CASE("a checkpoint resumes on an equal venv at another path") {
  Venvs ws;
  const Pause pause;
  std::string stop = pause.command();
  SECTION("after a kill") {}
  SECTION("after a failure") {
    stop = "false";
  }
  ws.write("BUILD.toml", step("a",
                              "python -c 'import numerics'; c=$MLBUILD_CHECKPOINT/state; if [ -e $c ]; then "
                              "echo resumed; else touch $c; " +
                                  stop + "; fi > $OUT",
                              "checkpoint = true"));
  ws.activate_new("../first");
  Process build = ws.start({"//:a"});
  if (stop != "false") {
    pause.wait_until_reached();
    build.signal(SIGKILL);
    pause.wait_until_left();
  }
  build.wait();
  ws.remove("../first");
  ws.activate_new("../second");
  ws.expect_run("resumed");
  ws.expect_hit();
}

TEST_CASE("entry points that are selected afterwards depend on their group alone") {
  Venvs ws;
  ws.declare(
      "import importlib.metadata as m; e = m.entry_points()\n"
      "print(len(e.select(group='plugins') if hasattr(e, 'select') else e.get('plugins', [])))");
  const std::string packages = ws.activate_new("../venv");
  ws.write(packages + "/old-1.dist-info/entry_points.txt", "[console_scripts]\na = b\n");
  ws.expect_run("0");
  ws.remove(packages + "/old-1.dist-info");
  ws.write(packages + "/new-1.dist-info/entry_points.txt", "[console_scripts]\nc = d\n");
  ws.expect_hit();
  ws.write(packages + "/new-1.dist-info/entry_points.txt", "[plugins]\nc = d\n");
  ws.expect_run("1", "[plugins]");
}

TEST_CASE("a step that goes through all entry points depends on them all") {
  Venvs ws;
  ws.declare("import importlib.metadata as m; print('newcomer' in repr(m.entry_points()))");
  const std::string packages = ws.activate_new("../venv");
  ws.expect_run("False");
  ws.write(packages + "/new-1.dist-info/entry_points.txt", "[other]\nnewcomer = d\n");
  ws.expect_run("True");
}

TEST_CASE("transformers' look-up of a module's distribution depends on those that provide the module") {
  Venvs ws;
  ws.declare("import transformers.utils as u; print(u.MAPPING.get('PIL'))");
  const std::string packages = ws.activate_new("../venv");
  ws.write(packages + "/transformers/utils.py",
           "import importlib.metadata as m\nMAPPING = m.packages_distributions()\n");
  ws.expect_run("None");
  ws.write(packages + "/other-1.dist-info/RECORD", "other/__init__.py,,\n");
  ws.expect_hit();
  ws.write(packages + "/pillow-1.dist-info/METADATA", "Name: pillow\n");
  ws.write(packages + "/pillow-1.dist-info/top_level.txt", "PIL\n");
  ws.expect_run("['pillow']");
}

TEST_CASE("pydantic's search for plugins depends on their group alone") {
  Venvs ws;
  ws.declare("import pydantic.plugin._loader");
  const std::string packages = ws.activate_new("../venv");
  ws.write(packages + "/pydantic/plugin/_loader.py",
           "import importlib.metadata as m\n"
           "print([e.name for d in m.distributions() for e in d.entry_points if e.group == 'pydantic'])\n");
  ws.expect_run("[]");
  ws.write(packages + "/other-1.dist-info/entry_points.txt", "[console_scripts]\na = b\n");
  ws.expect_hit();
  ws.write(packages + "/logfire-1.dist-info/entry_points.txt", "[pydantic]\nlogfire = b\n");
  ws.expect_run("['logfire']", "[pydantic]");
}

TEST_CASE("the list of packages that W&B keeps is true, and counts only if the script asks for it") {
  Venvs ws;
  const std::string packages = ws.activate_new("../venv");
  ws.write(packages + "/wandb/util.py",
           "import importlib.metadata as m\n"
           "def working_set():\n    for d in m.distributions(): yield d.metadata['Name']\n");
  ws.write(packages + "/wandb/run.py", "from .util import working_set\nprint(*sorted(working_set()))\n");
  ws.declare("import wandb.run");
  ws.expect_run("numerics");
  ws.write(packages + "/other-1.dist-info/METADATA", "Name: other\n");
  ws.expect_hit();
  ws.declare("import wandb.util as u; print(*sorted(u.working_set()))");
  ws.expect_run("numerics other");
  ws.remove(packages + "/other-1.dist-info");
  ws.expect_run("numerics");
}

TEST_CASE("MLflow's look-up of a model's requirements depends on those that provide its modules") {
  Venvs ws;
  ws.declare("import mlflow.utils.requirements_utils");
  const std::string packages = ws.activate_new("../venv");
  ws.write(packages + "/mlflow/utils/requirements_utils.py",
           "import importlib.metadata as m\n"
           "found = m.packages_distributions()\nfound.update(own=['own'])\nprint(found.get('PIL'))\n");
  ws.expect_run("None");
  ws.write(packages + "/other-1.dist-info/METADATA", "Name: other\n");
  ws.write(packages + "/other-1.dist-info/top_level.txt", "other\n");
  ws.expect_hit();
  ws.write(packages + "/pillow-1.dist-info/METADATA", "Name: pillow\n");
  ws.write(packages + "/pillow-1.dist-info/top_level.txt", "PIL\n");
  ws.expect_run("['pillow']");
}

TEST_CASE("an editable install and its console script lead to the step's own sources") {
  for (const bool without_namespaces : {false, true}) {
    for (const std::string kind : {"path", "setuptools", "editables", "egg-link"}) {
      INFO(kind << (without_namespaces ? " without namespaces" : ""));
      Venvs ws;
      ws.launch.without_namespaces = without_namespaces;
      const std::string packages = ws.activate_new(".venv");
      const std::string finder =
          "import sys, importlib.util as u\nclass RedirectingFinder:\n"
          "    _redirections = {'proj': '" +
          ws.path("src/proj/__init__.py") +
          "'}\n"
          "    def find_spec(name, *rest):\n"
          "        return u.spec_from_file_location(name, MAPPING[name]) if name in MAPPING else None\n"
          "MAPPING = RedirectingFinder._redirections\nsys.meta_path.append(RedirectingFinder)\n";
      if (kind == "path") {
        ws.write(packages + "/_proj.pth", ws.path("src") + "\n");
      } else if (kind == "setuptools") {
        ws.write(packages + "/__editable___proj_finder.py", finder);
        ws.write(packages + "/__editable__.proj.pth", "import __editable___proj_finder\n");
      } else if (kind == "editables") {
        ws.write(packages + "/editables/redirector.py", finder);
        ws.write(packages + "/_proj.pth", "import editables.redirector\n");
      } else {
        ws.write(packages + "/easy-install.pth", ws.path("src") + "\n");
        ws.write(packages + "/proj.egg-link", ws.path("src") + "\n../");
      }
      ws.write(kind == "egg-link" ? "src/proj.egg-info/PKG-INFO" : packages + "/proj-3.dist-info/METADATA",
               "Name: proj\nVersion: 3\n");
      ws.write(".venv/bin/hello",
               "#!" + ws.path(".venv/bin/python") +
                   "\nimport importlib.metadata as m, os, proj\n"
                   "print(proj.V, m.version('proj'), proj.__file__.startswith(os.environ['MLBUILD_ROOT']))\n",
               0755);
      ws.write("BUILD.toml", step("a", "hello > $OUT", "srcs = ['src/proj/']"));
      for (const std::string value : {"1", "22"}) {
        ws.write("src/proj/__init__.py", "V = " + value + "\n");
        ws.expect_run(value + " 3 True");
      }
    }
  }
}

}  // namespace
}  // namespace mlbuild::test
