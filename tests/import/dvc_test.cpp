#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// Imports it, and gives what was said.
std::string import_dvc(const TestWorkspace& ws, std::string_view yaml, int status = 0) {
  ws.write("dvc.yaml", yaml);
  const Outcome outcome = ws.run({"import", "dvc.yaml"}, status);
  return outcome.out + outcome.err;
}

}  // namespace

TEST_CASE("an import tells of copied values and new names, and follows imports that span lines") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ws.write("pkg/one.py", "");
  ws.write("pkg/two.py", "");
  ws.write("run.py", "from pkg import (\n  one,  # first\n)\nfrom pkg \\\n  import two\n");
  const std::string said = import_dvc(ws, "vars: [{n: 2}]\nstages: {all: {cmd: 'python3 run.py ${n}'}}");
  CHECK_MENTIONS(said, "values in BUILD.toml: n");
  CHECK_MENTIONS(said, "is called all_2");
  CHECK(ws.ran() == "all_2");
}

TEST_CASE("a DVC pipeline builds, reports its metrics, and reruns only what changed") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ws.write("params.yaml", "prepare: {keep: 2}\ntrain: {scale: 1e1}\n");
  ws.write("reports/params.yaml", "train: {scale: not read}\n");
  ws.write("data/raw.txt", "1\n2\n3\n");
  ws.write("src/sums.py", "def total(path):\n    return sum(map(int, open(path)))\n");
  ws.write("src/train.py", R"(import json, sys
from sums import total
value = total("data/prepared/train.txt") * float(sys.argv[1])
open("models/model.bin", "w").write(str(value))
json.dump({"fit": {"loss": value}}, open("metrics.json", "w"), indent=2)
)");
  const std::string said = import_dvc(ws, R"(stages:
  train:
    desc: Fit it.
    cmd: python3 src/train.py ${train.scale}
    deps: [data/prepared/train.txt]
    outs: [models/model.bin]
    metrics:
      - metrics.json: {cache: false}
  prepare:
    cmd:
      - mkdir data/prepared
      - head -n ${prepare.keep} data/raw.txt > data/prepared/train.txt
    deps: [data/raw.txt]
    outs: [data/prepared]
  plot:
    wdir: reports
    cmd: cat ../models/model.bin ../data/raw.txt ../data/prepared/* ../params.yaml | head -n 5 > curve.csv
    deps: [../models, ../data]
    params:
      - ../params.yaml: [train.scale]
    plots:
      - curve.csv: {x: step}
    meta: mine
)");
  CHECK_MENTIONS(said, "3 targets from a DVC pipeline");
  CHECK_MENTIONS(said, "dvc.yaml:8:31: \"metrics.json\" is cached like any output");
  CHECK_MENTIONS(said, "\"x\" is left out");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "\"meta\" is left out");

  const Report report = ws.build();
  CHECK(report.ran() == "plot prepare train");
  CHECK(report["//:train"].metrics.at("fit.loss") == 30);
  CHECK(ws.output("plot/reports/curve.csv") == "30.01\n2\n3\n1\n2\n");
  CHECK(ws.ran().empty());
  CHECK(ws.ran({"--set", "//:train.train.scale=2"}) == "plot train");
  CHECK(ws.output("train/models/model.bin") == "6.0");
}

TEST_CASE("each form of DVC's params keeps its meaning") {
  const TestWorkspace ws;
  const auto write_params = [&](const std::string& a, const std::string& b, const std::string& rest) {
    ws.write("params.yaml", "g: {a: " + a + ", b: " + b + "}\nsizes: [1, 2]\n" + rest);
  };
  write_params("1", "1", "");
  ws.write("m.json", R"({"x": 1, "y": 1, "g": {"a": 1}})");
  ws.write("t.toml", "p = 1\nq = 1\n");
  ws.write("c.py", "N = 1\n");
  const std::string said = import_dvc(ws, R"(stages:
  key: {cmd: cp params.yaml key.txt, params: [g.a, sizes.0], outs: [key.txt]}
  group: {cmd: cat params.yaml, params: [g]}
  pasted: {cmd: "echo ${g.b} > pasted.txt", outs: [pasted.txt]}
  whole: {cmd: sort params.yaml, params: [{params.yaml: }]}
  dep: {cmd: tac params.yaml, params: [g.a], deps: [params.yaml]}
  files: {cmd: cat m.json t.toml c.py, params: [{m.json: [x]}, {t.toml: [p]}, {c.py: [N]}]}
  clash: {cmd: cat m.json params.yaml, params: [g.a, {m.json: [g.a]}]}
)");
  CHECK_MENTIONS(said, "\"c.py\" is a source as a whole");
  CHECK_MENTIONS(said, "has the key \"g.a\" too");
  CHECK_OMITS(ws.read("BUILD.toml"), "mv ");
  CHECK(ws.ran() == "clash dep files group key pasted whole");
  CHECK(ws.output("key/key.txt") == "g:\n  a: 1\n  b: 1\nsizes:\n  - 1\n  - 2\n");
  write_params("1", "1", "# A comment.\n");
  CHECK(ws.ran().empty());
  write_params("1", "1", "new: 1\n");
  CHECK(ws.ran() == "clash dep group key whole");
  write_params("1", "22", "new: 1\n");
  CHECK(ws.ran() == "clash dep group key pasted whole");
  CHECK(ws.output("pasted/pasted.txt") == "22\n");
  ws.write("t.toml", "p = 1\nq = 22\n");
  CHECK(ws.ran() == "files");
}

TEST_CASE("an imported stage sees the keys that it does not list, and reruns for them") {
  const TestWorkspace ws;
  ws.write("params.yaml", "lr: 1\nepochs: 90\n");
  ws.write("read.sh", "grep epochs params.yaml");
  import_dvc(ws, R"(stages:
  listed: {cmd: grep epochs *.yaml > a.txt, params: [lr], outs: [a.txt]}
  pasted: {cmd: "sh read.sh ${lr} > b.txt", outs: [b.txt]}
)");
  for (const std::string epochs : {"epochs: 90\n", "epochs: 100\n"}) {
    ws.write("params.yaml", "lr: 1\n" + epochs);
    ws.build();
    CHECK(ws.output("listed/a.txt") == epochs);
    CHECK(ws.output("pasted/b.txt") == epochs);
  }
}

TEST_CASE("a pasted value follows its file, or fails the stage once the file has another") {
  const TestWorkspace ws;
  const std::string params = "fit: {lr: 1, fast: false}\nmodels: {a: {n: 2}}\nsizes: [3, 4]\nflags: -a -b\n";
  ws.write("params.yaml", params);
  import_dvc(ws, R"(stages:
  m:
    foreach: ${models}
    do: {cmd: "echo x ${fit} ${item.n} ${sizes[0]} ${flags} > m.txt", outs: [m.txt]}
)");
  ws.write("params.yaml", replace_all(replace_all(params, "lr: 1", "lr: 10"), "n: 2", "n: 20"));
  ws.build();
  CHECK(ws.output("m-a/m.txt") == "x --lr 10 20 3 -a -b\n");
  for (const Strings& edit : std::vector<Strings>{
           {"false", "true", "fit.fast"}, {"[3", "[30", "sizes"}, {"-a -b", "-c", "flags"}}) {
    ws.write("params.yaml", replace_all(params, edit[0], edit[1]));
    CHECK_MENTIONS(ws.build({}, 1).err, edit[2] + " in params.yaml has changed since the import");
  }
}

TEST_CASE("a frozen stage never runs, and its outputs are read from the disk") {
  const TestWorkspace ws;
  ws.write("raw.txt", "old");
  import_dvc(ws, R"(stages:
  get: {cmd: echo new > raw.txt, outs: [raw.txt], frozen: true}
  use: {cmd: cp raw.txt copy.txt, deps: [raw.txt], outs: [copy.txt]}
)");
  CHECK(ws.ran() == "use");
  CHECK(ws.output("use/copy.txt") == "old");
}

TEST_CASE("a stage that cannot give DVC's result fails until its line is deleted") {
  for (const auto& [keys, cause] : std::map<std::string, std::string>{
           {"outs: [{log.txt: {persist: true}}]", "does not persist"},
           {"deps: ['s3://bucket/x']", "the dependency \"s3://bucket/x\" is outside"},
           {"outs: [/data/x.txt]", "the output \"/data/x.txt\" is outside"}}) {
    const TestWorkspace ws;
    import_dvc(ws, "stages: {a: {cmd: touch log.txt, " + keys + "}}");
    CHECK_MENTIONS(ws.build({}, 1).err, cause);
    ws.shell("sed -i '/delete this line/d' BUILD.toml");
    CHECK(ws.ran() == "a");
  }
}

TEST_CASE("a mapping is not imported as options under DVC's other parsing settings") {
  const TestWorkspace ws;
  ws.write(".dvc/config", "[parsing]\n    bool = boolean_optional\n");
  CHECK_MENTIONS(import_dvc(ws, "vars: [{o: {fast: false}}]\nstages: {a: {cmd: 'ls ${o}'}}", 2), "[parsing]");
}

TEST_CASE("foreach and matrix give a target for each member, wired by their paths") {
  const TestWorkspace ws;
  ws.write("more.json", R"({"sizes": {"small": {"n": 1}, "big one": {"n": 9}}, "unused": 1})");
  import_dvc(ws, R"(vars:
  - more.json:sizes
  - unused: [a, b]
stages:
  make:
    foreach: ${sizes}
    do: &shared
      cmd: echo ${item.n} > "${key}.txt"
      outs: ["${key}.txt"]
  letter:
    foreach: ${unused}
    do:
      <<: *shared
      cmd: echo ${item}${unused[-1]} > ${item}.txt
      outs: ["${item}.txt"]
  all:
    matrix:
      size: [small, big one]
      with: [{file: a}, {file: b}]
    cmd: cat "${item.size}.txt" ${item.with.file}.txt > "out/${key}.txt"
    deps: ["${item.size}.txt", "${item.with.file}.txt"]
    outs: ["out/${key}.txt"]
)");
  CHECK(ws.ran({"//:all-big_one-with0"}) == "all-big_one-with0 letter-a make-big_one");
  CHECK(ws.output("all-big_one-with0/out/big one-with0.txt") == "9\nab\n");
  CHECK(ws.build().targets.size() == 8);
}

TEST_CASE("values and names from DVC files stay text") {
  const TestWorkspace ws;
  ws.write("params.yaml", R"(odd: "a'''b\"\\ $(echo ran) ${{x}} \x7f\n[t]"
flags: -a -b
none: ""
n: 4
options: {lr: 0.1, name: two words, fast: true, slow: false, net: {sizes: [1, 2]}}
)");
  ws.write("-in *:x", "in\n");
  const std::string said = import_dvc(ws, R"(stages:
  "a]\n[b":
    desc: "\"\"\" ''' \\"
    cmd: |
      printf '<%s>' ${odd} "${odd}" '${odd}' > 'it is; $x.txt' # ${odd}
      printf '<%s>' ${flags} "${flags}" ${none} $((${n} + 1)) '\${{y}}' "\${unset}$also" >> it*
      printf '<%s>' ${options} >> it*
      false | cat ./-in* >> it*
    deps: ["-in *:x"]
    outs: [it is; $x.txt]
)");
  CHECK_MENTIONS(said, "the value of \"odd\" has shell syntax");
  CHECK_MENTIONS(ws.build({}, 1).err, "has shell syntax");
  ws.shell("sed -i '/delete this line/d' BUILD.toml");
  ws.build();
  const std::string odd = "<a'''b\"\\ $(echo ran) ${{x}} \x7f\n[t]>";
  CHECK(ws.output("a_b/it is; $x.txt") ==
        odd + odd + odd + "<-a><-b><-a -b><5><${{y}}><>" +
            "<--lr><0.1><--name><two words><--fast><--net.sizes><1><2>in\n");
}

TEST_CASE("the lock tells a file from a folder, and a guess is owned up to") {
  const TestWorkspace ws;
  ws.write("dvc.lock", "stages:\n  a:\n    outs: [{path: model, md5: 1f}, {path: x.ckpt, md5: 2e.dir}]\n");
  const std::string said = import_dvc(ws, R"(stages:
  a: {cmd: touch model; mkdir x.ckpt logs, outs: [model, x.ckpt, logs], always_changed: true}
)");
  CHECK_MENTIONS(said, "\"logs\" is taken for a folder");
  CHECK_OMITS(said, "\"model\"");
  CHECK(ws.ran() == "a");
  CHECK(ws.ran() == "a");
}

TEST_CASE("a pipeline in a subfolder reaches files above it, and a failing command stops its stage") {
  const TestWorkspace ws;
  ws.write("raw.txt", "raw");
  ws.write("p/dvc.yaml", R"(stages:
  a: {cmd: cp ../raw.txt ../made/a.txt, deps: [../raw.txt], outs: [../made/a.txt]}
  b: {cmd: cp ../made/a.txt b.txt, deps: [../made/a.txt], outs: [b.txt]}
  c: {cmd: ["true && false", touch c.txt], outs: [c.txt]}
)");
  const std::string answer = ws.run({"import", "p/dvc.yaml", "--json"}).out;
  CHECK(json_at(answer, "/created/0") == "p/BUILD.toml");
  CHECK(json_at(answer, "/targets/1") == "b");
  CHECK(ws.build({"-k"}, 1).with_status("failed") == "c");
  CHECK(ws.output("p/b/b.txt") == "raw");
}

TEST_CASE("import overwrites nothing, and can print instead") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", "# mine\n");
  CHECK_MENTIONS(import_dvc(ws, "stages: {a: {cmd: ls}}", 1), "BUILD.toml exists already");
  CHECK_MENTIONS(ws.run({"import", "dvc.yaml", "--print"}).out, "[a]\n");
  CHECK(ws.read("BUILD.toml") == "# mine\n");
}

TEST_CASE("a bad file is refused with its place and cause") {
  std::string aliases = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 12; ++i) {
    const std::string name = "a" + std::to_string(i);
    aliases += name + ": &" + name + " [" + join(Strings(8, "*a" + std::to_string(i - 1)), ", ") + "]\n";
  }
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "dvc.yaml:1:1: error: this file is empty"},
      {",", "this is not YAML"},
      {"stages: [a\nb: c: d", "this is not YAML"},
      {"name: x", "no known format"},
      {"stages: {}", "nothing in this file"},
      {"stages: 1\n---\nb: 2", "dvc.yaml:3:1: error: a second YAML document"},
      {"stages: &s {a: *s}", "alias is inside"},
      {aliases, "expand to too much"},
      {std::string(500, '[') + std::string(500, ']'), "nested more than"},
      {"stages: {a: {cmd: caf\xE9 x}}", "not UTF-8"},
      {"stages:\n  a: {cmd: x}\n  a: {cmd: y}", "dvc.yaml:3:3: error: the key \"a\" is given twice"},
      {"stages:\n  a:\n    deps: [x]", "dvc.yaml:2:3: error: \"a\" needs `cmd`"},
      {"stages: {a: {cmd: x, deps: y}}", "\"deps\" must be a list"},
      {"vars: [{rate: 1}]\nstages:\n  a:\n    cmd: x ${rat}", "did you mean \"rate\"?"},
      {"vars: [{r: 1}, {r: 2}]\nstages: {a: {cmd: x}}", "\"r\" is set twice"},
      {"vars: [gone.yaml]\nstages: {a: {cmd: x}}", "dvc.yaml:1:8: error: cannot read gone.yaml"},
      {"stages: {a: {cmd: x, outs: [d]}, b: {cmd: y, outs: [d/e]}}", "overlaps \"d\", an output of a"},
      {"stages: {a: {cmd: x, outs: [d], deps: [d]}}", "depends on its own output"},
  };
  const TestWorkspace ws;
  for (const auto& [yaml, cause] : cases) {
    CHECK_MENTIONS(import_dvc(ws, yaml, 2), cause);
  }
  CHECK_FALSE(ws.exists("BUILD.toml"));
}

TEST_CASE("line ends and encodings do not change an import") {
  const TestWorkspace ws;
  const std::string yaml = "stages:\n  a:\n    cmd: |\n      echo 1\n      echo 2\n    meta: mine\n";
  std::string wide = "\xFF\xFE";
  for (const char letter : replace_all(yaml, "\n", "\r\n")) {
    wide += {letter, '\0'};
  }
  const auto printed = [&](const std::string& bytes) {
    ws.write("dvc.yaml", bytes);
    return ws.run({"import", "dvc.yaml", "--print"}).out;
  };
  const std::string expected = printed(yaml);
  CHECK_MENTIONS(expected, "echo 1\necho 2\n");
  for (const std::string& bytes : {"\xEF\xBB\xBF" + yaml, replace_all(yaml, "\n", "\r\n"),
                                   replace_all(yaml, "\n", "\r"), wide, "---\n" + yaml + "---\n"}) {
    CHECK(replace_all(printed(bytes), ":7:", ":6:") == expected);
  }
}

}  // namespace mlbuild::test
