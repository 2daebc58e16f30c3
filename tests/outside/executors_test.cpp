#if MLBUILD_CATCH_VERSION >= 3
#include <catch2/generators/catch_generators.hpp>
#endif

#include <csignal>

#include "base/digest.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "os/machine.h"
#include "outside/executing.h"
#include "support/locations.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a remote job outlives its build, until the next build picks it up or it is cancelled") {
  const Executing ws(GENERATE("slurm", "ssh", "kubernetes"));
  INFO(ws.read("workspace.toml"));
  const Pause pause;
  ws.declare_training(pause);
  ws.abandon_at(pause);
  CHECK_MENTIONS(ws.run({"runs"}).out, "lost");
  SECTION("picked up") {
    Process next = ws.start_there();
    next.wait_for("picked up");
    const Outcome outcome = pause.finish(next);
    CHECK(outcome.status == 0);
    CHECK(occurrences(outcome.err, "<began") == 1);
    CHECK_OMITS(outcome.err, "resumed");
    CHECK(ws.output("train/out") == "1\n2\n3\n");
  }
  SECTION("cancelled, though the target has changed") {
    ws.write("BUILD.toml", step("train", "true > $OUT"));
    ws.build_there();
    ws.run({"cancel", "1"});
    pause.wait_until_left();
  }
}

TEST_CASE("Slurm gets the step's request, and a pending job shows why") {
  const Executing ws("slurm", "partition = 'main'\naccount = 'lab'\nflags = ['--hold']");
  ws.write("BUILD.toml", step("a", "echo $MLBUILD_CPUS $CUDA_VISIBLE_DEVICES > $OUT",
                              "timeout = '10m'\nresources = { cpus = 'all', gpus = 'auto', memory = '1G' }"));
  Process build = ws.start_there();
  build.wait_for("JobHeld");
  ws.wait_for_a_run("queued");
  CHECK(ws.shell("squeue -h -o '%c %m %l %b %a'") == "3 1G 12:00 gres:gpu:1 lab\n");
  ws.shell("scontrol release $(squeue -h -o %i)");
  CHECK(build.wait().status == 0);
  CHECK(ws.output("a/out") == "3 0\n");
  CHECK_MENTIONS(ws.build_there({"--set", ":a.resources.cpus=9"}, 1).err, "no node");
}

TEST_CASE("Slurm's requeue is followed and resumes, and a failed poll fails nothing") {
  Executing ws("slurm");
  const Pause pause;
  ws.declare_training(pause);
  ws.write("../faulty/squeue",
           "#!/bin/sh\ntest ! -e " + ws.path("down") + " && exec /usr/bin/squeue \"$@\"\n", 0755);
  ws.put_first_on_path("../faulty");
  Process build = ws.start_there();
  pause.wait_until_reached();
  ws.write("down", "");
  build.wait_for("squeue failed");
  ws.remove("down");
  ws.shell(
      "job=$(squeue -h -o %i); scontrol requeue $job; until [ $(squeue -h -o %T) = PENDING ]; do sleep 0.1; "
      "done; sleep 1; scontrol update job=$job StartTime=now");
  const Outcome outcome = build.wait();
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(occurrences(outcome.err, "trained 1") == 1);
  CHECK_MENTIONS(outcome.err, "resumed");
  CHECK(ws.output("train/out") == "1\n2\n3\n");
}

TEST_CASE("a job that someone else cancels fails its step") {
  const Executing ws("slurm", "flags = ['--hold']");
  ws.write("BUILD.toml", step("a", "true"));
  Process build = ws.start_there();
  build.wait_for("JobHeld");
  ws.shell("scancel $(squeue -h -o %i)");
  CHECK_MENTIONS(build.wait().err, "CANCELLED");
}

TEST_CASE("a dropped SSH link is made again, and only missing blobs are sent") {
  Executing ws("ssh");
  const Pause pause;
  ws.track_links();
  ws.shell("head -c 5M /dev/urandom > large");
  ws.write("BUILD.toml",
           step("a", "[ ${{params.n}} = 2 ] || { " + pause.command() + "; }; wc -c < ${{inputs.in}} > $OUT",
                "inputs.in = 'large'\nparams.n = 1"));
  Process build = ws.start_there();
  pause.wait_until_reached();
  ws.wait_for_a_run("running");
  ws.drop_links();
  build.wait_for("connection is down");
  CHECK(pause.finish(build).status == 0);

  const std::string copies = "find ../ssh/.cache -size +4M -printf '%i\\n'";
  const std::string before = ws.shell(copies);
  CHECK(ws.build_there({"--set", ":a.n=2"}).ran() == "a");
  CHECK(ws.shell(copies) == before);
}

TEST_CASE("a rented machine is started on demand, and always stopped") {
  const Executing ws("ssh", "start = 'echo start >> ../power'\nstop = 'echo stop >> ../power'");
  const Pause pause;
  ws.write("BUILD.toml", step("a", "tool > $OUT"));
  ws.build_there();
  CHECK(ws.build_there().ran() == "");
  CHECK(ws.read("../power") == "start\nstop\n");
  ws.remove(".mlbuild/executors");
  CHECK_MENTIONS(ws.build_there({"-n"})["//:a"].reasons, "does not start them");
  CHECK(ws.read("../power") == "start\nstop\n");
  ws.declare_training(pause);
  Process build = ws.start_there();
  pause.wait_until_reached();
  build.signal(SIGKILL);
  wait_until("it is stopped", [&] { return ws.read("../power") == "start\nstop\nstart\nstop\n"; });
}

TEST_CASE("an mlbuild that the executor names is refused if it is missing or different") {
  const Executing ws("ssh");
  ws.write("BUILD.toml", step("a", "true"));
  ws.write("workspace.toml", replace_all(ws.read("workspace.toml"), mlbuild_program(), "other-mlbuild"));
  CHECK_MENTIONS(ws.build_there({}, 1).err, "cannot run other-mlbuild");
  ws.install("other-mlbuild", "echo 'mlbuild 0.0.1, protocol 1'; cat");
  CHECK_MENTIONS(ws.build_there({}, 1).err, "has mlbuild 0.0.1");
  ws.install("other-mlbuild", "echo \"error: there is no command $1\" >&2; exit 2");
  CHECK_MENTIONS(ws.build_there({}, 1).err, "seems to have another version");
}

TEST_CASE("a host without this mlbuild is sent it once, with its libraries") {
  const Executing ws("ssh", "folder = '~/far away'");
  ws.write("workspace.toml",
           replace_all(ws.read("workspace.toml"), "mlbuild = '" + mlbuild_program() + "'", ""));
  ws.write("BUILD.toml", step("a", "echo loss ${{params.n}}; tool > $OUT",
                              "params.n = 1\nscrape = { loss = 'loss (.+)' }"));
  SECTION("it has that one") {
    ws.install("mlbuild", "exec " + shell_word(mlbuild_program()) + " \"$@\"");
    CHECK_OMITS(ws.build_there().err, "sending");
    return;
  }
  SECTION("it has none") {}
  SECTION("it has another") {
    ws.install("mlbuild", "echo 'mlbuild 0.0.1, protocol 1'; cat");
  }
  ws.shell(
      "mkdir -p '../ssh/far away/programs'; cd \"$_\"; mkdir recent unused; touch -d '31 days ago' unused");
  const Report first = ws.build_there();
  CHECK(occurrences(first.err, "sending mlbuild to") == 1);
  CHECK(first["//:a"].metrics.at("loss") == 1);
  CHECK(ws.output("a/out") == "remote one\n");
  CHECK(ws.exists("../ssh/far away/programs/recent"));
  CHECK_FALSE(ws.exists("../ssh/far away/programs/unused"));
  CHECK_MENTIONS(ws.shell("ls ../ssh/far*/programs/*/lib/mlbuild"), "libseccomp.so");
  CHECK_OMITS(ws.build_there({"--set", ":a.n=2"}).err, "sending");

  ws.shell("for copy in ../ssh/far*/programs/*/bin/mlbuild; do rm \"$copy\"; cp /bin/false \"$copy\"; done");
  CHECK_MENTIONS(ws.build_there({}, 1).err, "cannot run the mlbuild that it was sent");
}

TEST_CASE("the remote side has the same environment") {
  Executing ws(GENERATE("slurm", "ssh"));
  offer_program(ws, "micromamba");
  ws.need_program("python3");
  ws.launch.env["MAMBA_ROOT_PREFIX"] = ws.path("../mamba");
  ws.shell("cp ../offered/micromamba ../remote-tools/bin; python3 " + shell_word(source_folder()) +
           "/tests/outside/publish.py conda ../channel tool 1.0");
  ws.write("environment.yml", "channels: [../channel]\ndependencies: [tool]");
  ws.write("BUILD.toml",
           step("a", "tool > $OUT", "environment.conda = 'environment.yml'\nexecutor = 'remote'"));
  ws.build();
  CHECK(ws.output("a/out") == "tool 1.0 activated\n");
  CHECK_MENTIONS(ws.run({"lineage", ":a", "--full"}).out, "executor=remote");
}

TEST_CASE("the examples give the same bytes on every executor as here") {
  const std::string taxi = source_folder() + "/../shared/data/taxi";
  const std::string mirrors = environment_variable("MLBUILD_MIRRORS").value_or("");
  if (!contains(mirrors, "fashion-mnist") || !status_of(mlbuild_program() + "-torch").exists()) {
    SKIP("it needs the trainer and Fashion-MNIST");
  }
  Strings request{"//models:fashion_test"};
  if (status_of(taxi).exists()) {
    request.insert(request.end(),
                   {"//models:taxi_sweep", "--set=//models:taxi_sweep.max_trials=4",
                    "--set=//models:taxi_sweep.max_parallel=4", "--set=//models:taxi_train.epochs=1"});
  }
  Strings listings;
  for (const std::string kind : {"local", "slurm", "ssh", "kubernetes"}) {
    // The trainer of a clone is not sent, so pods get that installation as volumes.
    const Strings folders = needed_folders();
    Executing ws(kind, kind == "kubernetes" ? "mlbuild = '" + mlbuild_program() + "'" : "",
                 {folders.begin() + 1, folders.end()});
    ws.launch.env["MLBUILD_MIRRORS"] = mirrors + ":" + taxi;
    ws.shell("cp -r " + shell_word(source_folder()) + "/examples/* .");
    CHECK(ws.build_there(request).with_status("cached") == "");
    listings.push_back(ws.shell("find mlbuild-out/models -type f | sort | xargs sha256sum"));
    CHECK(listings.back() == listings.front());
  }
}

TEST_CASE("a job that was picked up is of no use if its tools are no longer the executor's") {
  const Executing ws("ssh");
  const Pause pause;
  ws.write("BUILD.toml", step("a", "tool > $OUT; " + pause.command()));
  ws.abandon_at(pause);
  ws.write("../other-tools/bin/tool", "#!/bin/sh\necho remote two\n", 0755);
  ws.write("workspace.toml", replace_all(ws.read("workspace.toml"), "remote-tools", "other-tools"));
  Process next = ws.start_there();
  next.wait_for("picked up");
  CHECK_MENTIONS(pause.finish(next).err, "runs anew");
  CHECK(ws.output("a/out") == "remote two\n");
}

TEST_CASE("an edit that does not matter costs no remote job, and no remote checkpoint") {
  const std::string python = environment_variable("MLBUILD_TEST_PYTHON").value_or("");
  Executing ws(GENERATE("ssh", "kubernetes"), "", {std::string(parent_path(parent_path(python)))});
  offer_python(ws);
  ws.write("workspace.toml",
           replace_all(ws.read("workspace.toml"), "PATH=", "PATH=" + std::string(parent_path(python)) + ":"));
  const Pause pause;
  const auto write_script = [&](const std::string& word, const std::string& unused) {
    ws.write("train.py", "def run():\n    print('" + word + "')\ndef plot():\n    " + unused + "\nrun()\n");
  };
  ws.write("BUILD.toml",
           step("a",
                "python3 train.py >> $MLBUILD_CHECKPOINT/state; cp $MLBUILD_CHECKPOINT/state $OUT\n"
                "[ ${{params.epochs}} != 1 ] || { " +
                    pause.command() + "; }",
                "may_read = ['.']\nparams.epochs = 1\ncheckpoint.grows = 'epochs'"));
  write_script("one", "return 1");
  const std::string first_text = ws.read("train.py");
  ws.abandon_at(pause);
  write_script("one", "return 2");
  Process next = ws.start_there();
  next.wait_for("picked up");
  const Outcome picked_up = pause.finish(next);
  CHECK(picked_up.status == 0);
  CHECK_OMITS(picked_up.err, "runs anew");
  const std::string lineage = ws.run({"lineage", ":a", "--json"}).out;
  CHECK_MENTIONS(lineage, Digest::of(first_text).hex());
  CHECK_OMITS(lineage, Digest::of(ws.read("train.py")).hex());
  CHECK(ws.build_there().ran() == "");

  CHECK_MENTIONS(ws.build_there({"--set", ":a.epochs=2"})["//:a"].reasons, "resumed from epochs 1");
  write_script("one", "return 3");
  CHECK(ws.build_there({"--set", ":a.epochs=2"}).ran() == "");

  // This checkout has none of the texts behind the checkpoint.
  ws.remove(".mlbuild/store");
  CHECK_MENTIONS(ws.build_there({"--set", ":a.epochs=3"})["//:a"].reasons, "resumed from epochs 2");
  CHECK(ws.output("a/out") == "one\none\none\n");
  CHECK(ws.build_there({"--set", ":a.epochs=3"}).ran() == "");

  write_script("two", "return 3");
  ws.abandon_at(pause);
  write_script("three", "return 3");
  Process last = ws.start_there();
  last.wait_for("picked up");
  CHECK_MENTIONS(pause.finish(last).err, "runs anew");
  CHECK(ws.output("a/out") == "three\n");
}

TEST_CASE("a step that must run afresh takes no earlier job") {
  const Executing ws("ssh");
  const Pause pause;
  const bool forced = GENERATE(true, false);
  ws.write("BUILD.toml", step("a", pause.command() + "; true > $OUT", forced ? "" : "cache = false"));
  ws.abandon_at(pause);
  if (!forced) {
    pause.release();
    ws.wait_for_an_outcome();
  }
  Process next = forced ? ws.start({":a", "--executor=remote", "--force"}) : ws.start_there();
  next.wait_for("<began");
  const Outcome outcome = pause.finish(next);
  CHECK(outcome.status == 0);
  CHECK_OMITS(outcome.err, "picked up");
}

TEST_CASE("a finished job's outputs wait for their build, and if they are lost it runs anew") {
  const Executing ws("ssh", "max_size = '1M'");
  const Pause pause;
  ws.write("BUILD.toml", step("a", pause.command() + "; head -c 2M /dev/zero > $OUT") +
                             step("b", "true > $OUT", "manual = true"));
  ws.abandon_at(pause);
  pause.release();
  ws.wait_for_an_outcome();
  ws.build_there({":b"});
  const bool lost = GENERATE(false, true);
  if (lost) {
    ws.shell("find ../ssh/.cache -size +1M -delete");
  }
  Process next = ws.start_there();
  const Outcome outcome = pause.finish(next);
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.err, "runs anew") == lost);
}

TEST_CASE("two checkouts on one remote account keep to their own jobs") {
  Executing ws("ssh");
  const Pause pause;
  ws.write("BUILD.toml", step("a", pause.command() + "; true > $OUT"));
  ws.shell("cp -r . ../second");
  Process first = ws.start_there();
  pause.wait_until_reached();
  ws.top = ws.path("../second");
  Process second = ws.start_there();
  ws.wait_for_a_run("running");
  second.signal(SIGINT);
  second.wait();
  CHECK(pause.finish(first).status == 0);
}

TEST_CASE("a result that was not watched is no hit on an executor that watches") {
  Executing ws("ssh");
  ws.write("BUILD.toml", step("a", "true > $OUT"));
  ws.launch.without_observation = true;
  ws.build();
  ws.launch.without_observation = false;
  CHECK_MENTIONS(ws.build_there()["//:a"].reasons, "could not be watched");
}

TEST_CASE("a link that drops between steps is made again") {
  Executing ws("ssh");
  const Pause pause;
  ws.track_links();
  ws.write("BUILD.toml",
           step("a", "true > $OUT") +
               step("b", pause.command() + "; true > $OUT", "inputs.a = ':a'\nexecutor = 'local'") +
               step("c", "true > $OUT", "inputs.b = ':b'"));
  Process build = ws.start_there();
  pause.wait_until_reached();
  ws.drop_links();
  CHECK(pause.finish(build).status == 0);
}

TEST_CASE("a setup that fails stops the step, and the reports say so") {
  const Executing ws(GENERATE("slurm", "ssh"));
  ws.write("workspace.toml", replace_all(ws.read("workspace.toml"), "echo noise", "no-module load"));
  ws.write("BUILD.toml", step("a", "true > $OUT", "resources.gpus = 'auto'"));
  CHECK_MENTIONS(ws.build_there({"--junit", "junit.xml"}, 1).err, "setup failed at: no-module load");
  CHECK_MENTIONS(ws.read("junit.xml"), "setup failed");
}

TEST_CASE("the user's own filters for squeue hide no job") {
  Executing ws("slurm", "flags = ['--begin=now+5']");
  ws.launch.env["SQUEUE_PARTITION"] = "another";
  ws.write("BUILD.toml", step("a", "true > $OUT"));
  CHECK(ws.build_there().ran() == "a");
}

}  // namespace
}  // namespace mlbuild::test
