// Random graphs under random edits. Each incremental build must give what a clean one gives, and must run
// exactly the steps that a model of the cache has not seen before.

#include <unistd.h>

#include <random>
#include <set>

#include "os/fs/files.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

constexpr size_t kTargets = 8;
constexpr size_t kPackageCount = 3;
constexpr size_t kEdits = 30;

struct Node {
  std::set<size_t> reads;  ///< Earlier nodes.
  size_t param = 0;
  bool lossy = false;  ///< Its output has few values, so that changes often stop here.
  bool reads_data = false;
};

std::string name_of(size_t node) {
  return "t" + std::to_string(node);
}

std::string package_of(size_t node) {
  return "p" + std::to_string(node % kPackageCount);
}

std::string output_of(size_t node) {
  return package_of(node) + "/" + name_of(node) + "/out";
}

std::string sources_of(size_t node) {
  return package_of(node) + "/" + name_of(node) + "_sources";
}

class RandomProject {
 public:
  explicit RandomProject(unsigned seed) : random_(seed), nodes_(kTargets) {
    ws_.write("data/fixed", "data");
    for (size_t node = 0; node < kTargets; ++node) {
      ws_.write(sources_of(node) + "/fixed.in", "source");
      for (int i = 0; i < 3; ++i) {
        edit_declaration(node);
      }
    }
    write_declarations();
  }

  /// Values come from small sets, so that edits often return to an earlier state.
  void edit() {
    const size_t node = pick(kTargets);
    const std::string folder = pick(4) == 0 ? "data" : sources_of(node);
    const std::string file = folder + "/" + Strings{"a.in", "sub/b.in", "ignored.txt"}[pick(3)];
    const std::string text = std::to_string(pick(2));
    const std::string output = "mlbuild-out/" + output_of(node);
    const Strings scripts = {
        "mkdir -p $(dirname $f); echo " + text + " > $f",
        "mkdir -p $(dirname $f); echo " + text + " > ../new; mv ../new $f",
        "if [ -e $f ]; then touch -r $f ../times; echo " + text + " > $f; touch -r ../times $f; fi",
        "if [ -x $f ]; then chmod -x $f; elif [ -e $f ]; then chmod +x $f; fi",
        "rm -f $f",
        "touch " + folder + "/*",
        "rm -f " + output,
        "rm -f " + output + "; mkdir -p $(dirname " + output + "); echo forged > " + output,
    };
    const size_t choice = pick(scripts.size() + 3);
    if (choice < scripts.size()) {
      UNSCOPED_INFO("f=" << file << "; " << scripts[choice]);
      ws_.shell("f=" + file + "; " + scripts[choice]);
    } else {
      edit_declaration(node);
      write_declarations();
    }
  }

  void build_and_compare() {
    const TestWorkspace clean;
    clean.shell("cp -a " + ws_.top + "/{data,p?} .");
    clean.build();

    const Report report = ws_.build();
    for (size_t node = 0; node < kTargets; ++node) {
      INFO(declaration(node) << report.err);
      REQUIRE(ws_.output(output_of(node)) == clean.output(output_of(node)));
      const bool is_new = seen_.insert(all_that_it_sees(node, clean)).second;
      REQUIRE(report.starts(name_of(node)) == (is_new ? 1U : 0U));
      REQUIRE((!is_new || !report["//" + package_of(node) + ":" + name_of(node)].reasons.empty()));
    }
    REQUIRE(ws_.ran() == "");
  }

  const TestWorkspace& workspace() const { return ws_; }

 private:
  size_t pick(size_t count) { return random_() % count; }

  void edit_declaration(size_t index) {
    Node& node = nodes_[index];
    const size_t choice = pick(6);
    if (choice == 0) {
      node.param = pick(3);
    } else if (choice == 1) {
      node.lossy = !node.lossy;
    } else if (choice == 2) {
      node.reads_data = !node.reads_data;
    } else if (index > 0) {
      const size_t other = pick(index);
      if (!node.reads.insert(other).second) {
        node.reads.erase(other);
      }
    }
  }

  std::string declaration(size_t index) const {
    const Node& node = nodes_[index];
    std::string keys =
        "srcs = ['" + name_of(index) + "_sources/**/*.in']\nparams.p = " + std::to_string(node.param);
    std::string command =
        "show() { find -L . -type f -perm -100 | sort; grep -R . . | sort; }; { show; echo ${{params.p}}";
    for (const size_t other : node.reads) {
      keys += "\ninputs." + name_of(other) + " = '//" + package_of(other) + ":" + name_of(other) + "'";
      command += "; cksum < ${{inputs." + name_of(other) + "}}";
    }
    if (node.reads_data) {
      keys += "\ninputs.data = '//data/'";
      command += "; cd ${{inputs.data}}; show";
    }
    return step(name_of(index),
                command + (node.lossy ? "; } | cksum | cut -c3 | tr 1-9 000011111" : "; }") + " > $OUT",
                keys);
  }

  void write_declarations() const {
    for (size_t package = 0; package < kPackageCount; ++package) {
      std::string text;
      for (size_t node = package; node < kTargets; node += kPackageCount) {
        text += declaration(node);
      }
      ws_.write(package_of(package) + "/BUILD.toml", text);
    }
  }

  std::string describe_files(const std::string& folder, std::string_view ending) const {
    std::string text;
    for (const std::string& name : files_below(ws_.path(folder))) {
      const std::string path = ws_.path(folder + "/" + name);
      if (name.ends_with(ending)) {
        text += name + (status_of(path).is_executable() ? "*" : " ") + read_file(path);
      }
    }
    return text;
  }

  std::string all_that_it_sees(size_t index, const TestWorkspace& built) const {
    std::string text = declaration(index) + describe_files(sources_of(index), ".in");
    for (const size_t other : nodes_[index].reads) {
      text += "|" + built.output(output_of(other));
    }
    if (nodes_[index].reads_data) {
      text += "|" + describe_files("data", "") + (ws_.exists("data/sub") ? "sub/" : "");
    }
    return text;
  }

  std::mt19937 random_;
  std::vector<Node> nodes_;
  std::set<std::string> seen_;
  TestWorkspace ws_;
};

void check_random_edits(unsigned seed) {
  RandomProject project(seed);
  for (size_t round = 0; round < kEdits; ++round) {
    INFO("seed " << seed << ", round " << round);
    if (round % 15 == 5) {
      usleep(2'200'000);  // Only files that are two seconds old have their digests remembered.
    }
    project.build_and_compare();
    for (size_t edits = 0; edits <= round % 3; ++edits) {
      project.edit();
    }
  }
  project.workspace().run({"fsck"});
}

TEST_CASE("after random edits an incremental build equals a clean one and repeats no work (seed 1)") {
  check_random_edits(1);
}

TEST_CASE("after random edits an incremental build equals a clean one and repeats no work (seed 2)") {
  check_random_edits(2);
}

}  // namespace
}  // namespace mlbuild::test
