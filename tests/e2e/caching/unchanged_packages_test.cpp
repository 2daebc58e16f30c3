#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "os/fs/files.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

constexpr int kPackages = 6;

/// One package with a target of each kind. `before` is a file, or a target of another package.
std::string targets_of_every_kind(const std::string& before) {
  const std::string report = R"(echo '{"loss": ${{params.x}}}' >> $MLBUILD_METRICS; )";
  return step("a", "join-files in ${{inputs.before}} > $OUT; echo one >> $OUT",
              "srcs = ['in']\ninputs.before = '" + before + "'") +
         step("glob", "cat lib/*.sh > $OUT", "srcs = ['lib/*.sh', '!lib/skip*']") +
         step("folder", "find ${{inputs.data}}/ -type f | sort | xargs cat > $OUT", "inputs.data = 'data/'") +
         step("part", "ls data > $OUT", "srcs = ['data', '!data/0']") +
         step("params", "cat params.yaml > $OUT", "params_from = ['params.yaml#train']") +
         step("reads", "cat notes/a > $OUT; cat notes/b >> $OUT || true", "may_read = ['notes']") +
         step("passed", "printenv PASSED > $OUT || true", "pass_env = ['PASSED']") +
         step("scraped", "echo score 1 2 | tee $OUT", "scrape.score = 'score (\\d)'\nexpect.score = '> 0'") +
         step("members", "echo ${{params.n}} > $OUT", "matrix.n = [1, 2]") +
         step("spare", "echo spare > $OUT", "manual = true") +
         step("after", "cat ${{inputs.spare}} > $OUT", "inputs.spare = ':spare'") +
         step("fit", report + "cat old > $OUT", "srcs = ['old']\nparams.x = 0") +
         step("tracked", "cat ${{inputs.set}}/* > $OUT", "inputs.set = '../set/'") + R"(
[tune]
rule = 'sweep'
params = { target = ':fit', metric = 'loss', method = 'grid', space = { x = [1, 2] } }
[ruled]
rule = '//rules:say'
[tree]
inputs.a = ':a'
outputs.tree = 'tree/'
command = 'cp ${{inputs.a}} ${{outputs.tree}}/copy'
)";
}

/// Enough targets for packages to be skipped. Every other package reads the one before it.
class Large : public TestWorkspace {
 public:
  Large() {
    write("../tools/bin/join-files", "#!/bin/sh\ncat \"$@\"\n", 0755);
    put_first_on_path("../tools/bin");
    write("filler/BUILD.toml", "[many]\ncommand = 'true'\nmatrix.n = [" + numbers(120) + "]");
    write("rules/BUILD.toml", "[rules.say]\noutputs.out = 'out'\ncommand = 'echo said > ${{outputs.out}}'");
    write("set/0", "0\n");
    run({"data", "add", "set"});
    for (int package = 0; package < kPackages; ++package) {
      for (const char* name : {"in", "old", "lib/a.sh", "data/0", "data/1", "notes/a"}) {
        write(fmt::format("p{}/{}", package, name), fmt::format("{} {}\n", package, name));
      }
      write(fmt::format("p{}/params.yaml", package), "train:\n  lr: 1\n");
      write(fmt::format("p{}/BUILD.toml", package),
            targets_of_every_kind(package % 2 == 1 ? fmt::format("//p{}:a", package - 1) : "old"));
    }
  }

  Strings flags;

  void build_until_skipped() const {
    quick_build();
    quick_build();
    REQUIRE(!list_folder(path(".mlbuild/hits")).empty());
  }

  Report quick_build() const { return build(flags); }

  /// A report in JUnit's form needs every declaration, so no package is skipped.
  Report full_build() const {
    Strings arguments = flags;
    arguments.insert(arguments.end(), {"--junit", "../junit.xml"});
    return build(arguments);
  }

  /// A build that may skip packages must leave nothing to do for one that may not, and say the same.
  void expect_complete_build() const {
    const Report quick = quick_build();
    const Report full = full_build();
    CHECK(quick.targets.size() == full.targets.size());
    for (const auto& [label, report] : full.targets) {
      INFO(label);
      CHECK(report.status == "cached");
      CHECK((report.reasons.empty() || contains(report.reasons, "is the best of")));
      CHECK(report.outputs == quick[label].outputs);
      CHECK(report.metrics == quick[label].metrics);
    }
  }

 private:
  static std::string numbers(int count) {
    return count == 1 ? "1" : numbers(count - 1) + "," + std::to_string(count);
  }
};

TEST_CASE("a skipped package loses a member of a matrix that it no longer has") {
  const Large ws;
  ws.build_until_skipped();
  const std::string declared = ws.read("p0/BUILD.toml");
  ws.write("p0/BUILD.toml", replace_all(declared, "matrix.n = [1, 2]", "matrix.n = [1, 2, 3]"));
  ws.build({"//p0:members"});
  REQUIRE(ws.exists("mlbuild-out/p0/members/n=3"));
  ws.write("p0/BUILD.toml", declared);
  ws.quick_build();
  CHECK_FALSE(ws.exists("mlbuild-out/p0/members/n=3"));
}

TEST_CASE("packages with every kind of target are skipped, with a shared cache and --set too") {
  Large ws;
  ws.write("workspace.toml", fmt::format("[cache]\nremote = '{}'", ws.path("../shared")));
  ws.shell("mkdir ../shared");
  ws.flags = {"--set", "//p1:params.train.lr=2"};
  ws.build_until_skipped();
  // Whatever is looked up now finds nothing.
  ws.shell("rm -r .mlbuild/targets .mlbuild/store/{results,shared} ../shared/*");
  CHECK(ws.quick_build().ran().empty());
  CHECK(!ws.full_build().ran().empty());
}

TEST_CASE("a restored lineage catches up with unchanged packages") {
  const Large ws;
  ws.quick_build();
  ws.shell(
      "mkdir ../backup; cp .mlbuild/lineage.db* ../backup; sed -i 's/echo one/echo afterwards/' "
      "p2/BUILD.toml");
  ws.build_until_skipped();
  ws.shell("rm .mlbuild/lineage.db*; cp ../backup/* .mlbuild");
  ws.quick_build();
  CHECK_MENTIONS(ws.run({"lineage", "//p2:a", "--json"}).out, "afterwards");
}

TEST_CASE("after random edits among unchanged packages a build misses nothing") {
  Large ws;
  std::mt19937 random(7);
  Strings edits{
      "echo $N >> $P/in",
      "touch -r $P/in ../time; tr 0-9 1-90 < $P/in > ../new; cat ../new > $P/in; touch -r ../time $P/in",
      "mv $P/in $P/swap; mv $P/old $P/in; mv $P/swap $P/old",
      "chmod +x $P/in",
      "echo $N > $P/real$N; ln -sf real$N $P/in",
      "sed -i 's/; echo one/; echo one more/' $P/BUILD.toml",
      "echo edited >> mlbuild-out/$P/a/out",
      "touch mlbuild-out/$P/tree/tree/stray",
      "rm mlbuild-out/$P/tune/out",
      "rm -r mlbuild-out/$P",
      "mkdir -p $P/inner; printf '[b]\\ncommand = \"echo %s\"' $N > $P/inner/BUILD.toml",
      "echo $N > $P/lib/new$N.sh",
      "echo $N > $P/data/new$N",
      "echo $N >> $P/data/0",
      R"(printf 'train:\n  lr: %s\n' $N > $P/params.yaml)",
      "echo $N >> $P/notes/a",
      "echo $N > $P/notes/b",
      "echo $N >> $P/old",
      "sed -i 's/= .score (/&?:. )(/' $P/BUILD.toml",
      "sed -i 's/^matrix.n = \\[/&'$N', /' $P/BUILD.toml",
      "sed -i 's/^manual = true/manual = false/' $P/BUILD.toml",
      "sed -i 's/{ x = \\[/&'-$N', /' $P/BUILD.toml",
      "sed -i 's/said/said more/' rules/BUILD.toml",
      "echo $N > set/$N",
      "variable",
      "override",
  };
  ws.build_until_skipped();
  std::ranges::shuffle(edits, random);
  int number = 10;
  for (const std::string& edit : edits) {
    INFO(edit);
    const std::string package = fmt::format("p{}", random() % kPackages);
    if (edit == "variable") {
      ws.launch.env["PASSED"] = "new";
    } else if (edit == "override") {
      ws.flags = {"--set", fmt::format("//{}:glob.env.WORD=new", package)};
    } else {
      ws.shell(fmt::format("P={}; N={}; {}", package, ++number, edit));
    }
    ws.expect_complete_build();
    ws.quick_build();
  }
}

TEST_CASE("unchanged packages notice the host, and faulty declarations") {
  const Large ws;
  ws.build_until_skipped();
  const size_t targets = ws.full_build().targets.size();
  ws.remove("p3/in");
  CHECK_MENTIONS(ws.run({"//..."}, 2).err, "does not exist");
  ws.write("p3/in", "back\n");
  CHECK_MENTIONS(ws.run({"//..."}).err, fmt::format("2 ran, {} cached", targets - 2));
  ws.write("../tools/bin/join-files", "#!/bin/sh\necho upgraded\n", 0755);
  ws.expect_complete_build();
  CHECK(ws.output("p0/a/out") == "upgraded\none\n");
}

TEST_CASE("an input that --set names moves to its package once the file is there") {
  Large ws;
  ws.write("other", "top\n");
  ws.flags = {"--set", "//p0:a.inputs.before=other"};
  ws.build_until_skipped();
  ws.write("p0/other", "package\n");
  ws.quick_build();
  CHECK_MENTIONS(ws.output("p0/a/out"), "package");
}

}  // namespace
}  // namespace mlbuild::test
