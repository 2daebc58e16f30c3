#if MLBUILD_CATCH_VERSION >= 3
#include <catch2/generators/catch_generators.hpp>
#endif

#include "base/path.h"
#include "os/process/variables.h"
#include "outside/executing.h"

namespace mlbuild::test {
namespace {

TEST_CASE("on every executor with nodes, node 0 gives the result, and what any node used counts") {
  const Executing ws(GENERATE("local", "slurm", "kubernetes"));
  INFO(ws.read("workspace.toml"));
  ws.write("shard0", "zero\n");
  ws.write("shard1", "one\n");
  ws.write("BUILD.toml", step("a", R"~(echo "loss $NODE_RANK of $NNODES $(cat shard$NODE_RANK)"
      if [ $NODE_RANK = 0 ]; then echo $PET_NNODES > $OUT; else sleep 1; tool; fi)~",
                              "may_read = ['.']\nresources.nodes = 2\nscrape.loss = 'loss (\\d)'"));
  const Report first = ws.build_there();
  CHECK_MENTIONS(first.err, "loss 0 of 2 zero");
  CHECK_MENTIONS(first.err, "[node 1] loss 1 of 2 one");
  CHECK(first["//:a"].metrics.at("loss") == 0);
  CHECK(ws.output("a/out") == "2\n");
  CHECK(ws.build_there().ran() == "");
  ws.write("shard1", "edited\n");
  CHECK(ws.build_there()["//:a"].reasons == "shard1 changed");
  ws.install("tool", "echo remote two");
  CHECK_MENTIONS(ws.build_there()["//:a"].reasons, "tool changed");

  ws.write("BUILD.toml", step("a", R"(case $NODE_RANK in
      0) echo model > $OUT; sleep 1; echo 'RuntimeError: Connection closed by peer'; exit 1;;
      *) echo 'ValueError: bad shard'; sleep 2; exit 7;; esac)",
                              "resources.nodes = 2") +
                             step("b", "[ $NODE_RANK = 1 ] || exit 3; sleep 1000", "resources.nodes = 2"));
  const Report failed = ws.build_there({"-k"}, 1);
  CHECK(failed["//:a"].error == "node 1: exit status 7: ValueError: bad shard");
  CHECK(failed["//:b"].error == "node 0: exit status 3");
  const std::string& hints = failed["//:a"].hints;
  ws.run({"get", std::string(split(hints.substr(hints.find("mlbuild get")), ' ')[2]), "--to", "got"});
  CHECK(ws.read("got/out") == "model\n");
}

TEST_CASE("the DDP example gives the same model here, on two Slurm nodes and in two pods, and trains on") {
  Strings models;
  for (const char* kind : {"local", "slurm", "kubernetes"}) {
    INFO(kind);
    const std::string python = environment_variable("MLBUILD_TEST_PYTHON").value_or("");
    Executing ws(kind, "", {std::string(parent_path(parent_path(python)))});
    offer_python(ws);
    ws.write("workspace.toml", replace_all(ws.read("workspace.toml"),
                                           "PATH=", "PATH=" + std::string(parent_path(python)) + ":"));
    ws.shell("cp " + shell_word(source_folder()) + "/examples/ddp/* .");
    CHECK_MENTIONS(ws.build_there({":train"}).err, "[node 1] rank 1 of 2 has 32 points");
    const Report longer = ws.build_there({":train", "--set", ":train.epochs=30"});
    CHECK_MENTIONS(longer["//:train"].reasons, "resumed from epochs 20");
    CHECK_OMITS(longer.err, "epoch 20 ");
    models.push_back(ws.output("train/model.json"));
    CHECK(std::abs(std::stod(json_at(models.back(), "/slope")) - 3) < 0.001);
    CHECK(models.back() == models.front());
  }
}

TEST_CASE("the rank whose script raises under torchrun is the one named") {
  TestWorkspace ws;
  offer_python(ws);
  ws.write("train.py", R"(import torch, torch.distributed as d
d.init_process_group("gloo")
d.barrier()
assert d.get_rank() != 1, "no such shard"
d.all_reduce(torch.ones(1))
)");
  ws.write("BUILD.toml", step("a", "torchrun train.py", "srcs = ['train.py']\nresources.nodes = 2"));
  CHECK(ws.build({}, 1)["//:a"].error == "node 1: exit status 1: AssertionError: no such shard");
}

TEST_CASE("an SSH executor refuses a step with several nodes") {
  const TestWorkspace ws;
  ws.write("workspace.toml", "[executors.lab]\nkind = 'ssh'\nhosts = ['one']\nssh = ['false']");
  ws.write("BUILD.toml", step("a", "true", "resources.nodes = 2\nexecutor = 'lab'"));
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "asks for 2 nodes");
}

}  // namespace
}  // namespace mlbuild::test
