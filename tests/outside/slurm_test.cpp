#if MLBUILD_CATCH_VERSION >= 3
#include <catch2/generators/catch_generators.hpp>
#endif

#include "outside/executing.h"

namespace mlbuild::test {
namespace {

/// Notes the arguments of each sbatch in ../submitted, after running `before`.
void watch_sbatch(Executing& ws, const std::string& before = "") {
  ws.write("../submitted", "");
  ws.write("../faulty/sbatch",
           "#!/bin/sh\n" + before + "\necho \"$*\" >> " + ws.path("../submitted") +
               "; exec /usr/bin/sbatch \"$@\"\n",
           0755);
  ws.put_first_on_path("../faulty");
}

std::string take_submitted(const Executing& ws) {
  return ws.shell("cat ../submitted; : > ../submitted");
}

TEST_CASE("an outcome and outputs that the network filesystem shows late fail nothing") {
  Executing ws("slurm");
  ws.write("../late.cpp", R"(#include <dlfcn.h>
#include <sys/stat.h>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>
extern "C" int open(const char* path, int flags, int mode) {
  const int delay = !strstr(path, "/executors/") ? 0 : strstr(path, "/outcome") ? 12 : strstr(path, "/blobs/") ? 15 : 0;
  struct stat status;
  if (!getenv("SLURM_JOB_ID") && stat(path, &status) == 0 && time(nullptr) < status.st_ctime + delay) {
    errno = ENOENT;
    return -1;
  }
  return reinterpret_cast<decltype(&open)>(dlsym(RTLD_NEXT, "open"))(path, flags, mode);
})");
  ws.shell(shell_word(compiler_program()) + " -shared -fPIC ../late.cpp -o ../late.so -ldl");
  ws.write("BUILD.toml", step("a", "echo made > $OUT"));
  ws.launch.env["LD_PRELOAD"] = ws.path("../late.so");
  Process build = ws.start_there();
  ws.wait_for_an_outcome();
  wait_until("the job has left the queue", [&] { return ws.shell("squeue -h").empty(); });
  CHECK(build.running());
  CHECK(build.wait().status == 0);
  CHECK(ws.output("a/out") == "made\n");
}

TEST_CASE("a job that hits the time limit is submitted again, for as long as its checkpoint moves on") {
  Executing ws("slurm");
  const Pause pause;
  // Slurm looks at limits only twice a minute, so the second and third ends are put into squeue's mouth.
  ws.write("../faulty/squeue", "#!/bin/sh\n/usr/bin/squeue \"$@\" | sed s/CANCELLED/PREEMPTED/\n", 0755);
  watch_sbatch(ws);
  ws.write("BUILD.toml", step("a",
                              "state=$MLBUILD_CHECKPOINT/state; touch $state; n=$(wc -l < $state); "
                              "[ $n = 2 ] || echo >> $state; echo start $n; " +
                                  pause.command(),
                              "checkpoint = true"));
  Process build = ws.start_there();
  build.wait_for("start 0");
  ws.shell("scontrol update job=$(squeue -h -o %i) EndTime=now");
  build.wait_for("is TIMEOUT; its checkpoint has moved on");
  build.wait_for("start 1");
  ws.shell("scancel $(squeue -h -o %i)");
  build.wait_for("start 2");
  ws.shell("scancel $(squeue -h -o %i)");
  const Outcome outcome = build.wait();
  CHECK(outcome.status == 1);
  CHECK_MENTIONS(outcome.err, "saved no new checkpoint");
  CHECK(occurrences(take_submitted(ws), "\n") == 3);
}

TEST_CASE("one job checks the host inputs of a whole build, and a dry run submits none") {
  Executing ws("slurm");
  watch_sbatch(ws);
  ws.write("BUILD.toml", step("a", "tool > $OUT", "params.n = 1") +
                             step("b", "sort ${{inputs.a}} > $OUT", "inputs.a = ':a'") +
                             step("c", "wc ${{inputs.b}} > $OUT", "inputs.b = ':b'"));
  ws.build_there();
  CHECK(occurrences(take_submitted(ws), "\n") == 3);
  CHECK(ws.build_there({"-n"}).with_status("cached") == "a b c");
  ws.remove(".mlbuild/executors");
  CHECK_MENTIONS(ws.build_there({"-n"})["//:a"].reasons, "-n submits no job");
  CHECK(take_submitted(ws) == "");

  CHECK(ws.build_there().ran() == "");
  const std::string check = take_submitted(ws);
  CHECK(occurrences(check, "\n") == 1);
  CHECK_MENTIONS(check, "--time=10");
  wait_until("that job has gone", [&] { return ws.shell("squeue -h").empty(); });

  CHECK(ws.build_there({":a", "--set", ":a.n=2"}).ran() == "a");
  CHECK(occurrences(take_submitted(ws), "\n") == 1);

  ws.write("workspace.toml", ws.read("workspace.toml") + "flags = ['--hold']\ncheck_timeout = '1s'\n");
  CHECK_MENTIONS(ws.build_there({}, 1).err, "has not started in 1");
  CHECK(ws.shell("squeue -h") == "");
}

TEST_CASE("what a failed setup printed in the job that checks host inputs is shown line by line") {
  const Executing ws("slurm");
  ws.write("BUILD.toml", step("a", "tool > $OUT"));
  ws.build_there();
  ws.write("workspace.toml", replace_all(ws.read("workspace.toml"), "echo noise", "no-module load"));
  const std::string said = ws.build_there({}, 1).err;
  CHECK_MENTIONS(said, "gave no answer");
  CHECK_MENTIONS(said, "no-module: command not found\n");
  CHECK_MENTIONS(said, "setup failed at: no-module load");
}

TEST_CASE("a partition that is only this machine needs no job to check it") {
  Executing ws("slurm");
  watch_sbatch(ws);
  ws.write("workspace.toml", "[executors.remote]\nkind = 'slurm'");
  ws.put_first_on_path("../remote-tools/bin");
  ws.write("BUILD.toml", step("a", "tool > $OUT"));
  ws.build_there();
  take_submitted(ws);
  CHECK(ws.build_there().ran() == "");
  ws.install("tool", "echo two");
  CHECK_MENTIONS(ws.build_there({"-n"})["//:a"].reasons, "tool changed");
  CHECK(take_submitted(ws) == "");
}

TEST_CASE("a step that Slurm ends has the site's time to save, and one that is interrupted here has not") {
  const Executing ws("slurm");
  ws.shell("sed -i s/KillWait=2/KillWait=60/ $SLURM_CONF; scontrol reconfigure");
  const Pause pause;
  ws.declare_slow_saving(pause);
  Process interrupted = ws.start_there();
  pause.wait_until_reached();
  interrupted.signal(SIGINT);
  CHECK(interrupted.wait().status == 130);
  wait_until("the job is gone", [&] { return ws.shell("squeue --noheader").empty(); });
  CHECK(ws.shell("find .mlbuild -path '*/checkpoint/state'") == "");

  Process build = ws.start_there();
  pause.wait_until_reached();
  ws.shell("scancel --me");
  CHECK(build.wait().status == 1);
  CHECK_MENTIONS(ws.build_there()["//:train"].reasons, "resumed");
  CHECK(ws.output("train/out") == "saved\n");
}

TEST_CASE("secrets reach a job whatever --export says, and a hint tells how to use what `setup` gives") {
  Executing ws("slurm", GENERATE("flags = ['--export=NONE']", "flags = ['--export', 'HOME']"));
  ws.write("../site/libsite.so", "");
  ws.write("workspace.toml", replace_all(ws.read("workspace.toml"), "echo noise;",
                                         "export LD_LIBRARY_PATH=" + ws.path("../site") + ";"));
  ws.launch.env["HIDDEN"] = "hunter2";
  ws.write("BUILD.toml", step("a", "echo ${#HIDDEN} > $OUT", "secrets = ['HIDDEN']") +
                             step("b", "echo 'libsite.so: cannot open shared object file'; exit 1"));
  CHECK_MENTIONS(ws.build_there({"-k"}, 1)["//:b"].hints, "env = { LD_LIBRARY_PATH = ");
  CHECK(ws.output("a/out") == "7\n");
}

TEST_CASE("jobs meet a partition's minimum of GPUs") {
  Executing ws("slurm");
  ws.write("BUILD.toml", step("a", "echo \"[$CUDA_VISIBLE_DEVICES]\" > $OUT"));
  const std::string settings = ws.read("workspace.toml");
  watch_sbatch(ws, "case $* in *--gres=gpu:2*) ;; *) echo 'sbatch: error: QOSMinGRES' >&2; exit 1;; esac");
  ws.write("workspace.toml", settings + "min_gpus = 2\n");
  ws.build_there();
  CHECK(ws.output("a/out") == "[]\n");
  ws.write("workspace.toml", settings);
  CHECK(ws.build_there().with_status("cached") == "a");
}

TEST_CASE(
    "a request keeps to the executor's GPU type, its way to ask for memory, and the partition's limit") {
  Executing ws("slurm", "gpu_type = 'large'\nflags = ['--mem-per-cpu', '50M']");
  watch_sbatch(ws);
  ws.shell("scontrol update partition=main MaxTime=1:30:00");
  ws.write("BUILD.toml", step("a", "echo $MLBUILD_CPUS $CUDA_VISIBLE_DEVICES > $OUT",
                              "timeout = '4h'\nresources = { cpus = 'all', gpus = 1, memory = '300M' }"));
  ws.build_there();
  // One of each node's four cores is reserved.
  CHECK(ws.output("a/out") == "3 1\n");
  const std::string flags = take_submitted(ws);
  for (const char* flag : {"--mem-per-cpu=100M", "--gres=gpu:large:1", "--time=90"}) {
    CHECK_MENTIONS(flags, flag);
  }
  CHECK_OMITS(flags, "--mem=");
  CHECK_MENTIONS(ws.run({":a", "--executor=remote", "--set", ":a.resources.gpus=2"}, 2).err, "offers 1");
  ws.build_there({"--set", ":a.resources.nodes=3"}, 1);
}

TEST_CASE("a job of two nodes that is preempted with a GraceTime saves on both, and is submitted again") {
  const Executing ws("slurm");
  ws.shell(R"(sed -i '/^PartitionName/s/$/ GraceTime=60/' $SLURM_CONF
      printf '%s\n' PreemptType=preempt/partition_prio PreemptMode=CANCEL 'PartitionName=urgent Nodes=n1,n2 PriorityTier=9' >> $SLURM_CONF
      scontrol reconfigure)");
  ws.write("BUILD.toml", step("a", R"(cd $MLBUILD_CHECKPOINT; if cat shard0 shard1 > $OUT; then exit; fi
      trap 'sleep 6; echo saved $NODE_RANK > shard$NODE_RANK; exit' TERM; echo training $((6 * 7)); sleep 1000 & wait)",
                              "checkpoint = true\nresources.nodes = 2"));
  Process build = ws.start_there();
  build.wait_for("training 42", 2);
  ws.shell("sbatch --partition=urgent --nodes=2 --exclusive --output=/dev/null --wrap true");
  const Outcome outcome = build.wait();
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK_MENTIONS(outcome.err, "submitted again");
  CHECK(ws.output("a/out") == "saved 0\nsaved 1\n");
}

}  // namespace
}  // namespace mlbuild::test
