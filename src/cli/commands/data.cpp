#include <fmt/format.h>

#include "base/first_few.h"
#include "base/path.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/data_access.h"
#include "cli/output/layout.h"
#include "data/known_paths.h"
#include "os/process/interrupt.h"

namespace mlbuild::cli {
namespace {

TrackedPath describe_version(const DataAccess& access, const std::string& version) {
  TrackedPath kept = path_of_version(access.workspace, version);
  if (const std::shared_ptr<const DataVersion> data = access.versions.find(version)) {
    kept.content = data->content;
    kept.files = count_files(data->content, data->tree);
  }
  return kept;
}

bool is_current(const Workspace& workspace, const std::string& version) {
  return std::ranges::count(workspace.tracked(), version, &TrackedPath::version) > 0;
}

/// The kept version that PATH@VERSION, or VERSION alone, names by its first digits.
TrackedPath kept_version(const DataAccess& access, const std::string& operand) {
  constexpr size_t kFewestDigits = 6;
  const std::string digits = operand.substr(operand.rfind('@') + 1);
  Strings matches = access.versions.kept();
  std::erase_if(matches, [&](const std::string& version) {
    return digits.size() < kFewestDigits || !version.starts_with(digits);
  });
  if (matches.size() != 1) {
    throw usage_error(quote(operand) + " does not name one version that the store keeps",
                      "write PATH@VERSION, as `mlbuild data list` does");
  }
  return describe_version(access, matches[0]);
}

enum class Verb : uint8_t { Status, Push, Pull };

/// The paths at or below the operands; without operands, all. Push also takes PATH@VERSION.
std::vector<TrackedPath> chosen_paths(const DataAccess& access, const Strings& operands, Verb verb) {
  if (operands.empty()) {
    return {access.workspace.tracked().begin(), access.workspace.tracked().end()};
  }
  std::vector<TrackedPath> chosen;
  for (const std::string& operand : operands) {
    const std::string path = access.workspace.path_from_root(operand);
    const std::vector<const TrackedPath*> found = access.workspace.tracked_at(path);
    if (found.empty() && verb == Verb::Push && contains(operand, "@")) {
      chosen.push_back(kept_version(access, operand));
    } else if (found.empty()) {
      const Strings known = transformed(access.workspace.tracked(), &TrackedPath::path);
      throw usage_error(quote(operand) + " is not tracked",
                        known.empty() ? "`mlbuild data add` tracks a path" : choice_hint(path, known));
    }
    for (const TrackedPath* tracked : found) {
      chosen.push_back(*tracked);
    }
  }
  const auto name = [](const TrackedPath& tracked) { return std::tie(tracked.path, tracked.version); };
  std::ranges::sort(chosen, {}, name);
  chosen.erase(std::ranges::unique(chosen, {}, name).begin(), chosen.end());
  return chosen;
}

int answer(const Arguments& arguments, const Json& paths, const Strings& untracked = {}) {
  for (const std::string& path : arguments.json() ? Strings() : untracked) {
    print_wrapped(fmt::format("{:<10}{}  this branch does not track it, so it is left as it is", "untracked",
                              printable(path)),
                  10);
  }
  if (arguments.json()) {
    print_json({{"ok", true}, {"paths", paths}, {"untracked", untracked}});
  } else if (paths.empty() && untracked.empty()) {
    print_wrapped("no path is tracked; `mlbuild data add PATH` tracks one");
  }
  return 0;
}

int add(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  catch_interrupts();
  Strings paths = transformed(arguments.operands, std::bind_front(&Workspace::path_from_root, &workspace));
  sort_unique(paths);
  return answer(arguments, track_paths(workspace, paths, arguments.json()));
}

std::string status(DataAccess& access, const TrackedPath& tracked, Json& json) {
  const bool is_absent = access.workspace.is_absent(tracked);
  const Strings changes = is_absent ? Strings() : access.tracked.changes(tracked);
  const std::string_view state = is_absent ? "absent" : changes.empty() ? "current" : "changed";
  json.update({{"state", state}, {"changes", changes}, {"pushed", nullptr}});
  Strings notes = changes.empty() ? Strings() : Strings{first_few(changes)};
  try {
    if (const std::optional<bool> pushed = access.versions.is_pushed(tracked.version)) {
      json["pushed"] = *pushed;
      notes.insert(notes.end(), *pushed ? 0 : 1, "not pushed");
    }
  } catch (const Error& error) {
    throw_if_interrupted();
    notes.push_back(fmt::format("the shared cache cannot be read: {}", error.what()));
  }
  return fmt::format("{:<10}{}  {}, {}{}", state, tracked.text(), counted(tracked.files, "file"),
                     size_text(tracked.content.size), notes.empty() ? "" : "  (" + join(notes, "; ") + ")");
}

std::string push(bool force, DataAccess& access, const TrackedPath& tracked, Json& json) {
  if (!access.shared.is_writable()) {
    throw access.unwritable_cache_error();
  }
  const std::vector<SharedBlob> sent =
      access.versions.push(tracked, access.workspace.on_disk(tracked.path), force);
  json.update({{"sent_files", sent.size()}, {"sent_size", size_of(sent)}});
  const bool has_moved_on = is_current(access.workspace, tracked.version) &&
                            !access.workspace.is_absent(tracked) && !access.tracked.changes(tracked).empty();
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

/// Does its work on one path, adds to the path's JSON, and returns the line to print.
using PathWork = std::function<std::string(DataAccess&, const TrackedPath&, Json&)>;

int for_each_path(const Arguments& arguments, Verb verb, const PathWork& work) {
  const Workspace workspace = Workspace::find();
  catch_interrupts();
  Json paths = Json::array();
  DataAccess access(workspace);
  if (verb == Verb::Pull) {
    access.tracked.lock();
  }
  for (const TrackedPath& tracked : chosen_paths(access, arguments.operands, verb)) {
    const std::string line = work(access, tracked, paths.emplace_back(tracked_json(tracked)));
    if (!arguments.json()) {
      print_wrapped(line, 10);
    }
  }
  access.digests.save();
  return answer(arguments, paths,
                arguments.operands.empty() ? access.tracked.no_longer_tracked() : Strings());
}

int list(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const DataAccess access(workspace);
  Json versions = Json::array();
  std::vector<Strings> rows;
  for (const std::string& version : access.versions.kept()) {
    const TrackedPath kept = describe_version(access, version);
    versions.emplace_back(tracked_json(kept))["current"] = is_current(workspace, version);
    rows.push_back({kept.text(), counted(kept.files, "file"), size_text(kept.content.size),
                    is_current(workspace, version) ? "current" : "other"});
  }
  std::ranges::sort(rows);
  print_verbatim(arguments.json(), {{"ok", true}, {"versions", versions}},
                 rows.empty() ? "the store keeps no version of data\n" : table_text(rows, width_of(stdout)));
  return 0;
}

int free_versions(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  catch_interrupts();
  DataAccess access(workspace);
  access.tracked.lock();
  std::vector<std::pair<TrackedPath, bool>> chosen;
  for (const std::string& operand : arguments.operands) {
    const TrackedPath kept = kept_version(access, operand);
    const bool is_pushed =
        !arguments.has("--force") && access.versions.is_pushed(kept.version, true).value_or(false);
    if (!is_pushed && !arguments.has("--force")) {
      throw failure(
          kept.text() +
              " is not pushed, or is damaged in the shared cache, so the store may have its only copy; "
              "nothing was freed",
          fmt::format("run `mlbuild data push --force {}` first, or free it with --force to give it up",
                      shell_word(kept.text())));
    }
    chosen.emplace_back(kept, is_pushed);
  }
  Json freed = Json::array();
  for (const auto& [kept, is_pushed] : chosen) {
    access.versions.free(kept.version, is_pushed);
    forget_known_version(workspace, kept.version);
    freed.push_back({{"path", kept.path}, {"version", kept.version}});
    if (!arguments.json()) {
      print_wrapped(fmt::format("{:<10}{}  `mlbuild gc` may now remove its files", "freed", kept.text()), 10);
    }
  }
  if (arguments.json()) {
    print_json({{"ok", true}, {"freed", freed}});
  }
  return 0;
}

}  // namespace

CommandSpec data_command() {
  return {
      .name = "data",
      .summary = "Keep versions of data outside git, and share them",
      .examples = {"mlbuild data add data/photos", "mlbuild data push", "mlbuild data pull"},
      .details =
          "The bytes go to the store and the shared cache, and git gets a small file that names them. "
          "Without a PATH, status, push and pull take every tracked path.",
      .subcommands =
          {
              {.name = "add",
               .summary = "Make a version of a file or folder",
               .operands = "PATH...",
               .examples = {"mlbuild data add data/photos"},
               .run = add,
               .details = "The path is added to .gitignore, and a file in mlbuild-data/ names its version. "
                          "Commit both."},
              {.name = "status",
               .summary = "Say whether tracked paths have changed, and are pushed",
               .operands = "[PATH...]",
               .examples = {"mlbuild data status"},
               .run = [](const Arguments& given) { return for_each_path(given, Verb::Status, status); }},
              {.name = "push",
               .summary = "Upload the tracked versions to the shared cache",
               .operands = "[PATH[@VERSION]...]",
               .options = {{"--force", "", "Send every file again, to repair the shared cache"}},
               .examples = {"mlbuild data push", "mlbuild data push data/photos@3f2a9c41d07b"},
               .run =
                   [](const Arguments& given) {
                     return for_each_path(given, Verb::Push, std::bind_front(push, given.has("--force")));
                   }},
              {.name = "pull",
               .summary = "Bring tracked paths to the versions that this commit names",
               .operands = "[PATH...]",
               .examples = {"mlbuild data pull", "mlbuild data pull data/photos"},
               .run = [](const Arguments& given) { return for_each_path(given, Verb::Pull, pull); }},
              {.name = "list",
               .summary = "List the versions that the store keeps from gc",
               .examples = {"mlbuild data list"},
               .run = list},
              {.name = "free",
               .summary = "Let gc remove the files of a version",
               .operands = "PATH@VERSION...",
               .options = {{"--force", "", "Free it even if it is not pushed"}},
               .examples = {"mlbuild data free data/photos@3f2a9c41d07b"},
               .run = free_versions,
               .details = "It first reads the shared cache's copy to verify it. That copy and your own are "
                          "left as they are."},
          },
  };
}

}  // namespace mlbuild::cli
