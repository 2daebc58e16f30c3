#include <fmt/format.h>

#include "cache/target_memory.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/layout.h"
#include "os/files.h"
#include "store/output_folder.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

/// Says whether it stays, for what has been set aside.
bool remove_outputs(const Workspace& workspace) {
  workspace.prepare_state_folder();
  FileDigests digests(workspace.state_folder() + "/file-digests");
  Store store(workspace.store_folder(), digests);
  const TargetMemory memory(TargetMemory::file_in(workspace.state_folder()));
  return OutputFolder(workspace.output_folder(), store, UINT64_MAX,
                      std::bind_front(&TargetMemory::outputs_of, &memory), print_notice)
      .remove();
}

int clean(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const bool existed = link_status_of(workspace.output_folder()).exists();
  const bool stays = existed && remove_outputs(workspace);
  if (arguments.json()) {
    print_json({{"ok", true}, {"removed", existed}});
  } else {
    fmt::print("{}\n", stays     ? "emptied mlbuild-out, apart from your files in mlbuild-out/.set-aside"
                       : existed ? "removed mlbuild-out"
                                 : "there is no mlbuild-out");
  }
  return 0;
}

}  // namespace

CommandSpec clean_command() {
  return {"clean", "Remove mlbuild-out", "", 0, 0, {}, {"mlbuild clean"}, clean};
}

}  // namespace mlbuild::cli
