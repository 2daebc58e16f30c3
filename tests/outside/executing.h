#pragma once

#include <csignal>
#include <optional>
#include <string>

#include "outside/server.h"
#include "support/locations.h"
#include "support/pause.h"

namespace mlbuild::test {

/// A workspace whose executor `remote` is of the given kind, and has ../remote-tools/bin first on its PATH.
class Executing : public TestWorkspace {
 public:
  explicit Executing(const std::string& kind, const std::string& more = "")
      : executor(kind == "local" ? kind : "remote") {
    INFO(kind);
    install("tool", "echo remote one");
    std::string table =
        "[executors." + executor + "]\nprice_per_hour = 3600\nkind = '" + kind + "'\n" + more + "\n";
    if (kind == "local") {
      put_first_on_path("../remote-tools/bin");
    } else {
      server.emplace(*this, kind);
      table += "setup = 'echo noise; PATH=" + path("../remote-tools/bin") + ":$PATH'\n";
      launch.env["SLURM_CONF"] = server->folder + "/slurm.conf";
    }
    if (kind == "ssh") {
      table += "hosts = ['one', 'two']\nssh = ['ssh', '-F', '" + server->folder + "/config']\nmlbuild = '" +
               mlbuild_program() + "'\n";
    }
    write("workspace.toml", table);
  }

  void install(const std::string& name, const std::string& script) const {
    write("../remote-tools/bin/" + name, "#!/bin/sh\n" + script + "\n", 0755);
  }

  Report build_there(Strings arguments = {}, int status = 0) const {
    arguments.insert(arguments.end(), {"--executor", executor});
    return build(arguments, status);
  }

  Process start_there() const { return start({"//...", "--executor", executor}); }

  void wait_for_a_run(const std::string& status) const {
    wait_until("a run is " + status, [&] { return contains(run({"runs"}, kAnyStatus).out, status); });
  }

  /// Kills a build once its step has paused.
  void abandon_at(const Pause& pause) const {
    Process build = start_there();
    pause.wait_until_reached();
    wait_for_a_run("running");
    build.signal(SIGKILL);
    build.wait();
  }

  /// Notes each ssh client that a later build starts, for `drop_links` to kill.
  void track_links() {
    write("../faulty/ssh", "#!/bin/sh\necho $$ >> " + path("../clients") + "; exec /usr/bin/ssh \"$@\"\n",
          0755);
    put_first_on_path("../faulty");
  }
  void drop_links() const { shell("kill -9 $(cat ../clients)"); }

  void wait_for_an_outcome() const {
    wait_until("the job has ended",
               [&] { return !shell("find .. -name outcome 2>/dev/null || true").empty(); });
  }

  /// //:train counts to 3 in its checkpoint, and pauses after 2.
  void declare_training(const Pause& pause) const {
    write("BUILD.toml", step("train",
                             R"~(state=$MLBUILD_CHECKPOINT/state; touch $state
      for n in $(seq $(( $(wc -l < $state) + 1 )) 3); do echo $n >> $state; echo "trained $n"; [ $n != 2 ] || { )~" +
                                 pause.command() + "; }; done; cat $state > $OUT",
                             "checkpoint = true"));
  }

  std::string executor;
  std::optional<Server> server;
};

}  // namespace mlbuild::test
