#include "store/shared/cache_messages.h"

#include <set>

#include "base/encoding.h"
#include "base/parallel.h"
#include "os/libraries/cipher.h"
#include "os/libraries/sha256.h"

namespace mlbuild {
namespace {

std::string listing_name(const std::string& name) {
  return "ac/" + sha256_of("mlbuild parcel 1\n" + name);
}

/// A message as it is stored.
struct EncodedMessage {
  std::string bytes;
  std::vector<SharedBlob> blobs;
  std::vector<uint64_t> encrypted;  ///< The indexes of those that are.

  static auto fields(auto& self) { return std::tie(self.bytes, self.blobs, self.encrypted); }
};

std::string encode_message(const CacheMessage& message) {
  EncodedMessage encoded{message.bytes, message.blobs};
  for (size_t i = 0; i < message.blobs.size(); ++i) {
    if (message.blobs[i].is_encrypted) {
      encoded.encrypted.push_back(i);
    }
  }
  return encode(encoded);
}

/// Nothing for one that was withdrawn.
std::optional<CacheMessage> decode_message(std::string_view bytes) {
  std::optional<EncodedMessage> encoded = decode<EncodedMessage>(bytes);
  if (!encoded || encoded->bytes.empty()) {
    return std::nullopt;
  }
  for (size_t i = 0; i < encoded->blobs.size(); ++i) {
    encoded->blobs[i].is_encrypted = std::ranges::binary_search(encoded->encrypted, i);
  }
  return CacheMessage{std::move(encoded->bytes), std::move(encoded->blobs)};
}

struct EncryptedMessage {
  std::string mark = "encrypted";
  Digest plain;
  std::string bytes;

  static auto fields(auto& self) { return std::tie(self.mark, self.plain, self.bytes); }
};

}  // namespace

CacheMessages::CacheMessages(CacheBackend& remote, Store& store, std::string key, const std::string& journal)
    : remote_(remote), store_(store), key_(std::move(key)), sha256_(journal) {}

Digest CacheMessages::journal_row(const Digest& blob, bool is_encrypted) const {
  return is_encrypted ? Digest::of(key_ + blob.hex()) : blob;
}

std::string CacheMessages::through_cipher(std::string_view bytes, const Digest& plain) const {
  std::string result;
  apply_cipher(
      key_, plain, [&](const ByteSink& cipher) { cipher(bytes); },
      [&](std::string_view chunk) { result += chunk; });
  return result;
}

std::vector<SharedBlob> CacheMessages::upload(std::vector<Digest> digests,
                                              const std::function<bool(const Digest&)>& is_open,
                                              const std::function<void(const Digest&)>& provide, bool all) {
  sort_unique(digests);
  std::erase(digests, Digest());
  std::vector<SharedBlob> blobs(digests.size());
  parallel_for(digests.size(), 16, [&](size_t i) {
    const bool encrypts = !is_open(digests[i]);
    const Digest row = journal_row(digests[i], encrypts);
    if (const auto known = decode<SharedBlob>(sha256_.find(row).value_or("")); known && !all) {
      blobs[i] = *known;
      blobs[i].is_encrypted = encrypts;
      return;
    }
    if (provide) {
      provide(digests[i]);
    }
    blobs[i] = describe_blob(digests[i], store_.layout(), encrypts ? key_ : "");
    sha256_.put(row, encode(blobs[i]));
  });
  const std::vector<SharedBlob> missing = all ? blobs : missing_from(remote_, blobs);
  if (provide) {
    parallel_for(missing.size(), 16, [&](size_t i) { provide(missing[i].digest); });
  }
  upload_blobs(remote_, store_, missing, key_);
  return blobs;
}

void CacheMessages::send(const std::string& name, const CacheMessage& message, bool is_open) {
  std::string bytes = encode_message(message);
  if (const Digest plain = Digest::of(bytes); !is_open) {
    bytes = encode(EncryptedMessage{.plain = plain, .bytes = through_cipher(bytes, plain)});
  }
  const SharedBlob blob{{}, sha256_of(bytes), bytes.size()};
  const RemovalGuard file(store_.scratch_path());
  write_file(file.path(), bytes);
  remote_.put("cas/" + blob.sha256, file.path(), {});
  put_listing(remote_, store_, listing_name(name), {blob}, {});
}

std::optional<CacheMessage> CacheMessages::find(const std::string& name) {
  const std::vector<SharedBlob> listed = listed_records(remote_, store_, listing_name(name));
  const RemovalGuard file(store_.scratch_path());
  if (listed.empty() || !get_checked(remote_, listed[0].sha256, file.path(), {})) {
    return std::nullopt;
  }
  std::string bytes = read_file(file.path());
  if (const auto encrypted = decode<EncryptedMessage>(bytes);
      encrypted && encrypted->mark == EncryptedMessage().mark) {
    bytes = through_cipher(encrypted->bytes, encrypted->plain);
    if (Digest::of(bytes) != encrypted->plain) {
      return std::nullopt;
    }
  }
  return decode_message(bytes);
}

void CacheMessages::download(const std::vector<SharedBlob>& blobs) {
  if (!download_blobs(remote_, store_, missing_from(store_, blobs), key_)) {
    throw BlobLost();
  }
  for (const SharedBlob& blob : blobs) {
    touch_file(store_.layout().blob(blob.digest));
    sha256_.put(journal_row(blob.digest, blob.is_encrypted), encode(blob));
  }
}

void CacheMessages::download(const CacheMessage& message, const Content& content) {
  const auto download_some = [&](const std::vector<Digest>& digests) {
    std::set<Digest> wanted(digests.begin(), digests.end());
    wanted.erase(Digest());
    std::vector<SharedBlob> blobs;
    std::ranges::copy_if(message.blobs, std::back_inserter(blobs),
                         [&](const SharedBlob& blob) { return wanted.erase(blob.digest) > 0; });
    if (!wanted.empty()) {
      throw BlobLost();
    }
    download(blobs);
  };
  download_some({content.digest});
  if (content.is_folder()) {
    const std::shared_ptr<const Tree> tree = store_.get_tree(content.digest);
    if (!tree) {
      throw BlobLost();
    }
    download_some(transformed(*tree, [](const TreeEntry& entry) { return entry.content.digest; }));
  }
}

}  // namespace mlbuild
