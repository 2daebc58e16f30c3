#include "outside/server.h"

namespace mlbuild::test {
namespace {

/// Checks that Python reads from the step's file what it reads from `text`: as it is, and then with the
/// overrides, for which `changes` is a dict.
void check_read_alike(const std::string& name, const std::string& load, const std::string& text,
                      const Strings& overrides, const std::string& changes) {
  TestWorkspace ws;
  offer_python(ws);
  ws.write(name, text);
  ws.write("BUILD.toml", step("a", "cp " + name + " $OUT", "params_from = ['" + name + "']"));
  const auto read = [&](const std::string& path, const std::string& more) {
    return ws.shell("python3 -c " + shell_word("import datetime, json, tomllib, yaml; print(ascii(" + load +
                                               "(open('" + path + "', 'rb')) | " + more + "))"));
  };
  ws.build();
  CHECK(read("mlbuild-out/a/out", "{}") == read(name, "{}"));
  Strings arguments;
  for (const std::string& given : overrides) {
    arguments.insert(arguments.end(), {"--set", "//:a." + given});
  }
  ws.build(arguments);
  CHECK(read("mlbuild-out/a/out", "{}") == read(name, changes));
}

TEST_CASE("PyYAML reads a file of params_from as it reads the original") {
  check_read_alike("p.yaml", "yaml.full_load", R"(z: 1e-3
lr: 0.1
flag: yes
word: plain
mode: 010
day: 2024-01-02
limit: 5
none:
numbers: [1_000, 0x1F, 1:30, .5, -.inf, 1.0e-3, 123456789012345678901234567890, '1', "2.0", 3.10]
nothing: [~, null, "null", "", {}, []]
keys: {1: a, "2": b, on: c, "off": d, ~: e, a b: f, "x: y": g}
tags: [!!float 1, !!str 2, !!python/tuple [1, 2], !!set {a}]
texts: ["a\tb \"c\" \\ \x7f \u0085 \u2028 é 😀", 'it''s', a#b, "a #b", -a]
block: |
  one
    two
folded: one
  two

  three
a: &a {x: 1, y: 2}
b: &b {w: 3, x: 4}
merged:
  v: 0
  <<: [*a, *b]
  y: 5
layers:
  - {size: 1, inner: [[1, 2], []]}
  - *a
)",
                   {"lr=1e-5", "flag=no", "word=no", "mode=10", "day=2025-03-04", "limit=null", "none=inf",
                    "numbers=[1e20, 'on', {k = true}]"},
                   "dict(lr=1e-5, flag=False, word='no', mode=10, day=datetime.date(2025, 3, 4), limit=None, "
                   "none=float('inf'), numbers=[1e20, 'on', {'k': True}])");
}

TEST_CASE("json reads a file of params_from as it reads the original") {
  check_read_alike("p.json", "json.load", R"({"z":1e-3,"lr":1.0,"on":true,
	"big": 123456789012345678901234567890, "limits": [-Infinity, NaN, null, {}, []],
	"text": "\ud83d\ude00 \\ud83d \u00e9\u00a0\u0000\/\n", "<<": {"b": "1", "a": 1E2}})",
                   {"lr=1e-5", "on=False", "z=inf"}, "dict(lr=1e-5, on=False, z=float('inf'))");
}

TEST_CASE("tomllib reads a file of params_from as it reads the original") {
  check_read_alike("p.toml", "tomllib.load", R"(z = 1e-3
inner.b = 0x10
day = 2024-01-02
inner.a = 'C:\x'
"a key" = [1.0, inf, "2", 07:32:00.5, 1979-05-27T07:32:00-08:00]
[train.opt]
y = true
[empty]
[train]
x = """
two
lines"""
[[layers]]
n = 2
m = 1
[last.deep]
k = 1
)",
                   {"z=1e-5", "day=2025-03-04"}, "dict(z=1e-5, day=datetime.date(2025, 3, 4))");
}

}  // namespace
}  // namespace mlbuild::test
