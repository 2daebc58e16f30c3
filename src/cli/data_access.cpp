#include "cli/data_access.h"

#include <fmt/format.h>

#include "base/units.h"
#include "cli/output/layout.h"

namespace mlbuild::cli {

Json tracked_json(const TrackedPath& tracked) {
  return {{"path", tracked.path},
          {"version", tracked.version},
          {"files", tracked.files},
          {"size", tracked.content.size}};
}

Json track_paths(const Workspace& workspace, const Strings& paths, bool quiet) {
  DataAccess access(workspace);
  access.tracked.lock();
  access.tracked.require_trackable(paths);
  Json added = Json::array();
  bool is_any_new = false;
  for (const std::string& path : paths) {
    const TrackedPath tracked = access.tracked.add(path);
    const std::vector<const TrackedPath*> before = workspace.tracked_at(path);
    const bool is_new = before.empty() || before[0]->version != tracked.version;
    is_any_new = is_any_new || is_new;
    added.emplace_back(tracked_json(tracked))["changed"] = is_new;
    if (!quiet) {
      print_wrapped(fmt::format("{:<10}{}  {}, {}", is_new ? "added" : "unchanged", tracked.text(),
                                counted(tracked.files, "file"), size_text(tracked.content.size)));
    }
  }
  access.digests.save();
  if (is_any_new && !quiet) {
    print_wrapped(fmt::format("next: `mlbuild data push`, and commit {}/, .gitignore and .gitattributes",
                              kTrackingFolder));
  }
  return added;
}

}  // namespace mlbuild::cli
