#include "action/run_record.h"
#include "base/encoding.h"
#include "e2e/every_sandbox.h"
#include "os/fs/files.h"

namespace mlbuild::test {
namespace {

std::string writing(const std::string& outputs, const std::string& command, const std::string& more = "") {
  return "[a]\noutputs = { " + outputs + " }\ncommand = " + quote(command) + "\n" + more + "\n";
}

TEST_IN_EVERY_SANDBOX(working_outputs, "outputs are taken from the working folder") {
  ws.write("p/BUILD.toml",
           writing("logs = 'logs/', model = 'deep/model.pt'",
                   "mkdir -p logs/run deep; echo 1 > logs/run/last.ckpt; echo 2 > deep/model.pt"));
  CHECK(ws.build()["//p:a"].warnings == "");
  CHECK(ws.output("p/a/logs/run/last.ckpt") + ws.output("p/a/deep/model.pt") == "1\n2\n");
  CHECK(files_below(ws.path("p")) == Strings{"BUILD.toml"});
}

TEST_CASE("what is at the placeholder wins over the working folder") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", writing("model = 'model'", "echo beside > model; echo given > ${{outputs.model}}"));
  CHECK_MENTIONS(ws.build()["//:a"].warnings, "holds something else");
  CHECK(ws.output("a/model") == "given\n");
  CHECK(ws.shell("cat .mlbuild/store/runs/*/left/workspace/model") == "beside\n");
  ws.write("BUILD.toml", writing("model = 'model'", "echo made > model; cp model ${{outputs.model}}"));
  CHECK(ws.build()["//:a"].warnings == "");
}

TEST_IN_EVERY_SANDBOX(sources_are_no_outputs, "a source is never taken for an output") {
  ws.write("model", "old\n");
  ws.write("logs/README", "");
  ws.write("BUILD.toml", writing("model = 'model'", "true", "srcs = ['model']"));
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "did not write");
  ws.write("BUILD.toml", writing("logs = 'logs/'", "echo new > logs/new", "srcs = ['logs/README']"));
  ws.build();
  CHECK(files_below(ws.path("mlbuild-out/a")) == Strings{"logs/new"});
}

TEST_CASE("an empty folder output gets a warning, and what else the step wrote is kept") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", writing("logs = 'logs/'", "mkdir log; echo 1 > log/misplaced"));
  CHECK_MENTIONS(ws.build({"-q"})["//:a"].warnings, "logs/) is empty");
  CHECK(ws.shell("cat .mlbuild/store/runs/*/left/log/misplaced") == "1\n");
  CHECK(ws.ran() == "");
}

TEST_CASE("an empty folder is not served if its version did not look in the working folder") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", writing("logs = 'logs/'", "true") + step("full", "echo 1 > $OUT"));
  ws.build();
  ws.remove(".mlbuild/targets");
  for (const std::string& file : files_below(ws.path(".mlbuild/store/results"))) {
    auto records = unseal<std::vector<RunRecord>>(ws.read(".mlbuild/store/results/" + file)).value();
    records.at(0).result.searched_working_folder = false;
    ws.write(".mlbuild/store/results/" + file, seal(records));
  }
  const Report report = ws.build();
  CHECK(report.ran() == "a");
  CHECK_MENTIONS(report["//:a"].reasons, "empty folder");
  CHECK(ws.ran() == "");
}

TEST_IN_EVERY_SANDBOX(closed_outputs, "read-only and unreadable parts of an output are stored") {
  ws.write("BUILD.toml",
           writing("tree = 'tree/'",
                   "cd ${{outputs.tree}}; mkdir -p a/b; echo 1 > a/b/f; chmod 0 a/b/f a/b; chmod 555 a ."));
  ws.build();
  CHECK(ws.output("a/tree/a/b/f") == "1\n");
  ws.run({"clean"});
  CHECK(ws.ran() == "");
}

TEST_IN_EVERY_SANDBOX(
    output_links,
    "a link out of an output becomes a copy, or is dropped with a warning if it leads nowhere") {
  ws.write("data/file", "input\n");
  ws.write("BUILD.toml", writing("tree = 'tree/'", R"(cd ${{outputs.tree}}; echo w > weights; mkfifo pipe
      echo x > $HOME/debug.log; ln -s $HOME/debug.log log; ln -s $HOME/gone dead; ln -s ${{inputs.x}}/file data; ln -s $PWD/weights latest)",
                                 "inputs.x = 'data'"));
  const std::string warnings = ws.build()["//:a"].warnings;
  CHECK_MENTIONS(warnings, "tree/log was a link");
  CHECK_MENTIONS(warnings, "tree/dead was a link");
  CHECK_MENTIONS(warnings, "tree/pipe is a socket or pipe");
  CHECK(ws.shell("cd mlbuild-out/a/tree; ls; cat data latest log") ==
        "data\nlatest\nlog\nweights\ninput\nw\nx\n");
}

TEST_CASE("members that a matrix no longer has leave mlbuild-out and the lineage's targets") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", ": > $OUT", "matrix.n = [1, 2, 3]"));
  ws.build();
  ws.write("BUILD.toml", step("a", ": > $OUT", "matrix.n = [1, 3]"));
  ws.build({"//:a[n=1]"});
  CHECK(ws.exists("mlbuild-out/a/n=3/out"));
  CHECK(ws.ran() == "");
  CHECK(files_below(ws.path("mlbuild-out/a")) == Strings{"n=1/out", "n=3/out"});
  CHECK_OMITS(ws.run({"lineage", "//:a", "--full"}, TestWorkspace::kAnyStatus).out, "n=2");
}

}  // namespace
}  // namespace mlbuild::test
