#include "store/data_version.h"

#include "base/encoding.h"
#include "base/path.h"
#include "os/fs/optional_file.h"
#include "os/libraries/sha256.h"

namespace mlbuild {
namespace {

/// It may come from another machine, and its paths are written to.
bool is_well_formed(const DataVersion& data) {
  const auto is_plain = [](const TreeEntry& entry) {
    return (entry.content.is_file() || entry.content.is_folder()) &&
           !is_never_a_source(file_name(entry.path));
  };
  return std::ranges::is_sorted(data.blobs, {}, &SharedBlob::digest) &&
         (data.content.is_file() ||
          (content_of(data.tree) == data.content && decode_tree(encode(data.tree)) &&
           std::ranges::all_of(data.tree, is_plain)));
}

}  // namespace

const SharedBlob* DataVersion::find_blob(const Digest& digest) const {
  const auto found = std::ranges::lower_bound(blobs, digest, {}, &SharedBlob::digest);
  return found != blobs.end() && found->digest == digest ? &*found : nullptr;
}

std::string data_version_file(const StoreLayout& layout, const std::string& version) {
  return join_path(layout.area("versions"), version);
}

std::shared_ptr<const DataVersion> read_data_version(const StoreLayout& layout, const std::string& version) {
  const std::optional<std::string> bytes =
      is_sha256(version) ? read_if_present(data_version_file(layout, version)) : std::nullopt;
  std::optional<DataVersion> data =
      bytes && sha256_of(*bytes) == version ? decode<DataVersion>(*bytes) : std::nullopt;
  return data && is_well_formed(*data) ? std::make_shared<const DataVersion>(std::move(*data)) : nullptr;
}

}  // namespace mlbuild
