#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// Uses the repository ../team, which has a rule and a data target.
class WithModule : public TestWorkspace {
 public:
  WithModule() {
    need_program("git");
    write("../team/workspace.toml", "[workspace]\nroot = 'src'");
    write("../team/src/words/list.txt", "one\n");
    write("../team/src/text/shout.sh", "tr a-z A-Z\n");
    write("../team/src/words/BUILD.toml", step("list", "cat *.txt > $OUT", "srcs = ['//words/*.txt']"));
    write("../team/src/text/BUILD.toml", R"([rules.shout]
srcs = ["shout.sh"]
outputs.out = "out"
command = "sh ${{rule.dir}}/shout.sh < ${{inputs.text}} > ${{outputs.out}}"
inputs.text = { default = "//words:list" })");
    shell("git init -qb main ../team");
    commit();
    write("workspace.toml", "[modules.team]\ngit = '../team'\nrev = 'main'");
    write("BUILD.toml",
          "[loud]\nrule = '@team//text:shout'\n" +
              step("copy", "cat ${{inputs.file}} > $OUT", "inputs.file = '@team//words/list.txt'"));
  }

  void commit() const {
    shell("cd ../team; git add -A; git -c user.name=t -c user.email=t@example.org commit -qm edit");
  }
};

TEST_CASE("a module's rules and data are pinned to a commit, and work offline") {
  const WithModule ws;
  CHECK(ws.build()["@team//words:list"].status == "ran");
  CHECK(ws.output("loud/out") == "ONE\n");
  CHECK(ws.output("copy/out") == "one\n");
  CHECK_MENTIONS(ws.read("mlbuild.lock"), ws.shell("git -C ../team rev-parse HEAD").substr(0, 40));
  CHECK_MENTIONS(ws.run({"lineage", ":loud"}).out, "@team//words:list");
  CHECK_MENTIONS(ws.run({"targets", "@team//..."}).out, "@team//words:list");

  ws.write("../team/src/words/list.txt", "two\n");
  ws.commit();
  ws.remove(".mlbuild/modules");
  CHECK(ws.ran({"--locked"}) == "");
  ws.run({"lock", "--update"});
  ws.remove("../team");
  ws.build();
  CHECK(ws.output("loud/out") == "TWO\n");
}

TEST_CASE("a module's Git LFS pointer is refused where it would be data, and elsewhere does no harm") {
  const WithModule ws;
  ws.write("../team/src/weights/model.bin", "version https://git-lfs.github.com/spec/v1\noid sha256:" +
                                                std::string(64, 'a') + "\nsize 12345\n");
  ws.commit();
  ws.build();
  ws.write("BUILD.toml", step("file", "true", "inputs.w = '@team//weights/model.bin'") +
                             step("folder", "true", "inputs.w = '@team//weights/'"));
  const Report report = ws.build({"-k"}, 1);
  CHECK_MENTIONS(report["//:file"].error, "weights/model.bin is a Git LFS pointer");
  CHECK_MENTIONS(report["//:folder"].error, "weights/model.bin is a Git LFS pointer");
}

TEST_CASE("a module that cannot be had is named") {
  const WithModule ws;
  CHECK_MENTIONS(ws.run({"@other//a:b"}, 2).err, "no module @other");
  CHECK_MENTIONS(ws.run({":loud", "--locked"}, 1).err, "module team");
  ws.write("workspace.toml", "[modules.team]\ngit = '../team'\nrev = 'v9'");
  CHECK_MENTIONS(ws.run({":loud"}, 2).err, "v9");
  ws.write("mlbuild.lock", "<<<<<<< ours\n");
  CHECK_MENTIONS(ws.run({":loud"}, 2).err, "merge conflict");
}

TEST_CASE("lock leaves alone the modules that a pattern does not reach, and other machines' pins") {
  const WithModule ws;
  ws.write("own/BUILD.toml", step("a", "true"));
  ws.run({"lock"});
  ws.write("mlbuild.lock", replace_all(ws.read("mlbuild.lock"), "\"team\": {",
                                       R"("team on aarch64": {"a": ["b"]}, "team": {)"));
  const std::string before = ws.read("mlbuild.lock");
  ws.write("../team/new", "");
  ws.commit();
  ws.run({"lock", "--update", "//own:a"});
  ws.run({"lock"});
  CHECK(ws.read("mlbuild.lock") == before);
}

TEST_CASE("a module's token goes only over https") {
  const WithModule ws;
  ws.write("workspace.toml", ws.read("workspace.toml") + "\ntoken = 'TOKEN'");
  CHECK_MENTIONS(ws.run({":loud"}, 2).err, "only to an https URL");
}

}  // namespace
}  // namespace mlbuild::test
