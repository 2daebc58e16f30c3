#include "cli/registry_access.h"

#include <fmt/format.h>

#include <deque>

#include "base/path.h"
#include "cli/output/layout.h"
#include "lineage/trace.h"
#include "os/fs/draft.h"
#include "os/process/interrupt.h"
#include "registry/provenance.h"

namespace mlbuild::cli {
namespace {

std::string prepared_digests(const Workspace& workspace) {
  workspace.prepare_state_folder();
  return workspace.state_folder() + "/file-digests";
}

void note(const std::string& text) {
  print_notice(fmt::format("note: {}", text));
}

}  // namespace

RegistryAccess::RegistryAccess(const Workspace& workspace)
    : workspace(workspace),
      digests(prepared_digests(workspace)),
      store(workspace.store_folder(), digests),
      shared(workspace.cache, workspace.top, store, note),
      registry(workspace, store, shared) {}

Error RegistryAccess::unwritable_cache_error() const {
  return failure("there is no shared cache that can be written",
                 workspace.cache.remote.empty() ? "set `remote` under [cache] in workspace.toml"
                 : workspace.cache.read_only    ? "it is set to be read-only"
                                                : "");
}

std::string resolve_registered(const Workspace& workspace, const std::string& text) {
  if (!Registry::is_reference(text) || status_of(text).exists()) {
    return text;
  }
  return RegistryAccess(workspace).registry.provenance(text).runs[0].record.result.run;
}

Strings import_all_registered(const Workspace& workspace, const RegistryFile& registry) {
  Strings gaps;
  std::optional<Lineage> lineage = Lineage::open(workspace.lineage_file());
  const Lazy<RegistryAccess> access([&] { return RegistryAccess(workspace); });
  for (const auto& [name, entry] : registry) {
    for (const auto& [number, version] : entry.versions) {
      try {
        if (!lineage || !has_whole_lineage(*lineage, version.run)) {
          access->registry.provenance(fmt::format("{}@{}", name, number));
        }
      } catch (const Error& error) {
        throw_if_interrupted();
        gaps.push_back(error.what() + (error.hint().empty() ? "" : "; " + error.hint()));
      }
    }
  }
  return gaps;
}

void warn_of_unhashed(const ProvenanceBundle& bundle) {
  if (const Strings names = unhashed_files(bundle); !names.empty()) {
    note("the bytes of these are not here, so they have no SHA-256: " + printable(join(names, ", ")));
  }
}

void lay_out(const std::vector<MadeOutput>& outputs, Store& store, const std::string& folder) {
  std::vector<const MadeOutput*> absent;
  for (const MadeOutput& output : outputs) {
    const std::string path = join_path(folder, output.path);
    if (!link_status_of(path).exists()) {
      absent.push_back(&output);
    } else if (scan_output(path, store.digests()).content != output.content) {
      throw failure(printable(path) + " is there already, with other content",
                    "remove it, or choose another folder");
    }
  }
  // All are written before any is put in place, so that an interrupt leaves the folder as it was.
  std::deque<Draft> drafts;
  for (const MadeOutput* output : absent) {
    const Draft& draft = drafts.emplace_back(store.scratch(), join_path(folder, output->path));
    if (!store.get_copy(output->content, draft.path())) {
      throw failure(fmt::format("the store has lost {}", printable(output->path)), "run `mlbuild fsck`");
    }
    throw_if_interrupted();
  }
  make_folders(folder);
  for (size_t i = 0; i < absent.size(); ++i) {
    move_without_replacing(drafts[i].path(), join_path(folder, absent[i]->path));
  }
}

}  // namespace mlbuild::cli
