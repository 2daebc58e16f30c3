#include "cli/commands.h"
#include "executors/remote/remote_worker.h"
#include "os/process/interrupt.h"

namespace mlbuild::cli {

int run_remote_side(const Strings& words) {
  const bool is_in_pod = words.size() == 2 && words[0] == "pod";
  if (is_in_pod || (words.size() == 4 && (words[0] == "run" || words[0] == "node"))) {
    Spawner spawner;
    catch_interrupts();
    RemoteFolder folder(words[1]);
    const std::unique_ptr<Transport> transport =
        is_in_pod ? make_pod_transport(folder)
                  : make_folder_transport(folder, words[2], words[3], words[0] == "node");
    return run_remote_worker(folder, *transport, spawner);
  }
  if (words.size() == 4 && words[0] == "check") {
    RemoteServer(words[1], words[2]).serve_files(words[3]);
  } else if ((words.size() == 2 || words.size() == 3) && words[0] == "serve") {
    RemoteServer(words[1], words.size() == 3 ? words[2] : "").serve();
  } else {
    throw usage_error("this command is what an executor runs on its machines, and is not for use by hand");
  }
  return 0;
}

}  // namespace mlbuild::cli
