#include <fmt/format.h>

#include "os/fs/files.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// //:many writes a folder that is too large to be copied for its reader.
std::string many_files_and(const std::string& reader) {
  return step("read", "cd ${{inputs.files}}; " + reader, "inputs.files = ':many'") + R"(
[many]
outputs.files = 'files/'
command = '''cd ${{outputs.files}}; mkdir empty; ln -s 1 link; echo 7 > twin; echo 'echo ran' > tool
chmod +x tool; for n in $(seq 1100); do echo $n > $n; done'''
)";
}

TEST_CASE("another step's large folder looks like a copy, and what is written in it stays with the step") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", many_files_and(R"((ls | wc -l; ./tool; readlink link; [ 7 -ef twin ] || echo apart
cp 2 /tmp/own; echo more >> /tmp/own; touch new; echo bad >> 3 || true) > $OUT)"));
  ws.build();
  CHECK(ws.output("read/out") == "1104\nran\n1\napart\n");
  ws.write("BUILD.toml", many_files_and("(cat 3; ls | wc -l) > $OUT"));
  CHECK(ws.ran() == "read");
  CHECK(ws.output("read/out") == "3\n1104\n");
  ws.run({"fsck"});
}

TEST_CASE("a very large output is placed whole, and an edit that keeps its size and time is undone") {
  const TestWorkspace ws;
  const std::string bytes = "yes weights | head -c 270000001";
  const std::string edit =
      "cd mlbuild-out/a; touch -r out ../../then; printf x | dd of=out bs=1 seek=9 conv=notrunc; touch -r "
      "../../then out";
  ws.write("BUILD.toml", step("a", "(" + bytes + " || true) > $OUT"));
  CHECK(ws.ran() == "a");
  ws.shell(edit);
  CHECK(ws.ran() == "");
  CHECK(ws.shell("cksum < mlbuild-out/a/out") == ws.shell("(" + bytes + " || true) | cksum"));
}

TEST_CASE("a step that cannot work in a mounted folder gets a copy") {
  for (const std::string command : {"gzip 999", "perl -e 'rename(\"empty\", \"other\") or die $!'"}) {
    const TestWorkspace ws;
    ws.write("BUILD.toml", many_files_and(command + "; ls | wc -l > $OUT"));
    const Outcome outcome = ws.run({"//:read"});
    CHECK_MENTIONS(outcome.err, "runs again on a copy");
    CHECK(ws.output("read/out") == "1104\n");
  }
}

TEST_CASE("damage to a stored folder never reaches its reader, and gc removes the folder") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", many_files_and("(cat 5 6; ls | wc -l) > $OUT"));
  ws.build();
  for (const std::string damage : {"echo 0 > 5", "rm 6", "touch stray"}) {
    INFO(damage);
    ws.shell("for tree in .mlbuild/store/trees/" + std::string(32, '?') +
             "; do [ ! -d $tree ] || (cd $tree/files; " + damage + "); done");
    CHECK(ws.ran({"//:read", "--force"}) == "read");
    CHECK(ws.output("read/out") == "5\n6\n1104\n");
  }
  ws.run({"gc", "--max-size", "1G"});
  CHECK(list_folder(ws.path(".mlbuild/store/trees")).size() <= 1);
  ws.run({"gc", "--max-size", "0"});
  CHECK(list_folder(ws.path(".mlbuild/store/trees")).empty());
}

TEST_CASE("versions of a large folder share their files on the disk") {
  const TestWorkspace ws;
  for (const std::string version : {"1", "2", "3"}) {
    ws.write("BUILD.toml", step("read", "cat ${{inputs.files}}/0 > $OUT", "inputs.files = ':many'") +
                               "[many]\noutputs.files = 'files/'\ncommand = 'cd ${{outputs.files}}; echo v" +
                               version + " > 0; for n in $(seq 1100); do echo $n > $n; done'");
    ws.build();
    CHECK(ws.output("read/out") == "v" + version + "\n");
  }
  CHECK(ws.shell("find .mlbuild/store/trees -type f -printf '%i\\n' | sort -u | wc -l") == "1103\n");
  ws.run({"fsck"});
}

TEST_CASE("every edit to a large folder in mlbuild-out is noticed, long after it was placed") {
  const TestWorkspace ws;
  const Strings edits{"touch -r 5 ../time; echo 6 > 5; touch -r ../time 5", "mv 5 swap; mv 6 5; mv swap 6",
                      "ln -sf 2 link", "touch empty/stray", "chmod +x 5"};
  ws.write("BUILD.toml", many_files_and("true > $OUT") + "\nmatrix.n = [0, 1, 2, 3, 4]");
  ws.build({"//:many"});
  ws.shell("sleep 2.1");
  ws.build({"//:many"});
  ws.shell("cp -a mlbuild-out/many ../before");
  for (size_t n = 0; n < edits.size(); ++n) {
    ws.shell(fmt::format("cd mlbuild-out/many/*{}/files; {}", n, edits[n]));
  }
  for (const auto& [label, report] : ws.build({"//:many"}).targets) {
    CHECK_MENTIONS(report.reasons, "restored");
  }
  ws.shell("diff -r --no-dereference ../before mlbuild-out/many");
}

TEST_CASE("links in a large folder are shown as what they point to") {
  const TestWorkspace ws;
  ws.shell(R"(mkdir -p data/sub ../far/large/.git ../far/small
for n in $(seq 300); do echo $n > data/$n; echo far $n > ../far/large/$n; done
echo one > ../far/one; echo two > ../far/small/two; head -c 2000000 /dev/zero > ../far/big
ln -s ../../../far/one data/sub/one; ln -s ../../far/{large,small,big} data; ln -s ../small ../far/large/inner)");
  ws.write("BUILD.toml", step("a", R"(cd ${{inputs.data}}
(find . -type l -o -name .git; cat 1 sub/one large/2 small/two large/inner/two; wc -c < big) > $OUT)",
                              "inputs.data = 'data/'"));
  ws.build();
  CHECK(ws.output("a/out") == "1\none\nfar 2\ntwo\ntwo\n2000000\n");
  ws.write("../far/large/2", "edited\n");
  CHECK(ws.ran() == "a");
  CHECK_MENTIONS(ws.output("a/out"), "edited");
}

TEST_CASE("a way out of a mounted folder is watched, though its own files are not") {
  for (const std::string way : {"data/../notes/a", "data/way", "./data/ways/a", "database"}) {
    INFO(way);
    const TestWorkspace ws;
    ws.shell(
        "mkdir data notes; for n in $(seq 300); do echo $n > data/$n; done; echo one | tee notes/a database");
    ws.write("BUILD.toml",
             step("a", "ln -s ../notes/a data/way; ln -s ../notes data/ways; cat data/7 " + way + " > $OUT",
                  "may_read = ['.']\ninputs.data = { from = 'data/', at = 'data' }"));
    ws.build();
    CHECK(ws.output("a/out") == "7\none\n");
    CHECK(ws.ran().empty());
    ws.shell("echo two | tee notes/a database");
    CHECK(ws.ran() == "a");
    CHECK(ws.output("a/out") == "7\ntwo\n");
  }
}

TEST_CASE("a library is preloaded only beside a mounted folder, and never in place of the step's own") {
  const TestWorkspace ws;
  const std::string command =
      "(echo ${LD_PRELOAD-none}; cat /proc/self/maps | grep -c unwatched-open || true) > $OUT";
  ws.shell("mkdir data; for n in $(seq 300); do echo $n > data/$n; done");
  ws.write("BUILD.toml", step("small", command) + step("large", command, "inputs.data = 'data/'") +
                             step("own", command, "inputs.data = 'data/'\nenv.LD_PRELOAD = ''"));
  ws.build();
  CHECK(ws.output("small/out") == "none\n0\n");
  CHECK(ws.output("own/out") == "\n0\n");
  CHECK(!ws.output("large/out").ends_with("\n0\n"));
}

TEST_CASE("a sparse output stays sparse") {
  const TestWorkspace ws;
  const std::string write = "truncate -s 20M $OUT; echo middle >> $OUT; truncate -s 50000001 $OUT";
  ws.write("BUILD.toml", step("a", write));
  ws.build();
  ws.shell("OUT=../by-hand; " + write + "; cmp $OUT mlbuild-out/a/out");
  CHECK(std::stoi(ws.shell("du -skc .mlbuild/store mlbuild-out | tail -n1")) < 2000);
}

std::string chain() {
  return step("a", "echo 1 > $OUT") + step("b", "cat ${{inputs.a}} > $OUT", "inputs.a = ':a'");
}

TEST_CASE("when only requested outputs are placed, none in mlbuild-out is left outdated") {
  const TestWorkspace ws;
  ws.write("workspace.toml", "[outputs]\nplace = 'requested'");
  ws.write("BUILD.toml", chain());
  const Report first = ws.build({"//:b"});
  CHECK(first.ran() == "a b");
  CHECK(first["//:a"].outputs.empty());
  CHECK(ws.output("b/out") == "1\n");
  CHECK(ws.ran({"//:b"}).empty());
  CHECK(!ws.exists("mlbuild-out/a"));
  CHECK_MENTIONS(ws.run({"lineage", "//:b"}).out, "//:a");

  CHECK(ws.ran({"//:a"}).empty());
  CHECK(ws.output("a/out") == "1\n");
  ws.shell("sed -i 's/echo 1/echo 2/' BUILD.toml");
  CHECK(ws.ran({"//:b"}) == "a b");
  CHECK(ws.output("a/out") == "2\n");
}

TEST_CASE("an output that was not placed and is lost from the store is made again") {
  const TestWorkspace ws;
  ws.write("workspace.toml", "[outputs]\nplace = 'requested'");
  ws.write("BUILD.toml", chain());
  ws.build({"//:b"});
  ws.shell("rm -rf .mlbuild/store/blobs mlbuild-out; sed -i 's/cat /cat -n /' BUILD.toml");
  CHECK(ws.ran({"//:b"}) == "a b");
  ws.shell(
      "blob=$(grep -rlx 1 .mlbuild/store/blobs); chmod u+w $blob; echo 2 > $blob; sed -i 's/-n/-E/' "
      "BUILD.toml");
  CHECK(ws.ran({"//:b"}) == "a b");
  CHECK(ws.build({"//:a"})["//:a"].reasons.empty());
}

TEST_CASE("with link_above, a large output is on the disk once, and an edit to it is never served") {
  const TestWorkspace ws;
  ws.write("workspace.toml", "[outputs]\nlink_above = '1M'");
  ws.write("BUILD.toml", step("a", "yes | head -c 3000000 > $OUT || true") +
                             step("b", "wc -c < ${{inputs.a}} > $OUT", "inputs.a = ':a'"));
  ws.build();
  CHECK(ws.shell("stat -c '%h %A' mlbuild-out/{a,b}/out | cut -c1-5") == "2 -r-\n1 -rw\n");
  CHECK(ws.ran().empty());
  ws.shell("chmod u+w mlbuild-out/a/out; echo edited >> mlbuild-out/a/out");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out").size() == 3'000'000);
}

TEST_CASE("a step whose linked input is written to meanwhile is not cached") {
  for (const std::string count : {"0", "1100"}) {
    const TestWorkspace ws;
    ws.write("workspace.toml", "[outputs]\nlink_above = '1M'");
    ws.write("BUILD.toml",
             step("b",
                  "touch $HOME/began; until [ $(head -n1 ${{inputs.a}}/big) != 1 ]; do sleep 0.05; done; "
                  "true > $OUT",
                  "inputs.a = ':a'") +
                 "[a]\noutputs.d = 'd/'\ncommand = 'cd ${{outputs.d}}; seq 500000 > big; for n in $(seq " +
                 count + "); do echo $n > $n; done'");
    ws.build({"//:a"});
    Process build = ws.start({"//:b"});
    ws.shell(
        "until ls .mlbuild/store/runs/*/home/began; do sleep 0.05; done\n"
        "chmod u+w mlbuild-out/a/d/big; echo 2 > mlbuild-out/a/d/big");
    const Outcome outcome = build.wait();
    CHECK(outcome.status == 1);
    CHECK_MENTIONS(outcome.err, "changed while the step ran");
  }
}

TEST_CASE("faulty settings for outputs are refused at their place") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", chain());
  for (const std::string line : {"place = 'some'", "link_above = 'big'", "links = true"}) {
    ws.write("workspace.toml", "[outputs]\n" + line);
    CHECK_MENTIONS(ws.run({"//:b"}, 2).err, "workspace.toml:2:");
  }
}

}  // namespace
}  // namespace mlbuild::test
