#include <fmt/format.h>

#include <chrono>
#include <random>
#include <thread>

#include "os/files.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

constexpr int kPackages = 24;

/// Enough targets for packages to be skipped. Every other package reads the one before it.
class Large : public TestWorkspace {
 public:
  Large() {
    write("../tools/bin/join-files", "#!/bin/sh\ncat \"$@\"\n", 0755);
    put_first_on_path("../tools/bin");
    write("filler/BUILD.toml", "[many]\ncommand = 'true'\nmatrix.n = [" + numbers(200) + "]");
    for (int package = 0; package < kPackages; ++package) {
      write(fmt::format("p{}/old", package), "old\n");
      write(fmt::format("p{}/in", package), fmt::format("{}\n", package));
      declare(package, "");
    }
  }

  void declare(int package, const std::string& word) const {
    const std::string before = package % 2 == 1 ? fmt::format("//p{}:a", package - 1) : "old";
    write(fmt::format("p{}/BUILD.toml", package),
          step("a", "join-files in ${{inputs.before}} > $OUT; echo " + word + " >> $OUT",
               "srcs = ['in']\ninputs.before = '" + before + "'"));
  }

  /// Builds until the packages are unchanged.
  void build_until_skipped() const {
    run({"//..."});
    std::this_thread::sleep_for(std::chrono::milliseconds(2100));
    run({"//..."});
    REQUIRE(!list_folder(path(".mlbuild/settled")).empty());
  }

  /// A build that may skip packages must leave nothing to do for one that may not.
  void expect_complete_build() const {
    run({"//..."});
    for (const auto& [label, report] : build().targets) {
      INFO(label);
      CHECK(report.status + report.reasons == "cached");
    }
  }

 private:
  static std::string numbers(int count) {
    return count == 1 ? "1" : numbers(count - 1) + "," + std::to_string(count);
  }
};

TEST_CASE("a restored lineage catches up with unchanged packages") {
  const Large ws;
  ws.run({"//..."});
  ws.shell("mkdir ../backup; cp .mlbuild/lineage.db* ../backup");
  ws.declare(2, "afterwards");
  ws.build_until_skipped();
  ws.shell("rm .mlbuild/lineage.db*; cp ../backup/* .mlbuild");
  ws.run({"//..."});
  CHECK_MENTIONS(ws.run({"lineage", "//p2:a", "--json"}).out, "afterwards");
}

TEST_CASE("after random edits among unchanged packages a build misses nothing") {
  const Large ws;
  std::mt19937 random(7);
  const std::vector<std::string> edits{
      "echo $RANDOM >> $P/in",
      "touch -r $P/in ../time; tr 0-9 1-90 < $P/in > ../new; cat ../new > $P/in; touch -r ../time $P/in",
      "mv $P/in $P/swap; mv $P/old $P/in; mv $P/swap $P/old",
      "chmod +x $P/in",
      "ln -sf old $P/link; mv $P/link $P/in; [ -e $P/in ] || { rm $P/in $P/old; echo 1 | tee $P/in $P/old; }",
      "sed -i 's/; echo /; echo more /' $P/BUILD.toml",
      "echo edited >> mlbuild-out/$P/a/out",
      "rm -r mlbuild-out/$P",
      "mkdir -p $P/inner; printf '[b]\\ncommand = \"echo %s\"' $RANDOM > $P/inner/BUILD.toml",
  };
  for (int round = 0; round < 4; ++round) {
    ws.build_until_skipped();
    CHECK_MENTIONS(ws.run({"//..."}).err, fmt::format("0 ran, {} cached", ws.build().targets.size()));
    for (const std::string& edit : edits) {
      INFO(edit);
      ws.shell(fmt::format("P=p{}; {}", random() % kPackages, edit));
      ws.expect_complete_build();
    }
  }
}

TEST_CASE("unchanged packages notice the host, and faulty declarations") {
  const Large ws;
  ws.build_until_skipped();
  ws.remove("p3/in");
  CHECK_MENTIONS(ws.run({"//..."}, 2).err, "does not exist");
  ws.write("p3/in", "back\n");
  CHECK_MENTIONS(ws.run({"//..."}).err, "1 ran, 223 cached");
  ws.write("../tools/bin/join-files", "#!/bin/sh\necho upgraded\n", 0755);
  ws.expect_complete_build();
  CHECK(ws.output("p0/a/out") == "upgraded\n\n");
}

}  // namespace
}  // namespace mlbuild::test
