#include <fmt/format.h>

#include "base/parallel.h"
#include "base/path.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "environment/trainer.h"
#include "os/gpu/gpu_driver.h"
#include "os/gpu/gpus.h"
#include "os/machine.h"
#include "sandbox/tracing/watch_filter.h"
#include "worker/step_runner.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

struct Findings {
  SandboxAbilities abilities;
  Strings visible;
  Gpus gpus;
  GpuDriver gpu_driver;
  std::optional<Trainer> trainer;
  std::string trainer_trouble = "not installed";
  std::optional<Workspace> workspace;
};

Findings examine() {
  Findings found;
  Spawner spawner;
  if (!Workspace::find_top().empty()) {
    found.workspace = Workspace::find();
  }
  // The trial sandbox gets a store of its own, so this works outside a workspace and leaves nothing.
  const RemovalGuard scratch(
      join_path(environment_variable("TMPDIR").value_or("/tmp"), "mlbuild-doctor-" + random_name()));
  const std::string top = found.workspace ? found.workspace->top : scratch.path();
  FileDigests digests(join_path(scratch.path(), "digests"));
  Store store(scratch.path(), digests);
  Host host(top, store, Variables::of_process());
  found.abilities = StepRunner(spawner, store, host, Variables::of_process(), top).abilities();
  for (const HostFolder& folder : host.view().folders()) {
    if (folder.shown) {
      found.visible.push_back(folder.path);
    }
  }
  found.gpus = find_gpus(Variables::of_process());
  found.gpu_driver = GpuDriver::find(Variables::of_process());
  try {
    found.trainer = Trainer::find();
  } catch (const Error& error) {
    if (Trainer::is_for_pytorch()) {
      found.trainer_trouble = fmt::format("{}; {}", error.what(), error.hint());
    }
  }
  return found;
}

std::string sandbox_text(const SandboxAbilities& abilities) {
  if (abilities.isolation == Isolation::Namespaces) {
    return "namespaces";
  }
  const bool confined = abilities.isolation == Isolation::Landlock;
  return fmt::format("{} (namespaces are denied: {})", confined ? "Landlock and copies" : "none, only copies",
                     abilities.denial);
}

std::string gpus_text(const Findings& found) {
  if (found.gpus.names.empty()) {
    return found.gpus.trouble.empty() ? "none" : "none, as " + found.gpus.trouble;
  }
  const Strings& folders = found.gpu_driver.folders;
  return printable(fmt::format("{} ({})", join(found.gpus.names, ", "),
                               folders.empty() ? fmt::format("but {} is not found", GpuDriver::kCudaLibrary)
                                               : "driver in " + folders[0]));
}

void print_findings(const Findings& found) {
  std::vector<Strings> rows{
      {"sandbox", sandbox_text(found.abilities)},
      {"discovery",
       found.abilities.observes
           ? "on: what steps use of the host is watched, by seccomp"
           : "off: only the programs named in `command` and `tools` are tracked, because " + why_unwatched()},
      {"steps see", printable(join(found.visible, " "))},
      {"cpus", fmt::format("{} ({})", processor_count(), processor_model())},
      {"memory", size_text(memory_size())},
      {"gpus", gpus_text(found)},
      {"trainer", found.trainer ? fmt::format("libtorch {}, {}", found.trainer->identity.libtorch,
                                              found.trainer->cuda ? "CUDA" : "CPU only")
                                : found.trainer_trouble},
      {"workspace", found.workspace ? printable(found.workspace->top) : "none here"},
  };
  if (found.workspace) {
    rows.push_back({"store", printable(found.workspace->store_folder())});
    rows.push_back({"lineage", is_on_network_filesystem(found.workspace->top)
                                   ? "SQLite with a rollback journal, for a network filesystem"
                                   : "SQLite with a write-ahead log"});
  }
  fmt::print("{}", table_text(rows, width_of(stdout)));
}

int doctor(const Arguments& arguments) {
  const Findings found = examine();
  if (!arguments.json()) {
    print_findings(found);
    return 0;
  }
  Json json{{"sandbox", name_of(found.abilities.isolation)},
            {"discovery", found.abilities.observes},
            {"visible_folders", found.visible},
            {"cpus", processor_count()},
            {"memory", memory_size()},
            {"gpus", found.gpus.names},
            {"gpu_driver", nullptr},
            {"trainer", nullptr},
            {"workspace", nullptr}};
  if (!found.gpu_driver.folders.empty()) {
    json["gpu_driver"] = found.gpu_driver.folders[0];
  }
  if (found.trainer) {
    json["trainer"] = {{"libtorch", found.trainer->identity.libtorch}, {"cuda", found.trainer->cuda}};
  }
  if (found.workspace) {
    json["workspace"] = {{"top", found.workspace->top},
                         {"store", found.workspace->store_folder()},
                         {"network_filesystem", is_on_network_filesystem(found.workspace->top)}};
  }
  print_json(json);
  return 0;
}

}  // namespace

CommandSpec doctor_command() {
  return {.name = "doctor",
          .summary = "Show what this machine offers, and which sandbox is in force",
          .examples = {"mlbuild doctor"},
          .run = doctor};
}

}  // namespace mlbuild::cli
