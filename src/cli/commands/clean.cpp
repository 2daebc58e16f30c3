
#include "cache/last_result_index.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "os/fs/files.h"
#include "store/outputs/output_folder.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

/// Says whether it stays, for what has been set aside.
bool remove_outputs(const Workspace& workspace) {
  workspace.prepare_state_folder();
  FileDigests digests(workspace.state_folder() + "/file-digests");
  Store store(workspace.store_folder(), digests);
  const LastResultIndex memory(LastResultIndex::file_in(workspace.state_folder()));
  return OutputFolder(workspace.output_folder(), store, UINT64_MAX,
                      std::bind_front(&LastResultIndex::outputs_of, &memory), print_notice)
      .remove();
}

int clean(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  remove_tree(workspace.run_copies_folder());
  const bool existed = link_status_of(workspace.output_folder()).exists();
  const bool stays = existed && remove_outputs(workspace);
  print_answer(arguments.json(), {{"ok", true}, {"removed", existed}},
               stays     ? "emptied mlbuild-out, apart from your files in mlbuild-out/.set-aside"
               : existed ? "removed mlbuild-out"
                         : "there is no mlbuild-out");
  return 0;
}

}  // namespace

CommandSpec clean_command() {
  return {"clean", "Remove mlbuild-out", "", {}, {"mlbuild clean"}, clean};
}

}  // namespace mlbuild::cli
