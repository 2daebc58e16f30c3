#include "support/workspace.h"

namespace mlbuild::test {
namespace {

struct Accepting : TestWorkspace {
  explicit Accepting(const std::string& sources = "srcs = ['t.sh']") {
    write("t.sh", "echo trainng >&2; echo model\n");
    write("BUILD.toml", step("a", "sh t.sh > $OUT", sources + "\nparams.n = 1") +
                            step("b", "cat ${{inputs.a}} > $OUT", "inputs.a = ':a'"));
  }

  void mend_the_typo() const { write("t.sh", "echo training >&2; echo model\n"); }
};

TEST_CASE("an accepted edit keeps the result, in this store only, and shows in the lineage") {
  for (const char* sources : {"srcs = ['t.sh']", "may_read = ['.']"}) {
    INFO(sources);
    Accepting ws(sources);
    Accepting teammate(sources);
    ws.launch.env["MLBUILD_REMOTE_CACHE"] = teammate.launch.env["MLBUILD_REMOTE_CACHE"] =
        ws.path("../shared");
    ws.build();
    ws.mend_the_typo();
    const Outcome accepted = ws.run({"accept", ":a"});
    CHECK_MENTIONS(accepted.out, "accepted the edits to //:a");
    CHECK_OMITS(accepted.err, start_mark("a"));
    ws.remove("mlbuild-out");
    const Report report = ws.build();
    CHECK(report.ran() == "");
    CHECK_MENTIONS(report["//:a"].reasons, "with edits that were accepted");
    CHECK(ws.output("a/out") == "model\n");
    const std::string lineage = ws.run({"lineage", ":a"}).out;
    CHECK_MENTIONS(lineage, "accepted    by ");
    CHECK_MENTIONS(lineage, "+echo training");
    CHECK_OMITS(lineage, "accepted    BUILD.toml");
    CHECK_MENTIONS(ws.run({"logs", ":a"}).out, "trainng");
    CHECK_MENTIONS(ws.run({"accept", ":a"}).out, "nothing to accept");
    ws.run({"fsck"});

    teammate.mend_the_typo();
    CHECK(teammate.build({"-n"})["//:a"].status == "stale");
    ws.write("t.sh", "echo other\n");
    CHECK(ws.ran() == "a b");
  }
}

TEST_CASE("an accepted result is not registered, until --exact has run it again") {
  const Accepting ws;
  ws.build();
  ws.mend_the_typo();
  ws.run({"accept", ":a"});
  for (const char* subject : {":a", ":b", "3"}) {
    CHECK_MENTIONS(ws.run({"model", "register", subject, "m"}, 1).err, "//:a has a result that was accepted");
  }
  CHECK(!ws.exists("registry.toml"));
  CHECK(ws.build({"--exact"})["//:a"].reasons == "--exact ignores accepted edits");
  CHECK(ws.build()["//:a"].reasons == "");
  ws.run({"model", "register", ":a", "m"});
}

TEST_CASE("an accepted result does not come back once a real run holds for its text") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ws.write("BUILD.toml", step("a", "python3 t.py > $OUT", "may_read = ['.']"));
  ws.write("t.py", "print(2)\n");
  ws.build();
  ws.write("t.py", "print(3)\n");
  ws.run({"accept", ":a"});
  ws.write("t.py", "print(3)  # Three.\n");
  ws.build({"--force"});
  ws.write("t.py", "print(4)\n");
  ws.build();
  ws.write("t.py", "print(3)\n");
  CHECK(ws.ran() == "");
  CHECK(ws.output("a/out") == "3\n");
}

TEST_CASE("accept takes only edits to sources, and runs nothing") {
  const Accepting ws;
  CHECK_MENTIONS(ws.run({"accept", ":a"}, 1).err, "no earlier result");
  ws.build();
  ws.mend_the_typo();
  CHECK_MENTIONS(ws.run({"accept", ":a", "--set", ":a.n=2"}, 1).err, "more has changed: param n: 1 -> 2");
  CHECK_MENTIONS(ws.run({"accept", ":b"}, 1).err, "accept runs nothing");
  CHECK(ws.ran() == "a");
}

TEST_CASE("the reason for a long command shows the part that changed") {
  const TestWorkspace ws;
  const std::string command =
      "[a]\ncommand = 'echo --epochs=10 --batch=32 --lr=@ --momentum=0.9 --out=model.pt --seed=1'";
  ws.write("BUILD.toml", replace_all(command, "@", "0.1"));
  ws.build();
  ws.write("BUILD.toml", replace_all(command, "@", "0.05"));
  CHECK(ws.build()["//:a"].reasons ==
        "command: ... --batch=32 --lr=0.1 --momentum=0.9 ... -> ... --batch=32 --lr=0.05 --momentum=0.9 ...");
}

}  // namespace
}  // namespace mlbuild::test
