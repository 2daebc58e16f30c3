#include "support/workspace.h"

namespace mlbuild::test {
namespace {

Strings with_overrides(const Strings& overrides) {
  Strings arguments{"//:a"};
  for (const std::string& given : overrides) {
    arguments.insert(arguments.end(), {"--set", "//:a." + given});
  }
  return arguments;
}

TEST_CASE("an override keeps its param's type and spelling") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "cat $MLBUILD_PARAMS > $OUT",
                              "params = { s = '1.9', n = 1, x = 0.5, b = true, tags = ['a'], sizes = [1] }"));
  for (const auto& [given, json] :
       std::map<std::string, std::string>{{"s=1.10", R"("s": "1.10")"},
                                          {"s=007", R"("s": "007")"},
                                          {"s=1e5", R"("s": "1e5")"},
                                          {"s=true", R"("s": "true")"},
                                          {"s='a b'", R"("s": "a b")"},
                                          {"s=2024-01-02 03:04:05", R"("s": "2024-01-02 03:04:05")"},
                                          {"n=1e5", R"("n": 100000,)"},
                                          {"n=2.5", R"("n": 2.5)"},
                                          {"x=2", R"("x": 2.0)"},
                                          {"x=.25", R"("x": 0.25)"},
                                          {"b=False", R"("b": false)"},
                                          {"tags=[1.10, b]", R"("tags": ["1.10", "b"])"},
                                          {"sizes=[2,3]", R"("sizes": [2, 3])"}}) {
    ws.run(with_overrides({given}));
    CHECK_MENTIONS(ws.output("a/out"), json);
  }
  for (const char* given : {"n=ten", "n=007", "x=true", "b=maybe", "sizes=2", "sizes=[a]"}) {
    CHECK_MENTIONS(ws.run(with_overrides({given}), 2).err, "an override keeps its param's type");
  }
  CHECK_MENTIONS(ws.run(with_overrides({"x=0,5"}), 2).err, "--grid");
}

TEST_CASE("an override of a file's param keeps its type, where the file gives it one") {
  const TestWorkspace ws;
  ws.write("p.yaml", "v: 1.2.3\nn: 1\nm: 1\nnone:\nref: ${n}\nneeded: ???\n");
  ws.write("BUILD.toml", step("a", "cat p.yaml > $OUT", "params_from = ['p.yaml']"));
  ws.run(with_overrides({"v=1.10", "n=null", "m=${ref}", "none=2", "ref=3", "needed=4"}));
  CHECK(ws.output("a/out") == "v: \"1.10\"\nn: null\nm: \"${ref}\"\nnone: 2\nref: 3\nneeded: 4\n");
  CHECK_MENTIONS(ws.run(with_overrides({"n=many"}), 2).err, "must be a number");
}

TEST_CASE("a float keeps its last zeros in placeholders and in its file") {
  const TestWorkspace ws;
  ws.write("p.yaml", "v: 3.10\nall: [3.10]\nnone:\nlr: 0.10\n");
  ws.write("BUILD.toml",
           step("a", "echo ${{params.v}} ${{params.all}} $(cat p.yaml) > $OUT; cat $MLBUILD_PARAMS",
                "params_from = ['p.yaml']"));
  CHECK_MENTIONS(ws.run({"//:a"}).err, R"("lr": 0.1,)");
  CHECK(ws.output("a/out") == "3.10 3.10 v: 3.10 all: - 3.10 none: null lr: 0.10\n");
  CHECK(ws.ran({"--set", "//:a.lr=0.10"}).empty());
  ws.run(with_overrides({"v=3.1", "all=[1.1, 1.10]", "none=1.10", "lr=1.20"}));
  CHECK(ws.output("a/out") == "3.1 1.1 1.10 v: 3.1 all: - 1.1 - 1.10 none: 1.10 lr: 1.20\n");
}

TEST_CASE("a version in a matrix, a sweep or a rule keeps its spelling, or is refused") {
  const TestWorkspace ws;
  const auto declare = [&](const std::string& more) {
    ws.write("BUILD.toml", step("a", "echo ${{params.v}} > $OUT", "params = { v = '1.9' }\n" + more));
  };
  declare("matrix = { v = ['1.8', '1.9'] }");
  ws.run(with_overrides({"v=[1.10, 1.20]"}));
  CHECK(ws.shell("cat mlbuild-out/a/*/out") == "1.10\n1.20\n");
  declare("matrix = { v = [1.10] }");
  CHECK_MENTIONS(ws.run({"//:a"}, 2).err, "put its values in quotes");
  declare("[tune]\nrule = 'sweep'\nparams = { target = ':a', metric = 'loss', space.v = [1.10] }");
  CHECK_MENTIONS(ws.run({"//:tune"}, 2).err, "put its values in quotes");

  ws.write("BUILD.toml", R"([rules.r]
params = { v = { default = "1.9" }, free = { type = "any", default = "auto" } }
outputs = { out = "out" }
command = "cp $MLBUILD_PARAMS out"
[a]
rule = ":r"
)");
  ws.run(with_overrides({"v=1.10", "free=2"}));
  CHECK_MENTIONS(ws.output("a/out"), R"("free": 2, "v": "1.10")");
}

TEST_CASE("aliases and merges follow an overridden anchor, in the file and in the params") {
  const TestWorkspace ws;
  ws.write("p.yaml", "lr: &lr 1\nbase: &base {lr: *lr}\nfit: {<<: *base}\nall: [*lr, yes]\n");
  const std::string command = "{ echo ${{params.fit.lr}}; cat p.yaml; } | tr -d ' \\n' | tee $OUT";
  const auto declare = [&](const std::string& more) {
    ws.write("BUILD.toml", step("a", command, "params_from = ['p.yaml']\n" + more));
  };
  const auto shown = [&](const Strings& overrides) {
    ws.run(with_overrides(overrides));
    return ws.output("a/out");
  };
  declare("");
  const std::string all_follow = "2lr:2base:lr:2fit:lr:2all:-2-yes";
  CHECK(shown({"lr=2"}) == all_follow);
  CHECK(shown({"base.lr=3"}) == "3lr:1base:lr:3fit:lr:3all:-1-yes");
  CHECK(shown({"base.lr=1", "lr=2"}) == "1lr:2base:lr:1fit:lr:1all:-2-yes");

  declare("matrix = { lr = [2] }");
  ws.build();
  CHECK(ws.output("a/lr=2/out") == all_follow);
  declare(
      "scrape = { loss = '^(\\d)' }\n[tune]\nrule = 'sweep'\nparams = { target = ':a', metric = 'loss', "
      "space.lr = [2, 3] }");
  ws.build();
  CHECK(ws.output("tune/out") == all_follow);
}

TEST_CASE("an override that might not reach the step is refused") {
  const TestWorkspace ws;
  ws.write("p.yaml", "sizes: [&first 1, 2]\nwidth: *first\n");
  ws.write("BUILD.toml", step("a", "cat p.yaml > $OUT", "params_from = ['p.yaml']"));
  CHECK_MENTIONS(ws.run(with_overrides({"sizes=[3]"}), 2).err, "override \"width\" too");
  ws.run(with_overrides({"sizes=[3]", "width=3"}));

  ws.write("BUILD.toml", step("a", "cat ${{inputs.config}} > $OUT",
                              "params_from = ['p.yaml']\ninputs = { config = 'p.yaml' }"));
  ws.build();
  CHECK_MENTIONS(ws.run(with_overrides({"width=3"}), 2).err, "without the override of \"width\"");
}

}  // namespace
}  // namespace mlbuild::test
