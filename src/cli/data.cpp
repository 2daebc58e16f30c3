#include <fmt/format.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/data_access.h"
#include "os/interrupt.h"

namespace mlbuild::cli {
namespace {

using Paths = std::vector<const TrackedPath*>;

std::string first_few(Strings items) {
  constexpr size_t kMostListed = 5;
  const size_t others = items.size() - std::min(items.size(), kMostListed);
  items.resize(items.size() - others);
  return join(items, ", ") + (others > 0 ? fmt::format(" and {} more", others) : "");
}

/// Those at or below the operands; without operands, all.
Paths chosen_paths(const Workspace& workspace, const Strings& operands) {
  Paths chosen = operands.empty() ? workspace.tracked_at("") : Paths();
  for (const std::string& operand : operands) {
    const std::string path = workspace.path_from_root(operand);
    const Paths found = workspace.tracked_at(path);
    if (found.empty()) {
      Strings known;
      std::ranges::transform(workspace.tracked(), std::back_inserter(known), &TrackedPath::path);
      throw usage_error(quote(operand) + " is not tracked",
                        known.empty() ? "`mlbuild data add` tracks a path" : choice_hint(path, known));
    }
    chosen.insert(chosen.end(), found.begin(), found.end());
  }
  std::ranges::sort(chosen);
  chosen.erase(std::unique(chosen.begin(), chosen.end()), chosen.end());
  return chosen;
}

Json add(const Workspace& workspace, const Strings& operands, const Arguments& arguments) {
  if (operands.empty()) {
    throw usage_error("data add takes the files or folders to make a version of");
  }
  Strings paths;
  paths.reserve(operands.size());
  for (const std::string& operand : operands) {
    paths.push_back(workspace.path_from_root(operand));
  }
  sort_unique(paths);
  return track_paths(workspace, paths, arguments.json());
}

std::string status(DataAccess& access, const Workspace& workspace, const TrackedPath& tracked, Json& json) {
  const bool is_absent = workspace.is_absent(tracked);
  const Strings changes = is_absent ? Strings() : access.tracked.changes(tracked);
  const std::string_view state = is_absent ? "absent" : changes.empty() ? "current" : "changed";
  json.update({{"state", state}, {"changes", changes}, {"pushed", nullptr}});
  Strings notes = changes.empty() ? Strings() : Strings{first_few(changes)};
  try {
    if (const std::optional<bool> pushed = access.versions.is_pushed(tracked)) {
      json["pushed"] = *pushed;
      notes.insert(notes.end(), *pushed ? 0 : 1, "not pushed");
    }
  } catch (const Error& error) {
    notes.push_back(fmt::format("the shared cache cannot be read: {}", error.what()));
  }
  return fmt::format("{:<10}{}  {}, {}{}", state, tracked.text(), counted(tracked.files, "file"),
                     size_text(tracked.content.size), notes.empty() ? "" : "  (" + join(notes, "; ") + ")");
}

std::string push(DataAccess& access, const Workspace& workspace, const TrackedPath& tracked, bool force,
                 Json& json) {
  if (!access.shared.is_writable()) {
    throw failure("there is no shared cache that can be written",
                  workspace.cache.remote.empty() ? "set `remote` under [cache] in workspace.toml"
                                                 : "it is set to be read-only");
  }
  const std::vector<SharedBlob> sent = access.versions.push(tracked, workspace.on_disk(tracked.path), force);
  json.update({{"sent_files", sent.size()}, {"sent_size", size_of(sent)}});
  const bool has_moved_on = !workspace.is_absent(tracked) && !access.tracked.changes(tracked).empty();
  return fmt::format(
      "{:<10}{}  sent {}, {}{}", "pushed", tracked.text(), counted(sent.size(), "file"),
      size_text(size_of(sent)),
      has_moved_on ? "  (the workspace's copy has changed since; `mlbuild data add` makes a new version)"
                   : "");
}

std::string pull(DataAccess& access, const TrackedPath& tracked, Json& json) {
  const TrackedData::Pulled pulled = access.tracked.pull(tracked);
  json.update({{"written", pulled.written}, {"removed", pulled.removed}, {"kept", pulled.kept}});
  return fmt::format(
      "{:<10}{}  wrote {}{}{}", "pulled", tracked.text(), counted(pulled.written, "file"),
      pulled.removed > 0 ? fmt::format(", removed {}", pulled.removed) : "",
      pulled.kept.empty() ? "" : "  (kept what no version holds: " + printable(first_few(pulled.kept)) + ")");
}

int data(const Arguments& arguments) {
  const Strings verbs{"add", "status", "push", "pull"};
  const std::string& verb = arguments.operands[0];
  const Strings operands(arguments.operands.begin() + 1, arguments.operands.end());
  if (!contains(verbs, verb)) {
    throw usage_error("data cannot " + quote(verb), choice_hint(verb, verbs));
  }
  if (arguments.has("--force") && verb != "push") {
    throw usage_error("--force goes with push");
  }
  const Workspace workspace = Workspace::find();
  catch_interrupts();
  Json paths = verb == "add" ? add(workspace, operands, arguments) : Json::array();
  if (verb != "add") {
    DataAccess access(workspace);
    for (const TrackedPath* tracked : chosen_paths(workspace, operands)) {
      Json& json = paths.emplace_back(tracked_json(*tracked));
      const std::string line = verb == "status" ? status(access, workspace, *tracked, json)
                               : verb == "push"
                                   ? push(access, workspace, *tracked, arguments.has("--force"), json)
                                   : pull(access, *tracked, json);
      if (!arguments.json()) {
        fmt::print("{}\n", line);
      }
    }
    access.digests.save();
  }
  if (arguments.json()) {
    print_json({{"ok", true}, {"paths", paths}});
  } else if (paths.empty()) {
    fmt::print("no path is tracked; `mlbuild data add PATH` tracks one\n");
  }
  return 0;
}

}  // namespace

CommandSpec data_command() {
  return {"data",
          "Keep versions of data outside git, and share them",
          "add|status|push|pull [PATH...]",
          1,
          CommandSpec::kAny,
          {{"--force", "", "With push, send every file again, to repair the shared cache"}},
          {"mlbuild data add data/photos", "mlbuild data status", "mlbuild data push",
           "mlbuild data pull data/photos"},
          data};
}

}  // namespace mlbuild::cli
