#include "os/fs/files.h"
#include "os/fs/scratch_folder.h"
#include "support/locations.h"
#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// A workspace with the installation ../tools first on its PATH, and one target, //:a.
class Host : public TestWorkspace {
 public:
  explicit Host(const std::string& command) {
    if (json_at(run({"doctor", "--json"}).out, "/discovery") != "true") {
      SKIP("this kernel cannot observe what a step uses");
    }
    install("placeholder", "");
    put_first_on_path("../tools/bin");
    write("BUILD.toml", step("a", command));
  }

  void install(const std::string& name, const std::string& script,
               const std::string& prefix = "tools") const {
    write("../" + prefix + "/bin/" + name, "#!/bin/sh\n" + script + "\n", 0755);
  }

  void compile(const std::string& source, const std::string& options) const {
    write("../source.cpp", source);
    shell("cd ../tools; mkdir -p lib; " + shell_word(compiler_program()) + " ../source.cpp " + options);
  }

  /// Puts a new virtual environment on PATH, and returns its folder of packages.
  std::string make_venv() {
    need_program("python3");
    put_first_on_path("../venv/bin");
    return std::string(
        trim(shell("python3 -m venv --without-pip ../venv; echo ../venv/lib/*/site-packages")));
  }

  /// Expects a run that writes `wanted`, for a reason that mentions `cause`, and then no further run.
  void expect_run(const std::string& wanted, const std::string& cause = "") const {
    INFO("expected a run that writes " << wanted);
    const Report report = build();
    CHECK(report.starts("a") == 1);
    CHECK_MENTIONS(report["//:a"].reasons, cause);
    expect_hit(wanted);
  }

  void expect_hit(const std::string& wanted) const {
    const Report report = build();
    INFO(report["//:a"].reasons);
    CHECK(report.ran() == "");
    CHECK(output("a/out") == wanted + "\n");
  }
};

std::string python(const std::string& code, const std::string& arguments = "") {
  return "python -c " + shell_word(code) + " " + arguments + " > $OUT";
}

TEST_CASE("a tool that a script calls is an input, and each version keeps its result") {
  Host ws("outer > $OUT");
  SECTION("as it is") {}
  SECTION("as an ordinary user") {
    ws.launch.as_ordinary_user = true;
  }
  SECTION("without namespaces") {
    ws.launch.without_namespaces = true;
  }
  ws.install("outer", "inner");
  ws.install("inner", "echo one");
  ws.expect_run("one");
  ws.install("inner", "echo two");
  CHECK(ws.build({"-n"}).with_status("stale") == "a");
  ws.expect_run("two", "inner");
  ws.install("inner", "echo one");
  ws.expect_hit("one");
}

TEST_CASE("installing a tool that the step never used, or changing the text of PATH, reruns nothing") {
  Host ws("tool > $OUT");
  ws.install("tool", "echo one");
  ws.expect_run("one");
  ws.install("unrelated", "");
  ws.install("tool", "echo one");
  ws.expect_hit("one");
  ws.install("other", "", "more");
  ws.put_first_on_path("../more/bin");
  ws.expect_hit("one");
}

TEST_CASE("the same tool in another folder reruns nothing") {
  Host ws("tool > $OUT");
  ws.install("tool", "echo one");
  ws.expect_run("one");
  ws.shell("mv ../tools ../moved");
  ws.put_first_on_path("../moved/bin");
  ws.expect_hit("one");
}

TEST_CASE("a tool that comes to shadow the one that ran reruns the step") {
  Host ws("basename /from/system > $OUT");
  ws.expect_run("system");
  ws.install("basename", "echo installed");
  ws.expect_run("installed", "basename");
  ws.install("basename", "echo prepended", "first");
  ws.put_first_on_path("../first/bin");
  ws.expect_run("prepended", "basename");
}

TEST_CASE("a tool that the step looked for in vain matters once it appears") {
  Host ws("if command -v optional-tool > /dev/null; then echo with; else echo without; fi > $OUT");
  ws.expect_run("without");
  ws.install("optional-tool", "");
  ws.expect_run("with", "optional-tool");
  ws.remove("../tools/bin/optional-tool");
  ws.expect_hit("without");
  ws.install("optional-tool", "# another", "first");
  ws.put_first_on_path("../first/bin");
  ws.build();
  CHECK(ws.output("a/out") == "with\n");
}

TEST_CASE("a symlink on PATH that is pointed at another version reruns the step") {
  const Host ws("tool > $OUT");
  ws.install("tool-1", "echo one");
  ws.install("tool-2", "echo two");
  ws.shell("ln -s tool-1 ../tools/bin/tool");
  ws.expect_run("one");
  ws.shell("ln -sf tool-2 ../tools/bin/tool");
  ws.expect_run("two", "tool");
}

TEST_CASE("a file that a tool reads from its own installation is an input") {
  const Host ws("tool > $OUT");
  ws.write("../tools/lib/tool/table", "one\n");
  ws.install("tool", "cat $(dirname $0)/../lib/tool/*");
  ws.expect_run("one");
  ws.write("../tools/lib/tool/table", "two\n");
  ws.expect_run("two", "table");
  ws.write("../tools/lib/tool/plugin", "added ");
  ws.expect_run("added two");
}

TEST_CASE("a shared library that a tool loads is an input") {
  const Host ws("tool > $OUT");
  const std::string as_library = "-shared -fPIC -o lib/libanswer.so";
  ws.compile("int answer() { return 1; }", as_library);
  ws.compile(
      R"(extern "C" int printf(const char*, ...); int answer(); int main() { printf("%d\n", answer()); })",
      "-o bin/tool -Llib -lanswer '-Wl,-rpath,$ORIGIN/../lib'");
  ws.expect_run("1");
  ws.compile("int answer() { return 2; }", as_library);
  ws.expect_run("2", "libanswer.so");
}

TEST_CASE("the interpreter that a shebang names is an input, though the step never opens it") {
  const Host ws("script > $OUT");
  const auto make_interpreter = [&](const std::string& word) {
    ws.compile(R"(extern "C" int puts(const char*); int main() { puts(")" + word + "\"); }",
               "-o bin/interpreter");
  };
  ws.write("../tools/bin/script", "#!" + ws.path("../tools/bin/interpreter") + "\n", 0755);
  make_interpreter("one");
  ws.expect_run("one");
  make_interpreter("two");
  ws.expect_run("two", "interpreter");
}

TEST_CASE("the ELF loader of a tool is an input, though the step never opens it") {
  const Host ws("tool > $OUT");
  ws.shell("mkdir ../tools/lib; cp -L $(ldd /bin/sh | grep -o '/[^ ]*/ld-[^ ]*') ../tools/lib/loader.so");
  ws.compile(R"(extern "C" int puts(const char*); int main() { puts("ran"); })",
             "-o bin/tool -Wl,--dynamic-linker=" + ws.path("../tools/lib/loader.so"));
  ws.expect_run("ran");
  ws.shell("echo patched >> ../tools/lib/loader.so");
  ws.expect_run("ran", "loader.so");
}

TEST_CASE("an upgraded Python package reruns the step, also when only its bytecode was opened") {
  Host ws("python -c 'import numeric; print(numeric.VERSION)' > $OUT");
  const std::string packages = ws.make_venv();
  ws.write(packages + "/numeric/__init__.py", "from .core import VERSION\n");
  ws.write(packages + "/numeric/core.py", "VERSION = 1\n");
  ws.shell("python -m compileall -q " + packages);
  ws.expect_run("1");
  ws.write(packages + "/numeric/core.py", "VERSION = 22\n");
  ws.expect_run("22", "core.py");
}

TEST_CASE("each file that an import asks about is an input, wherever it comes in its folder's searches") {
  Host ws(
      python("try:\n import outer.first, outer.second, outer.inner\nexcept ImportError: "
             "print('broken')\nelse: print('whole')"));
  const std::string outer = ws.make_venv() + "/outer/";
  const Strings files{"__init__.py", "first.py", "second.py", "inner/__init__.py"};
  for (const std::string& file : files) {
    ws.write(outer + file, "");
  }
  ws.shell("python -m compileall -q " + outer);
  ws.expect_run("whole");
  ws.write(outer + "unused.py", "");
  ws.write(outer + "inner/unused.py", "");
  ws.expect_hit("whole");
  for (const std::string& file : files) {
    ws.write(outer + file, "raise ImportError\n");
    ws.expect_run("broken", file);
    ws.write(outer + file, "");
    ws.shell("python -m compileall -q " + outer);
    ws.expect_hit("whole");
  }
  ws.write(outer + "inner/__init__.abi3.so", "");
  ws.expect_run("broken", "__init__.abi3.so");
}

TEST_CASE("installing or compiling a Python package that the step never imported reruns nothing") {
  Host ws("python -c 'import numeric; print(numeric.VERSION)' > $OUT");
  const std::string packages = ws.make_venv();
  ws.write(packages + "/numeric.py", "VERSION = 1\n");
  ws.expect_run("1");
  ws.write(packages + "/plots/__init__.py", "");
  ws.write(packages + "/plots-1.0.dist-info/METADATA", "Name: plots\nVersion: 1.0\n");
  ws.install("plots", "", "venv");
  ws.expect_hit("1");
  ws.shell("python -m compileall -q " + packages);
  ws.expect_hit("1");
}

TEST_CASE("a Python module that appears after a failed import reruns the step") {
  Host ws("python -c 'try: import faster\nexcept ImportError: print(\"slow\")' > $OUT");
  const std::string packages = ws.make_venv();
  ws.expect_run("slow");
  ws.write(packages + "/faster/__init__.py", "print('package')\n");
  ws.expect_run("package", "faster");
  ws.remove(packages + "/faster");
  ws.expect_hit("slow");
  ws.write(packages + "/faster.py", "print('module')\n");
  ws.expect_run("module", "faster");
}

TEST_CASE("a new path file, which Python runs as it starts, reruns the step") {
  Host ws("python -c 'print(\"main\")' > $OUT");
  const std::string packages = ws.make_venv();
  ws.expect_run("main");
  ws.write(packages + "/hook.pth",
           "import sys; sys.stdout.write = lambda text, w=sys.stdout.write: w(text.upper())\n");
  ws.expect_run("MAIN");
}

TEST_CASE("switching to another virtual environment of the same Python reruns the step") {
  Host ws("python -c 'import numeric; print(numeric.VERSION)' > $OUT");
  ws.write(ws.make_venv() + "/numeric.py", "VERSION = 1\n");
  ws.expect_run("1");
  ws.shell(
      "python -m venv --without-pip ../other; echo VERSION = 2 > $(echo "
      "../other/lib/*)/site-packages/numeric.py");
  ws.put_first_on_path("../other/bin");
  ws.expect_run("2");
}

TEST_CASE("what is volatile is not an input") {
  const Host ws(
      "cat /proc/uptime /proc/self/stat /proc/meminfo > /dev/null; head -c 9 /dev/urandom > $TMPDIR/x; "
      "uname -n; echo done > $OUT");
  ws.expect_run("done");
}

TEST_CASE("a tool that is replaced while the step runs never has its old result cached under the new one") {
  const Host ws("tool > $OUT; echo used the tool; until [ $(tool) = two ]; do sleep 0.05; done");
  ws.install("tool", "echo one");
  Process build = ws.start({"//:a"});
  build.wait_for("used the tool");
  ws.install("new", "echo two");
  ws.shell("mv ../tools/bin/new ../tools/bin/tool");
  build.wait();
  ws.expect_run("two");
}

TEST_CASE("steps are observed although a folder on PATH lies in /var/tmp") {
  Host ws("");
  const RemovalGuard tools("/var/tmp/mlbuild-test-" + random_name());
  make_folders(tools.path() + "/bin");
  ws.launch.env["PATH"].insert(0, tools.path() + "/bin:");
  CHECK(json_at(ws.run({"doctor", "--json"}).out, "/discovery") == "true");
}

TEST_CASE("where steps cannot be observed, the command's programs and the tools list stand in") {
  Host ws("");
  ws.launch.without_observation = true;
  CHECK(json_at(ws.run({"doctor", "--json"}).out, "/discovery") == "false");
  ws.write("BUILD.toml", step("a", "true && named > $OUT", "tools = ['listed']"));
  ws.install("named", "listed");
  ws.install("listed", "echo one");
  CHECK_MENTIONS(ws.build().err, "tools");
  ws.expect_hit("one");
  ws.install("listed", "echo two");
  ws.expect_run("two", "listed");
  ws.install("named", "echo three");
  ws.expect_run("three", "named");
}

TEST_CASE("a link that is pointed at another installation of the same launcher reruns the step") {
  Host ws("tool > $OUT");
  SECTION("found on PATH") {}
  SECTION("called by its path") {
    ws.write("../tools/libexec/placeholder", "");
    ws.write("BUILD.toml", step("a", ws.path("../tools/libexec/tool") + " > $OUT"));
  }
  for (const std::string version : {"one", "two"}) {
    ws.install("tool", "cat $(dirname $(readlink -f $0))/../version", "tools/lib/" + version);
    ws.write("../tools/lib/" + version + "/version", version + "\n");
  }
  for (const std::string version : {"one", "two"}) {
    ws.shell("cd ../tools; mkdir -p libexec; for in in bin libexec; do ln -sf ../lib/" + version +
             "/bin/tool $in; done");
    ws.expect_run(version);
  }
}

TEST_CASE("the metadata of a distribution with a dot in its name matters once it appears") {
  Host ws(
      "python -c 'import importlib.metadata as m; print(len(list(m.distributions(name=\"a.b\"))))' > $OUT");
  const std::string packages = ws.make_venv();
  ws.expect_run("0");
  ws.write(packages + "/a.b-1.0.dist-info/METADATA", "Name: a.b\nVersion: 1.0\n");
  ws.expect_run("1", "a.b-1.0");
}

TEST_CASE("a listing of modules counts after a look-up of metadata that never reached its folder") {
  Host ws(
      python("import importlib.metadata as m, pkgutil; m.version('numeric')\n"
             "print([each.name for each in pkgutil.iter_modules() if each.name.startswith('plug_')])"));
  SECTION("as it is") {}
  SECTION("as an ordinary user without namespaces") {
    ws.launch.as_ordinary_user = true;
    ws.launch.without_namespaces = true;
  }
  const std::string packages = ws.make_venv();
  ws.write(packages + "/numeric-1.dist-info/METADATA", "Name: numeric\nVersion: 1\n");
  ws.write(packages + "/plugins.pth", ws.path("../venv/plugins") + "\n");
  ws.write("../venv/plugins/placeholder", "");
  ws.expect_run("[]");
  ws.write("../venv/plugins/plug_a.py", "");
  ws.expect_run("['plug_a']", "plugins");
}

TEST_CASE("a listing counts though the process that made it goes on to become Python") {
  Host ws("set -- $(dirname $(command -v python))/../lib/*/site-packages; cd $1; set -- *.py; exec " +
          python("import sys; print(sys.argv[1:])", "\"$@\""));
  const std::string packages = ws.make_venv();
  ws.write(packages + "/a.py", "");
  ws.expect_run("['a.py']");
  ws.write(packages + "/b.py", "");
  ws.expect_run("['a.py', 'b.py']", "site-packages");
}

TEST_CASE("an entry of a listed folder that changes its type reruns the step") {
  const Host ws("tool > $OUT");
  ws.install("tool", "find $(dirname $0)/../share -type f | wc -l");
  ws.write("../tools/share/words", "");
  ws.expect_run("1");
  ws.shell("cd ../tools/share; rm words; mkdir words; touch words/en words/de");
  ws.expect_run("2", "share");
  ws.shell("cd ../tools/share/words; ln -sf en de");
  ws.expect_run("1", "words");
}

TEST_CASE("a Python module whose name is not ASCII matters once it appears") {
  Host ws(python("import importlib.util as u; print(bool(u.find_spec('éa')))"));
  const std::string packages = ws.make_venv();
  ws.expect_run("False");
  ws.write(packages + "/èa.py", "");
  ws.expect_hit("False");
  ws.write(packages + "/éa.py", "");
  ws.expect_run("True", "éa.py");
}

TEST_CASE("a distribution matters under every spelling that Python takes for its name") {
  const auto check = [](const std::string& asked, const std::string& installed) {
    Host ws(
        python("import importlib.metadata as m; print(len(list(m.distributions(name='" + asked + "'))))"));
    const std::string packages = ws.make_venv();
    ws.expect_run("0");
    ws.write(packages + "/ab-1.dist-info/METADATA", "");
    ws.expect_hit("0");
    ws.write(packages + "/" + installed + "/METADATA", "");
    ws.expect_run("1", installed);
  };
  check("a-_b", "a.b-1.dist-info");
  check("a.b", "A__B-1.dist-info");
  check("a_b", "a.b.EGG-INFO");
  check("éa", "Éa-1.dist-info");
}

TEST_CASE("the metadata of an egg matters once it appears") {
  Host ws(python("import importlib.metadata as m; print(len(list(m.distributions(name='old'))))"));
  const std::string packages = ws.make_venv();
  ws.write(packages + "/eggs.pth", "old-1.egg\n");
  ws.write(packages + "/old-1.egg/placeholder", "");
  ws.expect_run("0");
  ws.write(packages + "/old-1.egg/EGG-INFO/PKG-INFO", "");
  ws.expect_run("1", "EGG-INFO");
}

TEST_CASE("entry points depend on the distributions of their group, and on those that hide one") {
  Host ws(python("import importlib.metadata as m; print(len(m.entry_points(group='plugins')))"));
  const std::string packages = ws.make_venv();
  if (ws.shell("python -c 'import sys; print(sys.version_info < (3, 10))'") == "True\n") {
    SKIP("this Python cannot select entry points");
  }
  ws.write(packages + "/more.pth", "more\n");
  ws.write(packages + "/more/placeholder", "");
  ws.expect_run("0");
  ws.write(packages + "/more/plug-1.dist-info/entry_points.txt", "[plugins]\na = b\n");
  ws.expect_run("1");
  ws.write(packages + "/unrelated-1.dist-info/entry_points.txt", "[console_scripts]\na = b\n");
  ws.expect_hit("1");
  ws.write(packages + "/plug-2.dist-info/METADATA", "Name: plug\nVersion: 2\n");
  ws.expect_run("0", "plug-2");
}

TEST_CASE("a step's own function called entry_points does not narrow what it depends on") {
  Host ws(
      python("import importlib.metadata as m\n"
             "def entry_points(**params): return len(list(m.distributions()))\n"
             "print(entry_points(group='plugins'))"));
  const std::string packages = ws.make_venv();
  ws.expect_run("0");
  ws.write(packages + "/any-1.dist-info/METADATA", "");
  ws.expect_run("1");
}

TEST_CASE("a .start file in a Python venv matters once it appears, and so does what its code looks for") {
  Host ws(python("import sys; print('faster' in sys.modules, 'hook' in sys.modules)"));
  const std::string packages = ws.make_venv();
  const bool runs_them = ws.shell("python3 -c 'import sys; print(sys.version_info >= (3, 15))'") == "True\n";
  ws.write(packages + "/hook.py",
           "def run():\n    try:\n        import faster\n    except ImportError:\n        pass\n");
  ws.expect_run("False False");
  ws.write(packages + "/hook.start", "hook:run\n");
  ws.expect_run(runs_them ? "False True" : "False False");
  if (runs_them) {
    ws.write(packages + "/faster.py", "");
    ws.expect_run("True True");
  }
}

TEST_CASE("a module that the code of a path file looked for in vain matters once it appears") {
  Host ws(python("import sys; print('faster' in sys.modules)"));
  const std::string packages = ws.make_venv();
  ws.write(packages + "/hook.pth", "import hook\n");
  SECTION("by an import") {
    ws.write(packages + "/hook.py", "try:\n    import os, faster\nexcept ImportError:\n    pass\n");
    ws.expect_run("False");
    ws.write(packages + "/unrelated.py", "");
    ws.expect_hit("False");
  }
  SECTION("in a listing") {
    ws.write(packages + "/hook.py",
             "import os\nfor name in os.listdir(os.path.dirname(__file__)):\n"
             "    if name.startswith('fast'): __import__(name[:-3])\n");
    ws.expect_run("False");
  }
  ws.write(packages + "/faster.py", "");
  ws.expect_run("True");
}

struct TwoPauses {
  Pause first;
  Pause second;

  /// Builds //:a, and runs a command in `folder` at each pause. Says whether the next build would reuse it.
  bool is_reused(const Host& ws, const std::string& folder, const std::string& at_first,
                 const std::string& at_second) const {
    Process build = ws.start({"//:a"});
    first.wait_until_reached();
    ws.shell("cd " + folder + "; " + at_first);
    first.release();
    second.wait_until_reached();
    ws.shell("cd " + folder + "; " + at_second);
    REQUIRE(second.finish(build).status == 0);
    return ws.build({"-n"}).with_status("stale").empty();
  }
};

/// Builds a step that runs `before` in Python, waits while `during` runs in the folder of packages, runs
/// `after`, and waits for `at_end`. Says whether the next build would reuse its result.
bool is_reused(const std::string& during, const std::string& at_end = "",
               const std::string& before = "import numeric", const std::string& after = "pass") {
  const TwoPauses pauses;
  Host ws(python(before) + "; " + pauses.first.command() + "; " + python(after) + "; " +
          pauses.second.command());
  const std::string packages = ws.make_venv();
  ws.write(packages + "/numeric.py", "VERSION = 1\n");
  ws.write(packages + "/numeric-1.dist-info/METADATA", "");
  ws.shell("cd " + packages + "; ln numeric.py ../linked; cp -p numeric.py ../was");
  return pauses.is_reused(ws, packages, during, at_end);
}

TEST_CASE("a change of a host file's ctime alone while the step runs keeps the result") {
  CHECK(is_reused("ln numeric.py ../new"));
  CHECK(is_reused("rm ../linked"));
  CHECK(is_reused("chmod -R g+w .; chown -R $(id -u) ."));
  CHECK(is_reused("ln numeric.py ../new; touch unrelated.py"));
}

TEST_CASE("an edit of a host file while the step runs is caught, though it keeps the size and mtime") {
  CHECK_FALSE(is_reused("echo VERSION = 2 > numeric.py; touch -r ../was numeric.py"));
}

TEST_CASE("a change to the host while the step runs is caught, though it is changed back") {
  const auto is_reused_after_use = [](const std::string& change, const std::string& back) {
    const std::string use = "import numeric, os; os.path.exists(numeric.__file__ + '.cfg')";
    return is_reused(change, back, use, use);
  };
  CHECK_FALSE(is_reused("echo VERSION = 2 > numeric.py", "echo VERSION = 1 > numeric.py"));
  CHECK_FALSE(is_reused_after_use("echo VERSION = 2 > numeric.py", "cp -p ../was numeric.py"));
  CHECK_FALSE(is_reused_after_use("mv numeric.py ../away; touch numeric.py", "mv ../away numeric.py"));
  CHECK_FALSE(is_reused_after_use("touch numeric.py.cfg", "rm numeric.py.cfg"));
}

/// Whether a step would be reused that asked a question about a module's file before and during a swap.
bool is_reused_after_swap(const std::string& question) {
  const TwoPauses pauses;
  Host ws(python("import numeric, os, sys; file = numeric.__file__\nfor pause in sys.argv[1:]: " + question +
                     "; os.system(pause)",
                 shell_word(pauses.first.command()) + " " + shell_word(pauses.second.command())));
  const std::string packages = ws.make_venv();
  ws.write(packages + "/moved/numeric.py", "");
  ws.write(packages + "/other/numeric.py", "VERSION = 2\n");
  // Swapping a link leaves the status of both files as it was.
  ws.shell("cd " + packages + "; ln -s moved/numeric.py numeric.py");
  return pauses.is_reused(ws, packages, "ln -sf other/numeric.py numeric.py",
                          "ln -sf moved/numeric.py numeric.py");
}

TEST_CASE("a swap of a host file is caught when one Python asks about it before and during the swap") {
  CHECK(is_reused_after_swap("pass"));
  CHECK_FALSE(is_reused_after_swap("os.path.exists(file)"));
  CHECK_FALSE(is_reused_after_swap("os.path.realpath(file)"));
  CHECK_FALSE(is_reused_after_swap("numeric.__loader__.path_stats(file)"));
}

TEST_CASE("realpath, exists and isdir give Python's own answers while a tree changes") {
  Host ws(python(R"(
import os, pickle, random, shutil
choose = random.Random(1).choice
top = os.environ["TMPDIR"]
def path(names):
    return "/".join([top, *(choose(names) for _ in range(choose([1, 2, 3])))])
def remove(place):
    shutil.rmtree(place) if os.path.isdir(place) and not os.path.islink(place) else os.remove(place)
edits = [os.mkdir, os.mkdir, remove, lambda place: open(place, "w").close(), lambda place: os.symlink(path("ab"), place)]
compared = 0
for _ in range(500):
    try:
        choose(edits)(path("ab"))
    except OSError:
        pass
    for function in (os.path.realpath, os.path.exists, os.path.isdir) * 2:
        asked = path(["a", "b"] * 3 + [".", "..", ""])
        assert function(asked) == function.__wrapped__(asked), asked
        assert pickle.loads(pickle.dumps(function)) is function
        compared += 1
print(compared)
)"));
  ws.make_venv();
  ws.expect_run("3000");
}

TEST_CASE("the removal of a distribution while the step runs is caught, though the step only counted it") {
  CHECK_FALSE(
      is_reused("rm -r numeric-1.dist-info", "", "import importlib.metadata as m; list(m.distributions())"));
}

}  // namespace
}  // namespace mlbuild::test
