// Random programs and random edits. MLBUILD_TEST_EDITS=10000 runs more of them, from the seed
// MLBUILD_TEST_SEED.

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "os/process/variables.h"
#include "outside/server.h"

namespace mlbuild::test {
namespace {

/// `{0}` is its name, `{1}` its arguments, `{2}` its docstring and `{3}` its value. Each defines a callable.
const Strings kShapes{
    "def {0}({1}):\n    {2}\n    return {3}\n",
    "def {0}({1}):\n    {2}\n    yield {3}\n",
    "async def {0}({1}):\n    {2}\n    return {3}\n",
    "@wrap\ndef {0}({1}):\n    {2}\n    return {3}\n",
    "class C{0}:\n    @staticmethod\n    def run({1}):\n        {2}\n        return {3}\n{0} = C{0}.run\n",
    "class C{0}:\n    @property\n    def v(self, {1}):\n        {2}\n        return {3}\n    @v.setter\n"
    "    def v(self, _): return {3}\n{0} = lambda: C{0}().v\n",
    "def make():\n    kept = 1\n    def {0}({1}):\n        {2}\n        return kept + {3}\n    return "
    "{0}\n{0} = make()\n",
    "if MODE % 2:\n    def {0}({1}): return {3}\nelse:\n    def {0}({1}):\n        {2}\n        return "
    "-{3}\n",
    "def {0}({1}):\n    {2}\n    def even(): return {3}\n    def odd(): return 7\n    return (odd if MODE % "
    "2 else even)()\n",
    "class C{0}:\n    def __del__(self, {1}):\n        {2}\n        print({3})\ndef {0}(): return C{0}() is "
    "None\n",
};

/// `@` is a function, with its module.
const Strings kUses{
    "print(call(@))",
    "print(call(@))",
    "print(call(@))",
    "print(call(@))",
    "t = threading.Thread(target=lambda: print(call(@))); t.start(); t.join()",
    "os.wait() if os.fork() else (print(call(@), flush=True), os._exit(0))",
    "os.system(PYTHON + ' -c \"import one, two; from base import call; print(call(@))\"')",
    "os.system(PYTHON + ' -E -c \"import one, two; from base import call; print(call(@))\"')",
    "print(constants(@.__code__))",
    "print(@.__doc__, @.__defaults__, len(@.__closure__ or ()))",
    "import inspect; print(inspect.signature(@), inspect.isgeneratorfunction(@), "
    "inspect.iscoroutinefunction(@))",
    "import inspect; print(inspect.getsource(@))",
    "print(os.path.getsize(sys.modules[@.__module__].__file__))",
    "print(os.path.exists(sys.modules[@.__module__].__file__))",
    "import warnings; warnings.warn_explicit('w', Warning, sys.modules[@.__module__].__file__, 1)",
};

const char* const kBase = R"(def call(function):
    value = function()
    if hasattr(value, "send"):
        try:
            return value.send(None)
        except StopIteration as end:
            return end.value
    return value
def wrap(function):
    return lambda: function() + 1
def constants(code):
    return [constants(c) if hasattr(c, "co_consts") else c for c in code.co_consts]
)";

class Program {
 public:
  explicit Program(unsigned seed) : random_(seed) {
    for (size_t index = 0; index < kFunctions; ++index) {
      functions_[index] = {
          .shape = below(kShapes.size()), .value = below(100), .callee = below(3 * kFunctions)};
    }
    std::ranges::generate(uses_, [&] { return new_use(); });
  }

  void edit() {
    Function& function = functions_[below(kFunctions)];
    is_broken_ = false;
    const std::array<std::function<void()>, 14> edits{
        [&] { function.value = below(1000); },
        [&] { function.value = below(1000); },
        [&] { function.value = below(1000); },
        [&] { function.value = below(10); },
        [&] { function.callee = below(2 * kFunctions); },
        [&] { function.callee = below(2 * kFunctions); },
        [&] { function.comments = below(4); },
        [&] { function.comments = below(4); },
        [&] { function.shape = below(kShapes.size()); },
        [&] { function.argument = below(3); },
        [&] { function.docstring = below(3); },
        [&] { uses_[below(uses_.size())] = new_use(); },
        [&] { mode_ = below(4); },
        [&] { is_broken_ = below(2) == 0; },
    };
    edits[below(edits.size())]();
  }

  void write_to(const TestWorkspace& ws) const {
    const std::string head = fmt::format("from base import *\nMODE = {}\n", mode_);
    Strings modules{head + "import two\n", head};
    for (size_t index = 0; index < kFunctions; ++index) {
      modules[2 * index / kFunctions] += text_of(index);
    }
    ws.write("base.py", kBase);
    ws.write("one.py", modules[0]);
    ws.write("two.py",
             modules[1] + (is_broken_ ? "def spare():\n    continue\n" : "def spare():\n    pass\n"));
    ws.write("main.py",
             "import os, sys, threading, one, two\nfrom base import *\nPYTHON = sys.executable + ' -B'\n" +
                 join({uses_.begin(), uses_.end()}, "\n") + "\n");
  }

 private:
  static constexpr size_t kFunctions = 10;

  struct Function {
    size_t shape = 0;
    size_t value = 0;
    size_t callee = 0;  ///< It calls that one, if that is a later one.
    size_t comments = 0;
    size_t argument = 0;
    size_t docstring = 0;
  };

  size_t below(size_t limit) { return random_() % limit; }

  static std::string name_of(size_t index, bool from_its_module) {
    return fmt::format("{}f{}", from_its_module ? "" : 2 * index < kFunctions ? "one." : "two.", index);
  }

  std::string new_use() {
    const std::string name = name_of(below(kFunctions), false);
    return replace_all(kUses[below(kUses.size())], "@", name);
  }

  std::string text_of(size_t index) const {
    const Function& function = functions_[index];
    std::string value = fmt::format("{}{}{}", "(" + std::string(function.comments, ' '), function.value, ")");
    if (function.callee > index && function.callee < kFunctions) {
      value += fmt::format(" + call({})", name_of(function.callee, 2 * index / kFunctions ==
                                                                       2 * function.callee / kFunctions));
    }
    return replace_all(std::string(function.comments, '#'), "#", "# A note.\n") +
           fmt::format(fmt::runtime(kShapes[function.shape]), name_of(index, true),
                       fmt::format("a={}", function.argument),
                       function.docstring == 0 ? "pass" : fmt::format("'Text {}.'", function.docstring),
                       value);
  }

  std::mt19937 random_;
  std::array<Function, kFunctions> functions_;
  std::array<std::string, 3> uses_;
  size_t mode_ = 0;
  bool is_broken_ = false;
};

TEST_CASE("after random edits to a Python program, a build gives what the program gives by hand") {
  constexpr int kEditsOfOneProgram = 25;
  const int edits = std::stoi(environment_variable("MLBUILD_TEST_EDITS").value_or("150"));
  const int first = std::stoi(environment_variable("MLBUILD_TEST_SEED").value_or("1"));
  const std::string command = "{ python -uB main.py 2> /dev/null || echo failed; }";
  int harmless = 0;
  for (int seed = first; seed < first + edits / kEditsOfOneProgram; ++seed) {
    TestWorkspace ws;
    offer_python(ws);
    ws.write("BUILD.toml", step("a", command + " > $OUT", "may_read = ['.']"));
    Program program(seed);
    for (int round = 0; round <= kEditsOfOneProgram; ++round, program.edit()) {
      program.write_to(ws);
      const TargetReport report = ws.build()["//:a"];
      INFO("seed " << seed << ", edit " << round << ": " << report.status << ", " << report.reasons);
      INFO(ws.read("main.py") << ws.read("one.py") << ws.read("two.py"));
      REQUIRE(ws.output("a/out") == ws.shell("export PYTHONUNBUFFERED=1; " + command));
      harmless += contains(report.reasons, "which it did not run") ? 1 : 0;
    }
  }
  fmt::print("{} edits, after {} of which the build hit across a function that did not run\n", edits,
             harmless);
  CHECK(harmless > edits / 10);
}

}  // namespace
}  // namespace mlbuild::test
