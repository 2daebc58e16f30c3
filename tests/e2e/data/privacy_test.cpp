#include "e2e/every_sandbox.h"

namespace mlbuild::test {
namespace {

const std::string kToken = "made-up-7f3a9c1e5b2d";

/// A workspace with a shared cache.
struct Team : TestWorkspace {
  Team() { launch.env["MLBUILD_REMOTE_CACHE"] = path("../cache"); }

  void commit(const std::string& ignored) const {
    need_program("git");
    write(".gitignore", ignored + "\n");
    shell("git init -q .; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm one");
  }

  /// The files in these places that hold the text.
  std::string holders(const std::string& text,
                      const std::string& places = "../cache *.toml *.html *.md *.xml") const {
    return shell("shopt -s nullglob; mkdir -p ../cache; grep -rlF -e " + shell_word(text) + " " + places +
                 " || true");
  }

  /// From now on, commands run in a teammate's copy of the files.
  void become_teammate() {
    shell("mkdir ../other; tar c --exclude=.mlbuild --exclude=mlbuild-out . | tar x -C ../other");
    launch.folder = "../other";
  }
};

TEST_CASE("a private file is not registered or uploaded until it is added") {
  Team ws;
  ws.write("BUILD.toml",
           step("a", "cat code .env private/* | wc -c > $OUT", "srcs = ['code', '.env', 'private/']"));
  ws.write("code", "public-code");
  ws.write(".env", "A=first-private-text");
  ws.write("private/notes", "second-private-text", 0600);
  SECTION("in a repository") {
    ws.commit(".env\nprivate/");
  }
  SECTION("outside one") {}
  const Outcome registered = ws.run({"model", "register", "//:a", "m", "--json"});
  CHECK(json_at(registered.out, "/private") == R"([".env","private/notes"])");
  CHECK_MENTIONS(registered.err, "a clone will lack");
  CHECK(ws.holders("private-text") == "");
  CHECK(ws.holders("public-code") != "");

  ws.run({"gc", "--max-size", "0"});
  ws.shell("mv .env ../saved");
  ws.run({"reproduce", "m@1"});
  ws.shell("mv ../saved .env");
  ws.run({"data", "add", "private"});
  CHECK(json_at(ws.run({"model", "register", "//:a", "m", "--json"}).out, "/private") == R"([".env"])");
  ws.become_teammate();
  CHECK(ws.ran() == "");
  ws.run({"model", "get", "m@1", "--to", "got"});
}

TEST_CASE("git add publishes a file as it is, and not as it was") {
  const Team ws;
  ws.write("BUILD.toml", step("a", "wc -c < settings > $OUT", "srcs = ['settings']"));
  ws.commit("");
  ws.write("settings", "with-private-text");
  ws.build();
  ws.write("settings", "cleaned-text");
  ws.shell("git add settings");
  ws.run({"model", "register", "1", "m"});
  ws.run({"model", "register", "//:a", "m"});
  CHECK(ws.holders("private-text") == "");
  CHECK(ws.holders("cleaned-text") != "");
}

TEST_CASE("no copy in the store is more readable than its original") {
  const Team ws;
  ws.write("mine", "private-text", 0600);
  ws.write("closed/open", "private-text too");
  ws.write("p.json", R"({"note": "private-text"})", 0600);
  ws.shell("chmod 700 closed");
  ws.write("BUILD.toml",
           step("a", "cat mine closed/open | wc > $OUT", "may_read = ['.']") +
               step("b", "false", "srcs = ['mine']\ninputs.x = 'closed/open'\nparams_from = ['p.json']"));
  ws.build({"-k", "--keep-failed"}, 1);
  ws.run({"model", "register", "//:a", "m"});
  ws.run({"data", "add", "closed"});
  CHECK(ws.holders("private-text", ".mlbuild/store") != "");
  CHECK(ws.shell("find .mlbuild/store -type d ! -perm -011 -prune -o -type f -perm /044 -exec grep -l "
                 "private-text {} + "
                 "|| true") == "");
}

TEST_CASE("the params of a private file stay here, and a teammate gets the hit") {
  Team ws;
  ws.write("BUILD.toml",
           step("a", "echo model > $OUT", "params_from = ['local.yaml']\nparams.open = 'public-value'"));
  ws.commit("local.yaml");
  ws.write("local.yaml", "host: older-private-host\n");
  ws.build();
  ws.write("local.yaml", "host: newer-private-host\n");
  CHECK_MENTIONS(ws.build({"--summary", "s.md", "--junit", "j.xml"})["//:a"].reasons, "newer");
  ws.run({"report"});
  ws.run({"model", "register", "//:a", "m"});
  CHECK(ws.holders("private-host") == "");
  CHECK_OMITS(ws.run({"lineage", "//:a", "--format", "slsa"}).out, "private-host");
  CHECK(ws.holders("public-value", "*.html") != "");
  CHECK_MENTIONS(ws.run({"runs", "--json"}).out, "newer-private-host");
  ws.become_teammate();
  CHECK(ws.ran() == "");
  CHECK_MENTIONS(ws.run({"runs", "--json"}).out, "newer-private-host");
}

TEST_CASE("a credential reaches the step, reruns it, and is recorded nowhere") {
  Team ws;
  const std::string command = "echo got $V; echo $V | cksum > $OUT";
  std::function<Strings(const std::string&)> give;
  SECTION("in --set") {
    ws.write("BUILD.toml", step("a", "V=${{params.api_key}}; " + command, "params.api_key = ''"));
    give = [](const std::string& value) { return Strings{"--set", ":a.api_key=" + value}; };
  }
  SECTION("in a variable that --set gives") {
    ws.write("BUILD.toml", step("a", "V=$DB_PASSWORD; " + command));
    give = [](const std::string& value) { return Strings{"--set", ":a.env.DB_PASSWORD=" + value}; };
  }
  SECTION("under any name, if a variable has it") {
    ws.write("BUILD.toml", step("a", "V=${{params.x}}; " + command, "params.x = ''"));
    give = [&](const std::string& value) {
      return Strings{"--set", ":a.x=" + (ws.launch.env["HF_TOKEN"] = value)};
    };
  }
  SECTION("in pass_env") {
    ws.write("BUILD.toml", step("a", "V=$HF_TOKEN; " + command, "pass_env = ['HF_TOKEN']"));
    give = [&](const std::string& value) {
      ws.launch.env["HF_TOKEN"] = value;
      return Strings();
    };
  }
  SECTION("in a URL in pass_env") {
    ws.write("BUILD.toml", step("a", "V=${URL#*:*:}; V=${V%@*}; " + command, "pass_env = ['URL']"));
    give = [&](const std::string& value) {
      ws.launch.env["URL"] = "postgres://me:" + value + "@host/db";
      return Strings();
    };
  }
  SECTION("in a params file") {
    ws.write("BUILD.toml",
             step("a", "V=$(sed -n 's/.*://; s/@.*//p' p.yaml); " + command, "params_from = ['p.yaml']"));
    give = [&](const std::string& value) {
      ws.write("p.yaml", "url: postgres://me:" + value + "@host/db\n");
      return Strings();
    };
  }
  std::string said = ws.build(give("first-" + kToken)).err;
  const Report second = ws.build(give(kToken));
  CHECK(second.ran() == "a");
  CHECK(ws.output("a/out") == ws.shell("echo " + kToken + " | cksum"));
  CHECK_MENTIONS(second.err, "got ***");
  ws.run({"model", "register", "2", "m"});
  ws.run({"report"});
  for (const Strings& asked :
       {Strings{"runs", "--json"}, {"compare", "1", "2"}, {"why", ":a"}, {"targets", "--json"}}) {
    said += ws.run(asked).out;
  }
  CHECK_OMITS(said + second.err, kToken);
  CHECK(ws.holders(kToken) +
            ws.holders(kToken, ".mlbuild/lineage.db* .mlbuild/logs .mlbuild/store/results") ==
        "");
  ws.launch.env["ANY"] = kToken;
  ws.run({"reproduce", "2"});
  ws.become_teammate();
  CHECK(ws.ran(give(kToken)) == "");
}

TEST_CASE("reproduce finds a masked credential in the declaration, or asks for it") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", "echo ${{params.password}} | cksum > $OUT", "params.password = 'declared'"));
  ws.build();
  ws.build({"--set", ":a.password=given"});
  ws.run({"reproduce", "1"});
  CHECK_MENTIONS(ws.run({"reproduce", "2"}, 1).err, "masks a credential in its param password");
}

TEST_CASE("a secret in an output stops the upload of that result, and of one that copies it") {
  Team ws;
  std::string source = "secrets = ['DB']";
  SECTION("a declared one") {
    ws.launch.env["DB"] = kToken;
  }
  SECTION("one that a private file assigns") {
    ws.write(".env", "API_KEY=" + kToken + "\nDB=$API_KEY\n");
    source = "srcs = ['.env']";
  }
  ws.write("BUILD.toml",
           "[a]\noutputs.d = 'd/'\ncommand = '. ./.env || true; mkdir d; echo \"[$DB]\" > d/args.json'\n" +
               source + "\n" + step("copy", "cat - ${{inputs.a}}/* <<< 1 > $OUT", "inputs.a = ':a'") +
               step("count", "cat ${{inputs.a}}/* | wc > $OUT", "inputs.a = ':a'"));
  const Report report = ws.build();
  CHECK_MENTIONS(report["//:a"].warnings, "d/args.json holds the value of");
  CHECK_MENTIONS(report["//:copy"].warnings, "out holds the value of");
  CHECK(report["//:count"].warnings == "");
  ws.launch.env.erase("DB");
  CHECK_MENTIONS(ws.build()["//:a"].warnings, "d/args.json");
  CHECK_MENTIONS(ws.run({"model", "register", "//:a", "m"}, 1).err, "d/args.json");
  CHECK_FALSE(ws.exists("registry.toml"));
  ws.run({"model", "register", "//:count", "m"});
  CHECK(ws.holders(kToken) == "");
  CHECK(ws.holders("//:count", "../cache") != "");
}

TEST_CASE("a private key, a copy of private code and a secret in a name stay here") {
  Team ws;
  ws.launch.env["DB"] = kToken;
  const auto target = [](const std::string& name, const std::string& command) {
    return "[" + name +
           "]\nsrcs = ['credentials.json', 'mine.py']\nsecrets = ['DB']\noutputs.d = 'd/'\n"
           "command = 'mkdir d; " +
           command + "'\n";
  };
  ws.write("BUILD.toml", target("key", "fold -w 200 credentials.json | tr -d {} > d/k") +
                             target("code", "cp mine.py d") + target("name", "echo 1 > d/run-$DB"));
  ws.commit("");
  ws.write(
      "credentials.json",
      R"({"type": "account", "k": "-----BEGIN PRIVATE KEY-----\nMIIEmadeUpLine1\nline2MadeUp==\n-----END PRIVATE KEY-----\n"})");
  ws.write("mine.py", "# private-text\n");
  const Report report = ws.build();
  CHECK_MENTIONS(report["//:key"].warnings, "d/k holds the value of the key in credentials.json");
  CHECK_MENTIONS(report["//:code"].warnings, "git add mine.py");
  CHECK_MENTIONS(report["//:name"].warnings, "holds the value of DB");
  CHECK(ws.holders("MIIE") + ws.holders("private-text") + ws.holders(kToken) == "");
  ws.shell("git add mine.py");
  CHECK(ws.build()["//:code"].warnings == "");
  CHECK(ws.holders("private-text") != "");
}

TEST_CASE("the log of a failed step does not show a credential of its .env") {
  const Team ws;
  ws.write(".env", "API_KEY=" + kToken + "\n");
  ws.write("BUILD.toml", step("a", ". ./.env; echo bad key $API_KEY; false", "may_read = ['.']"));
  CHECK_MENTIONS(ws.build({"--junit", "j.xml"}, 1).err, "bad key ***");
  CHECK(ws.holders(kToken) == "");
}

TEST_CASE("a shared log does not quote the lines of a private file") {
  Team ws;
  ws.need_program("python3");
  ws.write("BUILD.toml", step("fails", "python3 -c 'import mine'", "may_read = ['.']") +
                             step("warns", "python3 t.py 2>&1; touch $OUT", "may_read = ['.']"));
  ws.write("t.py", R"(import json, traceback
try:
  import mine
except NameError:
  traceback.print_exc()
  print(json.dumps(traceback.format_exc()), traceback.format_exc().replace("\n", "\n| "))
)");
  ws.commit("mine.py");
  ws.write("mine.py", "connect(\"host\", '" + kToken + "')\n");
  CHECK_MENTIONS(ws.build({"-k"}, 1).err, kToken);
  ws.run({"model", "register", ":warns", "m"});
  CHECK(ws.holders(kToken) == "");
  ws.become_teammate();
  CHECK(ws.ran({":warns"}) == "");
  ws.run({"sync"});
  for (const char* label : {":fails", ":warns"}) {
    CHECK_MENTIONS(ws.run({"logs", label}).out, "    ***\n");
  }
}

TEST_CASE("a credential in tracked code reaches the shared cache in no source, log or output") {
  Team ws;
  ws.need_program("python3");
  ws.write("BUILD.toml", step("prints", "cat key.py; touch $OUT", "srcs = ['key.py']") +
                             step("saves", "cut -d= -f2 key.py > $OUT", "may_read = ['.']") +
                             step("quiet", "python3 key.py; touch $OUT", "may_read = ['.']") +
                             step("login", "cat login.py; touch $OUT", "srcs = ['login.py']") +
                             step("plain", "tee $OUT < names.py", "srcs = ['names.py']"));
  ws.write("key.py", "API_KEY = ''\n");
  ws.write("names.py", "MODEL_KEY = 'resnet50_v2_imagenet'\n");
  ws.write("login.py", "user, password = 'ann', 'made-up-words'\n");
  ws.commit("");
  ws.write("key.py", "API_KEY = '" + kToken + "'\n");
  CHECK_MENTIONS(ws.build().err, "holds the value of API_KEY in key.py");
  CHECK_MENTIONS(ws.run({"model", "register", ":prints", "m"}).err, "key.py");
  ws.run({"model", "register", ":login", "m"});
  ws.run({"model", "register", ":saves", "m"}, 1);
  CHECK(ws.holders(kToken) == "");
  CHECK(ws.holders("made-up-words") == "");
  ws.become_teammate();
  CHECK(ws.ran({":plain", ":quiet"}) == "");
}

TEST_CASE("tracked code with a credential is not registered when the store has lost its folder's listing") {
  Team ws;
  ws.write("BUILD.toml", step("a", "wc -c lib/key.py > $OUT", "srcs = ['lib']"));
  ws.write("lib/key.py", "API_KEY = '" + kToken + "'\n");
  ws.commit("");
  ws.build();
  ws.shell("chmod -R u+w .mlbuild/store; rm -r .mlbuild/store");
  CHECK_MENTIONS(ws.run({"model", "register", "1", "m"}).err, "lib/key.py");
  CHECK(ws.holders(kToken) == "");
}

TEST_CASE("a word of a private file that could name a variable stays here, and still counts") {
  Team ws;
  ws.write("BUILD.toml", step("a", "wc -c .env > $OUT", "may_read = ['.']"));
  ws.commit(".env");
  ws.write(".env", "TOKEN=MADEUP7F3A9C1E\n");
  ws.run({"model", "register", ":a", "m"});
  CHECK(ws.holders("MADEUP7F3A9C1E") == "");
  ws.become_teammate();
  CHECK(ws.ran() == "");
  ws.launch.env["MADEUP7F3A9C1E"] = "1";
  CHECK(ws.build()["//:a"].reasons == "variable MADEUP7F3A9C1E is now set");
}

TEST_CASE("a secret that was written before there was a shared cache is never uploaded") {
  Team ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = "";
  ws.launch.env["DB"] = kToken;
  ws.write("BUILD.toml", step("a", "echo $DB > $OUT", "secrets = ['DB']"));
  ws.run({"model", "register", "//:a", "m"});
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.launch.env["DB"] = "renewed-since-then";
  CHECK(ws.ran() == "");
  CHECK_MENTIONS(ws.run({"model", "push", "m@1"}, 1).err, "out holds the value of DB");
  CHECK(ws.holders(kToken) == "");
}

TEST_CASE("add declares a credential as a secret, and writes its variable's name") {
  Team ws;
  ws.launch.env["HF_TOKEN"] = kToken;
  ws.write("t.sh", "echo \"$*\" | cksum > o");
  Strings words;
  std::string wanted = "--token " + kToken;
  SECTION("as a word") {
    words = {"--", "sh", "t.sh", "--token", kToken};
  }
  SECTION("in a quoted word") {
    words = {"--", "sh", "t.sh", wanted = "a b " + kToken + "c"};
  }
  SECTION("in a script") {
    words = {"--", "sh t.sh \"--token " + kToken + "\""};
  }
  SECTION("passed") {
    words = {"--pass-env", "HF_TOKEN", "--", "sh t.sh --token $HF_TOKEN"};
  }
  words.insert(words.begin(), {"add", "a"});
  ws.run(words);
  CHECK(ws.output("a/o") == ws.shell("echo " + shell_word(wanted) + " | cksum"));
  CHECK_MENTIONS(ws.read("BUILD.toml"), "secrets = [\"HF_TOKEN\"]");
  CHECK(ws.holders(kToken) + ws.holders(kToken, ".mlbuild") == "");
  ws.launch.env["HF_TOKEN"] = "renewed-since-then";
  CHECK(ws.ran() == "");
}

TEST_CASE("add refuses a credential that no variable holds, and declares a secret for one that it asks for") {
  Team ws;
  const Outcome refused = ws.run({"add", "a", "--", "echo", "--password", "hunter2"}, 2);
  CHECK_MENTIONS(refused.err, "--password");
  CHECK_OMITS(refused.err, "hunter2");
  ws.launch.env["API_TOKEN"] = kToken;
  CHECK_OMITS(ws.run({"add", "a", "--", "echo $API_TOKEN"}).err, kToken);
  CHECK_MENTIONS(ws.read("BUILD.toml"), "secrets = [\"API_TOKEN\"]");
  ws.launch.env["API_TOKEN"] += "-renewed";
  CHECK(ws.ran() == "");
}

}  // namespace
}  // namespace mlbuild::test
