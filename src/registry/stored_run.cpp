#include "registry/stored_run.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/encoding.h"
#include "base/path.h"
#include "workspace/usual_place.h"

namespace mlbuild {
namespace {

/// Says whether the store has all of it now. `spare` is where another copy may be.
bool restore(const Content& content, const std::string& spare, Lineage& lineage, Store& store) {
  if (!content.is_folder()) {
    return store.put_copy(spare, content.digest);
  }
  const std::shared_ptr<const Tree> stored = store.get_tree(content.digest);
  const std::optional<Tree> tree = stored ? std::optional(*stored) : lineage.tree(content.digest);
  return tree && store.put_bytes(encode(*tree)) == content.digest &&
         std::ranges::all_of(*tree, [&](const TreeEntry& entry) {
           return !entry.content.is_file() ||
                  store.put_copy(join_path(spare, entry.path), entry.content.digest);
         });
}

}  // namespace

void require_outputs(const StoredRun& run) {
  const RunRecord& record = run.record;
  const std::string subject = fmt::format("run {} of {}", run.number, printable(record.label));
  if (record.status != RunStatus::Done) {
    throw failure(fmt::format("{} is not registered, as its status is {}", subject, name_of(record.status)),
                  printable(record.error));
  }
  if (const Fact* checked = find_named(record.facts, "check_of")) {
    throw failure(subject + " was a --check, so it made nothing",
                  "it checked run " + printable(checked->value));
  }
  if (record.result.outputs.empty()) {
    throw failure(subject + " has no outputs to register");
  }
}

void restore_outputs(Lineage& lineage, RunNumber run, const Workspace& workspace, Store& store,
                     SharedCache& shared) {
  const RunRecord record = lineage.run(run).record;
  for (const MadeOutput& output : record.result.outputs) {
    if (restore(output.content, usual_place(record, output, workspace), lineage, store) ||
        shared.supply_output(record, output.content)) {
      continue;
    }
    const std::string elsewhere = workspace.cache.remote.empty() ? "there is no shared cache"
                                  : shared.is_readable()         ? "the shared cache does not have it"
                                                                 : "the shared cache cannot be read";
    throw failure(fmt::format("the output {} of run {} is no longer in the store, and {}",
                              printable(output.path), run, elsewhere),
                  fmt::format("gc may have removed it; `mlbuild reproduce {}` runs its step again", run));
  }
}

}  // namespace mlbuild
