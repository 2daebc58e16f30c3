#include "worker/outputs/output_storage.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <mutex>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "os/fs/sync.h"
#include "store/mountable.h"
#include "store/text_search.h"
#include "store/tree_files.h"
#include "store/unnamed_outputs.h"
#include "worker/outputs/workspace_writes.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

Scan scan_declared(const Output& output, const std::string& folder, FileDigests& digests) {
  const std::string subject = fmt::format("output {} ({})", output.name, printable(output.path));
  for (std::string_view above = output.path; !above.empty(); above = parent_path(above)) {
    if (link_status_of(join_path(folder, above)).is_link()) {
      throw failure(fmt::format("{} is a link to nothing that the step was given or wrote", subject),
                    "copy the file there instead");
    }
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

/// Those of `paths` that the files and links of a folder hold.
Strings find_paths(const std::string& folder, const Tree& tree, const Strings& paths) {
  Strings found;
  std::mutex mutex;
  for_each_file(tree, [&](const TreeEntry& entry) {
    for (std::string& path : find_texts(join_path(folder, entry.path), paths)) {
      const std::lock_guard lock(mutex);
      found.push_back(std::move(path));
    }
  });
  for (const TreeEntry& entry : tree) {
    std::ranges::copy_if(paths, std::back_inserter(found),
                         [&](const std::string& path) { return contains(entry.link, path); });
  }
  sort_unique(found);
  return found;
}

/// An output that names the venv it was made with would mislead someone whose venv lies elsewhere.
void pin_to_named_paths(const Output& output, const std::string& place, const Scan& scan,
                        const Installations& present, Outcome& outcome) {
  const std::vector<Installation> used =
      outcome.host_inputs ? Installations::recorded_in(*outcome.host_inputs) : std::vector<Installation>();
  if (used.empty()) {
    return;
  }
  const Installations installations(used);
  const Strings paths = transformed(installations.spellings(), &Installation::top);
  const Strings found = scan.tree ? find_paths(place, *scan.tree, paths) : find_texts(place, paths);
  for (const Installation& named : installations.spellings()) {
    // After a resume the path may be a former one, and the result must still hold where it was made.
    const std::string top = present.top_of(named.role);
    const ObservedInput pin =
        Installations::pin({named.role, top.empty() ? installations.top_of(named.role) : top});
    if (!contains(found, named.top) || std::ranges::binary_search(*outcome.host_inputs, pin)) {
      continue;
    }
    ObservedInputs inputs = *outcome.host_inputs;
    inputs.insert(std::ranges::upper_bound(inputs, pin), pin);
    outcome.host_inputs = std::make_shared<const ObservedInputs>(std::move(inputs));
    // One note is enough where the workspace's path is only the start of the venv's.
    if (named.role != kWorkspaceRole || found.size() == 1) {
      outcome.warnings.push_back(
          fmt::format("output {} holds the path {}, so the result is reused only where that is the same",
                      output.name, printable(named.top)));
    }
  }
}

OutputTimes store_times(const std::string& path, const Scan& scan, Store& store) {
  constexpr size_t kMostInResult = 128;
  OutputTimes times{link_status_of(path).modified_ns,
                    std::vector<int64_t>(scan.tree ? scan.tree->size() : 0)};
  parallel_for(times.entries.size(), 256, [&](size_t i) {
    times.entries[i] = link_status_of(join_path(path, (*scan.tree)[i].path)).modified_ns;
  });
  if (times.entries.size() > kMostInResult) {
    const std::string bytes = encode(std::exchange(times.entries, {}));
    times.blob = {Content::Kind::File, store.put_bytes(bytes), bytes.size()};
  }
  return times;
}

}  // namespace

void store_outputs(const Action& action, const std::string& folder, Store& store, Outcome& outcome,
                   const Installations& present, const StagedTest& is_staged) {
  const std::string tree = join_path(folder, kOutputTree);
  const int64_t began_ns = unix_nanoseconds() - static_cast<int64_t>(outcome.times.run * 1e9);
  if (outcome.times.is_worth_syncing()) {
    const Strings paths =
        transformed(action.outputs, [&](const Output& output) { return join_path(tree, output.path); });
    outcome.syncing = std::async(std::launch::async, &Sync::run, Sync(paths));
  }
  std::vector<Scan> scans;
  scans.reserve(action.outputs.size());
  for (const Output& output : action.outputs) {
    scans.push_back(scan_declared(output, tree, store.digests()));
    pin_to_named_paths(output, join_path(tree, output.path), scans.back(), present, outcome);
  }
  const Tree rest = action.readable ? store_workspace_writes(action, folder, is_staged, store,
                                                             outcome.times.is_worth_syncing())
                                    : Tree();
  const auto is_folder = [](const TreeEntry& entry) { return entry.content.is_folder(); };
  const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);
  for (size_t i = 0; i < scans.size(); ++i) {
    const Output& output = action.outputs[i];
    if (scans[i].tree && std::ranges::all_of(*scans[i].tree, is_folder)) {
      outcome.warnings.push_back(
          fmt::format("output {0} ({1}/) is empty; a step writes it to ${{{{outputs.{0}}}}}, or to {1}/ in "
                      "its working folder",
                      output.name, printable(output.path)));
    }
    const OutputTimes times = store_times(join_path(tree, output.path), scans[i], store);
    put_mountable(store, join_path(tree, output.path), scans[i], began_ns);
    outcome.outputs.push_back({output.name, output.path, scans[i].content, times});
  }
  add_unnamed_outputs(rest, outcome.outputs, store);
}

}  // namespace mlbuild
