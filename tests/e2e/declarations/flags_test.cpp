#include "support/workspace.h"

// Flags are params: from `add`, with --set, and after `--`.
namespace mlbuild::test {
namespace {

class FlagsWorkspace : public TestWorkspace {
 public:
  FlagsWorkspace() { write("t.sh", "printf '<%s>' \"$@\" > out\n"); }

  /// What the script of //:a got, in a build with these further arguments.
  std::string words(Strings arguments = {}) const {
    arguments.insert(arguments.begin(), "//:a");
    run(arguments);
    return output("a/out");
  }

  std::string latest_params() const { return json_at(run({"runs", "--json"}).out, "/runs/0/params"); }
};

TEST_CASE("add makes params of flags, and the script gets the words that it gets by hand") {
  const FlagsWorkspace ws;
  const Strings flags{"--lr",
                      "1e-3",
                      "--keep=0.10",
                      "model.depth=007",
                      "+db/engine=a b",
                      "--sizes",
                      "8",
                      "16",
                      "--amp",
                      "--shift",
                      "-1",
                      "--tag",
                      "x",
                      "--tag",
                      "y",
                      "-b",
                      "4",
                      "--say",
                      "it's $HOME",
                      "--big",
                      "99999999999999999999",
                      "file"};
  const std::string by_hand = "<" + join(flags, "><") + ">";
  Strings command{"add", "a", "--", "sh", "t.sh"};
  command.insert(command.end(), flags.begin(), flags.end());
  ws.run(command);
  CHECK(ws.ran() == "");
  CHECK(ws.words({"--force"}) == by_hand);
  CHECK(ws.latest_params() ==
        R"({"big":"99999999999999999999","db/engine":"a b","keep":0.1,"lr":0.001,"model.depth":"007",)"
        R"("say":"it's $HOME","shift":-1,"sizes":[8,16]})");

  CHECK(ws.words({"--set", "lr=3E-4", "--set", "keep=0", "--set", "shift=2.50", "--set", "sizes=[1e-2]"})
            .starts_with("<--lr><3E-4><--keep=0><model.depth=007><+db/engine=a "
                         "b><--sizes><1e-2><--amp><--shift><2.50>"));
  CHECK_MENTIONS(ws.words({"--set", "model.depth=8", "--set", "db/engine=c"}),
                 "<model.depth=8><+db/engine=c>");
  CHECK(ws.ran({"--set", "lr=1e-3"}) == "");
}

TEST_CASE("add leaves alone what the shell expands, and what is not an argument") {
  const FlagsWorkspace ws;
  const std::string script =
      "n=2; sh t.sh --n \"$n\" --glob t.s? --sum $((n+1)) --k 3 4 2>/dev/null --q 'a b' # --no 1\n"
      "cat >> out <<END\n--doc 1\nEND\n[[ a=1 ]] && let m=1";
  ws.run({"add", "a", "--", script});
  CHECK(ws.latest_params() == R"({"k":[3,4],"q":"a b"})");
  CHECK(ws.words({"--set", "q=c"}) == "<--n><2><--glob><t.sh><--sum><3><--k><3><4><--q><c>--doc 1\n");
}

TEST_CASE("flags after two dashes replace params or are added, and disturb no result") {
  const FlagsWorkspace ws;
  ws.write(
      "BUILD.toml",
      "[a]\nsrcs = ['t.sh']\noutputs.out = 'out'\nmay_read = ['.']\nparams = { lr = 0.1, names = ['x'] }\n"
      "command = 'mkdir -p d; sh t.sh --rate ${{params.lr}} --names ${{params.names}} --n 1 | cat'\n");
  const std::string plain = "<--rate><0.1><--names><x><--n><1>";
  CHECK(ws.words() == plain);
  CHECK(ws.words({"--", "--rate=0.2", "--names", "y", "z", "--n", "2", "--amp", "k=a b", "--json"}) ==
        "<--rate><0.2><--names><y><z><--n><2><--amp><k=a b><--json>");
  CHECK(ws.latest_params() == R"({"amp":true,"json":true,"k":"a b","lr":0.2,"n":2,"names":["y","z"]})");
  CHECK(ws.words({"--", "-v", "1", "-v", "2", "$(rm t.sh)"}) == plain + "<-v><1><-v><2><$(rm t.sh)>");
  CHECK(ws.build({":a", "--grid", "amp=true,false"}, 2).targets.empty());
  CHECK_MENTIONS(ws.run({":a", "--grid", "amp=true,false", "--", "--amp"}).err, "2 ran");
  CHECK(ws.ran() == "");
  CHECK_MENTIONS(ws.run({":a", "--", "--n", "1", "--lr", "0.1"}).err, "0 ran");
}

TEST_CASE("a flag's value reaches a target that add wrote as it was typed") {
  const FlagsWorkspace ws;
  ws.write("BUILD.toml",
           "[a]\noutputs.out = 'out'\nmay_read = ['.']\nverbatim = true\nparams = { tag = 2024, on = true }\n"
           "command = 'sh t.sh --tag ${{params.tag}} --on ${{params.on}}'\n");
  CHECK(ws.words({"--", "--tag", "2024_01", "--on", "False"}) == "<--tag><2024_01><--on><False>");
  CHECK(ws.words({"--", "--tag", "0x1f", "--on", "false"}) == "<--tag><0x1f><--on><false>");
  CHECK(ws.words({"--set", "tag=+5", "--set", "on=no"}) == "<--tag><+5><--on><false>");
}

TEST_CASE("a wrong flag or override is refused before anything runs") {
  const FlagsWorkspace ws;
  ws.write("BUILD.toml", step("a", "sh t.sh --batch-size ${{params.batch-size}}; sh t.sh; touch $OUT",
                              "srcs = ['t.sh']\nparams = { batch-size = 1, seed = 1 }") +
                             step("b", "touch $OUT", "inputs.a = ':a'\nparams.seed = 1"));
  const auto refusal = [&](const Strings& arguments) { return ws.run(arguments, 2).err; };
  CHECK_MENTIONS(refusal({":a", "--", "--batch-size"}), "--batch-size needs a value");
  CHECK_MENTIONS(refusal({":a", "--", "--batch-size", "many"}), "keeps its param's type");
  CHECK_MENTIONS(refusal({":a", "--", "--batch_size", "2"}), "batch-size");
  CHECK_MENTIONS(refusal({":a", "--", "--seed", "2", "--seed", "3"}), "--seed is given twice");
  CHECK_MENTIONS(refusal({":a", "--set", "seed=2", "--", "--seed", "3"}), "sets that too");
  CHECK_MENTIONS(refusal({":a", "--set", "seed=2,3"}), "--grid");
  CHECK_MENTIONS(refusal({":a", "--set", "a.seed=2"}), "//:a.seed");
  CHECK_MENTIONS(refusal({":a", "--seed", "2"}), "after `--`");
  CHECK_MENTIONS(refusal({":a", "--", "--new", "2"}), "write \"$@\"");
  CHECK_MENTIONS(refusal({":a", "--", "--new", "${{inputs.x}}"}), "placeholder");
  CHECK_MENTIONS(refusal({"//...", "--", "--seed", "2"}), "name that target alone");
  CHECK_MENTIONS(refusal({":b", "--set", "seed=2"}), "several targets have \"seed\": //:a");
  CHECK_MENTIONS(refusal({":b", "--set", "batch-sise=2"}), "batch-size");
  CHECK_MENTIONS(refusal({":b", "--set", "dropout=2"}), "-- --dropout VALUE");
  CHECK_MENTIONS(refusal({":b", "--set", "env.X=2"}), "//:b.env.X=");
  CHECK(!ws.exists("mlbuild-out"));
  CHECK(ws.ran({":a", "--set", "seed=2"}) == "a");
}

TEST_CASE("apply keeps a flag that was added, and the spelling of its value") {
  const FlagsWorkspace ws;
  ws.run({"add", "a", "--", "sh", "t.sh", "--lr", "0.1", "m.d=1"});
  const std::string tried = ws.words({"--", "--lr", "1e-3", "--decay", "5E-2", "--amp", "m.d=2"});
  ws.run({"tag", ":a", "best"});
  ws.words();
  ws.run({"apply", "best"});
  CHECK(ws.ran() == "");
  CHECK(ws.output("a/out") == tried);
  CHECK(ws.words({"--set", "amp=false"}) == "<--lr><1e-3><m.d=2><--decay><5E-2>");
}

TEST_CASE("a sweep varies the params that add made") {
  const FlagsWorkspace ws;
  ws.write("t.sh", "echo \"{\\\"score\\\": ${1#*=}}\" > metrics.json\n");
  ws.run({"add", "a", "--", "sh", "t.sh", "opt.lr=1"});
  ws.write("BUILD.toml",
           ws.read("BUILD.toml") +
               "[tune]\nrule = 'sweep'\nparams = { target = ':a', metric = 'score', goal = 'maximize', "
               "method = 'grid', space = { 'opt.lr' = [0.5, 2.5] } }\n");
  CHECK(ws.build({":tune"})["//:tune"].metrics.at("score") == 2.5);
}

TEST_CASE("an input can be set to a run") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo ${{params.v}} > $OUT", "params.v = 1") +
                             step("b", "cat ${{inputs.model}} > $OUT", "inputs.model = ':a'"));
  ws.build({":a", "--set", "v=7"});
  ws.run({"tag", "1", "best"});
  ws.build({":a"});
  const Report report = ws.build({":b", "--set", "inputs.model=run:best"});
  CHECK(report.targets.size() == 1);
  CHECK(ws.output("b/out") == "7\n");
  CHECK(ws.output("a/out") == "1\n");
  CHECK_MENTIONS(ws.run({"lineage", ":b"}).out, "v=7");
  CHECK(ws.ran({":b", "--set", "v=7"}) == "");
  CHECK_MENTIONS(ws.build({":b", "--set", "inputs.model=run:99"}, 1)["//:b"].error, "no run 99");
  CHECK_MENTIONS(ws.build({":b", "--set", "inputs.model=run:1#no"}, 1)["//:b"].error, "no output");
}

}  // namespace
}  // namespace mlbuild::test
