#include <csignal>

#include "os/fs/files.h"
#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// A checkout of one project, by one user of a cache beside `host`.
class Teammate : public TestWorkspace {
 public:
  Teammate(const TestWorkspace& host, const std::string& user) {
    launch.env["MLBUILD_REMOTE_CACHE"] = host.path("cache");
    launch.env["MLBUILD_USER"] = user;
    write("BUILD.toml",
          "[train]\nmay_read = ['.']\nparams.lr = 1\noutputs.model = 'model'\n"
          "command = 'sh train.sh ${{params.lr}}'\n");
    write("train.sh", R"(echo training with $1
echo "{\"step\": 1, \"loss\": 9}" >> $MLBUILD_METRICS; echo "{\"step\": 2, \"loss\": $1}" >> $MLBUILD_METRICS
cat names.txt - > model <<END
$1
END
test $1 != 13
)");
    write("names.txt", "bad\n");
    shell("git init -q . && git add . && git -c user.name=a -c user.email=a@example.org commit -qm first");
  }

  std::string train(int lr, int status = 0) const {
    run({":train", "--set", "lr=" + std::to_string(lr)}, status);
    return field("/id", {"--limit", "1"});
  }

  std::string field(const std::string& pointer, Strings filters) const {
    filters.insert(filters.begin(), {"runs", "--json"});
    return json_at(run(filters).out, "/runs/0" + pointer);
  }

  size_t run_count() const { return occurrences(run({"runs", "--json"}, kAnyStatus).out, "\"started\""); }
};

std::string file_in_cache_with(const TestWorkspace& host, const std::string& text) {
  return std::string(trim(host.shell("grep -l " + shell_word(text) + " cache/cas/* | head -1")));
}

TEST_CASE("after sync, a teammate's runs are listed, compared, fetched and applied") {
  const TestWorkspace host;
  const Teammate ana(host, "ana");
  const Teammate ben(host, "ben");
  const std::string own = ben.train(5);
  ana.write("train.sh", ana.read("train.sh") + "echo uncommitted >> model\n");
  ana.run({":train", "--set", "lr=2", "--experiment", "rates"});
  ana.run({"tag", "1", "best"});
  ana.run({"note", "1", "converges"});
  ana.write("train.sh", ben.read("train.sh"));
  const std::string failed = ana.train(13, 1);

  CHECK_MENTIONS(ben.run({"sync"}).out, "brought in 2 runs; 2 changes");
  CHECK(ben.run({"sync"}).out == "nothing is new\n");
  CHECK(ben.field("/experiment", {"--run", "best"}) == "rates");
  CHECK(ben.field("/note", {"--run", "best"}) == "converges");
  CHECK(ben.field("/status", {"--user", "ana"}) == "failed");
  CHECK(ben.field("/id", {"--user", "ben"}) == own);
  CHECK_MENTIONS(ben.run({"runs"}).out, "USER");
  CHECK(ben.run({"history", "best"}).out == ana.run({"history", "best"}).out);
  CHECK(ben.run({"logs", failed}).out == "training with 13\n");
  CHECK_MENTIONS(ben.run({"compare", own, "best"}).out, "+echo uncommitted");
  ben.run({"get", "best", "--to", "../got"});
  CHECK(ben.read("../got/model") == "bad\n2\nuncommitted\n");
  CHECK_MENTIONS(ben.run({"lineage", "../got/model"}).out, "ana@");

  // A label still means what ran here.
  CHECK(ben.run({"logs", ":train"}).out == "training with 5\n");
  CHECK(ben.run({"logs"}).out == "training with 5\n");
  CHECK_OMITS(ben.build({":train", "--set", "lr=6", "-n"})["//:train"].reasons, "failed");

  ben.run({"apply", "best"});
  CHECK(ben.ran() == "");
  CHECK(ben.output("train/model") == "bad\n2\nuncommitted\n");
  CHECK(ben.run_count() == 3);
  ben.run({"fsck"});
}

TEST_CASE("a teammate does not move a tag that was set here, and two notes on a run are both kept") {
  const TestWorkspace host;
  const Teammate ana(host, "ana");
  const Teammate ben(host, "ben");
  const std::string first = ana.train(1);
  const std::string second = ben.train(2);
  ben.run({"sync"});
  ana.run({"tag", first, "best", "old"});
  ben.run({"tag", second, "best"});
  ana.run({"note", first, "slow"});
  ben.run({"note", first, "overfits"});
  CHECK_MENTIONS(ben.run({"sync"}).err, "that tag stays where you put it");
  CHECK(ben.field("/id", {"--run", "best"}) == second);
  CHECK(ben.field("/note", {"--run", "old"}) == "overfits\nslow");

  ana.run({"note", first, "very slow"});
  ana.run({"tag", "--remove", "old"});
  ben.run({"sync", "--again"});
  CHECK(ben.field("/note", {"--run", first}) == "overfits\nvery slow");
  CHECK(ben.field("/tags", {"--run", first}) == "[]");
  const Teammate fresh(host, "cy");
  fresh.run({"sync"});
  CHECK(fresh.field("/id", {"--run", "best"}) == second);
}

TEST_CASE("a test that a teammate edited and did not commit decides neither a gate nor a card") {
  const TestWorkspace host;
  const Teammate ana(host, "ana");
  const Teammate ben(host, "ben");
  for (const Teammate* each : {&ana, &ben}) {
    each->write("BUILD.toml",
                each->read("BUILD.toml") + step("test", "sh test.sh > $MLBUILD_METRICS; touch $OUT",
                                                "srcs = ['test.sh']\ninputs.model = ':train'"));
    each->write("test.sh", R"(echo '{"score": 20}')");
    each->shell("git add . && git -c user.name=a -c user.email=a@example.org commit -qm test");
  }
  const std::string model = ana.train(2);
  ana.run({":test", "--set", "lr=2"});
  ana.write("test.sh", R"(echo '{"score": 1020}')");
  ana.run({":test", "--set", "lr=2"});
  ben.run({"sync"});
  ben.run({"model", "register", model, "m"});
  CHECK_MENTIONS(ben.run({"model", "card", "m@1"}).out, "| score | 20 |");
  ben.write("BUILD.toml", ben.read("BUILD.toml") + "expect.score = '>= 100'\n");
  CHECK_MENTIONS(ben.run({"model", "register", model, "m"}, 1).err, "20");
}

TEST_CASE("private files, secrets, and the runs of a read-only checkout stay out of the team's list") {
  const TestWorkspace host;
  Teammate ana(host, "ana");
  ana.launch.env["MADE_UP_TOKEN"] = "made-up-token-value";
  ana.write("private.sh", "echo private-code-text > /dev/null\n");
  ana.write(".env", "API_KEY=made-up-key-value\n");
  ana.write("conf.sh", "PASSWORD=made-up-password-value\necho $PASSWORD\n");
  ana.write("BUILD.toml", ana.read("BUILD.toml") + "secrets = ['MADE_UP_TOKEN']\n");
  ana.write("train.sh",
            "sh private.sh; sh conf.sh; cat .env names.txt; echo $MADE_UP_TOKEN\n"
            "echo \"{\\\"$MADE_UP_TOKEN\\\": 1}\" >> $MLBUILD_METRICS; exit 1\n");
  ana.write("names.txt", "");
  ana.shell("git add conf.sh");
  ana.train(1, 1);
  ana.run({"note", "1", "it was made-up-key-value"});
  CHECK(host.shell("grep -rl 'made-up-\\|private-code-text' cache || true") == "");

  ana.launch.env["MLBUILD_REMOTE_CACHE_READ_ONLY"] = "1";
  const std::string before = host.shell("find cache -type f | xargs cksum | sort");
  ana.train(2, 1);
  ana.run({"tag", "1", "kept-here"});
  ana.run({"sync"});
  CHECK_MENTIONS(ana.run({"sync", "--send-all"}, 1).err, "read-only");
  ana.launch.env.erase("MLBUILD_REMOTE_CACHE_READ_ONLY");
  ana.run({"sync"});
  CHECK(host.shell("find cache -type f | xargs cksum | sort") == before);

  CHECK(ana.run({"sync", "--send-all"}).out == "sent 1 run\n");
  CHECK(Teammate(host, "ben").run({"sync"}).out == "brought in 2 runs; 1 change to tags and notes\n");
}

TEST_CASE("a damaged record is named, fails a search downstream, and is mended by its owner") {
  const TestWorkspace host;
  const Teammate ana(host, "ana");
  const Teammate ben(host, "ben");
  ana.train(1);
  const std::string before = host.shell("ls cache/ac");
  const std::string lost = ana.train(13, 1);
  host.write("earlier", before);
  const std::string batch = host.shell(
      "for name in $(ls cache/ac | grep -vxFf earlier); do if cut -d'\"' -f4 cache/ac/$name | base64 -d | "
      "grep -qa " +
      lost + "; then printf cache/ac/$name; fi; done");
  ana.train(3);
  ana.run({"sync"});
  std::string named = lost;
  SECTION("the record") {
    host.write(file_in_cache_with(host, lost), "damaged");
  }
  SECTION("the part of the list is damaged") {
    host.write(named = batch, "{\"stdoutRaw\": \"AAAA\"}");
  }
  SECTION("the part of the list is gone") {
    host.remove(named = batch);
  }
  const Outcome synced = ben.run({"sync"});
  CHECK(synced.out == "brought in 2 runs\n");
  CHECK_MENTIONS(synced.err, replace_all(named, "cache/", ""));
  CHECK_MENTIONS(ben.run({"lineage", "--downstream", "names.txt"}, 1).err, "would be incomplete");
  CHECK_MENTIONS(ben.run({"lineage", "--downstream", "names.txt", "--partial"}).out, "is incomplete");

  CHECK(ana.run({"sync", "--again"}).out == "sent 1 run\n");
  CHECK_MENTIONS(ben.run({"lineage", "--downstream", "names.txt"}).out, "reached 3 runs");
  CHECK(ben.run({"sync"}).err == "");
}

TEST_CASE("runs that could not be sent go later, also to a cache that was emptied") {
  const TestWorkspace host;
  const Teammate ana(host, "ana");
  host.write("cache", "a file in the folder's place");
  ana.train(13, 1);
  host.remove("cache");
  CHECK(ana.run({"sync"}).out == "sent 1 run\n");
  ana.run({"sync"});
  host.remove("cache");
  CHECK_MENTIONS(ana.run({"sync"}, 1).err, "no longer has the team's runs");
  CHECK(ana.run({"sync", "--again"}).out == "sent 1 run\n");

  const Teammate other(host, "ben");
  other.write("workspace.toml", "cache.project = 'another'\n");
  CHECK_MENTIONS(other.run({"sync"}).out, "has no runs of the project \"another\"");
  CHECK(Teammate(host, "ben").run({"sync"}).out == "brought in 1 run\n");
}

TEST_CASE("builds that are killed at random moments lose no run that ended") {
  const TestWorkspace host;
  const Teammate ana(host, "ana");
  const Teammate ben(host, "ben");
  host.shell("mkdir -p cache/ac cache/cas");
  const auto files = [&] {
    return list_folder(host.path("cache/ac")).size() + list_folder(host.path("cache/cas")).size();
  };
  for (int lr = 20; lr < 50; ++lr) {
    const size_t wanted = files() + lr % 15;
    Process build = ana.start({":train", "--set", "lr=" + std::to_string(lr)});
    while (build.running() && files() < wanted) {
    }
    if (build.running()) {
      build.signal(SIGKILL);
    }
    build.wait();
    ben.run({"sync"});
  }
  ana.run({"sync"});
  CHECK(ben.run({"sync"}).err == "");
  const auto ended = [](const Teammate& checkout) {
    return checkout.shell(shell_word(mlbuild_program()) + " runs --status done --csv | cut -d, -f2 | sort");
  };
  CHECK(occurrences(ended(ana), "\n") > 3);
  CHECK(ended(ben) == ended(ana));
}

}  // namespace
}  // namespace mlbuild::test
