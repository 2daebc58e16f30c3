#include "e2e/pipeline.h"

namespace mlbuild::test {
namespace {

std::string folder_step(const std::string& script) {
  return "[a]\noutputs = { tree = 'tree/' }\ncommand = " + quote("cd ${{outputs.tree}}; " + script) + "\n";
}

TEST_CASE("a deleted or edited output is put back without a run, and the build says so") {
  const Pipeline ws;
  ws.build_all();
  for (const char* damage : {"rm out", "rm -r ../fit", "chmod u+w out; printf ONE 1<> out", "chmod +x out",
                             "rm out; mkdir out", "rm out; ln -s ../clean/out out"}) {
    INFO(damage);
    ws.shell(std::string("cd mlbuild-out/fit; ") + damage);
    const Report report = ws.build();
    CHECK(report.ran() == "");
    CHECK(ws.output("fit/out") == Pipeline::kModel);
    CHECK(ws.shell("find mlbuild-out/fit -mindepth 1 ! -perm /111") == "mlbuild-out/fit/out\n");
    CHECK((contains(report.err, "restored") || contains(report.err, "put back")));
  }
  ws.run({"fsck"});
}

TEST_CASE("a folder output is put back after any change inside it") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", folder_step("mkdir sub; echo made > sub/file"));
  ws.build();
  for (const char* damage : {"touch sub/stray", "rm sub/file", "chmod u+w sub/file; echo MADE > sub/file"}) {
    INFO(damage);
    ws.shell(std::string("cd mlbuild-out/a/tree; ") + damage);
    CHECK(ws.ran() == "");
    CHECK(files_below(ws.path("mlbuild-out/a/tree")) == Strings{"sub/file"});
    CHECK(ws.output("a/tree/sub/file") == "made\n");
  }
}

TEST_CASE("large inputs and outputs are streamed") {
  const TestWorkspace ws;
  ws.write("large", "not yet");
  ws.write("BUILD.toml", step("a", "cat ${{inputs.x}} > $OUT", "inputs.x = 'large'"));
  const long usual = ws.run({"//:a"}).peak_megabytes;
  ws.shell("truncate -s 300M large");
  CHECK(ws.run({"//:a"}).peak_megabytes - usual < 100);
  ws.shell("cmp large mlbuild-out/a/out");
}

TEST_CASE("a dependent reads the stored result and not an edited output") {
  const Pipeline ws;
  ws.build({"//:clean"});
  ws.shell("chmod u+w mlbuild-out/clean/out; echo forged > mlbuild-out/clean/out");
  CHECK(ws.ran() == "fit score");
  CHECK(ws.output("fit/out") == Pipeline::kModel);
}

TEST_CASE("cleaning removes the outputs and keeps the results") {
  const Pipeline ws;
  ws.build_all();
  ws.run({"clean"});
  CHECK_FALSE(ws.exists("mlbuild-out"));
  CHECK(ws.ran() == "");
  CHECK(ws.output("fit/out") == Pipeline::kModel);
}

TEST_CASE("a tree comes back exactly, with empty folders, executable bits, links and any bytes as names") {
  const TestWorkspace ws;
  const std::string make =
      R"~(mkdir -p empty/inner full; echo 1 > full/plain; : > nothing; echo 2 > run; chmod +x run
      ln -s full/plain link; ln -s absent dangling; ln -s full folder_link; ln full/plain twin
      echo 3 > $'caf\xe9'; echo 4 > $'two\nlines'; echo 5 > ./-dash; echo 6 > 'back\slash *')~";
  const std::string describe =
      R"~(; { find . -printf '%p %y %l\0'; find . -type f -perm -100 -print0; } | LC_ALL=C sort -z; grep -rh . | sort)~";
  const std::string wanted = ws.shell("mkdir ../model; cd ../model; " + make + describe);
  ws.write("BUILD.toml", folder_step(make) +
                             step("b", "cd ${{inputs.x}}; { :" + describe + "; } > $OUT", "inputs.x = ':a'"));
  ws.build();
  CHECK(ws.shell("cd mlbuild-out/a/tree" + describe) == wanted);
  CHECK(ws.output("b/out") == wanted);
  ws.run({"clean"});
  CHECK(ws.ran() == "");
  CHECK(ws.shell("cd mlbuild-out/a/tree" + describe) == wanted);
}

TEST_CASE("sources and outputs may have any name") {
  const TestWorkspace ws;
  const std::string name = "-it's a \"$(name)\" [é]\n?.txt";
  ws.write("my package/" + name, "named\n");
  ws.write("my package/bytes/\xFF\xFE", "raw\n");
  ws.write("my package/BUILD.toml", "[a]\nsrcs = ['bytes/*']\ninputs.x = " + quote(name) +
                                        "\noutputs.o = " + quote(name) +
                                        "\ncommand = 'cat ${{inputs.x}} bytes/* > ${{outputs.o}}'\n");
  CHECK(ws.build()["//my package:a"].outputs.at("o") == "mlbuild-out/my package/a/" + name);
  CHECK(ws.output("my package/a/" + name) == "named\nraw\n");
  ws.write("my package/bytes/\xFF\xFE", "edited\n");
  CHECK(ws.ran() == "a");
}

TEST_CASE("outputs are replaced whole") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", folder_step("touch old both"));
  ws.build();
  ws.write("BUILD.toml", folder_step("touch new both"));
  ws.build();
  CHECK(files_below(ws.path("mlbuild-out/a")) == Strings{"tree/both", "tree/new"});
}

TEST_CASE("outputs are never written or removed through a symlink that the user put among them") {
  const TestWorkspace ws;
  ws.write("p/BUILD.toml", folder_step("echo made > file"));
  for (const std::string place : {"p/a/tree/file", "p/a/tree", "p/a", "p"}) {
    INFO(place);
    for (const char* name : {"file", "tree/file", "a/tree/file"}) {
      ws.write(std::string("../precious/") + name, "mine\n");
    }
    ws.build();
    ws.remove("mlbuild-out/" + place);
    const std::string target = ws.path(place.ends_with("file") ? "../precious/file" : "../precious");
    ws.shell("ln -s " + target + " mlbuild-out/" + place);
    ws.build();
    CHECK(ws.output("p/a/tree/file") == "made\n");
    ws.shell("ln -s " + target + " mlbuild-out/extra");
    ws.run({"clean"});
    CHECK(ws.shell("find ../precious -type f | xargs cat") == "mine\nmine\nmine\n");
  }
}

TEST_CASE("a folder output starts empty and may be made again, and a file's parent exists") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", R"~([a]
outputs = { tree = "tree/", file = "deep/er/file" }
command = """
rmdir ${{outputs.tree}}; mkdir ${{outputs.tree}}
basename ${{outputs.tree}}x > ${{outputs.file}}
touch ${{outputs.tree}}/../undeclared
"""
)~");
  ws.build();
  CHECK(ws.output("a/deep/er/file") == "treex\n");
  CHECK(files_below(ws.path("mlbuild-out/a")) == Strings{"deep/er/file"});
  CHECK(ws.exists("mlbuild-out/a/tree"));
}

TEST_CASE("an output that is missing, or of the wrong kind, fails the step") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", "[forgot]\noutputs.model = 'model.bin'\ncommand = 'true'\n" +
                             step("folder", "mkdir $OUT") + step("pipe", "mkfifo $OUT"));
  const Report report = ws.build({"-k"}, 1);
  CHECK(report.with_status("failed") == "folder forgot pipe");
  CHECK_MENTIONS(report["//:forgot"].error, "model");
}

TEST_CASE("an output that is a hard link to an input leaves the input alone") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "ln ${{inputs.x}} $OUT || cp ${{inputs.x}} $OUT", "inputs.x = 'big'"));
  ws.shell("head -c 3M /dev/urandom > big; cp big ../was");
  ws.build();
  ws.shell("chmod u+w mlbuild-out/a/out; echo more >> mlbuild-out/a/out; cmp big ../was; echo edit >> big");
  ws.run({"fsck"});
  ws.shell("cp ../was big");
  CHECK(ws.ran() == "");
  CHECK(ws.output("a/out") == ws.read("big"));
}

}  // namespace
}  // namespace mlbuild::test
