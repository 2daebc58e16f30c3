#include "registry/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/first_few.h"
#include "base/path.h"
#include "base/units.h"
#include "os/fs/draft.h"
#include "os/libraries/sha256.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "store/privacy.h"
#include "workspace/usual_place.h"

namespace mlbuild {
namespace {

constexpr uint64_t kLargestKeptInput = kMiB;
constexpr uint64_t kKeptInputBytes = 64 * kMiB;
/// registry.toml is read by people, so it names no more files than this. The provenance bundle has them all.
constexpr size_t kMostNamedFiles = 50;

/// The logs and the code, which `logs` and `compare` show.
std::vector<SharedBlob> readable_parts(const ProvenanceBundle& bundle) {
  std::set<Digest> digests;
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    digests.insert(run.record.result.log);
    for (const UsedInput& input : run.record.inputs) {
      if (input.role == "source") {
        bundle.for_each_file("", input.content, [&](const std::string& /*path*/, const Content& file) {
          digests.insert(file.digest);
        });
      }
    }
  }
  std::vector<SharedBlob> blobs;
  std::ranges::copy_if(bundle.kept, std::back_inserter(blobs),
                       [&](const SharedBlob& blob) { return digests.contains(blob.digest); });
  return blobs;
}

/// The SHA-256 of its first files, by path.
std::map<std::string, std::string> named_files(const ProvenanceBundle& bundle) {
  std::map<std::string, std::string> files;
  for (const MadeOutput& output : bundle.runs.at(0).record.result.outputs) {
    bundle.for_each_file(output.path, output.content, [&](const std::string& path, const Content& file) {
      if (files.size() < kMostNamedFiles) {
        files[printable(path)] = bundle.sha256_of(file);
      }
    });
  }
  return files;
}

/// Brings the outputs, the logs and the small sources into the store's blobs, and lists them. The `withheld`
/// sources are only kept here.
std::vector<SharedBlob> gather(const ProvenanceBundle& bundle, const std::set<Digest>& withheld,
                               const Workspace& workspace, Store& store) {
  std::set<Digest> digests;
  const auto add_output_file = [&](const std::string& path, const Content& file) {
    if (!store.put_copy(path, file.digest)) {
      throw failure(printable(path) + " is no longer in the store", "build it again");
    }
    digests.insert(file.digest);
  };
  const RunRecord& made = bundle.runs.at(0).record;
  for (const MadeOutput& output : made.result.outputs) {
    if (const Tree* tree = bundle.tree_of(output.content)) {
      digests.insert(store.put_bytes(encode(*tree)));
    }
    bundle.for_each_file(usual_place(made, output, workspace), output.content, add_output_file);
  }
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    if (run.record.result.log && store.has_blob(run.record.result.log) &&
        !is_known_to_hold_secret(run.record.result.log, store.layout())) {
      digests.insert(run.record.result.log);
    }
    uint64_t size = 0;
    const auto add_input_file = [&](const std::string& path, const Content& file) {
      const Store::Shelf shelf = withheld.contains(file.digest) ? Store::Shelf::Sources : Store::Shelf::Blobs;
      const auto copy_from = [&](const std::string& place) {
        return store.put_copy(place, file.digest, shelf);
      };
      const Strings places{store.layout().source(file.digest), path, store.layout().blob(file.digest)};
      const bool fits = file.size <= kLargestKeptInput && size + file.size <= kKeptInputBytes;
      if (fits && std::ranges::any_of(places, copy_from)) {
        size += file.size;
        if (shelf == Store::Shelf::Blobs) {
          digests.insert(file.digest);
        }
      }
    };
    for (const UsedInput& input : run.record.inputs) {
      if (input.producer.empty() && (input.role == "source" || input.content.size <= kKeptInputBytes)) {
        bundle.for_each_file(usual_place(input, workspace), input.content, add_input_file);
      }
    }
  }
  return transformed(digests, [&](const Digest& digest) { return describe_blob(digest, store.layout()); });
}

std::vector<PrivateFile> private_files_of(const ProvenanceBundle& bundle, Privacy& privacy) {
  const Privacy::Listing listing = std::bind_front(&ProvenanceBundle::tree_of, &bundle);
  std::vector<PrivateFile> files;
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    std::ranges::move(privacy.private_files(
                          run.record, [](const std::string& /*path*/) { return true; }, listing),
                      std::back_inserter(files));
    std::ranges::move(privacy.sources_with_credentials(run.record, listing), std::back_inserter(files));
  }
  return files;
}

/// Names the outputs that hold a secret of any of the runs. Logs that do are noted, and so left out.
Strings held_secrets(const ProvenanceBundle& bundle, const std::vector<PrivateFile>& files, Privacy& privacy,
                     Store& store) {
  Secrets secrets;
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    std::ranges::move(privacy.secrets_of(run.record, secrets.empty() ? files : std::vector<PrivateFile>()),
                      std::back_inserter(secrets));
  }
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    find_held_secrets({.log = run.record.result.log}, secrets, {}, store);
  }
  return find_held_secrets({.outputs = bundle.runs.at(0).record.result.outputs}, secrets, files, store);
}

void refuse_to_upload(const std::string& subject, const Strings& held) {
  if (!held.empty()) {
    throw failure(fmt::format("{} cannot go to the shared cache, as {}", subject, first_few(held)),
                  "have the step leave that out, and register its new result");
  }
}

}  // namespace

bool Registry::is_reference(std::string_view text) {
  const size_t at = text.find('@');
  return at != std::string_view::npos && is_name(text.substr(0, at)) && is_name(text.substr(at + 1));
}

Registry::Found Registry::find(const std::string& reference) const {
  const RegistryFile registry = read_registry_file(workspace_.registry_file());
  const size_t at = reference.find('@');
  const std::string name = reference.substr(0, at);
  const std::string wanted = at == std::string::npos ? "latest" : reference.substr(at + 1);
  if (!registry.contains(name) || registry.at(name).versions.empty()) {
    throw failure("nothing is registered as " + quote(name),
                  choice_hint(name, transformed(registry, &RegistryFile::value_type::first)));
  }
  const RegisteredName& entry = registry.at(name);
  for (const auto& [number, version] : entry.versions) {
    const auto alias = entry.aliases.find(wanted);
    if (std::to_string(number) == wanted ||
        (wanted == "latest" && number == entry.versions.rbegin()->first) ||
        (alias != entry.aliases.end() && alias->second == number)) {
      return {name, number, version};
    }
  }
  Strings known = transformed(entry.aliases, [](const auto& alias) { return alias.first; });
  known.insert(known.end(), {"latest", std::to_string(entry.versions.rbegin()->first)});
  throw failure(fmt::format("{} has no version {}", name, quote(wanted)), choice_hint(wanted, known));
}

void Registry::change(const std::function<void(RegistryFile&)>& edit) const {
  const FileLock lock =
      FileLock::acquire(workspace_.state_folder() + "/registry.lock", 0, FileLock::Mode::Exclusive);
  RegistryFile registry = read_registry_file(workspace_.registry_file());
  edit(registry);
  replace_locked_file(workspace_.registry_file(), registry_text(registry));
}

void Registry::keep(const RegisteredVersion& version, const ProvenanceBundle& bundle) const {
  std::vector<Digest> digests{version.record_digest};
  std::ranges::transform(bundle.kept, std::back_inserter(digests), &SharedBlob::digest);
  const std::string path = join_path(store_.layout().area("registered"), version.record_sha256);
  if (try_read_file(path) != seal(digests)) {
    make_folders(store_.layout().area("registered"));
    replace_file(path, seal(digests));
  }
}

Registry::Found Registry::add(const std::string& name, ProvenanceBundle bundle) {
  Found found{name};
  const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
  Privacy privacy(workspace_, store_);
  const std::vector<PrivateFile> files = private_files_of(bundle, privacy);
  std::set<Digest> withheld;
  for (const PrivateFile& file : files) {
    withheld.insert(file.content.digest);
    found.private_paths.push_back(printable(file.path));
  }
  sort_unique(found.private_paths);
  const Strings held = held_secrets(bundle, files, privacy, store_);
  refuse_to_upload(printable(bundle.runs.at(0).record.label), shared_.is_writable() ? held : Strings());
  for (ProvenanceBundle::Run& made : bundle.runs) {
    made.record = privacy.with_public_log(std::move(made.record));
  }
  bundle.kept = gather(bundle, withheld, workspace_, store_);
  make_public(bundle, workspace_, store_);
  const RunRecord& made = bundle.runs.at(0).record;
  const std::string record = encode(bundle);
  found.version = {made.label,         made.result.run,   time_text(unix_milliseconds()),
                   author_name(),      sha256_of(record), store_.put_bytes(record),
                   named_files(bundle)};
  keep(found.version, bundle);
  change([&](RegistryFile& registry) {
    auto& versions = registry[name].versions;
    found.number = versions.empty() ? 1 : versions.rbegin()->first + 1;
    versions[found.number] = found.version;
  });
  return found;
}

void Registry::set_alias(const std::string& name, const std::string& alias, const std::string& reference) {
  if (!is_alias(alias)) {
    throw usage_error(quote(alias) + " cannot be an alias",
                      "use letters, digits, _ and -; a number and `latest` mean a version already");
  }
  const int64_t number = find(reference.empty() ? name + "@" + alias : reference).number;
  change([&](RegistryFile& registry) {
    registry[name].aliases[alias] = number;
    if (reference.empty()) {
      registry[name].aliases.erase(alias);
    }
  });
}

void Registry::set_signature(const Found& found, const std::string& signed_by, const std::string& signature) {
  change([&](RegistryFile& registry) {
    RegisteredVersion& version = registry[found.name].versions[found.number];
    if (version.record_sha256 != found.version.record_sha256) {
      throw failure(found.reference() + " changed in registry.toml while it was being signed");
    }
    version.signed_by = signed_by;
    version.signature = signature;
  });
}

bool Registry::push(const std::string& reference) {
  if (!shared_.is_writable()) {
    return false;
  }
  const ProvenanceBundle bundle = obtain(reference);
  Privacy privacy(workspace_, store_);
  const std::vector<PrivateFile> files = private_files_of(bundle, privacy);
  refuse_to_upload(reference, held_secrets(bundle, files, privacy, store_));
  Strings exposed;
  for (const PrivateFile& file : bundle.is_public ? std::vector<PrivateFile>() : files) {
    if (std::ranges::count(bundle.kept, file.content.digest, &SharedBlob::digest) > 0) {
      exposed.push_back(printable(file.path));
    }
  }
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    if (!bundle.is_public && privacy.public_record(run.record).manifest != run.record.manifest) {
      exposed.push_back("the params of " + printable(run.record.label));
    }
  }
  if (!exposed.empty()) {
    throw failure(
        fmt::format("{} was registered with what is private: {}", reference, first_few(exposed)),
        fmt::format("register the run {} again, which leaves that out", bundle.runs[0].record.result.run));
  }
  return shared_.upload(bundle.kept, true) &&
         shared_.upload({describe_blob(find(reference).version.record_digest, store_.layout())}, true);
}

Error Registry::unavailable(const Found& found) const {
  throw_if_interrupted();
  if (!workspace_.cache.remote.empty() && !shared_.is_readable()) {
    return failure(found.reference() + " is not whole in the store, and the shared cache cannot be read");
  }
  return failure(fmt::format("{} is not whole in the store{}", found.reference(),
                             workspace_.cache.remote.empty() ? ", and there is no shared cache"
                                                             : " or in the shared cache"),
                 fmt::format("{} registered it, and can upload it with `mlbuild model push {}`",
                             printable(found.version.by), found.reference()));
}

ProvenanceBundle Registry::provenance(const std::string& reference) {
  const Found found = find(reference);
  const RegisteredVersion& version = found.version;
  shared_.download({{version.record_digest, version.record_sha256, 0}});
  const std::string record = store_.get_bytes(version.record_digest).value_or("");
  std::optional<ProvenanceBundle> bundle =
      sha256_of(record) == version.record_sha256 ? decode<ProvenanceBundle>(record) : std::nullopt;
  if (!bundle || bundle->runs.empty()) {
    throw unavailable(found);
  }
  for (const MadeOutput& output : bundle->runs[0].record.result.outputs) {
    if (output.path.empty() || output.path != normal_path(output.path) || leaves_folder(output.path)) {
      throw failure(fmt::format("{} has an output that would leave its folder: {}", found.reference(),
                                printable(output.path)));
    }
  }
  if (version.files != named_files(*bundle)) {
    throw failure(
        fmt::format("registry.toml lists other files for {} than were registered", found.reference()),
        "restore its entry from git");
  }
  shared_.download(readable_parts(*bundle));
  if (std::optional<Lineage> lineage = Lineage::open(workspace_.lineage_file());
      !lineage || !std::ranges::all_of(bundle->runs, [&](const ProvenanceBundle::Run& run) {
        return lineage->run_with_id(run.record.result.run).has_value();
      })) {
    import_provenance_bundle(*bundle, workspace_);
  }
  return std::move(*bundle);
}

ProvenanceBundle Registry::obtain(const std::string& reference) {
  const Found found = find(reference);
  ProvenanceBundle whole = provenance(found.reference());
  keep(found.version, whole);
  if (!shared_.download(whole.kept)) {
    throw unavailable(found);
  }
  return whole;
}

}  // namespace mlbuild
