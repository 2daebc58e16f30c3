#include <csignal>

#include "os/fs/files.h"
#include "os/fs/optional_file.h"
#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

const std::string kWholeMachine = "resources.cpus = 'all'\n";

/// While it is there, detached builds wait behind one that is paused.
class QueueWorkspace : public TestWorkspace {
 public:
  explicit QueueWorkspace(const std::string& targets) {
    write("BUILD.toml", targets);
    write("hold/BUILD.toml", step("hold", pause.command() + "; touch $OUT", kWholeMachine));
    run({"//hold:hold", "--detach"});
    pause.wait_until_reached();
  }
  QueueWorkspace(const QueueWorkspace&) = delete;
  QueueWorkspace& operator=(const QueueWorkspace&) = delete;
  ~QueueWorkspace() { kill_builds(); }

  /// The processes of this workspace's detached builds.
  std::vector<pid_t> builders() const {
    std::vector<pid_t> found;
    for (const FolderEntry& entry : list_folder("/proc")) {
      const std::string folder = "/proc/" + entry.name;
      if (contains(try_read_file(folder + "/cmdline").value_or(""), "--detach") &&
          contains(try_read_file(folder + "/environ").value_or(""), "HOME=" + launch.env.at("HOME"))) {
        found.push_back(std::stoi(entry.name));
      }
    }
    return found;
  }

  /// All stop first, so that none gets its turn.
  void kill_builds() const {
    for (const int number : {SIGSTOP, SIGKILL}) {
      std::ranges::for_each(builders(), [&](pid_t id) { kill(id, number); });
    }
  }

  void crash() const {
    kill_builds();
    wait_until("the builds to die", [&] { return builders().empty(); });
    pause.wait_until_left();
  }

  size_t count(const std::string& status) const {
    return occurrences(run({"builds", "--json"}).out, "\"status\": \"" + status + "\"");
  }

  Outcome finish() const {
    Process waiting = start({"wait"});
    return pause.finish(waiting);
  }

  Pause pause;
};

void check_frozen_build(bool crashes) {
  QueueWorkspace ws(
      step("a", "{ sh a.sh; cat p.yaml lib/* ${{inputs.d}}; echo ${{params.v}} $WORD; } > $OUT",
           "srcs = ['a.sh', 'lib/*']\ninputs.d = 'rows'\nparams_from = ['p.yaml']\nparams.v = 1\npass_env = "
           "['WORD']") +
      step("b", "{ sh a.sh; ls lib; git log --format=%s -1; } > $OUT",
           "may_read = ['.']\ninputs.a = '//sub:c'"));
  ws.need_program("git");
  ws.write("sub/BUILD.toml", step("c", "touch $OUT"));
  const std::string commit = "; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm ";
  ws.shell(
      "git init -q; mkdir lib; echo 'echo old' > a.sh; echo 'k: 1' > p.yaml; echo x > lib/x; echo r > rows" +
      commit + "one");
  ws.launch.env["WORD"] = "then";
  ws.run({":a", ":b", "--set", "v=2", "--detach"});
  ws.launch.env["WORD"] = "now";
  CHECK(ws.count("queued") == 1);
  ws.shell("echo 'echo new' > a.sh; echo y > lib/y; rm -r lib/x rows p.yaml sub; echo '[[' > BUILD.toml" +
           commit + "two");
  if (crashes) {
    ws.crash();
    CHECK(ws.count("lost") == 2);
    CHECK_MENTIONS(ws.run({"wait"}, 1).out, "mlbuild resume 2");
    ws.run({"gc", "--max-size", "1"});
    ws.run({"resume"});
  }
  CHECK(ws.finish().status == 0);
  CHECK(ws.output("a/out") == "old\nk: 1\nx\nr\n2 then\n");
  CHECK(ws.output("b/out") == "old\nx\none\n");
  CHECK(list_folder(ws.path(".mlbuild/queue")).empty());
}

TEST_CASE("a queued build has all as it was at submission") {
  check_frozen_build(false);
}

TEST_CASE("a queued build has all as it was at submission after a crash and gc") {
  check_frozen_build(true);
}

TEST_CASE("of 200 queued builds that are all killed, resume loses none and repeats no finished step") {
  constexpr size_t kBuilds = 200;
  const Pause middle;
  const QueueWorkspace ws(
      step("a", "echo ${{params.n}} > $OUT", kWholeMachine + "params.n = 0") +
      step("b", "if [ $(cat ${{inputs.a}}) = 100 ]; then " + middle.command() + "; fi; touch $OUT",
           "inputs.a = ':a'"));
  for (size_t n = 1; n <= kBuilds; ++n) {
    ws.run({":b", "--set", "n=" + std::to_string(n), "--detach"});
  }
  CHECK(ws.count("queued") == kBuilds);
  ws.pause.release();
  middle.wait_until_reached();
  ws.crash();
  middle.wait_until_left();
  CHECK(ws.count("lost") == kBuilds - 99);
  ws.run({"resume"});
  middle.wait_until_reached();
  middle.release();
  ws.run({"wait"});
  const std::string runs = ws.run({"runs", ":a", "--json"}).out;
  CHECK(occurrences(runs, "\"label\"") == kBuilds);
  for (size_t n = 1; n <= kBuilds; ++n) {
    CHECK(json_at(runs, "/runs/" + std::to_string(kBuilds - n) + "/params/n") == std::to_string(n));
  }
  CHECK(occurrences(ws.run({"runs", ":b", "--status", "done", "--json"}).out, "\"label\"") == kBuilds);
}

TEST_CASE("a build in the foreground does not wait, and a cancelled one never starts") {
  const QueueWorkspace ws(step("a", "touch $OUT", kWholeMachine) + step("b", "touch $OUT") +
                          step("bad", "false"));
  ws.run({":b", "--detach"});
  ws.run({":bad", "--detach"});
  CHECK(ws.ran({":a"}) == "a");
  ws.run({"cancel", "2"});
  CHECK_MENTIONS(ws.run({"resume", "2"}, 1).err, "only a lost build");
  const Outcome waited = ws.finish();
  CHECK(waited.status == 1);
  CHECK_MENTIONS(waited.out, "build 3 failed");
  CHECK(!ws.exists("mlbuild-out/b"));
  ws.run({"wait"});
}

TEST_CASE("a queued step fails if an ignored file that it uses has changed") {
  const QueueWorkspace ws(step("a", "cat data > $OUT", "may_read = ['.']"));
  ws.need_program("git");
  ws.shell("git init -q; echo data > .gitignore; echo old > data");
  ws.run({":a", "--detach"});
  ws.write("data", "new\n");
  CHECK(ws.finish().status == 1);
  CHECK_MENTIONS(ws.run({"logs", "--build", "2"}).out, "has changed since the build began");
}

TEST_CASE("a queued build saves no credential, and resume asks for it") {
  QueueWorkspace ws(step("a", "echo ${#MY_TOKEN} > $OUT", "secrets = ['MY_TOKEN']"));
  ws.launch.env["MY_TOKEN"] = "made-up-value-1234";
  ws.run({":a", "--detach"});
  ws.crash();
  CHECK(ws.shell("grep -rl -D skip made-up-value-1234 .. || true") == "");
  ws.launch.env.erase("MY_TOKEN");
  CHECK_MENTIONS(ws.run({"resume"}, 1).err, "needs the variable MY_TOKEN");
  ws.launch.env["MY_TOKEN"] = "made-up-value-1234";
  ws.run({"resume"});
  CHECK(ws.finish().status == 0);
  CHECK(ws.output("a/out") == "18\n");
}

TEST_CASE("builds in two workspaces never have the same GPU") {
  const Pause pause;
  TestWorkspace one;
  TestWorkspace other;
  one.launch.env["CUDA_VISIBLE_DEVICES"] = "0,1";
  other.launch.env = one.launch.env;
  const std::string command = "echo $CUDA_VISIBLE_DEVICES > $OUT";
  one.write("BUILD.toml", step("a", pause.command() + "; " + command, "resources.gpus = 1"));
  other.write("BUILD.toml",
              step("a", command, "resources.gpus = 1") + step("both", command, "resources.gpus = 2"));
  Process first = one.start({":a"});
  pause.wait_until_reached();
  other.build({":a"});
  CHECK(other.output("a/out") == "1\n");
  Process second = other.start({":both"});
  second.wait_for("waits for a GPU");
  first.signal(SIGKILL);
  CHECK(second.wait().status == 0);
  CHECK(other.output("both/out") == "0,1\n");
}

}  // namespace
}  // namespace mlbuild::test
