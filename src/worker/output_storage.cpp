#include "worker/output_storage.h"

#include <fmt/format.h>

#include "base/path.h"
#include "worker/staging.h"

namespace mlbuild {
namespace {

Scan scan_declared(const Output& output, const std::string& folder, FileDigests& digests) {
  const std::string subject = fmt::format("output {} ({})", output.name, printable(output.path));
  for (std::string_view above = output.path; !above.empty();) {
    if (link_status_of(join_path(folder, above)).is_link()) {
      throw failure(fmt::format("{} is a link to nothing that the step was given or wrote", subject),
                    "copy the file there instead");
    }
    above = parent_path(above);
  }
  const std::string path = join_path(folder, output.path);
  Scan scan = link_status_of(folder).is_folder() ? scan_output(path, digests) : Scan();
  if (scan.content.kind == Content::Kind::None) {
    throw failure(fmt::format("the step did not write its {}", subject),
                  fmt::format("write it to ${{{{outputs.{}}}}}, or to {} in the working folder", output.name,
                              printable(output.path)));
  }
  if (output.shape != Output::Shape::Either &&
      scan.content.is_folder() != (output.shape == Output::Shape::Folder)) {
    throw failure(fmt::format("{} is declared as a {}, and is not one", subject,
                              scan.content.is_folder() ? "file" : "folder"),
                  "an output whose path ends in / is a folder");
  }
  return scan;
}

}  // namespace

bool store_outputs(const Action& action, const std::string& folder, Store& store, Outcome& outcome) {
  const std::string tree = join_path(folder, kOutputTree);
  std::vector<Scan> scans;
  scans.reserve(action.outputs.size());
  for (const Output& output : action.outputs) {
    scans.push_back(scan_declared(output, tree, store.digests()));
  }
  const auto is_folder = [](const TreeEntry& entry) { return entry.content.is_folder(); };
  const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);
  bool has_empty_folder = false;
  for (size_t i = 0; i < scans.size(); ++i) {
    const Output& output = action.outputs[i];
    if (scans[i].tree && std::ranges::all_of(*scans[i].tree, is_folder)) {
      has_empty_folder = true;
      outcome.warnings.push_back(
          fmt::format("output {0} ({1}/) is empty; a step writes it to ${{{{outputs.{0}}}}}, or to {1}/ in "
                      "its working folder",
                      output.name, printable(output.path)));
    }
    store.put_moved(join_path(tree, output.path), scans[i], outcome.times.is_worth_syncing());
    outcome.outputs.push_back({output.name, output.path, scans[i].content});
  }
  return has_empty_folder;
}

}  // namespace mlbuild
