#include <fmt/format.h>

#include "cli/building/build_session.h"
#include "cli/building/request.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "graph/sweep_plan.h"
#include "os/process/interrupt.h"
#include "workspace/settings/hub_address.h"

namespace mlbuild::cli {
namespace {

int lock(const Arguments& arguments) {
  if (arguments.has("--update") && arguments.has("--locked")) {
    throw usage_error("--update moves the pins, and --locked forbids that");
  }
  const Workspace workspace = Workspace::find();
  Lockfile& pins = *workspace.pins;
  pins.mode = arguments.has("--update") ? Lockfile::Mode::Update : pin_mode_of(arguments);
  const std::optional<std::string> before = try_read_file(workspace.lock_file());
  Spawner spawner;
  Strings modules;
  for (const auto& [name, root] : workspace.modules) {
    // A pattern pins just the modules that it reaches.
    if (arguments.operands.empty()) {
      root->get();
    }
    modules.push_back(name);
  }
  PackageSet packages(workspace, {});
  const Graph graph = load_graph(workspace, packages, patterns_of(arguments, workspace), LoadPurpose::Draw);

  catch_interrupts();
  BuildSession session(workspace, spawner, {}, arguments);
  Strings names;
  Strings addresses;
  for (const Target* declared : graph.targets) {
    const Target& target = step_behind(declared);
    if (!target.environment_parts.empty()) {
      session.engine().environments().pin(target.environment_parts);
      names.push_back(recipe_name(target.environment_parts));
    }
    for (const Input& input : target.inputs) {
      if (!input.absent && !input.address.empty()) {
        addresses.push_back(input.address);
      }
    }
  }
  sort_unique(names);
  sort_unique(addresses);
  Strings repositories;
  Strings origins;
  Strings buckets;
  for (const std::string& address : addresses) {
    const std::string origin = session.engine().data().pin(address).origin;
    if (const std::optional<HubAddress> repository = HubAddress::parse(address)) {
      origins.push_back(origin);
      repositories.push_back(repository->repository_text());
    } else {
      buckets.push_back(origin);
    }
  }
  sort_unique(origins);
  if (arguments.operands.empty() && pins.mode != Lockfile::Mode::Locked) {
    pins.keep_only("environments", names);
    pins.keep_only("modules", modules);
    pins.keep_only(kHubCommitsSection, repositories);
    pins.keep_only(kHubContentsSection, origins);
    pins.keep_only(kBucketsSection, buckets);
  }

  const bool changed = try_read_file(workspace.lock_file()) != before;
  print_answer(arguments.json(),
               {{"ok", true},
                {"changed", changed},
                {"environments", names},
                {"modules", modules},
                {"hub", origins},
                {"buckets", buckets}},
               fmt::format("{}: {}{}{} and {}",
                           changed ? "mlbuild.lock was written" : "no pin is missing or has moved",
                           counted(names.size(), "environment"),
                           origins.empty() ? "" : ", " + counted(origins.size(), "hf:// input"),
                           buckets.empty() ? "" : ", " + counted(buckets.size(), "bucket folder"),
                           counted(modules.size(), "module")));
  return 0;
}

}  // namespace

CommandSpec lock_command() {
  return {"lock",
          "Pin environments, modules and remote inputs in mlbuild.lock",
          "[PATTERN...]",
          {{"--update", "", "Move the pins to the newest versions that suit"}, kLockedOption},
          {"mlbuild lock", "mlbuild lock --update", "mlbuild lock --locked"},
          lock};
}

}  // namespace mlbuild::cli
