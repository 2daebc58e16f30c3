#include "data/data_versions.h"

#include <fmt/format.h>

#include <unordered_set>

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "os/fs/optional_file.h"
#include "os/libraries/sha256.h"
#include "store/fsck.h"

namespace mlbuild {

size_t count_files(const Content& content, const Tree& tree) {
  return content.is_file() ? 1 : std::ranges::count_if(tree, &Content::is_file, &TreeEntry::content);
}

void for_each_file(const std::string& path, const Content& content, const Tree& tree,
                   const std::function<void(const std::string&, const Content&)>& visit) {
  if (content.is_file()) {
    visit(path, content);
  }
  for (const TreeEntry& entry : tree) {
    if (entry.content.is_file()) {
      visit(join_path(path, entry.path), entry.content);
    }
  }
}

std::string DataVersions::kept_list(const std::string& version) const {
  return join_path(store_.layout().area("registered"), kKeptDataPrefix) + version;
}

std::optional<std::string> DataVersions::download(const std::string& version) const {
  const RemovalGuard draft(store_.scratch_path());
  return shared_.remote() != nullptr && get_checked(*shared_.remote(), version, draft.path(), {})
             ? std::optional(read_file(draft.path()))
             : std::nullopt;
}

void DataVersions::put(const std::string& version, std::string_view bytes) const {
  make_folders(store_.layout().area("versions"));
  replace_file(data_version_file(store_.layout(), version), bytes);
}

SharedBlob DataVersions::copy_in(const std::string& path, const Content& content,
                                 const TransferProgress& progress) {
  SharedBlob blob{content.digest, "", content.size};
  blob.sha256 = sha256_of_chunks([&](const ByteSink& sink) {
    uint64_t done = 0;
    const auto also = [&](std::string_view chunk) {
      sink(chunk);
      progress(done += chunk.size(), content.size);
    };
    if (!store_.put_read(path, content.digest, also)) {
      throw failure(printable(path) + " changed while it was read", "add it again when it is complete");
    }
  });
  return blob;
}

std::string DataVersions::add(const std::string& path, const Scan& scan, const DataVersion* earlier) {
  DataVersion data{scan.content, scan.tree ? *scan.tree : Tree(), {}};
  std::vector<std::pair<std::string, Content>> files;
  std::unordered_set<Digest> seen;
  for_each_file(path, data.content, data.tree, [&](const std::string& file, const Content& content) {
    if (seen.insert(content.digest).second) {
      files.emplace_back(file, content);
    }
  });
  data.blobs.resize(files.size());
  const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
  TransferMeter meter("storing " + printable(file_name(path)), scan.content.size);
  parallel_for(files.size(), std::clamp<size_t>(files.size() / 64, 1, 256), [&](size_t i) {
    const Content& content = files[i].second;
    meter.measure(content.size, [&](const TransferProgress& progress) {
      const SharedBlob* known = earlier != nullptr ? earlier->find_blob(content.digest) : nullptr;
      data.blobs[i] = known != nullptr && store_.has_blob(content.digest)
                          ? *known
                          : copy_in(files[i].first, content, progress);
    });
  });
  std::ranges::sort(data.blobs, {}, &SharedBlob::digest);
  const std::string bytes = encode(data);
  std::string version = sha256_of(bytes);
  put(version, bytes);
  keep(version, data);
  return version;
}

void DataVersions::keep(const std::string& version, const DataVersion& data) const {
  make_folders(store_.layout().area("registered"));
  replace_file(kept_list(version), seal(transformed(data.blobs, &SharedBlob::digest)));
}

Strings DataVersions::kept() const {
  Strings versions;
  for (const FolderEntry& entry : list_folder(store_.layout().area("registered"))) {
    if (entry.name.starts_with(kKeptDataPrefix) && is_sha256(entry.name.substr(kKeptDataPrefix.size()))) {
      versions.push_back(entry.name.substr(kKeptDataPrefix.size()));
    }
  }
  return versions;
}

void DataVersions::free(const std::string& version, bool is_pushed) const {
  if (!remove_tree(kept_list(version))) {
    throw system_failure("remove", kept_list(version));
  }
  if (!is_pushed) {
    remove_tree(data_version_file(store_.layout(), version));
  }
}

std::shared_ptr<const DataVersion> DataVersions::find(const std::string& version) const {
  return read_data_version(store_.layout(), version);
}

Strings DataVersions::all() const {
  return names_of(list_folder(store_.layout().area("versions")));
}

Error DataVersions::unavailable(const TrackedPath& tracked) const {
  if (shared_.remote() == nullptr) {
    return failure(tracked.text() + " is not whole in the store, and there is no shared cache",
                   "set `remote` under [cache] in workspace.toml to where it was pushed");
  }
  return failure(tracked.text() + " is not whole in the store or in the shared cache",
                 "whoever added it can upload it with `mlbuild data push`, or repair it with --force");
}

std::shared_ptr<const DataVersion> DataVersions::get(const TrackedPath& tracked) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const DataVersion>& data = got_[tracked.version];
  data = data ? data : find(tracked.version);
  if (const std::optional<std::string> bytes = data ? std::nullopt : download(tracked.version)) {
    put(tracked.version, *bytes);
    data = find(tracked.version);
  }
  if (!data) {
    throw unavailable(tracked);
  }
  if (tracked.content.digest && tracked.content != data->content) {
    throw failure(printable(tracking_file(tracked.path)) + " describes other content than its version has",
                  "restore it from git");
  }
  return data;
}

void DataVersions::fetch(const TrackedPath& tracked, const std::vector<Digest>& digests) {
  const std::shared_ptr<const DataVersion> data = get(tracked);
  std::vector<SharedBlob> blobs;
  std::unordered_set<Digest> seen;
  for (const Digest& digest : digests) {
    if (const SharedBlob* blob = data->find_blob(digest); blob != nullptr && seen.insert(digest).second) {
      blobs.push_back(*blob);
    }
  }
  blobs = missing_from(store_, blobs);
  if (!blobs.empty() && (shared_.remote() == nullptr || !download_blobs(*shared_.remote(), store_, blobs))) {
    throw unavailable(tracked);
  }
}

std::vector<SharedBlob> DataVersions::push(const TrackedPath& tracked, const std::string& spare,
                                           bool even_if_there) {
  CacheBackend& remote = *shared_.remote();
  const std::shared_ptr<const DataVersion> data = get(tracked);
  std::vector<SharedBlob> blobs = even_if_there ? data->blobs : missing_from(remote, data->blobs);
  const std::vector<SharedBlob> lost = missing_from(store_, blobs);
  for_each_file(spare, data->content, data->tree, [&](const std::string& file, const Content& content) {
    if (std::ranges::binary_search(lost, content.digest, {}, &SharedBlob::digest) &&
        !store_.put_copy(file, content.digest)) {
      throw failure(
          fmt::format("{} cannot be pushed: neither the store nor the workspace has {} as it was added",
                      tracked.text(), printable(file)),
          "push it from where it was added");
    }
  });
  upload_blobs(remote, store_, blobs);
  // This goes last, so that a version that can be found is whole.
  if (!download(tracked.version)) {
    remote.put("cas/" + tracked.version, data_version_file(store_.layout(), tracked.version), {});
    if (!download(tracked.version)) {
      throw failure(tracked.text() + " is not pushed: the shared cache does not give back what it was sent",
                    "check its URL, and that your credentials may write to it");
    }
  }
  return blobs;
}

std::optional<bool> DataVersions::is_pushed(const std::string& version, bool reads_files) const {
  if (shared_.remote() == nullptr) {
    return std::nullopt;
  }
  const std::optional<DataVersion> data = decode<DataVersion>(download(version).value_or(""));
  return data && (reads_files ? verify_blobs(*shared_.remote(), store_, data->blobs)
                              : missing_from(*shared_.remote(), data->blobs).empty());
}

}  // namespace mlbuild
