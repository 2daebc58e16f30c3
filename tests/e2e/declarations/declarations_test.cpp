#include "support/workspace.h"

namespace mlbuild::test {
namespace {

const char* const kListSources = "find -L . -type f | sort > $OUT";

const char* const kRule = R"~(
[rules.repeat]
description = "Repeat a text."
srcs = ["repeat.sh"]
outputs = { text = "text" }
env = { MARK = "from the rule" }
command = "sh ${{rule.dir}}/repeat.sh ${{inputs.text}} ${{params.times}} ${{inputs.tail}} > ${{outputs.text}}"
[rules.repeat.inputs]
text = { doc = "What to repeat." }
tail = { doc = "What comes last.", optional = true }
[rules.repeat.params]
times = { type = "int", default = 2, min = 1, doc = "How often." }
)~";

void write_rule(const TestWorkspace& ws) {
  ws.write("lib/BUILD.toml", kRule);
  ws.write("lib/repeat.sh",
           R"~(for i in $(seq $2); do cat "$1"; done; [ -z "$3" ] || cat "$3"; echo "$MARK")~");
  ws.write("word", "w ");
}

TEST_CASE("patterns choose one package, a tree of packages, or everything") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("top", ": > $OUT"));
  ws.write("a/BUILD.toml", step("one", ": > $OUT") + step("two", ": > $OUT"));
  ws.write("a/no_package/b/BUILD.toml", step("deep", ": > $OUT"));
  ws.write("ab/BUILD.toml", step("beside", ": > $OUT"));
  const auto chosen = [&](const Strings& patterns) {
    Strings arguments = patterns;
    arguments.emplace_back("-n");
    return ws.build(arguments).with_status("stale");
  };
  CHECK(chosen({"//:all"}) == "top");
  CHECK(chosen({"//a:all"}) == "one two");
  CHECK(chosen({"//a/..."}) == "deep one two");
  CHECK(chosen({"//a:one", "//ab:beside", "//a:one"}) == "beside one");
  CHECK(chosen({"//..."}) == "beside deep one top two");
}

TEST_CASE("a label that starts with a colon is of the current folder, and paths are from the top") {
  TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo top > $OUT"));
  ws.write("p/BUILD.toml", step("a", "echo inner > $OUT"));
  ws.launch.folder = "p";
  CHECK(ws.build({":a"})["//p:a"].outputs.at("out") == "mlbuild-out/p/a/out");
  CHECK(ws.output("p/a/out") == "inner\n");
  CHECK(Report(ws.run({"build", "//:a", "--json"})).ran() == "a");
  CHECK(ws.output("a/out") == "top\n");
}

TEST_CASE("the workspace's root setting moves what two slashes name") {
  const TestWorkspace ws;
  ws.write("workspace.toml", "[workspace]\nroot = 'examples'\n");
  ws.write("other/BUILD.toml", "this is not TOML");
  ws.write("examples/data/x", "found\n");
  ws.write("examples/p/BUILD.toml", step("a", "cp ${{inputs.x}} $OUT", "inputs = { x = '//data/x' }"));
  CHECK(ws.build()["//p:a"].outputs.at("out") == "mlbuild-out/p/a/out");
  CHECK(ws.output("p/a/out") == "found\n");
}

TEST_CASE("building one target reads only the packages that it needs") {
  const TestWorkspace ws;
  ws.write("good/BUILD.toml", step("a", ": > $OUT"));
  ws.write("broken/BUILD.toml", "[[[");
  CHECK(ws.ran({"//good:a"}) == "a");
  CHECK_MENTIONS(ws.run({"//..."}, 2).err, "broken/BUILD.toml:1:");
}

TEST_CASE("a manual target, and what needs it, is left out of patterns but can be named") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("quick", ": > $OUT") + step("hours", ": > $OUT", "manual = true") +
                             step("after", ": > $OUT", "inputs = { x = ':hours' }"));
  CHECK(ws.ran() == "quick");
  CHECK(ws.ran({"//:after"}) == "after hours");
}

TEST_CASE("a manual target whose data is not there does not stop a pattern") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("quick", ": > $OUT") + step("own", ": > $OUT", "manual = true\ninputs.x = 'absent/'"));
  CHECK(ws.ran() == "quick");
  CHECK_MENTIONS(ws.run({"//:own"}, 2).err, "absent");
}

TEST_CASE("a label means the only output, the one after a hash, or the folder of several") {
  const TestWorkspace ws;
  ws.write("lib/BUILD.toml", step("single", "echo only > $OUT") + R"~(
[pair]
outputs = { left = "l.txt", right = "sub/r.txt" }
command = "echo L > ${{outputs.left}}; echo R > ${{outputs.right}}"
)~");
  ws.write("BUILD.toml",
           step("a", "cat ${{inputs.one}} ${{inputs.picked}} ${{inputs.all}}/{l.txt,sub/r.txt} > $OUT",
                "inputs = { one = '//lib:single', picked = '//lib:pair#right', all = '//lib:pair' }"));
  ws.build({"//:a"});
  CHECK(ws.output("a/out") == "only\nR\nL\nR\n");
}

TEST_CASE("an input's path is from the package, from the root, or absolute, and keeps its name") {
  const TestWorkspace ws;
  ws.write("p/near.txt", "near\n");
  ws.write("data/far.txt", "far\n");
  const std::string outside = ws.write("../elsewhere/out side.csv", "outside\n");
  ws.write("p/BUILD.toml",
           step("a", R"~(for f in ${{inputs.a}} ${{inputs.b}} ${{inputs.c}} ${{inputs.d}}; do
                           echo "${f:0:1} ${f##*/} $(cat "$f")"; done > $OUT)~",
                "inputs = { a = 'near.txt', b = '//data/far.txt', c = '../data/far.txt', d = " +
                    quote(outside) + " }"));
  ws.build();
  CHECK(ws.output("p/a/out") == "/ near.txt near\n/ far.txt far\n/ far.txt far\n/ out side.csv outside\n");
  ws.write("../elsewhere/out side.csv", "edited\n");
  CHECK(ws.ran() == "a");
}

TEST_CASE("an input with `at` also appears where a script expects it") {
  const TestWorkspace ws;
  ws.write("p/BUILD.toml", step("make", "echo made > $OUT") +
                               step("use", "cat ../data/train.csv ${{inputs.x}} > $OUT",
                                    "inputs = { x = { from = ':make', at = '../data/train.csv' } }"));
  ws.build();
  CHECK(ws.output("p/use/out") == "made\nmade\n");
}

TEST_CASE("globs match at one level or any, leave out what they are told to, and pass over dot files") {
  const TestWorkspace ws;
  for (const char* name : {"a.py", "b.txt", ".hidden.py", "sub/c.py", "lib/d.py", "lib/x/y/e.py",
                           "lib/x/e_test.py", "lib/.cache/f.py", "whole/.keep"}) {
    ws.write(std::string("p/") + name, name);
  }
  ws.write("p/BUILD.toml",
           step("a", kListSources, "srcs = ['*.py', 'lib/**/*.py', '!**/*_test.py', 'whole']"));
  ws.build();
  CHECK(ws.output("p/a/out") == "./a.py\n./lib/d.py\n./lib/x/y/e.py\n./whole/.keep\n");

  ws.write("p/lib/x/e_test.py", "left out");
  ws.write("p/lib/notes.txt", "not matched");
  CHECK(ws.ran() == "");
  ws.write("p/lib/new.py", "matched");
  CHECK_MENTIONS(ws.build()["//p:a"].reasons, "new.py");
  ws.remove("p/lib/d.py");
  CHECK_MENTIONS(ws.build()["//p:a"].reasons, "d.py");
}

TEST_CASE("a glob over the whole workspace never takes in what builds made") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", kListSources, "srcs = ['**']"));
  ws.build();
  CHECK(ws.ran() == "");
  CHECK(ws.output("a/out") == "./BUILD.toml\n./workspace.toml\n");
}

TEST_CASE("a value reaches the program byte for byte in every kind of quoting") {
  const TestWorkspace ws;
  const std::string value = "it's \"$(echo no)\" `echo no` $HOME * \\ \\n é\t${{params.v}}\n second line ";
  const Strings commands = {
      "printf %s ${{params.v}} > $OUT",
      "printf %s \"${{params.v}}\" > $OUT",
      "printf %s '${{params.v}}' > $OUT",
      "printf %s $'${{params.v}}' > $OUT",
      "v=${{params.v}}; printf %s \"$v\" > $OUT",
      "printf %s \"$(printf %s '${{params.v}}')\" > $OUT",
      "printf %s \"`printf %s ${{params.v}}`\" > $OUT",
      "# don't trip on this\nprintf %s ${{params.v}} > $OUT",
      "printf %s \\'\\\"${{params.v}} | tail -c +3 > $OUT",
      "head -c -1 > $OUT <<END\n${{params.v}}\nEND",
      "head -c -1 > $OUT <<'END'\n${{params.v}}\nEND",
      "head -c -1 > $OUT <<< ${{params.v}}",
      "case x in x) printf %s ${{params.v}};; esac > $OUT",
      "printf %s \"${UNSET:-${{params.v}}}\" > $OUT",
  };
  std::string text;
  for (size_t i = 0; i < commands.size(); ++i) {
    text += step("t" + std::to_string(i), commands[i], "params.v = " + quote(value));
  }
  ws.write("BUILD.toml", text);
  ws.build();
  for (size_t i = 0; i < commands.size(); ++i) {
    INFO(commands[i]);
    CHECK(ws.output("t" + std::to_string(i) + "/out") == value);
  }
}

TEST_CASE("floats are written as Python writes them, and an array is a word for each item") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a",
                "printf '<%s>' ${{params.whole}} ${{params.small}} ${{params.big}} ${{params.count}} "
                "${{params.yes}} ${{params.list}} ${{params.none}} ${{params.empty}} > $OUT",
                "params = { whole = 3.0, small = 0.00001, big = 1e16, count = 1_000, yes = true, "
                "list = ['a b', 2], none = [], empty = '' }"));
  ws.build();
  CHECK(ws.output("a/out") == "<3.0><1e-05><1e+16><1000><true><a b><2><>");
}

TEST_CASE("a command that is an array runs without a shell") {
  const TestWorkspace ws;
  ws.write("tool.sh", "#!/bin/sh\nout=$1; shift; printf '<%s>' \"$@\" > \"$out\"\n", 0755);
  ws.write("BUILD.toml", R"~([a]
srcs = ["tool.sh"]
params = { list = [1, "two words"], text = "$HOME 'q'" }
outputs = { out = "out" }
command = ["./tool.sh", "${{outputs.out}}", "*", "${{params.list}}", "--text=${{params.text}}"]
)~");
  ws.build();
  CHECK(ws.output("a/out") == "<*><1><two words><--text=$HOME 'q'>");
}

TEST_CASE("a script stops at a failed command, a failed pipe or an unset variable") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("command", "false; : > $OUT") + step("pipe", "false | cat > $OUT") +
                             step("unset", "echo $NOT_SET > $OUT"));
  CHECK(ws.build({"-k"}, 1).with_status("failed") == "command pipe unset");
}

TEST_CASE("the params are also in a JSON file") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "cp $MLBUILD_PARAMS $OUT",
                              "params = { lr = 0.5, on = false, name = 'a\"b', net = { sizes = [1, 2] } }"));
  ws.build();
  CHECK(json_at(ws.output("a/out")) == R"({"lr":0.5,"name":"a\"b","net":{"sizes":[1,2]},"on":false})");
}

TEST_CASE("setting a param on the command line reruns only what it reaches, for that build alone") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("other", ": > $OUT") + step("a", "cp $MLBUILD_PARAMS $OUT",
                                                          "params = { n = 1, text = 'x', list = [1] }"));
  ws.build();
  const Report report =
      ws.build({"--set", "//:a.n=2", "--set", "//:a.text=a=b c", "--set", "//:a.list=[3, 4]"});
  CHECK(report.ran() == "a");
  CHECK(json_at(ws.output("a/out")) == R"({"list":[3,4],"n":2,"text":"a=b c"})");
  CHECK(ws.ran() == "");
  CHECK(json_at(ws.output("a/out"), "/n") == "1");
}

TEST_CASE("inputs, variables and resources can be set on the command line too") {
  const TestWorkspace ws;
  ws.write("one", "1");
  ws.write("BUILD.toml", step("made", "printf 2 > $OUT") + step("a", "echo $(cat ${{inputs.x}}) $MODE > $OUT",
                                                                "inputs.x = 'one'\nenv.MODE = 'slow'"));
  CHECK(ws.ran({"//:a", "--set", "//:a.inputs.x=//:made", "--set", "//:a.env.MODE=quick", "--set",
                "//:a.resources.memory=1M"}) == "a made");
  CHECK(ws.output("a/out") == "2 quick\n");
}

TEST_CASE("a target fills the holes of a rule from another package") {
  const TestWorkspace ws;
  write_rule(ws);
  ws.write("BUILD.toml", R"~(
[plain]
rule = "//lib:repeat"
inputs = { text = "word" }

[filled]
rule = "//lib:repeat"
inputs = { text = "word", tail = ":plain" }
params = { times = 1 }
env = { MARK = "from the target" }
)~");
  CHECK(ws.ran() == "filled plain");
  CHECK(ws.output("plain/text") == "w w from the rule\n");
  CHECK(ws.output("filled/text") == "w w w from the rule\nfrom the target\n");

  ws.build({"//:plain", "--set", "//:plain.times=3"});
  CHECK(ws.output("plain/text") == "w w w from the rule\n");
  ws.write("lib/repeat.sh", "echo rewritten");
  CHECK_MENTIONS(ws.build()["//:plain"].reasons, "repeat.sh");
}

TEST_CASE("a target that does not fit its rule is refused") {
  const TestWorkspace ws;
  write_rule(ws);
  const auto refusal = [&](const std::string& lines) {
    ws.write("BUILD.toml", "[a]\nrule = '//lib:repeat'\n" + lines + "\n");
    const std::string said = ws.run({"//:a"}, 2).err;
    CHECK(said.starts_with("BUILD.toml:"));
    return said.substr(0, said.find('\n')) + said.substr(said.rfind('|') + 1);
  };
  CHECK_MENTIONS(refusal(""), "text");
  CHECK_MENTIONS(refusal("inputs = { text = 'word', tial = 'word' }"), "\"tail\"");
  CHECK_MENTIONS(refusal("inputs.text = 'word'\nparams.time = 1"), "\"times\"");
  CHECK_MENTIONS(refusal("inputs.text = 'word'\nparams.times = 'two'"), "int");
  CHECK_MENTIONS(refusal("inputs.text = 'word'\nparams.times = 0"), "1");
  CHECK_MENTIONS(refusal("inputs.text = 'word'\ncommand = 'true'"), "command");
  CHECK_MENTIONS(refusal("inputs.text = 'word'\noutputs.x = 'x'"), "outputs");
  ws.write("BUILD.toml", "[a]\nrule = '//lib:repeat'\ninputs.text = 'word'\n");
  CHECK_MENTIONS(ws.run({"//:a", "--set", "//:a.times=0"}, 2).err, "times");
}

TEST_CASE("the rule reference covers the built-in rules and the workspace's own") {
  const TestWorkspace ws;
  write_rule(ws);
  const std::string reference = ws.run({"rules"}).out;
  for (const char* word : {"fetch", "torch_train", "sweep", "repeat", "Repeat a text."}) {
    CHECK_MENTIONS(reference, word);
  }
}

TEST_CASE("a matrix makes a target for each combination, which a later step can gather") {
  const TestWorkspace ws;
  const auto declare = [&](const std::string& seeds) {
    ws.write("p/BUILD.toml", step("train", "echo ${{params.lr}}/${{params.seed}} > $OUT",
                                  "matrix = { seed = " + seeds + ", lr = [0.1, 0.2] }") +
                                 step("gather", "cat ${{inputs.all}}/*/out > $OUT", "inputs.all = ':train'"));
  };
  declare("[1, 2]");
  CHECK(ws.build({"//p:gather"}).starts("train") == 4);
  CHECK(ws.output("p/train/lr=0.2,seed=1/out") == "0.2/1\n");
  CHECK(ws.output("p/gather/out") == "0.1/1\n0.1/2\n0.2/1\n0.2/2\n");

  declare("[1, 2, 3]");
  CHECK(ws.ran({"//p:train[lr=0.1,seed=3]"}) == "train[lr=0.1,seed=3]");
  CHECK(ws.ran() == "gather train[lr=0.2,seed=3]");
  CHECK(ws.build({"//p:train"}).targets.size() == 6);
}

TEST_CASE("a file with a byte order mark and CRLF line ends is the same as a clean one") {
  const TestWorkspace ws;
  const std::string clean =
      "[a]\noutputs.out = 'out'\ncommand = '''\necho 1 \\\n 2 > ${{outputs.out}}\n'''\n";
  ws.write("BUILD.toml", "\xEF\xBB\xBF" + replace_all(clean, "\n", "\r\n"));
  ws.write("workspace.toml", "\xEF\xBB\xBF[workspace]\r\n");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "1 2\n");
  ws.write("BUILD.toml", clean);
  CHECK(ws.ran() == "");
}

TEST_CASE("a placeholder works in an exported function and in a range, or is refused") {
  const TestWorkspace ws;
  const std::string params = "params = { n = 3, word = 'a b', list = [1, 2] }";
  ws.write("BUILD.toml", step("a",
                              "f() { echo ${{params.word}}$1; }; export -f f; bash -c 'f $0' > $OUT x; echo "
                              "{1..${{params.n}}} >> $OUT",
                              params));
  ws.build();
  CHECK(ws.output("a/out") == "a bx\n1 2 3\n");
  ws.write("BUILD.toml", step("a", "echo {1..${{params.word}}}", params));
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "range");
  ws.write("BUILD.toml", step("a", "f() { echo ${{params.list}}; }; export -f f", params));
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "exported function");
  ws.write("BUILD.toml", "[a]\ncommand = 'true'\nparams = { n = 1 }\noutputs = { o = 'o${{params.n}}' }");
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "cannot hold a placeholder");
}

}  // namespace
}  // namespace mlbuild::test
