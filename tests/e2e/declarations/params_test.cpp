#include <csignal>

#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

const std::string kTrain = "params_from = ['params.yaml#train']\n";

TEST_CASE("params_from shows a step only its keys, however else the file is declared") {
  for (const char* more : {"", "srcs = ['conf/p.yaml']", "srcs = ['conf']", "srcs = ['**/*.yaml']",
                           "srcs = ['.']", "may_read = ['.']"}) {
    INFO(more);
    const TestWorkspace ws;
    ws.write("conf/other.txt", "");
    ws.write("BUILD.toml",
             step("a", "cat conf/p.yaml > $OUT",
                  std::string("params_from = ['conf/p.yaml#train.opt', 'conf/p.yaml#seed']\n") + more));
    ws.write("conf/p.yaml", "train: {opt: {lr: 0.10}, optional: 1}\nsize: 1\nseed: 7\n");
    CHECK(ws.ran() == "a");
    CHECK(ws.output("a/out") == "train:\n  opt:\n    lr: 0.10\nseed: 7\n");
    ws.write("conf/p.yaml", "# new\ntrain:\n  opt: {lr: 0.10}  # rate\n  optional: 2\nseed: 7\n");
    CHECK(ws.ran().empty());
    CHECK(ws.ran({"--set", "//:a.train.opt.lr=0.1"}).empty());
    ws.write("conf/p.yaml", "train: {opt: {lr: 0.2}}\nseed: 7\n");
    CHECK_MENTIONS(ws.build()["//:a"].reasons, "param train.opt.lr: 0.1 -> 0.2");
  }
}

TEST_CASE("params_from leaves the rest of a folder in srcs as sources") {
  const TestWorkspace ws;
  ws.write("conf/p.json", "{\"n\": 1}");
  ws.write("BUILD.toml", step("a", "cat conf/x > $OUT", "params_from = ['conf/p.json']\nsrcs = ['conf']"));
  for (const char* text : {"1", "22"}) {
    ws.write("conf/x", text);
    ws.build();
    CHECK(ws.output("a/out") == text);
  }
}

TEST_CASE("params_from gives params to --set, placeholders, runs and reproduce") {
  const TestWorkspace ws;
  ws.write("params.yaml", "train: {lr: 0.5}\nenv: {id: pong}\n");
  ws.write("BUILD.toml", step("a", "{ echo ${{params.train.lr}}; cat params.yaml; } > $OUT",
                              "params_from = ['params.yaml']"));
  ws.build({"--set", "//:a.train.lr=1e-5", "--set", "//:a.env.id=no"});
  const std::string expected = "1e-05\ntrain:\n  lr: 1.0e-05\nenv:\n  id: \"no\"\n";
  CHECK(ws.output("a/out") == expected);
  CHECK_MENTIONS(ws.run({"runs", "--json"}).out, "\"train.lr\"");
  CHECK_MENTIONS(ws.run({"//:a", "--set", "//:a.train.lt=1"}, 2).err, "did you mean \"train.lr\"?");
  ws.remove("params.yaml");
  ws.run({"reproduce", "1", "--to", "again"});
  CHECK(ws.read("again/out") == expected);
}

TEST_CASE("params_from gives params to matrices, sweeps and rules") {
  const TestWorkspace ws;
  ws.write("p/params.yaml", "train: {lr: 9, n: 5}\n");
  ws.write(
      "p/BUILD.toml",
      step("m", "cat params.yaml > $OUT", kTrain + "matrix = { train.lr = [1, 2], 'train.n' = [3] }") + R"(
[rules.fit]
outputs = { out = "out" }
command = "cp params.yaml out; cat out"
scrape = { loss = 'lr: (\S+)' }
[fit]
rule = ":fit"
params_from = ["params.yaml#train"]
[tune]
rule = "sweep"
params = { target = ":fit", metric = "loss", method = "grid", space = { train.lr = [3, 1, 2] } }
)");
  CHECK(ws.build()["//p:tune"].metrics.at("loss") == 1);
  CHECK(ws.output("p/tune/out") == "train:\n  lr: 1\n  n: 5\n");
  CHECK(ws.shell("cat mlbuild-out/p/m/*/out") == "train:\n  lr: 1\n  n: 3\ntrain:\n  lr: 2\n  n: 3\n");
  CHECK(ws.ran().empty());
}

TEST_CASE("params_from takes the keys that interpolations name") {
  const TestWorkspace ws;
  ws.write("params.yaml", R"(base: {dim: 4, unused: 1, wide: "${.dim}"}
sizes: [1, 2]
seed: 3
home: unused
train: {a: "${base.wide}", b: ["${sizes[1]}"], c: "${oc.select:seed,0}", d: "${oc.env:home}"}
)");
  ws.write("BUILD.toml", step("a", "cat params.yaml > $OUT", kTrain));
  ws.build();
  CHECK_MENTIONS(ws.output("a/out"), "base:\n  dim: 4\n  wide: \"${.dim}\"\nsizes:\n  - 1\n  - 2\nseed: 3\n");
  CHECK_OMITS(ws.output("a/out"), "unused");
}

TEST_CASE("params_from keeps Hydra's header, and all of a file that Hydra merges") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "cat params.yaml > $OUT", kTrain));
  const auto shown = [&](const std::string& start) {
    ws.write("params.yaml", start + "train: 1\nseed: 2\n");
    ws.build();
    return ws.output("a/out");
  };
  CHECK(shown("\r\n# @package _global_\r\n# A note.\n") == "# @package _global_\ntrain: 1\nseed: 2\n");
  CHECK(shown("# @package model\r") == "# @package model\ntrain: 1\nseed: 2\n");
  CHECK(shown("# Hydra stops here.\n# @package model\n") == "train: 1\n");
  CHECK(shown("defaults: [base]\n") == "defaults:\n  - base\ntrain: 1\nseed: 2\n");
}

TEST_CASE("params_from shows the keys that the step's code would miss without an error") {
  const TestWorkspace ws;
  ws.need_program("python3");
  const auto write_params = [&](const std::string& epochs, const std::string& size) {
    ws.write("p.json", R"({"train": {"lr": 1, "wd": 2}, "fast": true, "size": )" + size + epochs + "}");
  };
  write_params("", "1");
  ws.write("run.sh", "python3 -m lib.train");
  ws.write("lib/train.py",
           "import json\nfrom .settings import read\nprint(*read(json.load(open('p.json'))))\n");
  ws.write("lib/settings.py",
           "def read(p):\n    return p.get(\n      'epochs', 0), p['train'].get('wd'), \"fast\" in p\n");
  ws.write("prepare.py", "p.get('size')\n");
  ws.write("BUILD.toml",
           step("a", "sh run.sh > $OUT", "may_read = ['.']\nparams_from = ['p.json#train.lr']"));
  ws.build();
  CHECK(ws.output("a/out") == "0 2 True\n");
  write_params(", \"epochs\": 90", "1");
  ws.build();
  CHECK(ws.output("a/out") == "90 2 True\n");
  write_params(", \"epochs\": 90", "22");
  CHECK(ws.ran().empty());
  ws.write("lib/settings.py", "def read(p):\n    return [p.get('size')]\n");
  ws.build();
  CHECK(ws.output("a/out") == "22\n");
}

TEST_CASE("params_from shows all of a group that the step's code merges or passes on") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ws.write("BUILD.toml",
           step("a", "python3 t.py > $OUT", "srcs = ['t.py']\nparams_from = ['p.json#train.lr']"));
  const auto write_params = [&](const std::string& split) {
    ws.write("p.json", R"({"train": {"lr": 1, "wd": 2}, "epochs": 7, "split": )" + split + "}");
  };
  const auto printed = [&](const std::string& code) {
    ws.write("t.py",
             "import json\nc = json.load(open('p.json'))\n"
             "def f(epochs=0, wd=0, **rest): print(epochs, wd)\n" +
                 code + "\n");
    ws.build();
    return ws.output("a/out");
  };
  write_params("1");
  CHECK(printed("f(**c)") == "7 0\n");
  CHECK(printed("d = {'epochs': 1}; d.update(c); f(d['epochs'])") == "7 0\n");
  CHECK(printed("for k, v in c.items(): f(v) if k == 'epochs' else 0") == "7 0\n");
  CHECK(printed("own = c['train']\nf(**own)\nset().update([2 ** own['lr']])") == "0 2\n");
  write_params("22");
  CHECK(ws.ran().empty());
}

TEST_CASE("params_from refuses what is missing, malformed or given twice, with its place") {
  const TestWorkspace ws;
  ws.write("params.yaml", "seed: 1\ntrain: {lr: 1}\n");
  ws.write("more.toml", "seed = 2\n");
  ws.write("list.yaml", "[1]");
  ws.write("dots.yaml", "a.b: 1\na: {b: 2}\n");
  ws.write("bad.json", "{\n\"a\": True}");
  const std::vector<Strings> cases{
      {"['param.yaml']", "BUILD.toml:3:16", "did you mean \"params.yaml\"?"},
      {"['params.yaml#train.lt']", "BUILD.toml:3:16", "did you mean \"train.lr\"?"},
      {"['params.yaml#']", "BUILD.toml:3:16", "no key after"},
      {"['params.py']", "BUILD.toml:3:16", "takes .yaml"},
      {"['../params.yaml']", "BUILD.toml:3:16", "files of the workspace"},
      {"['params.yaml']\nparams = { seed = 3 }", "BUILD.toml:4:12",
       "both from `params` and from params.yaml"},
      {"['params.yaml', 'more.toml']", "more.toml:1:1", "both from more.toml and from params.yaml"},
      {"['params.yaml']\nmatrix = { train.lt = [1] }", "BUILD.toml:4:", "did you mean \"train.lr\"?"},
      {"['params.yaml']\ninputs = { x = { from = 'more.toml', at = 'params.yaml' } }",
       "BUILD.toml:4:", "overlaps"},
      {"['list.yaml']", "list.yaml:1:1", "must be a mapping"},
      {"['dots.yaml']", "dots.yaml:2:8", "two keys have the dotted name"},
      {"['bad.json']", "bad.json:2:6", "not JSON"},
  };
  for (const Strings& each : cases) {
    ws.write("BUILD.toml", "[a]\ncommand = 'true'\nparams_from = " + each[0]);
    const std::string said = ws.run({"//:a"}, 2).err;
    CHECK_MENTIONS(said, each[1]);
    CHECK_MENTIONS(said, each[2]);
  }
}

TEST_CASE("params_from is followed by --watch") {
  const TestWorkspace ws;
  ws.write("params.yaml", "train: first\n");
  ws.write("BUILD.toml", step("a", "cat params.yaml > $OUT", kTrain));
  Process watch = ws.start({"//:a", "--watch"});
  watch.wait_for("watching for changes");
  ws.write("params.yaml", "train: second\n");
  wait_until("the new value", [&] { return ws.shell("cat mlbuild-out/a/out || true") == "train: second\n"; });
  watch.signal(SIGINT);
  CHECK(watch.wait().status == 130);
}

}  // namespace
}  // namespace mlbuild::test
