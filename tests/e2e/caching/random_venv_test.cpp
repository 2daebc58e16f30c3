// A venv under random changes. Each step asks Python one question, so that no rerun hides a stale answer
// to another, and each build must give the answers that Python gives by hand.

#include <fmt/format.h>

#include <map>
#include <random>

#include "os/machine.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

constexpr size_t kRounds = 12;
constexpr size_t kChangesInRound = 6;

constexpr std::string_view kQuestions = R"py(
import importlib, os, sys

def module(name):
    try:
        return getattr(importlib.import_module(name), "V", "namespace")
    except ImportError:
        return None

def versions(name):
    from importlib import metadata
    return [found.version for found in metadata.distributions(name=name)]

def plugins():
    from importlib import metadata
    if sys.version_info < (3, 10):
        return sorted(point.value for point in metadata.entry_points().get("plugins", []))
    return sorted(point.value for point in metadata.entry_points(group="plugins"))

def selected():
    from importlib import metadata
    points = metadata.entry_points()
    chosen = points.select(group="plugins") if hasattr(points, "select") else points.get("plugins", [])
    return sorted(point.value for point in chosen)

def all_points():
    from importlib import metadata
    points = metadata.entry_points()
    groups = points.values() if isinstance(points, dict) else [points]
    return sorted(point.value for group in groups for point in group)

def listed():
    import pkgutil
    from importlib import metadata
    metadata.version("base")
    return sorted((found.name, found.ispkg) for found in pkgutil.iter_modules(added()))

def files():
    return sorted((entry.name, entry.is_file()) for folder in added() for entry in os.scandir(folder))

def added():
    return [folder for folder in sys.path if folder.startswith(sys.prefix + "/") and os.path.isdir(folder)]

for question in sys.argv[1:]:
    print(ascii(eval(question)))
)py";

/// Installing an unrelated package must not rerun these.
const std::map<std::string, std::string> kSearches{
    {"plain", "module('alpha')"},
    {"accented", "module('éa')"},
    {"inner", "module('alpha.inner')"},
    {"at_start", "getattr(sys, 'optional', None)"},
    {"dotted", "versions('Two.-words')"},
    {"accented_version", "versions('éa')"},
    {"plugins", "plugins()"},
    {"selected", "selected()"},
};

const std::map<std::string, std::string> kListings{
    {"all_versions", "sorted(versions(None))"},
    {"all_points", "all_points()"},
    {"listed", "listed()"},
    {"files", "files()"},
};

class RandomVenv {
 public:
  RandomVenv(const std::string& python, unsigned seed) : random_(seed) {
    if (json_at(ws_.run({"doctor", "--json"}).out, "/discovery") != "true") {
      SKIP("this kernel cannot observe what a step uses");
    }
    ws_.need_program(python);
    packages_ = trim(ws_.shell(python + " -m venv --without-pip ../venv; echo ../venv/lib/*/site-packages"));
    path_ = ws_.launch.env["PATH"];
    ws_.put_first_on_path("../venv/bin");
    ws_.launch.env["PYTHONDONTWRITEBYTECODE"] = "1";
    ws_.write(packages_ + "/base-1.dist-info/METADATA", "Name: base\nVersion: 1\n");
    ws_.write(packages_ + "/more.pth", ws_.path("../venv/more") + "\n");
    ws_.write("ask.py", kQuestions);
    questions_ = kSearches;
    questions_.insert(kListings.begin(), kListings.end());
    std::string steps;
    for (const auto& [name, question] : questions_) {
      steps += step(name, "python ask.py " + shell_word(question) + " > $OUT", "srcs = ['ask.py']");
    }
    ws_.write("BUILD.toml", steps);
  }

  void change() {
    const std::string folder = pick({packages_, venv_ + "/more"});
    const std::string script = fmt::format("mkdir -p {0}; cd {0}; V={1}; {2}", folder, random_() % 3,
                                           pick({module_change(), distribution_change(), path_change()}));
    history_ += script + "\n";
    ws_.shell(script);
  }

  void build_and_compare() const {
    INFO(history_);
    ws_.build();
    std::string by_hand = "python ask.py";
    std::string built;
    for (const auto& [name, question] : questions_) {
      by_hand += " " + shell_word(question);
      built += ws_.output(name + "/out");
    }
    REQUIRE(built == ws_.shell(by_hand));
  }

  void install_unrelated(size_t number) {
    const std::string name = fmt::format("{}/unrelated{}", packages_, number);
    ws_.write(name + "/__init__.py", "");
    ws_.write(name + "-1.dist-info/METADATA", "Name: unrelated\nVersion: 1\n");
    ws_.write(name + "-1.dist-info/entry_points.txt", "[console_scripts]\nc = d\n");
    history_ += "installed " + name + "\n";
    INFO(history_);
    const Report report = ws_.build();
    for (const auto& search : kSearches) {
      INFO(report["//:" + search.first].reasons);
      REQUIRE(report.starts(search.first) == 0);
    }
  }

  /// Puts an equal venv at another path in its place.
  void move(size_t number) {
    const std::string next = fmt::format("../moved{}", number);
    ws_.shell(fmt::format("mv {} {}; grep -rlF {} {} | xargs sed -i 's|{}|{}|g'", venv_, next,
                          ws_.path(venv_), next, ws_.path(venv_), ws_.path(next)));
    packages_ = replace_all(packages_, venv_, next);
    venv_ = next;
    ws_.launch.env["PATH"] = path_;
    ws_.put_first_on_path(venv_ + "/bin");
    history_ += "moved to " + next + "\n";
    INFO(history_);
    const Report report = ws_.build();
    for (const auto& question : questions_) {
      INFO(report["//:" + question.first].reasons);
      REQUIRE(report.starts(question.first) == 0);
    }
  }

 private:
  std::string pick(const Strings& choices) { return choices[random_() % choices.size()]; }

  std::string module_change() {
    const std::string name = pick({"alpha", "éa", "optional"});
    const std::string as_folder = "[ -d $m ] || { rm -f $m; mkdir $m; }; ";
    return "m=" + name + "; " +
           pick({"rm -rf $m.py; echo V=$V > $m.py", as_folder + "echo V=$V > $m/__init__.py",
                 as_folder + "echo V=$V > $m/inner.py", "rm -rf $m; mkdir $m", "rm -rf $m; touch $m",
                 "rm -rf $m.py; mkdir $m.py", "rm -rf $m.py; ln -s nowhere $m.py", "rm -rf $m $m.py"});
  }

  /// A folder never has two distributions of one name, as the order of its listing would choose between them.
  std::string distribution_change() {
    const std::string name = pick({"two_words", "Two.Words", "two__words", "éa", "Éa"});
    const std::string info = name + pick({"-$V.dist-info", ".egg-info", "-$V.DIST-INFO"});
    const std::string describe = "printf 'Name: " + name + "\\nVersion: %s\\n' $V > ";
    const std::string install = "mkdir $d; " + describe + "$d/METADATA; ";
    return std::string(name.ends_with('a') ? "rm -rf {é,É}a[-.]*[oO]" : "rm -rf [tT]wo*") + "; d=" + info +
           "; " +
           pick({"", describe + "$d", install,
                 install + "printf '[plugins]\\na = b%s\\n' $V > $d/entry_points.txt"});
  }

  std::string path_change() {
    const std::string tries =
        "import sys; exec('try: import optional; sys.optional = optional.V\\n"
        "except (ImportError, AttributeError): pass')";
    return pick({"echo " + shell_word(tries) + " > tries.pth", "echo $PWD/../more$V > other.pth",
                 "rm -f other.pth", "mkdir -p ../more$V; echo V=9 > ../more$V/alpha.py", module_change(),
                 distribution_change()});
  }

  std::mt19937 random_;
  TestWorkspace ws_;
  std::string path_;
  std::string venv_ = "../venv";
  std::string packages_;
  std::map<std::string, std::string> questions_;
  std::string history_;
};

void check_random_changes(const std::string& python, unsigned seed) {
  RandomVenv venv(python, seed);
  for (size_t round = 0; round < kRounds; ++round) {
    for (size_t changes = 0; changes <= round % kChangesInRound; ++changes) {
      venv.change();
    }
    venv.build_and_compare();
    if (round % kChangesInRound == 0) {
      venv.install_unrelated(round);
    }
    if (round % 3 == 1) {
      venv.move(round);
    }
  }
}

TEST_CASE("after random changes to a venv a build gives what Python gives by hand (seed 1)") {
  check_random_changes("python3", 1);
}

TEST_CASE("after random changes to a venv a build gives what Python gives by hand (seed 2)") {
  // That one may lie in root's home, where no other user can reach it.
  const std::string python = environment_variable("MLBUILD_TEST_PYTHON").value_or("");
  const std::string found = TestWorkspace().shell("command -v " + shell_word(python) + " || true");
  check_random_changes(found.empty() ? "python3" : python, 2);
}

}  // namespace
}  // namespace mlbuild::test
