// `each`: a command that runs once for each share of a folder.

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "e2e/every_sandbox.h"
#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// //:a writes each file of texts/ in capitals, and //:all gathers them.
class Divided : public TestWorkspace {
 public:
  explicit Divided(int files, const std::string& each = "'d'", const std::string& more = "") {
    shell("mkdir texts");
    for (int number = 0; number < files; ++number) {
      write(fmt::format("texts/{}/{}", number % 3, number), fmt::format("text {}\n", number));
    }
    write("one.sh", "tr a-z A-Z < $1\n");
    declare(each, more);
  }

  void declare(const std::string& each, const std::string& more, const std::string& input = "texts/") const {
    write("BUILD.toml",
          "[a]\nmay_read = ['*.sh']\noutputs.o = 'done/'\ninputs.d = '" + input + "'\neach = " + each +
              "\ncommand = 'for f in $(cd ${{inputs.d}}; find . -type f); do mkdir -p done/${f%/*}; "
              ". one.sh ${{inputs.d}}/$f > done/$f; done'\n" +
              more + "\n" +
              step("gather", "cd ${{inputs.a}}; find . -type f | sort | xargs -r cat > $OUT",
                   "inputs.a = ':a'"));
  }

  std::string by_hand() const { return shell("cd texts; find . -type f | sort | xargs -r cat | tr a-z A-Z"); }

  /// Such as "2 of 7 shares ran"; empty if no share was looked at.
  std::string shares(const Strings& arguments = {}) const {
    const std::string reasons = build(arguments)["//:a"].reasons;
    return contains(reasons, " ran") ? reasons.substr(0, reasons.find('\n')) : "";
  }
};

TEST_CASE("each runs only the shares whose files changed, and shows one target") {
  const Divided ws(6);
  const Report first = ws.build();
  CHECK(first.targets.size() == 2);
  CHECK_OMITS(first.err, "share-");
  CHECK_MENTIONS(first.err, "2 ran, 0 cached");
  CHECK(ws.shares() == "");
  ws.write("texts/new", "new\n");
  ws.write("texts/1/1", "edited\n");
  ws.remove("texts/2");
  CHECK_MENTIONS(ws.build({"-n"})["//:a"].reasons, "new added");
  CHECK(ws.shares() == "2 of 5 shares ran");
  CHECK(ws.output("gather/out") == ws.by_hand());
  CHECK(ws.shell("ls mlbuild-out/a mlbuild-out/a/done") ==
        "mlbuild-out/a:\ndone\n\nmlbuild-out/a/done:\n0\n1\nnew\n");
  ws.remove("texts/new");
  CHECK(ws.shares() == "0 of 4 shares ran");
  CHECK(ws.shares({"//:a", "--force"}) == "4 of 4 shares ran");
  CHECK(ws.shares({"--check"}) == "4 of 4 shares ran");
  CHECK_OMITS(ws.run({"runs"}).out, "share-");
  CHECK_MENTIONS(ws.run({"runs", "--shares"}).out, "share-");
  CHECK_OMITS(ws.run({"lineage", "//:gather", "--full"}).out, "share-");
  CHECK_OMITS(ws.run({"lineage", "--downstream", "texts/1/1"}).out, "share-");
  const std::string share =
      json_at(ws.run({"lineage", "mlbuild-out/a/done/1/1", "--json"}).out, "/share/label");
  CHECK_MENTIONS(ws.run({"logs", "//:a"}).out, "//:a[share-");
  CHECK_MENTIONS(ws.run({"lineage", share, "--full"}).out, "folder of 7 B");
  CHECK_MENTIONS(ws.run({"reproduce", "//:gather"}).out, "byte for byte");
}

TEST_CASE("each's result holds only while what any of its shares used does") {
  Divided ws(3);
  ws.write("../bin/tool", "#!/bin/sh\necho first\n", 0755);
  ws.put_first_on_path("../bin");
  ws.write("rare.sh", "echo rare\n");
  ws.write("one.sh", "case $1 in */1) . rare.sh;; */2) tool;; esac\n");
  ws.build();
  ws.write("unused.sh", "");
  CHECK(ws.shares() == "");
  ws.write("rare.sh", "echo edited\n");
  CHECK(ws.shares() == "1 of 3 shares ran");
  ws.write("../bin/tool", "#!/bin/sh\necho second\n", 0755);
  CHECK(ws.shares() == "1 of 3 shares ran");
  CHECK(ws.output("gather/out") == "edited\nsecond\n");
}

TEST_CASE(
    "after random changes to a folder, each gives what the command gives by hand, and runs few shares") {
  const Divided ws(60, "{ input = 'd', batch = 5 }");
  ws.build();
  std::mt19937 random(16);
  for (int round = 0; round < 25; ++round) {
    const unsigned number = random() % 80;
    const std::string name = fmt::format("texts/{}/{}", number % 3, number);
    const Strings changes{"rm -rf " + name, fmt::format("rm -rf {0}; echo round {1} > {0}", name, round),
                          fmt::format("rm -rf {0}; mkdir {0}; echo inner > {0}/x", name),
                          "echo junk > mlbuild-out/a/done/junk",
                          "rm -rf mlbuild-out/a/done/1; ln -s ../../../texts/1 mlbuild-out/a/done/1"};
    const std::string& change = changes[random() % changes.size()];
    INFO(change);
    const std::string expected = (ws.shell(change), ws.by_hand());
    const std::string shares = ws.shares();
    CHECK((shares.empty() || std::stoi(shares) <= 3));
    REQUIRE(ws.output("gather/out") == expected);
    REQUIRE(ws.shell("cd mlbuild-out/a/done; find . -type f | sort | xargs cat") == expected);
    REQUIRE(ws.by_hand() == expected);
  }
}

TEST_CASE("a share that fails names its files, and the finished ones are kept") {
  const Divided ws(6);
  ws.write("one.sh", "if grep -q bad $1; then echo unreadable >&2; exit 3; fi; cat $1\n");
  ws.write("texts/1/4", "bad\n");
  const Report report = ws.build({"-k"}, 1);
  CHECK_MENTIONS(report["//:a"].error, "1 of its 6 shares failed; it is that of 1/4");
  CHECK_MENTIONS(report.err, "unreadable");
  CHECK(report["//:gather"].status == "skipped");
  CHECK(!ws.exists("mlbuild-out/a"));
  CHECK_MENTIONS(ws.run({"logs", "//:a"}).out, "unreadable");
  CHECK(ws.build({}, 1)["//:a"].status == "failed");
  ws.write("texts/1/4", "good\n");
  CHECK(ws.shares() == "1 of 6 shares ran");
}

TEST_CASE("finished shares survive a kill, and a terminal shows one bar") {
  Divided ws(4);
  const Pause pause;
  ws.write("one.sh", pause.command() + "; cat $1\n");
  ws.launch.on_terminal = true;
  Process build = ws.start({"//:a", "-j", "1"});
  pause.wait_until_reached();
  pause.release();
  build.wait_for("shares 1/4");
  pause.wait_until_reached();
  build.signal(SIGKILL);
  CHECK_OMITS(build.wait().err, "share-");
  pause.wait_until_left();
  Process again = ws.start({"//:a"});
  CHECK_MENTIONS(pause.finish(again).err, "3 of 4 shares ran");
}

TEST_CASE("an edit between two shares reaches neither, so that no result mixes two texts") {
  const Divided ws(3);
  const Pause pause;
  ws.write("one.sh", pause.command() + "; echo old\n");
  Process build = ws.start({"//:gather", "-j", "1"});
  pause.wait_until_reached();
  ws.write("one.sh", "echo new\n");
  CHECK(pause.finish(build).status == 0);
  CHECK(ws.output("gather/out") == "old\nold\nold\n");
  CHECK(ws.ran() == "a gather");
  CHECK(ws.output("gather/out") == "new\nnew\nnew\n");
}

TEST_CASE("each takes an empty folder, large files, another target's output and a matrix") {
  const Divided ws(0);
  ws.build();
  CHECK(ws.shell("ls -A mlbuild-out/a/done") == "");
  ws.shell("for n in 1 2; do yes text $n | head -c 2000000 > texts/$n || true; done");
  CHECK(ws.shares() == "2 of 2 shares ran");
  ws.declare(
      "'d'",
      "[made]\ninputs.t = 'texts/'\noutputs.o = 'texts/'\ncommand = 'cp ${{inputs.t}}/* ${{outputs.o}}'",
      ":made");
  ws.build();
  ws.write("texts/3", "more\n");
  CHECK(ws.shares() == "1 of 3 shares ran");
  CHECK(ws.output("gather/out") == ws.by_hand());
  ws.declare("'d'", "matrix.n = [1, 2]");
  CHECK(ws.ran() == "a[n=1] a[n=2] gather");
  CHECK(ws.output("a/n=2/done/3") == "MORE\n");
}

TEST_CASE("a clone without the data gets each's result and its shares from the shared cache") {
  Divided ws(5);
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.run({"data", "add", "texts"});
  ws.run({"data", "push"});
  ws.build();
  ws.write("texts/new", "new\n");
  const std::string expected = ws.by_hand();
  ws.shell("cp -r mlbuild-data ../first");
  ws.run({"data", "add", "texts"});
  ws.run({"data", "push"});
  ws.shell("rm -rf .mlbuild mlbuild-out texts; mv mlbuild-data ../second; mv ../first mlbuild-data");
  CHECK(ws.build({"-n"}).with_status("stale") == "");
  ws.shell("rm -r mlbuild-data; mv ../second mlbuild-data");
  CHECK(ws.shares() == "1 of 6 shares ran");
  CHECK(ws.output("gather/out") == expected);
}

TEST_CASE("under may_read, a script that knows the folder's place finds only its share there") {
  const Divided ws(3);
  ws.write("BUILD.toml",
           "[a]\nmay_read = ['.']\ninputs.d = 'texts/'\neach = 'd'\noutputs.o = 'o/'\n"
           "command = 'mkdir -p o; cp texts/*/* o'\n");
  CHECK(ws.shares() == "3 of 3 shares ran");
  ws.write("texts/0/new", "");
  CHECK(ws.shares() == "1 of 4 shares ran");
}

TEST_CASE("each keeps the files of one sample together, and no others") {
  const TestWorkspace ws;
  Strings shares{"1.jpg 1.jpg.json 1.txt",
                 "cat.2.jpg",
                 "cat.3.jpg",
                 "img/4.png mask/4.png",
                 "images/5.jpg labels/5.txt",
                 "6.png 6_mask.png masks/6-2.png",
                 "7_image.png 7_mask.png",
                 "image_8.png mask_8.png",
                 "part.001",
                 "part.002",
                 "scan.json scan.nii.gz",
                 "frame.json"};
  for (int run = 100; run < 117; ++run) {
    shares.push_back(fmt::format("run{0}/last/model.pt run{0}/model.json run{0}/model.pt", run));
    shares.push_back(fmt::format("frame_{}.png", run));
  }
  std::ranges::sort(shares);
  for (const std::string& share : shares) {
    for (const std::string_view file : split(share, ' ')) {
      ws.write("in/" + std::string(file), "");
    }
  }
  ws.write("BUILD.toml",
           "[a]\ninputs.d = 'in/'\neach = 'd'\noutputs.o = 'o/'\ncommand = '''cd ${{inputs.d}}\n"
           "files=$(find * -type f | sort | xargs); echo $files > \"${{outputs.o}}/${files//\\//-}\"'''\n");
  ws.build();
  CHECK(ws.shell("cat mlbuild-out/a/o/* | LC_ALL=C sort") == join(shares, "\n") + "\n");
}

TEST_IN_EVERY_SANDBOX(looks_in_other_share,
                      "a share fails if another has a file that it looks for, on a hit too") {
  int round = 0;
  for (const std::string look : {"test -e ${{inputs.d}}/sub/mask", "cd ${{inputs.d}}; cat ./sub/mask",
                                 "cat here/sub/mask", "ln -s ${{inputs.d}} link; cat link/sub/mask",
                                 "for n in $(seq 6000); do test -e $n || true; done; cat here/sub/mask"}) {
    INFO(look);
    ws.remove("in");
    ws.write("in/sub/photo", std::to_string(++round));
    ws.write("BUILD.toml",
             "[a]\ninputs.d = { from = 'in/', at = 'here' }\neach = 'd'\noutputs.o = 'o/'\ncommand = '(" +
                 look + ") || true'\n");
    ws.build();
    ws.write("in/sub/mask", "");
    for (const Strings& arguments : {Strings{"//:a"}, {"//:a", "--force"}, {"//:a"}}) {
      const Report report = ws.build(arguments, 1);
      CHECK_MENTIONS(report["//:a"].error,
                     "the share of sub/photo looked for sub/mask, which another share has");
      CHECK_MENTIONS(report.err, "inputs.all = \"in/\"");
    }
  }
  ws.write("BUILD.toml",
           "[a]\ninputs = { d = 'in/', all = 'in/' }\neach = 'd'\noutputs.o = 'o/'\n"
           "command = 'cat ${{inputs.all}}/sub/mask'\n");
  ws.build();
  ws.write("BUILD.toml",
           "[a]\ninputs.d = 'in/'\neach = 'd'\noutputs.o = 'o/'\ncommand = 'cat ${{inputs.d}}/sub/mask'\n");
  CHECK_MENTIONS(ws.build({}, 1).err, "a share sees only its own files");
}

TEST_CASE("faults of each name their cause") {
  const Divided ws(2);
  const Strings cases[] = {{"'e'", "", "no input \"e\""},
                           {"{ input = 'd', batch = 0 }", "", "batch"},
                           {"{ batch = 2 }", "", "needs `input`"},
                           {"'d'", "outputs.f = 'file'", "must be a folder"},
                           {"'d'", "expect.n = '> 1'", "no metrics"}};
  for (const Strings& each : cases) {
    ws.declare(each[0], each[1]);
    CHECK_MENTIONS(ws.run({"//:a"}, 2).err, each[2]);
  }
  ws.declare("'d'", "", "one.sh");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "the input d is a file");
  ws.declare("'d'", "");
  ws.write("one.sh", "touch done/index\n");
  const std::string error = ws.build({}, 1)["//:a"].error;
  CHECK_MENTIONS(error, "two shares wrote \"index\"");
  CHECK_MENTIONS(error, "1/1");
}

}  // namespace
}  // namespace mlbuild::test
