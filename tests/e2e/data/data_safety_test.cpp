// Commands that write the user's files or vouch for stored ones: beside each other, cut short, and misled.

#include <algorithm>
#include <csignal>

#include "os/fs/files.h"
#include "os/fs/lock.h"
#include "support/confinement.h"
#include "support/file_server.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// Tracks data/raw, which has its second version. ../first.toml names the first.
class TwoVersions : public TestWorkspace {
 public:
  explicit TwoVersions(bool as_ordinary_user = false) {
    launch.as_ordinary_user = as_ordinary_user;
    write("data/raw/a", "one\n");
    write("data/raw/sub/b", "two\n");
    first = add();
    shell("cp mlbuild-data/data/raw.toml ../first.toml");
    write("data/raw/a", "ONE\n");
    write("data/raw/sub/b", "TWO\n");
    second = add();
    write("BUILD.toml",
          step("a", "cat ${{inputs.d}}/a ${{inputs.d}}/sub/b > $OUT", "inputs.d = 'data/raw/'"));
  }

  std::string add() const {
    return "data/raw@" +
           json_at(run({"data", "add", "data/raw", "--json"}).out, "/paths/0/version").substr(0, 12);
  }

  void check_out_first() const { shell("cp ../first.toml mlbuild-data/data/raw.toml"); }
  std::string files() const { return read("data/raw/a") + read("data/raw/sub/b"); }

  std::string first;
  std::string second;
};

std::string blob_with(const TestWorkspace& ws, const std::string& line) {
  return std::string(trim(ws.shell("grep -rlx " + line + " .mlbuild/store/blobs")));
}

std::string drafts(const TestWorkspace& ws) {
  return ws.shell("find .. -name '*draft*' -prune");
}

/// Starts a command, and sends it a signal as soon as `folder` has a draft.
Outcome signal_at_draft(const TestWorkspace& ws, const Strings& command, const std::string& folder,
                        int signal) {
  Process process = ws.start(command);
  const auto is_draft = [](const FolderEntry& entry) { return contains(entry.name, "draft"); };
  while (process.running() && std::ranges::none_of(list_folder(ws.path(folder)), is_draft)) {
  }
  if (process.running()) {
    process.signal(signal);
  }
  return process.wait();
}

TEST_CASE("pulls side by side each leave the whole version") {
  const TestWorkspace ws;
  ws.shell("mkdir d; for n in $(seq 500); do echo $n > d/$n; done");
  ws.run({"data", "add", "d"});
  ws.remove("d");
  std::vector<Process> pulls;
  while (pulls.size() < 4) {
    pulls.push_back(ws.start({"data", "pull"}));
  }
  for (Process& pull : pulls) {
    CHECK(pull.wait().status == 0);
    CHECK(list_folder(ws.path("d")).size() == 500);
  }
}

TEST_CASE("pull writes nothing through a linked parent") {
  const TwoVersions ws;
  ws.shell("mv data ../team; ln -s ../team data");
  ws.run({"data", "pull"});
  ws.check_out_first();
  CHECK_MENTIONS(ws.run({"data", "pull"}, 1).err, "data is a link to a folder");
  CHECK(ws.files() == "ONE\nTWO\n");
  ws.remove("../team/raw");
  ws.run({"data", "pull"}, 1);
  CHECK(ws.shell("ls -A ../team") == "");
}

TEST_CASE("pull fills a mount point, at the tracked path or inside it") {
  for (const std::string folder : {"data/raw", "data/raw/sub"}) {
    INFO(folder);
    const TwoVersions ws;
    ws.remove(folder);
    const PrivateDisk disk(ws.path(folder), "1M");
    if (!disk.mounted()) {
      SKIP("this machine does not let a test mount a small disk");
    }
    ws.run({"data", "pull"});
    CHECK(ws.files() == "ONE\nTWO\n");
    ws.check_out_first();
    ws.run({"data", "pull"});
    CHECK(ws.files() == "one\ntwo\n");
    CHECK(drafts(ws) == "");
  }
}

TEST_CASE("an ordinary user pulls into a disk that has a lost+found") {
  const TwoVersions ws(true);
  ws.shell("rm -r data/raw/*; mkdir -m 0 data/raw/lost+found");
  ws.run({"data", "pull"});
  CHECK(ws.files() == "ONE\nTWO\n");
}

TEST_CASE("pull and status name a path that is no longer tracked, and leave it") {
  const TwoVersions ws;
  ws.remove("mlbuild-data");
  CHECK_MENTIONS(ws.run({"data", "pull"}).out, "untracked data/raw");
  CHECK(json_at(ws.run({"data", "status", "--json"}).out, "/untracked") == R"(["data/raw"])");
  CHECK(ws.files() == "ONE\nTWO\n");
  ws.remove("data/raw");
  CHECK_OMITS(ws.run({"data", "pull"}).out, "data/raw");
}

TEST_CASE("a folder that an ordinary user half pulled is neither built on nor added") {
  const TwoVersions ws(true);
  ws.check_out_first();
  ws.shell("chmod 555 data/raw/sub");
  ws.run({"data", "pull"}, 1);
  ws.shell("chmod 755 data/raw/sub");
  REQUIRE(ws.files() == "one\nTWO\n");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "data/raw is half pulled");
  CHECK_MENTIONS(ws.run({"data", "add", "data/raw"}, 1).err, "`mlbuild data pull` finishes it");
  ws.run({"data", "pull"});
  ws.build();
  CHECK(ws.output("a/out") == "one\ntwo\n");
}

TEST_CASE("a command that is interrupted leaves no draft, nor one that is killed once the next has run") {
  TestWorkspace ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.write("BUILD.toml", "[a]\noutputs.o = 'm/'\ncommand = 'cd ${{outputs.o}}; touch MLmodel $(seq 2000)'\n");
  ws.run({"model", "register", "//:a", "m"});
  ws.shell("cp -r mlbuild-out/a/m got");
  ws.run({"data", "add", "got"});
  for (const Strings& command : {Strings{"data", "pull"},

                                 {"get", "//:a", "--to", "got"},
                                 {"model", "get", "m@1", "--to", "got"},
                                 {"model", "export", "m@1", "--to", "got"}}) {
    for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
      INFO(join(command, " ") << ", signal " << signal);
      ws.remove("got");
      const int status = signal_at_draft(ws, command, ".", signal).status;
      CHECK((status == 0 || status == (signal == SIGKILL ? -SIGKILL : 130)));
      if (signal == SIGKILL) {
        ws.run({"data", "list"});
      }
      CHECK(drafts(ws) + ws.shell("ls .mlbuild/store/in-progress") == "owners\n");
      CHECK((!ws.exists("got") || ws.shell("find got -type f | wc -l") == "2001\n"));
    }
  }
  ws.shell("head -c 30000000 /dev/urandom > large");
  ws.run({"data", "add", "large"});
  signal_at_draft(ws, {"data", "push", "large"}, "../cache/cas", SIGKILL);
  ws.run({"data", "push", "large"});
  CHECK(drafts(ws) == "");
}

TEST_CASE("a command that waits for a lock says so, and can be interrupted") {
  const TwoVersions ws;
  ws.run({"model", "register", "//:a", "m"});
  ws.write("data/raw/c", "");
  const std::pair<std::string, Strings> cases[] = {{"store/contents.lock", {"gc", "--max-size", "1G"}},
                                                   {"store/contents.lock", {"fsck"}},
                                                   {"store/contents.lock", {"//:a"}},
                                                   {"data.lock", {"data", "pull"}},
                                                   {"registry.lock", {"model", "alias", "m@1", "best"}},
                                                   {"pins.lock", {"lock"}}};
  for (const auto& [name, command] : cases) {
    INFO(join(command, " "));
    const FileLock lock = FileLock::acquire(ws.path(".mlbuild/" + name), 0, FileLock::Mode::Exclusive);
    Process waiting = ws.start(command);
    waiting.wait_for("waiting for another mlbuild command");
    CHECK_MENTIONS(waiting.err(), name);
    waiting.signal(SIGINT);
    CHECK(waiting.wait().status == 130);
  }
}

TEST_CASE("a command that waits for a silent server says so, and can be interrupted") {
  TwoVersions ws;
  const FileServer server(ws, "../served");
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = server.url("silent");
  Process push = ws.start({"data", "push"});
  push.wait_for("waiting for an answer from http://127.0.0.1");
  push.signal(SIGINT);
  CHECK(push.wait().status == 130);
}

TEST_CASE("data free lets gc remove a version, and an only copy just with --force") {
  TwoVersions ws;
  CHECK_MENTIONS(ws.run({"data", "list"}).out, ws.first);
  CHECK_MENTIONS(ws.run({"data", "free", ws.first}, 1).err, "is not pushed");
  CHECK_MENTIONS(ws.run({"data", "free", "data/raw"}, 2).err, "mlbuild data list");
  ws.run({"data", "free", ws.first, "--force"});
  CHECK_OMITS(ws.run({"data", "list"}).out, ws.first);
  ws.run({"gc", "--max-size", "0"});
  CHECK(ws.shell("cat .mlbuild/store/blobs/*/* | sort") == "ONE\nTWO\n");

  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.run({"data", "push"});
  ws.run({"data", "free", ws.second});
  ws.run({"gc", "--max-size", "0"});
  CHECK(ws.shell("find .mlbuild/store/blobs -type f") == "");
  CHECK(ws.files() == "ONE\nTWO\n");
  ws.run({"fsck"});
}

TEST_CASE("a file that the shared cache has cut short is sent again, and one with wrong bytes is not freed") {
  TwoVersions ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.run({"data", "push"});
  ws.shell(": > $(grep -rlx TWO ../cache)");
  CHECK_MENTIONS(ws.run({"data", "status"}).out, "not pushed");
  ws.run({"data", "free", ws.second}, 1);
  CHECK_MENTIONS(ws.run({"data", "push"}).out, "sent 1 file");
  ws.shell("echo OWT > $(grep -rlx TWO ../cache)");
  CHECK_MENTIONS(ws.run({"data", "free", ws.second}, 1).err, "damaged in the shared cache");
  ws.run({"data", "push", "--force", ws.second});
  ws.run({"data", "free", ws.second});
}

TEST_CASE("push takes an older version") {
  TwoVersions ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  CHECK(ws.run({"data", "push", ws.first}).out == "pushed    " + ws.first + "  sent 2 files, 8 B\n");
  ws.run({"data", "free", ws.first});
  ws.remove(".mlbuild");
  ws.remove("data");
  ws.check_out_first();
  ws.run({"data", "pull"});
  CHECK(ws.files() == "one\ntwo\n");
}

TEST_CASE("fsck names a tracked version that neither the store nor the shared cache has") {
  for (const char* loss : {".mlbuild", ".mlbuild/store/blobs"}) {
    INFO(loss);
    TwoVersions ws;
    ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
    ws.run({"data", "push"});
    ws.run({"data", "free", "--force", ws.first});
    ws.run({"data", "free", ws.second});
    ws.remove(loss);
    CHECK_MENTIONS(ws.run({"fsck", "--repair"}).out, "0 files and 0 results: no damage\n");
    ws.shell(": > $(grep -rlx TWO ../cache); mv data ../data");
    CHECK_MENTIONS(ws.run({"fsck"}, 1).out, ws.second + " is not whole");
    ws.shell("mv ../data data");
    CHECK_MENTIONS(ws.run({"fsck", "--repair"}).out, "restored " + ws.second);
    ws.run({"gc", "--max-size", "0"});
    ws.run({"fsck"});
  }
}

TEST_CASE("pull does not count on a version that was given up") {
  const TwoVersions ws;
  ws.run({"data", "free", ws.second, "--force"});
  ws.check_out_first();
  CHECK_MENTIONS(ws.run({"data", "pull"}, 1).err, "bytes that no version holds");
}

TEST_CASE("fsck names a version of data that is not whole, and repair restores what the workspace has") {
  for (const std::string harm : {"rm -f ", "chmod u+w $_; echo more >> "}) {
    INFO(harm);
    const TwoVersions ws;
    const auto spoil = [&](const std::string& line) {
      const std::string blob = blob_with(ws, line);
      ws.shell(": " + blob + "; " + harm + blob);
    };
    spoil("TWO");
    CHECK_MENTIONS(ws.run({"fsck"}, 1).out, ws.second + " is not whole");
    const std::string said = ws.run({"fsck", "--repair"}).out;
    CHECK_MENTIONS(said, "restored " + ws.second + ": 1 file from the workspace");
    CHECK_MENTIONS(said, "no damage left after the repair");
    CHECK_OMITS(said, "not whole");
    CHECK_MENTIONS(ws.run({"fsck"}).out, "no damage");
    spoil("two");
    CHECK_MENTIONS(ws.run({"fsck", "--repair"}, 1).out, ws.first + " is not whole");
    CHECK(contains(ws.shell("cat .mlbuild/store/blobs/*/*"), "two") == contains(harm, "more"));
    ws.run({"data", "free", "--force", ws.first});
    ws.run({"fsck", "--repair"});
  }
}

TEST_CASE("fsck notices harm to a version's listing, and to its list for gc") {
  for (const char* harm : {"rm versions/*", "for f in versions/*; do echo >> $f; done",
                           "for f in registered/*; do echo >> $f; done"}) {
    INFO(harm);
    const TwoVersions ws;
    ws.shell(std::string("cd .mlbuild/store; ") + harm);
    CHECK_OMITS(ws.run({"fsck"}, 1).out, "no damage");
    ws.run({"fsck", "--repair"}, contains(harm, "registered") ? 0 : 1);
    ws.run({"data", "free", "--force", ws.first});
    ws.run({"fsck"});
  }
}

TEST_CASE("fsck names a registered version that lost a file, unless the shared cache has that") {
  TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo weights > $OUT"));
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.run({"model", "register", "//:a", "m"});
  ws.run({"gc", "--max-size", "0"});
  ws.remove("mlbuild-out");
  ws.remove(blob_with(ws, "weights"));
  ws.run({"fsck"});
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = "";
  CHECK_MENTIONS(ws.run({"fsck", "--repair"}, 1).out, "m@1 is not whole");
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.run({"fsck", "--repair"});
  CHECK(ws.read(blob_with(ws, "weights")) == "weights\n");
  ws.remove("../cache");
  ws.remove(".mlbuild/store/blobs");
  CHECK_MENTIONS(ws.run({"fsck"}, 1).out, "m@1 is not whole");
}

TEST_CASE("nothing counts as pushed to a server that stores nothing") {
  for (const char* fault : {"sign-in", "anything", "forgetful"}) {
    INFO(fault);
    TwoVersions ws;
    const FileServer server(ws, "../served");
    ws.launch.env["MLBUILD_REMOTE_CACHE"] = server.url(fault);
    CHECK_OMITS(ws.run({"data", "push"}, 1).out, "pushed");
    ws.run({"data", "push", "--force"}, 1);
    CHECK(json_at(ws.run({"data", "status", "--json"}).out, "/paths/0/pushed") != "true");
    ws.run({"data", "free", ws.second}, 1);
    CHECK_MENTIONS(ws.build().err, "cannot be written");
    CHECK_MENTIONS(ws.build().err, "cannot be written");
    CHECK(json_at(ws.run({"model", "register", "//:a", "m", "--json"}).out, "/shared") == "false");
    ws.run({"model", "push", "m@1"}, 1);
  }
}

TEST_CASE("a version of which the shared cache has lost a file is not pushed") {
  TwoVersions ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.run({"data", "push"});
  ws.shell("rm $(grep -rlx TWO ../cache)");
  CHECK_MENTIONS(ws.run({"data", "status"}).out, "not pushed");
}

TEST_CASE("a report replaces a report, and no other file") {
  const TwoVersions ws;
  ws.build();
  ws.run({"report", "-o", "page.html"});
  ws.run({"report", "-o", "page.html"});
  ws.write("notes.html", "mine");
  CHECK_MENTIONS(ws.run({"report", "-o", "notes.html"}, 1).err, "is not a report");
  CHECK(ws.read("notes.html") == "mine");
}

}  // namespace
}  // namespace mlbuild::test
