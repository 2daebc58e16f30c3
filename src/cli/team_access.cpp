#include "cli/team_access.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "lineage/rows/team_rows.h"
#include "lineage/schema.h"
#include "lineage/trace.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "store/shared/folder_backend.h"
#include "team/sender.h"
#include "team/team_record.h"

namespace mlbuild::cli {
namespace {

std::vector<SharedBlob> shared_files_of(Lineage& lineage, const RunRecord& record) {
  const auto files = lineage.database().value<std::string>(
      "SELECT files FROM team_entry WHERE id = ? AND files IS NOT NULL", {record.result.run});
  return decode<std::vector<SharedBlob>>(files.value_or("")).value_or(std::vector<SharedBlob>());
}

}  // namespace

team::Receipt receive_team_runs(RegistryAccess& access, bool again) {
  try {
    return team::receive(access.workspace, access.store, *access.shared.remote(), again);
  } catch (const Error& error) {
    throw Error(error.kind(),
                fmt::format("the team's runs cannot be read from the shared cache {}: {}",
                            printable(url_for_display(access.workspace.cache.remote)), error.what()),
                error.hint());
  }
}

team::Receipt import_all_team_runs(const Workspace& workspace) {
  if (workspace.cache.remote.empty()) {
    return {.is_empty = true};
  }
  const std::optional<std::string> folder = FolderBackend::folder_of(workspace.cache.remote, workspace.top);
  if (folder && !status_of(*folder).is_folder()) {
    return {.faults = {fmt::format("the shared cache {} is not there", printable(*folder))}};
  }
  try {
    RegistryAccess access(workspace);
    return receive_team_runs(access);
  } catch (const Error& error) {
    throw_if_interrupted();
    return {.faults = {error.what()}};
  }
}

std::string empty_list_text(const Workspace& workspace) {
  const CacheSettings& cache = workspace.cache;
  return printable(fmt::format("the shared cache {} has no runs{}", url_for_display(cache.remote),
                               cache.project.empty() ? "" : " of the project " + quote(cache.project)));
}

void annotate(const Workspace& workspace, Annotation annotation) {
  const std::string team = team::name_to_queue_for(workspace);
  sqlite::Database database = open_lineage_to_write(workspace.lineage_file());
  sqlite::Transaction transaction(database, sqlite::Transaction::Mode::Write);
  annotation.user = author_name();
  write_own_annotation(database, annotation);
  queue_annotation(database, team, annotation);
  transaction.commit();
  flush_lineage(database);
  if (!team.empty()) {
    RegistryAccess access(workspace);
    access.shared.attempt(true, [&] { team::send_waiting(workspace, access.store, access.shared); });
  }
}

void fetch_team_code(const Workspace& workspace, Lineage& lineage, const RunNumbers& runs) {
  if (workspace.cache.remote.empty()) {
    return;
  }
  const StoreLayout layout(workspace.store_folder());
  std::map<Digest, SharedBlob> wanted;
  for (const TracedRun& traced : trace(lineage, runs, Direction::Upstream)) {
    for (const SharedBlob& blob : shared_files_of(lineage, traced.run.record)) {
      if (blob.digest != traced.run.record.result.log && !read_small_blob(layout, blob.digest)) {
        wanted[blob.digest] = blob;
      }
    }
  }
  if (!wanted.empty()) {
    RegistryAccess access(workspace);
    const std::vector<SharedBlob> blobs = transformed(wanted, [](const auto& entry) { return entry.second; });
    transfer_each(blobs.size(), [&](size_t i) { access.shared.download({blobs[i]}); });
  }
}

void fetch_run_file(const Workspace& workspace, RunNumber run, const Digest& file) {
  const StoreLayout layout(workspace.store_folder());
  if (workspace.cache.remote.empty() || status_of(layout.blob(file)).exists() ||
      status_of(layout.source(file)).exists()) {
    return;
  }
  Lineage lineage = Lineage::open(workspace.lineage_file()).value();
  const RunRecord record = lineage.run(run).record;
  const std::vector<SharedBlob> files = shared_files_of(lineage, record);
  RegistryAccess access(workspace);
  if (const auto blob = std::ranges::find(files, file, &SharedBlob::digest); blob != files.end()) {
    access.shared.download({*blob});
  } else if (record.status == RunStatus::Done) {
    access.shared.supply_output(record, {Content::Kind::File, file});
  }
}

}  // namespace mlbuild::cli
