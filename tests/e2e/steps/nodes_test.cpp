#include <csignal>

#include "support/file_server.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a step's nodes share a loopback, and have no other network") {
  TestWorkspace ws;
  ws.need_program("python3");
  SECTION("with namespaces") {}
  SECTION("without") {
    ws.launch.without_namespaces = true;
  }
  ws.write("meet.py", R"(import os, socket, sys, time
place = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
if os.environ["NODE_RANK"] == "0":
    server = socket.create_server(place)
    print(*sorted(server.accept()[0].recv(1).decode() for _ in range(2)), file=open(sys.argv[1], "w"))
else:
    while (peer := socket.socket()).connect_ex(place):
        time.sleep(0.05)
    peer.send(os.environ["NODE_RANK"].encode())
)");
  ws.write("BUILD.toml", step("a", "python3 meet.py $OUT", "srcs = ['meet.py']\nresources.nodes = 3"));
  ws.build();
  CHECK(ws.output("a/out") == "1 2\n");
  CHECK(ws.ran() == "");
  ws.run({"reproduce", ":a"});
  if (!ws.launch.without_namespaces) {
    const FileServer outside(ws, "../served");
    ws.write("BUILD.toml", step("a", "! (: </dev/tcp/127.0.0.1/" + outside.port() + ") || exit; touch $OUT",
                                "resources.nodes = 2"));
    CHECK_MENTIONS(ws.build()["//:a"].reasons, "nodes");
  }
}

TEST_CASE("every node resumes from node 0's checkpoint, unless what another node read has changed") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("shard1", "old\n");
  ws.write(
      "BUILD.toml",
      step("a",
           "cd $MLBUILD_CHECKPOINT; echo \"found $NODE_RANK:$(cat deep/link)\" || true; cd - > /dev/null\n"
           "if [ $NODE_RANK = 1 ]; then cat shard1; exit; fi; mkdir -p $MLBUILD_CHECKPOINT/deep\n"
           "echo saved > $MLBUILD_CHECKPOINT/state; ln -sf ../state $MLBUILD_CHECKPOINT/deep/link\n" +
               pause.command() + "; touch $OUT",
           "may_read = ['.']\ncheckpoint = true\nresources.nodes = 2"));
  Process killed = ws.start({":a"});
  killed.wait_for("[node 1] old");
  pause.wait_until_reached();
  bool is_edited = false;
  SECTION("unchanged") {}
  SECTION("changed") {
    is_edited = true;
  }
  killed.signal(SIGKILL);
  killed.wait();
  pause.wait_until_left();
  ws.write("shard1", is_edited ? "new\n" : "old\n");
  Process next = ws.start({":a"});
  const Outcome outcome = pause.finish(next);
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.err, "found 1:saved") == !is_edited);
  CHECK(contains(outcome.err, "found 0:saved") == !is_edited);
}

TEST_CASE("nodes on this machine each get their own GPUs") {
  TestWorkspace ws;
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "4,5,6";
  ws.write("BUILD.toml",
           step("a", "echo gpu $CUDA_VISIBLE_DEVICES; touch $OUT", "resources = { nodes = 2, gpus = 1 }"));
  const std::string said = ws.build().err;
  CHECK_MENTIONS(said, "| gpu 4\n");
  CHECK_MENTIONS(said, "[node 1] gpu 5\n");
  CHECK_MENTIONS(ws.run({":a", "--set", ":a.resources.gpus=2"}, 2).err, "asks for 4 GPUs");
  CHECK_MENTIONS(ws.run({":a", "--set", ":a.resources.nodes=0"}, 2).err, "must be a count");
}

TEST_CASE("torchrun is told to start a process for each GPU of one node") {
  TestWorkspace ws;
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "4,5,6";
  ws.write("BUILD.toml", step("a", "echo $PET_NPROC_PER_NODE > $OUT", "resources.gpus = 3"));
  ws.build();
  CHECK(ws.output("a/out") == "3\n");
}

/// The folder as a command names it, and the value of `checkpoint`. The test runs once for each.
std::pair<std::string, std::string> each_checkpoint_place() {
  std::pair<std::string, std::string> place;
  SECTION("in mlbuild's folder") {
    place = {"$MLBUILD_CHECKPOINT", "true"};
  }
  SECTION("in the script's own") {
    place = {"run", "{ path = 'run/' }"};
  }
  return place;
}

TEST_CASE("each node's shard of a checkpoint is kept, and node 0's file where all write the same one") {
  const TestWorkspace ws;
  const auto [folder, checkpoint] = each_checkpoint_place();
  ws.write("BUILD.toml", step("a", "mkdir -p " + folder + "; cd " + folder + R"~(
      epoch=$(( $(cat epoch0 || echo 0) + 1 )); [ $epoch != 3 ] || {
        [ $NODE_RANK != 0 ] || { cat epoch* same; ls; } > $OUT; exit; }
      rm -f old$NODE_RANK-*; touch old$NODE_RANK-$epoch
      echo $epoch > epoch$NODE_RANK; echo node $NODE_RANK > same; sleep 0.3; exit 1)~",
                              "resources.nodes = 3\ncheckpoint = " + checkpoint));
  ws.build({}, 1);
  ws.build({}, 1);
  CHECK_OMITS(ws.build().err, "warning: node");
  CHECK(ws.output("a/out") == "2\n2\n2\nnode 0\nepoch0\nepoch1\nepoch2\nold0-2\nold1-2\nold2-2\nsame\n");
}

TEST_CASE("a shard that a node had saved and not yet sent outlasts a kill") {
  const TestWorkspace ws;
  const Pause pause;
  const auto [folder, checkpoint] = each_checkpoint_place();
  ws.write("BUILD.toml", step("a",
                              "mkdir -p " + folder + "; cd " + folder + R"~(
      if [ -e epoch0 ]; then grep . * > $OUT; exit; fi
      echo first > epoch$NODE_RANK; echo node $NODE_RANK > same; [ $NODE_RANK = 1 ] || sleep 1000; sleep 1; )~" +
                                  pause.command(),
                              "resources.nodes = 2\ncheckpoint = " + checkpoint));
  Process killed = ws.start({":a"});
  pause.wait_until_reached();
  killed.signal(SIGSTOP);
  // What node 1 would write in the last instant. Its file is the one with no `epoch0` beside it.
  ws.shell(
      "for file in $(find .mlbuild -name epoch1); do cd $(dirname $file); [ -e epoch0 ] || "
      "{ echo second | tee epoch1 new > same; }; cd - > /dev/null; done");
  killed.signal(SIGKILL);
  killed.wait();
  pause.wait_until_left();
  ws.build();
  CHECK(ws.output("a/out") == "epoch0:first\nepoch1:second\nnew:second\nsame:node 0\n");
}

}  // namespace
}  // namespace mlbuild::test
