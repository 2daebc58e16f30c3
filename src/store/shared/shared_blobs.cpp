#include "store/shared/shared_blobs.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <set>

#include "base/parallel.h"
#include "os/libraries/cipher.h"
#include "os/libraries/sha256.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

void read_through_cipher(const std::string& path, const Digest& plain, const std::string& key,
                         const ByteSink& sink) {
  apply_cipher(
      key, plain, [&](const ByteSink& cipher) { read_chunks(open_file(path, O_RDONLY), path, cipher); },
      sink);
}

void copy_through_cipher(const std::string& from, const std::string& to, const Digest& plain,
                         const std::string& key) {
  const Descriptor file = open_file(to, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
  read_through_cipher(from, plain, key, [&](std::string_view chunk) { write_all(file, chunk, to); });
}

}  // namespace

void require_true_answers(CacheBackend& remote) {
  if (remote.has({fmt::format("cas/{:064}", 0), std::nullopt})) {
    throw failure("the server says that it has a file which cannot exist, as a login page does",
                  "check the shared cache's URL and credentials");
  }
}

Error upload_not_stored() {
  return failure("the server accepted an upload, and then did not have it",
                 "check the shared cache's URL, and that your credentials may write to it");
}

SharedBlob describe_blob(const Digest& digest, const StoreLayout& layout, const std::string& key) {
  if (!key.empty()) {
    return {digest, sha256_of_chunks(std::bind_front(read_through_cipher, layout.blob(digest), digest, key)),
            status_of(layout.blob(digest)).size, true};
  }
  return {digest, sha256_of_file(layout.blob(digest)), status_of(layout.blob(digest)).size};
}

uint64_t size_of(const std::vector<SharedBlob>& blobs) {
  uint64_t size = 0;
  for (const SharedBlob& blob : blobs) {
    size += blob.size;
  }
  return size;
}

bool get_checked(CacheBackend& remote, const std::string& sha256, const std::string& path,
                 const TransferProgress& progress) {
  if (!is_sha256(sha256) || !remote.get("cas/" + sha256, path, progress)) {
    return false;
  }
  const bool is_sound = sha256_of_file(path) == sha256;
  if (!is_sound) {
    require_true_answers(remote);
  }
  return is_sound;
}

std::optional<std::string> download_record(CacheBackend& remote, Store& store, const std::string& sha256) {
  const RemovalGuard file(store.scratch_path());
  const bool is_sound =
      get_checked(remote, sha256, file.path(), {}) && status_of(file.path()).size <= kLargestRecord;
  return is_sound ? std::optional(read_file(file.path())) : std::nullopt;
}

bool verify_blobs(CacheBackend& remote, Store& store, const std::vector<SharedBlob>& blobs) {
  TransferMeter meter("verifying the shared cache's copy", size_of(blobs));
  std::atomic<bool> whole = true;
  transfer_each(blobs.size(), [&](size_t i) {
    meter.measure(blobs[i].size, [&](const TransferProgress& progress) {
      const RemovalGuard draft(store.scratch_path());
      if (whole && !get_checked(remote, blobs[i].sha256, draft.path(), progress)) {
        whole = false;
      }
    });
  });
  return whole;
}

std::vector<SharedBlob> missing_from(CacheBackend& remote, const std::vector<SharedBlob>& blobs) {
  std::set<RemoteFile> files;
  for (const SharedBlob& blob : blobs) {
    files.insert({"cas/" + blob.sha256, blob.size});
  }
  const Strings names = remote.missing({files.begin(), files.end()});
  if (names.size() < files.size()) {
    require_true_answers(remote);
  }
  std::vector<SharedBlob> missing;
  std::ranges::copy_if(blobs, std::back_inserter(missing), [&](const SharedBlob& blob) {
    return std::ranges::binary_search(names, "cas/" + blob.sha256);
  });
  return missing;
}

std::vector<SharedBlob> missing_from(Store& store, const std::vector<SharedBlob>& blobs) {
  std::vector<char> is_there(blobs.size());
  parallel_for(blobs.size(), 64,
               [&](size_t i) { is_there[i] = static_cast<char>(store.has_blob(blobs[i].digest)); });
  std::vector<SharedBlob> missing;
  std::ranges::copy_if(blobs, std::back_inserter(missing),
                       [&](const SharedBlob& blob) { return is_there[&blob - blobs.data()] == 0; });
  return missing;
}

bool download_blobs(CacheBackend& remote, Store& store, const std::vector<SharedBlob>& blobs,
                    const std::string& key) {
  TransferMeter meter("downloading from the shared cache", size_of(blobs));
  std::atomic<bool> whole = true;
  transfer_each(blobs.size(), [&](size_t i) {
    if (!whole) {
      return;
    }
    meter.measure(blobs[i].size, [&](const TransferProgress& progress) {
      const RemovalGuard draft(store.scratch_path());
      std::optional<RemovalGuard> plain;
      const bool is_sound = get_checked(remote, blobs[i].sha256, draft.path(), progress);
      if (is_sound && blobs[i].is_encrypted) {
        copy_through_cipher(draft.path(), plain.emplace(store.scratch_path()).path(), blobs[i].digest, key);
      }
      if (!is_sound || !store.put_draft(plain ? plain->path() : draft.path(), blobs[i].digest)) {
        whole = false;
      }
    });
  });
  return whole;
}

void upload_blobs(CacheBackend& remote, Store& store, const std::vector<SharedBlob>& blobs,
                  const std::string& key) {
  TransferMeter meter("uploading to the shared cache", size_of(blobs));
  transfer_each(blobs.size(), [&](size_t i) {
    meter.measure(blobs[i].size, [&](const TransferProgress& progress) {
      const std::string blob = store.layout().blob(blobs[i].digest);
      std::optional<RemovalGuard> encrypted;
      if (blobs[i].is_encrypted) {
        copy_through_cipher(blob, encrypted.emplace(store.scratch_path()).path(), blobs[i].digest, key);
      }
      remote.put("cas/" + blobs[i].sha256, encrypted ? encrypted->path() : blob, progress);
    });
  });
  // Some servers answer HEAD with a wrong size, so the bytes decide.
  if (!verify_blobs(remote, store, missing_from(remote, blobs))) {
    throw upload_not_stored();
  }
}

void put_listing(CacheBackend& remote, Store& store, const std::string& name,
                 const std::vector<SharedBlob>& records, const std::vector<SharedBlob>& blobs) {
  Json files = Json::array();
  for (const auto& [folder, list] : {std::pair("record", &records), {"blob", &blobs}}) {
    for (const SharedBlob& blob : *list) {
      files.push_back({{"path", fmt::format("{}/{}", folder, files.size())},
                       {"digest", {{"hash", blob.sha256}, {"sizeBytes", std::to_string(blob.size)}}}});
    }
  }
  const RemovalGuard file(store.scratch_path());
  write_file(file.path(), Json{{"outputFiles", files}}.dump());
  remote.put(name, file.path(), {});
  // Another build may have replaced it since, so any listing will do.
  if (listed_records(remote, store, name).empty()) {
    throw upload_not_stored();
  }
}

std::vector<SharedBlob> listed_records(CacheBackend& remote, Store& store, const std::string& name) {
  const RemovalGuard file(store.scratch_path());
  std::vector<SharedBlob> records;
  if (!remote.get(name, file.path(), {}) || status_of(file.path()).size > kLargestRecord) {
    return records;
  }
  try {
    const Json document = Json::parse(read_file(file.path()));
    for (const Json& entry : document.at("outputFiles")) {
      if (entry.at("path").get<std::string>().starts_with("record/")) {
        const Json& digest = entry.at("digest");
        records.push_back(
            {{}, digest.at("hash"), parse_size(digest.at("sizeBytes").get<std::string>()).value_or(0)});
      }
    }
  } catch (const Json::exception&) {
    records.clear();
  }
  return records;
}

}  // namespace mlbuild
