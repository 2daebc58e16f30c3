#include "cli/commands.h"
#include "executors/kubernetes/pod_worker.h"
#include "executors/remote/remote_server.h"
#include "executors/remote/remote_worker.h"

namespace mlbuild::cli {

int run_remote_side(const Strings& words) {
  if (words.size() == 4 && words[0] == "run") {
    Spawner spawner;
    run_remote_job(prepare_remote_folder(words[1]), words[2], words[3], spawner, Variables::of_process());
  } else if (words.size() == 4 && words[0] == "node") {
    Spawner spawner;
    run_other_node(prepare_remote_folder(words[1]), words[2], words[3], spawner, Variables::of_process());
  } else if (words.size() == 4 && words[0] == "check") {
    RemoteServer(words[1], words[2]).serve_files(words[3]);
  } else if (words == Strings{"pod"}) {
    Spawner spawner;
    return run_pod(spawner);
  } else if ((words.size() == 2 || words.size() == 3) && words[0] == "serve") {
    RemoteServer(words[1], words.size() == 3 ? words[2] : "").serve();
  } else {
    throw usage_error("this command is what an executor runs on its machines, and is not for use by hand");
  }
  return 0;
}

}  // namespace mlbuild::cli
