#include <csignal>

#include "outside/server.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

const char* const kLibrary = R"(SCALE = 2

class Net:
    def forward(self, x):
        return x * SCALE

    def generate(self, n=1):
        """Samples."""
        return 100

def fit(x):
    def inner():
        return 200
    return Net().forward(x)

def plot():
    return 300

def numbers():
    yield 400
)";

/// //:a runs main.py, which imports lib.py.
struct Script : TestWorkspace {
  explicit Script(const std::string& main, const std::string& command = "python main.py",
                  const std::string& more = "") {
    offer_python(*this);
    write("lib.py", kLibrary);
    write("main.py", main, 0755);
    write("BUILD.toml", step("a", command + " > $OUT", "may_read = ['.']\n" + more));
  }

  void edit(const std::string& file, const std::string& from, const std::string& to) const {
    REQUIRE(contains(read(file), from));
    write(file, replace_all(read(file), from, to), file == "main.py" ? 0755 : 0644);
  }

  std::string verdict(const Strings& arguments = {}) const {
    const TargetReport report = build(arguments, kAnyStatus)["//:a"];
    return report.status + ": " + report.reasons;
  }
};

const char* const kFit = "import lib\nprint(lib.fit(3))\n";

TEST_CASE("an edit to code that did not run is harmless for an old version's result too") {
  const Script ws(kFit);
  ws.build();
  for (const auto& [from, to] : {std::pair("x * SCALE", "x + SCALE"), {"x + SCALE", "x - SCALE"}}) {
    ws.edit("lib.py", from, to);
    REQUIRE(ws.ran() == "a");
  }
  ws.edit("lib.py", "x - SCALE", "x * SCALE");
  ws.edit("lib.py", "return 300", "def added(): pass\n    return 301");
  CHECK(ws.verdict() == "cached: lib.py changed only in plot, which it did not run");
}

TEST_CASE("a finalizer that runs late in Python's exit works, and counts as code that ran") {
  const Script ws(R"(import logging, os, sys
class Handler(logging.Handler):
    def emit(self, record): pass
logging.getLogger().addHandler(Handler())
class Results:
    def __del__(self, write=os.write):
        compile("1", "late.py", "eval")
        write(1, b"saved")
results = Results()
os.late = Results()
sys.last = Results()
)");
  const Outcome built = ws.run({"//:a"});
  CHECK_OMITS(built.err, "Exception");
  CHECK(ws.output("a/out") == ws.shell("python main.py"));
  CHECK_MENTIONS(ws.output("a/out"), "savedsaved");
  ws.edit("main.py", "saved", "other");
  CHECK(ws.verdict() == "ran: main.py: Results.__del__ changed");
}

TEST_CASE("private code is not uploaded, and a teammate's edit to what did not run is still a hit") {
  Script ws(kFit);
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.shell("git init -q .; git add main.py");
  ws.build();
  CHECK(ws.shell("grep -rl 'SCALE = 2' ../cache || true") == "");
  CHECK(ws.shell("grep -rl 'import lib' ../cache") != "");
  ws.shell("rm -r .mlbuild mlbuild-out");
  ws.edit("lib.py", "100", "101");
  CHECK(ws.verdict() ==
        "cached: from the shared cache\nlib.py changed only in Net.generate, which it did not run");
  ws.edit("lib.py", "x * SCALE", "x + SCALE");
  CHECK(ws.verdict() == "ran: lib.py: Net.forward changed");
}

TEST_CASE("an edit to a Python file reruns a step only if that code ran, and the build says why") {
  const Strings cases[] = {
      {"SCALE = 2", "# A note.\n\nSCALE = (2)", "cached: lib.py changed only in comments and layout"},
      {"\n", "\r\n", "cached: lib.py changed only in comments and layout"},
      {"100", "101", "cached: lib.py changed only in Net.generate, which it did not run"},
      {"00", "01", "cached: lib.py changed only in Net.generate, fit.inner and 2 more, which it did not run"},
      {"x * SCALE", "x + SCALE", "ran: lib.py: Net.forward changed"},
      {"SCALE = 2", "SCALE = 2.0", "ran: lib.py: code outside its functions changed"},
      {"n=1", "n=2", "ran: lib.py: the signature, decorators or docstring of Net.generate changed"},
      {"Samples", "Draws", "ran: lib.py: the signature, decorators or docstring of Net.generate changed"},
      {"return 300", "yield 300", "ran: lib.py: the signature, decorators or docstring of plot changed"},
      {"def plot", "def draw", "ran: lib.py: plot was removed\nlib.py: draw was added"},
      {"return 200", "return x", "ran: lib.py: fit changed"},
      {"return 100", "return super().x",
       "ran: lib.py: the signature, decorators or docstring of Net.generate changed"},
      {"return 300", "return fit is 1", "ran: lib.py: code outside its functions changed"},
      {"return 300", "break", "failed: lib.py does not compile"},
  };
  Script ws(kFit);
  SECTION("with namespaces") {}
  SECTION("without them") {
    ws.launch.without_namespaces = true;
  }
  for (const Strings& each : cases) {
    ws.write("lib.py", kLibrary);
    ws.build();
    ws.edit("lib.py", each[0], each[1]);
    CHECK(ws.verdict() == each[2]);
  }
}

TEST_CASE("a script is judged by its code however Python starts it") {
  for (const char* command : {"python main.py", "python -m main", "./main.py", "python -u $PWD/main.py",
                              "python -c 'import runpy; runpy.run_path(\"main.py\")'"}) {
    INFO(command);
    const Script ws(
        "#!/usr/bin/env python\ndef used():\n    return 1\ndef spare():\n    return 5\nprint(used())\n",
        command);
    ws.build();
    ws.edit("main.py", "5", "6");
    CHECK(ws.verdict() == "cached: main.py changed only in spare, which it did not run");
    ws.edit("main.py", "env python", "env python3");
    CHECK(ws.ran() == (command[0] == '.' ? "a" : ""));
    ws.edit("main.py", "1", "2");
    CHECK(ws.ran() == "a");
    CHECK(ws.output("a/out") == "2\n");
  }
}

TEST_CASE("a function counts wherever it starts, and whoever takes its code or its text") {
  const std::string in_child =
      "import multiprocessing as m\ndef work(): print(lib.plot())\nif __name__ == '__main__':\n  p = "
      "m.get_context('@').Process(target=work); p.start(); p.join()";
  const Strings uses{
      "import threading; threading.Thread(target=lambda: print(lib.plot())).start()",
      replace_all(in_child, "@", "fork"),
      replace_all(in_child, "@", "spawn"),
      replace_all(in_child, "@", "forkserver"),
      "os.system('python -c \"import lib; print(lib.plot())\"')",
      "os.system('PYTHONPATH= python -c \"import lib; print(lib.plot())\"')",
      "os.system('python -S -c \"import lib; print(lib.plot())\"')",
      "import atexit; atexit.register(lambda: print(lib.plot()))",
      "os.write(1, b'%d' % lib.plot()); os._exit(0)",
      "print(lib.plot.__code__.co_consts)",
      "import inspect; print(inspect.getsource(lib.plot))",
      "import inspect, warnings; warnings.warn_explicit('w', Warning, lib.__file__, 1); "
      "print(inspect.getsource(lib))",
      "print(open(lib.__file__).read())",
      "print(os.path.getsize('lib.py'))",
      "os.system('cat lib.py')",
      "print(lib.__loader__.get_source('lib'))",
      "print([c.co_consts for c in lib.__loader__.get_code('lib').co_consts if getattr(c, 'co_name', 0) == "
      "'plot'])",
      "import cloudpickle; cloudpickle.register_pickle_by_value(lib); "
      "print(len(cloudpickle.dumps(lib.plot)))",
      "sys.setprofile(lambda *_: (sys.setprofile(None), print(lib.plot()))); len('')",
      "sys.addaudithook(lambda e, _: e == 'x' and print(lib.plot())); sys.audit('x')",
      "sys.addaudithook.__wrapped__(lambda e, _: e == 'x' and print(lib.plot())); sys.audit('x')",
      "def hook(e, _): e == 'x' and print(lib.plot())\nsys.addaudithook(hook); sys.audit('x')",
      "sys.addaudithook(lambda e, _: e == 'x' and print(lib.plot())); sys.settrace(None); sys.audit('x')",
      "seen = set(); sys.addaudithook(lambda *_: seen.add(lib.plot())); lib.fit(1); id(0); print(seen)",
      "sys.monitoring.free_tool_id(4); print(lib.plot())",
      "from pyfakefs.fake_filesystem_unittest import Patcher\nwith Patcher(): print(lib.plot())",
      "os.environ['COVERAGE_CORE'] = 'sysmon'; import coverage; coverage.Coverage().start(); "
      "print(lib.plot())",
  };
  for (const std::string& use : uses) {
    INFO(use);
    const Script ws("import os, sys, lib\n" + use + "\n");
    ws.build();
    const std::string before = ws.output("a/out");
    ws.edit("lib.py", "300", "300000");
    CHECK(ws.ran() == "a");
    CHECK(ws.output("a/out") != before);
  }
}

TEST_CASE("an audit hook makes only the functions that ran count, and behaves as it does by hand") {
  const Script ws(R"(import sys, filelock, lib
def hook(event, _):
    if event == "x":
        print(sys._getframe(1).f_code.co_name, lib.fit(3))
sys.addaudithook(hook)
sys.audit("x")
)");
  ws.build();
  CHECK(ws.output("a/out") == "<module> 6\n");
  ws.edit("lib.py", "300", "301");
  CHECK(ws.verdict() == "cached: lib.py changed only in plot, which it did not run");
  ws.edit("main.py", "fit(3)", "fit(4)");
  CHECK(ws.verdict() == "ran: main.py: hook changed");

  const Script traced(R"(import sys
def hook(event, _): pass
sys.addaudithook(hook)
calls = []
sys.settrace(lambda frame, *_: calls.append(frame.f_code.co_name))
sys.audit("x")
print("hook" in calls)
)");
  traced.build();
  CHECK(traced.output("a/out") == "False\n");
}

TEST_CASE("a comment that Python cannot read in a script is an edit") {
  const Script ws("print(1)  # cafe\n");
  ws.build();
  ws.edit("main.py", "cafe", "caf\xe9");
  CHECK(ws.verdict() == "failed: main.py does not compile");
}

TEST_CASE("the functions that the hook wraps can still be pickled") {
  const Script ws(R"(import os, pathlib, pickle
for function in (pathlib.Path.exists, pathlib.Path.glob, pathlib.Path().glob, os.path.isfile):
    print(pickle.loads(pickle.dumps(function)).__name__)
)");
  ws.build();
  CHECK(ws.output("a/out") == "exists\nglob\nglob\nisfile\n");
}

TEST_CASE("what only looks at a file or a function does not make its body count") {
  const Script ws(R"(import inspect, logging, multiprocessing, os, pathlib, traceback, warnings, lib
def spare(): return 5
if __name__ == "__main__":
    print(os.path.isfile("lib.py"), pathlib.Path(__file__).resolve().name, os.path.exists("other.yaml"))
    print(inspect.signature(lib.plot), inspect.isgeneratorfunction(lib.numbers), lib.numbers() is None)
    print(list(pathlib.Path.cwd().glob(".project-root")))
    warnings.warn("careful")
    try:
        lib.fit(None)
    except TypeError:
        traceback.print_exc()
        logging.exception("failed")
    child = multiprocessing.get_context("spawn").Process(target=lib.fit, args=[1])
    child.start()
    child.join()
)");
  ws.write("other.yaml", "1");
  CHECK_MENTIONS(ws.build().err, "return x * SCALE");
  ws.edit("lib.py", "00", "01");
  ws.edit("main.py", "5", "6");
  ws.write("other.yaml", "22");
  ws.write("unused.py", "");
  CHECK(ws.ran() == "");
  ws.remove("other.yaml");
  ws.write(".project-root", "");
  CHECK(ws.verdict() == "ran: .project-root appeared\nother.yaml is gone");
}

TEST_CASE("functions that share a name or a line are told apart") {
  const Script ws(R"(class C:
    @property
    def x(self): return 10
    @x.setter
    def x(self, v): print(20)
if C().x:
    def f(g=lambda: 30): return 40
else:
    def f(): return 50
print(f())
)");
  ws.build();
  for (const auto& [number, ran] : {std::pair("20", ""), {"50", ""}, {"10", "a"}, {"30", "a"}, {"40", "a"}}) {
    ws.edit("main.py", number, std::string(number) + "1");
    CHECK(ws.ran() == ran);
  }
}

TEST_CASE("under PyTorch, what workers, torchrun and the compilers take counts") {
  const std::string model = R"(import torch
class Data(torch.utils.data.Dataset):
    def __len__(self): return 1
    def __getitem__(self, index): return 10
def helper(x): return x + 10
def forward(x): return helper(x) * 10
@torch.no_grad()
def generate(): return 50
)";
  const Strings cases[] = {
      {"python main.py", "print(list(torch.utils.data.DataLoader(lib.Data(), num_workers=1)))", "return 10"},
      {"torchrun --nproc-per-node 1 main.py", "print(lib.helper(1))", "x + 10"},
      {"python main.py", "print(torch.compile(lib.forward, backend='eager')(torch.ones(1)))", "* 10"},
  };
  for (const Strings& each : cases) {
    INFO(each[1]);
    const Script ws("import torch, lib\n" + each[1], each[0]);
    ws.write("lib.py", model);
    ws.build();
    if (!contains(each[1], "compile")) {
      ws.edit("lib.py", "50", "51");
      CHECK(ws.verdict({"-n"}) == "cached: lib.py changed only in generate, which it did not run");
    }
    ws.edit("lib.py", each[2], each[2] + "1");
    CHECK(ws.verdict({"-n"}).starts_with("stale: lib.py"));
  }
}

TEST_CASE("before Python 3.12 every function counts, and comments still do not") {
  Script ws(kFit);
  ws.launch.env["PATH"] = "/usr/bin:/bin";
  const bool is_old = ws.shell("python3 -c 'import sys; print(sys.version_info < (3, 12))'") == "True\n";
  ws.edit("BUILD.toml", "python ", "python3 ");
  ws.build();
  ws.edit("lib.py", "SCALE = 2", "SCALE = 2  # Two.");
  CHECK(ws.ran() == "");
  ws.edit("lib.py", "300", "301");
  CHECK(ws.ran() == (is_old ? "a" : ""));
}

TEST_CASE("a hit across an edit keeps the bytes that were read, and --exact refuses it") {
  const Script ws(kFit);
  ws.build();
  ws.edit("lib.py", "300", "301");
  CHECK(ws.ran() == "");
  CHECK_MENTIONS(ws.run({"lineage", ":a"}).out, "lib.py differs from what it read");
  ws.run({"reproduce", ":a"});
  CHECK(ws.verdict({"--exact"}) == "ran: lib.py changed");
  CHECK(ws.ran({"--exact"}) == "");
  CHECK_OMITS(ws.run({"lineage", ":a"}).out, "differs");
  CHECK_MENTIONS(ws.run({"compare", ":a"}).out, "+    return 301");
}

TEST_CASE("an edit is judged once, and later builds start no Python") {
  Script ws(kFit);
  const std::string real(trim(ws.shell("which python")));
  const std::string name(
      trim(ws.shell("python -c 'import sys; print(\"python3.%d\" % sys.version_info[1])'")));
  ws.write("../spy/" + name, "#!/bin/sh\necho >> " + ws.path("../starts") + "\nexec " + real + " \"$@\"\n",
           0755);
  ws.put_first_on_path("../spy");
  ws.build();
  ws.remove("../starts");
  ws.edit("lib.py", "300", "301");
  CHECK(ws.ran() == "");
  CHECK(ws.ran() == "");
  CHECK(ws.read("../starts") == "\n");
}

TEST_CASE("a teammate who never had the old text hits across a harmless edit") {
  Script first(kFit);
  Script second(kFit);
  first.launch.env["MLBUILD_REMOTE_CACHE"] = second.launch.env["MLBUILD_REMOTE_CACHE"] =
      first.path("../shared");
  first.build();
  second.edit("lib.py", "300", "301");
  CHECK(second.verdict() ==
        "cached: from the shared cache\nlib.py changed only in plot, which it did not run");
  second.run({"reproduce", ":a"});
  second.edit("lib.py", "x * SCALE", "x");
  CHECK(second.verdict() == "ran: lib.py: Net.forward changed");
}

TEST_CASE("a harmless edit between a kill and a resume loses no epochs") {
  const Pause pause;
  const Script ws(R"(import os, lib
state = os.environ["MLBUILD_CHECKPOINT"] + "/state"
if not os.path.exists(state):
    print(lib.fit(3), file=open(state, "w"), flush=True)
    os.system(")" + pause.command() +
                      R"(")
print(open(state).read().strip(), lib.plot())
)",
                  "python main.py", "checkpoint = true");
  Process killed = ws.start({"//:a"});
  pause.wait_until_reached();
  killed.signal(SIGKILL);
  killed.wait();
  pause.wait_until_left();
  ws.edit("lib.py", "300", "301");
  ws.edit("lib.py", "SCALE = 2", "\n\n\nSCALE = 2");
  CHECK_MENTIONS(ws.verdict(), "resumed from the checkpoint");
  CHECK(ws.output("a/out") == "6 301\n");
  CHECK(ws.ran() == "");
  // Only the first attempt ran this.
  ws.edit("lib.py", "x * SCALE", "x");
  CHECK(ws.verdict({"-n"}) == "stale: lib.py: Net.forward changed");
}

}  // namespace
}  // namespace mlbuild::test
