#include "support/workspace.h"

namespace mlbuild::test {
namespace {

class CopiedBack : public TestWorkspace {
 public:
  CopiedBack() {
    write("t.sh", "ls > /dev/null; mkdir -p out/$1; echo $1 | tee out/model out/$1/log > score\n");
    write("BUILD.toml", R"([a]
      command = 'sh t.sh ${{params.v}}'
      may_read = ['.']
      params = { v = 1 }
      outputs = { out = 'out/', score = 'score' }
      copy_back = true)");
  }

  Report build_with(int value) const { return build({"--set", "//:a.v=" + std::to_string(value)}); }
  std::string files() const { return shell("grep -r . out score | LC_ALL=C sort"); }
};

TEST_CASE("copy_back keeps the usual places up to date, and makes nothing stale") {
  const CopiedBack ws;
  ws.build_with(1);
  ws.build_with(2);
  CHECK(ws.files() == "out/2/log:2\nout/model:2\nscore:2\n");
  CHECK(!ws.exists("out/1"));
  CHECK(ws.build_with(1).ran().empty());
  ws.remove("out");
  CHECK(ws.ran().empty());
  CHECK(ws.files() == "out/1/log:1\nout/model:1\nscore:1\n");

  ws.build({"-n", "--set", "//:a.v=2"});
  CHECK(ws.read("score") == "1\n");
}

TEST_CASE("copy_back leaves alone what a user made, edited or added") {
  const CopiedBack ws;
  ws.write("score", "mine\n");
  CHECK(contains(ws.build_with(1).err, "your own score"));
  ws.write("out/model", "edited\n");
  ws.write("out/1/notes", "added\n");
  CHECK(contains(ws.build_with(2).err, "out/model"));
  CHECK(ws.files() == "out/1/notes:added\nout/2/log:2\nout/model:edited\nscore:mine\n");
  ws.remove("score");
  ws.build_with(2);
  CHECK(ws.read("score") == "2\n");
}

TEST_CASE("add --copy-back puts the files where the command wrote them, also under a new name each time") {
  const TestWorkspace ws;
  ws.write("t.sh", "d=run-2030-01-01_10-00-0$(cat n); mkdir -p $d; cp n $d/model\n");
  ws.write("n", "1");
  ws.run({"add", "--copy-back", "a", "--", "sh", "t.sh"});
  CHECK(contains(ws.read("BUILD.toml"), "*"));
  CHECK(ws.read("run-2030-01-01_10-00-01/model") == "1");
  CHECK(ws.ran().empty());
  ws.write("n", "2");
  CHECK(ws.ran() == "a");
  CHECK(ws.shell("find run-* -type f") == "run-2030-01-01_10-00-02/model\n");
}

TEST_CASE("copy_back is refused where it could only go wrong") {
  const TestWorkspace ws;
  const std::string start = "[a]\ncommand = 'echo > o.txt'\noutputs = { o = 'o.txt' }\ncopy_back = true\n";
  ws.write("i.txt", "");
  ws.write("BUILD.toml", start + "matrix = { seed = [1, 2] }");
  CHECK(contains(ws.run({"//:a"}, 2).err, "same place"));
  ws.write("BUILD.toml", start + "srcs = ['*.txt']");
  CHECK(contains(ws.run({"//:a"}, 2).err, "\"!o.txt\""));
  ws.write("BUILD.toml", start + "srcs = ['*.txt', '!o.txt']");
  CHECK(ws.ran() == "a");
  CHECK(ws.ran().empty());
}

}  // namespace
}  // namespace mlbuild::test
