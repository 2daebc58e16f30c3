#include "registry/version_check.h"

#include <fmt/format.h>

#include <set>

#include "base/encoding.h"
#include "data/known_paths.h"
#include "os/libraries/sha256.h"
#include "registry/provenance_bundle.h"
#include "registry/registry_file.h"
#include "workspace/usual_place.h"

namespace mlbuild {
namespace {

/// The files of a version, and where the workspace may have copies of them.
struct VersionFiles {
  std::vector<SharedBlob> blobs;
  std::multimap<Digest, std::string> copies;

  auto copy_noter() {
    return [this](const std::string& path, const Content& file) { copies.emplace(file.digest, path); };
  }
};

VersionFiles files_of_data(const TrackedPath& tracked, const Workspace& workspace, DataVersions& versions) {
  if (!versions.find(tracked.version) && !versions.is_pushed(tracked.version).value_or(false)) {
    throw failure("its listing is missing or damaged, and in no shared cache");
  }
  const std::shared_ptr<const DataVersion> data = versions.get(tracked);
  VersionFiles files{data->blobs, {}};
  if (!tracked.path.empty()) {
    for_each_file(workspace.on_disk(tracked.path), data->content, data->tree, files.copy_noter());
  }
  return files;
}

/// `kept` names the provenance bundle by its SHA-256, and lists that first.
VersionFiles files_of_registered(const KeptVersion& kept, const Workspace& workspace, Store& store,
                                 CacheBackend* remote) {
  std::string record = read_checked(store.layout().blob(kept.blobs.at(0)), kept.blobs[0]).value_or("");
  if (const RemovalGuard file(store.scratch_path());
      record.empty() && remote != nullptr && get_checked(*remote, kept.name, file.path(), {})) {
    record = read_file(file.path());
  }
  const std::optional<ProvenanceBundle> bundle = decode<ProvenanceBundle>(record);
  if (!bundle || bundle->runs.empty()) {
    throw failure("its record is lost");
  }
  VersionFiles files{bundle->kept, {}};
  files.blobs.push_back({kept.blobs[0], kept.name, record.size()});
  const RunRecord& made = bundle->runs[0].record;
  for (const MadeOutput& output : made.result.outputs) {
    bundle->for_each_file(usual_place(made, output, workspace), output.content, files.copy_noter());
  }
  return files;
}

std::string registered_name(const std::string& record_sha256, const Workspace& workspace) {
  for (const auto& [name, entry] : read_registry_file(workspace.registry_file())) {
    for (const auto& [number, version] : entry.versions) {
      if (version.record_sha256 == record_sha256) {
        return fmt::format("{}@{}", name, number);
      }
    }
  }
  return "a version that registry.toml does not name, registered/" + printable(record_sha256) + ",";
}

/// A damaged blob stays until a sound copy takes its place, as most of its bytes may be right.
bool restore_from_copy(const Digest& digest, const VersionFiles& files, Store& store) {
  const auto [first, end] = files.copies.equal_range(digest);
  return std::any_of(first, end, [&](const auto& copy) {
    const RemovalGuard draft(store.scratch_path());
    return copy_checked(copy.second, draft.path(), digest, 0444) &&
           store.put_draft(draft.path(), digest, true);
  });
}

/// Throws unless each file that is unsound in the store can be had elsewhere. Returns what `repair` restored.
Strings require_whole(const KeptVersion& kept, const VersionFiles& files, Store& store, CacheBackend* remote,
                      bool repair) {
  const std::set<Digest> unsound(kept.unsound.begin(), kept.unsound.end());
  std::vector<SharedBlob> lost;
  for (const SharedBlob& blob : files.blobs) {
    if (unsound.contains(blob.digest) && !(repair && restore_from_copy(blob.digest, files, store))) {
      lost.push_back(blob);
    }
  }
  Strings restored;
  if (repair && lost.size() < unsound.size()) {
    restored.push_back(counted(unsound.size() - lost.size(), "file") + " from the workspace");
  }
  if (remote != nullptr && !lost.empty()) {
    if (std::vector<SharedBlob> nowhere = missing_from(*remote, lost); !repair || !nowhere.empty()) {
      lost = std::move(nowhere);
    } else if (download_blobs(*remote, store, lost)) {
      restored.push_back(counted(lost.size(), "file") + " from the shared cache");
      lost.clear();
    }
  }
  if (!lost.empty()) {
    const auto copy = files.copies.find(lost[0].digest);
    throw failure(fmt::format("{} missing or damaged, and in no shared cache{}", counted(lost.size(), "file"),
                              copy == files.copies.end() ? "" : ", such as " + printable(copy->second)));
  }
  return restored;
}

/// Checks a version of data as `require_whole` does, and its listing too.
Strings require_whole_data(KeptVersion kept, const TrackedPath& tracked, const Workspace& workspace,
                           Store& store, CacheBackend* remote, DataVersions& versions, bool repair) {
  const bool lacks_listing = !versions.find(tracked.version);
  if (repair && lacks_listing && tracked.content.digest) {
    // The same content gives the same version.
    const std::string path = workspace.on_disk(tracked.path);
    if (const Scan scan = scan_source(path, store.digests()); scan.content == tracked.content) {
      versions.add(path, scan, nullptr);
    }
  }
  const VersionFiles files = files_of_data(tracked, workspace, versions);
  if (repair) {
    versions.keep(tracked.version, *versions.get(tracked));
  }
  if (kept.blobs.empty()) {
    std::ranges::transform(missing_from(store, files.blobs), std::back_inserter(kept.unsound),
                           &SharedBlob::digest);
  }
  Strings restored = require_whole(kept, files, store, remote, repair);
  if (repair && (lacks_listing || kept.is_damaged)) {
    restored.emplace_back("its list of files");
  }
  return restored;
}

}  // namespace

Strings check_versions(std::vector<KeptVersion> kept, const Workspace& workspace, Store& store,
                       SharedCache& shared, DataVersions& versions, Strings* repairs) {
  const size_t listed = kept.size();
  for (const TrackedPath& tracked : workspace.tracked()) {
    if (const std::string name = std::string(kKeptDataPrefix) + tracked.version;
        std::ranges::count(kept, name, &KeptVersion::name) == 0) {
      kept.push_back({name, {}, {}});
    }
  }
  Strings problems;
  for (const KeptVersion& each : kept) {
    const bool is_data = each.name.starts_with(kKeptDataPrefix);
    const bool is_kept = &each < kept.data() + listed;
    const std::string version = is_data ? each.name.substr(kKeptDataPrefix.size()) : each.name;
    if (!is_sha256(version) ||
        (is_kept && each.unsound.empty() && (is_data ? !each.is_damaged && versions.find(version) : true))) {
      continue;
    }
    const TrackedPath tracked = path_of_version(workspace, version);
    const std::string name = is_data ? tracked.text() : registered_name(version, workspace);
    try {
      // A clone need not store a version that the shared cache has.
      if (!is_kept && versions.is_pushed(version).value_or(false)) {
        continue;
      }
      const bool repair = repairs != nullptr;
      const Strings restored =
          is_data ? require_whole_data(each, tracked, workspace, store, shared.remote(), versions, repair)
                  : require_whole(each, files_of_registered(each, workspace, store, shared.remote()), store,
                                  shared.remote(), repair);
      if (repair && !restored.empty()) {
        repairs->push_back(fmt::format("restored {}: {}", name, join(restored, ", ")));
      }
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Interrupted) {
        throw;
      }
      problems.push_back(fmt::format("{} is not whole: {}", name, error.what()));
    }
  }
  return problems;
}

}  // namespace mlbuild
