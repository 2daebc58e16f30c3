#include <fmt/format.h>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "os/files.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

int clean(const Arguments& arguments) {
  const std::string folder = Workspace::find().output_folder();
  const bool existed = link_status_of(folder).exists();
  if (!remove_tree(folder)) {
    throw system_failure("remove", folder);
  }
  if (arguments.json()) {
    print_json({{"ok", true}, {"removed", existed}});
  } else {
    fmt::print("{}\n", existed ? "removed mlbuild-out" : "there is no mlbuild-out");
  }
  return 0;
}

}  // namespace

CommandSpec clean_command() {
  return {"clean", "Remove mlbuild-out", "", 0, 0, {}, {"mlbuild clean"}, clean};
}

}  // namespace mlbuild::cli
