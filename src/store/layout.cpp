#include "store/layout.h"

#include <fmt/format.h>

#include "action/code_use.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/path.h"
#include "base/units.h"
#include "os/fs/optional_file.h"

namespace mlbuild {
namespace {

constexpr std::string_view kFormatPrefix = "mlbuild store ";
constexpr std::string_view kFormat = "mlbuild store 1\n";

}  // namespace

bool StoreLayout::exists() const {
  return status_if_present(area("format")).exists();
}

void StoreLayout::open() const {
  const std::string format = read_if_present(area("format")).value_or("");
  if (format == kFormat) {
    return;
  }
  if (format.starts_with(kFormatPrefix)) {
    throw failure(fmt::format("the store at {} has format {}, which this version cannot read",
                              printable(folder_), printable(trim(format.substr(kFormatPrefix.size())))),
                  "use a newer mlbuild, or set MLBUILD_CACHE_DIR to another folder");
  }
  make_folders(folder_);
  replace_file(area("format"), kFormat);
}

std::string StoreLayout::area(std::string_view name) const {
  return join_path(folder_, name);
}

std::string StoreLayout::fanned(std::string_view name, const Digest& digest) const {
  return area(name) + "/" + digest.hex().insert(2, "/");
}

std::string StoreLayout::tree(const Digest& digest) const {
  return join_path(area("trees"), digest.hex());
}

std::string StoreLayout::checkpoint(const ActionKey& key, const ActionKey& snapshot) const {
  return join_path(area("checkpoints"),
                   key.digest.hex() + (snapshot == key ? "" : "." + snapshot.digest.hex()));
}

std::string StoreLayout::seeds(const ActionKey& family) const {
  return join_path(area("seeds"), family.digest.hex());
}

std::string StoreLayout::named_cache(std::string_view name) const {
  return join_path(area("named-caches"), name);
}

void StoreLayout::for_each(std::string_view name,
                           const std::function<void(const Digest&, const std::string&)>& visit) const {
  for (const FolderEntry& fan : list_folder(area(name))) {
    const std::string folder = join_path(area(name), fan.name);
    for (const FolderEntry& entry : list_folder(folder)) {
      if (const std::optional<Digest> digest = Digest::parse(fan.name + entry.name)) {
        visit(*digest, join_path(folder, entry.name));
      }
    }
  }
}

FileLock StoreLayout::lock_key(const ActionKey& key, const std::function<void()>& on_wait) const {
  return FileLock::acquire(area("keys.lock"), key.digest.low, FileLock::Mode::Exclusive, on_wait);
}

FileLock StoreLayout::lock_contents(FileLock::Mode mode) const {
  // Everyone passes the first lock on the way to the second, so a stream of builds cannot starve gc.
  const FileLock turnstile = FileLock::acquire(area("contents.lock"), 0, mode);
  return FileLock::acquire(area("contents.lock"), 1, mode);
}

std::optional<std::vector<RunRecord>> read_results(const std::string& path) {
  return unseal<std::vector<RunRecord>>(read_if_present(path).value_or(""));
}

std::vector<ActionKey> read_aliases(const std::string& path) {
  return unseal<std::vector<ActionKey>>(read_if_present(path).value_or(""))
      .value_or(std::vector<ActionKey>());
}

std::optional<std::string> read_checked(const std::string& path, const Digest& digest) {
  std::optional<std::string> bytes = read_if_present(path);
  return bytes && Digest::of(*bytes) == digest ? bytes : std::nullopt;
}

std::optional<std::string> read_small_blob(const StoreLayout& store, const Digest& digest) {
  for (const std::string& path : {store.source(digest), store.blob(digest)}) {
    if (const FileStatus status = status_of(path); status.is_file() && status.size <= kMiB) {
      return read_checked(path, digest);
    }
  }
  return std::nullopt;
}

std::vector<Digest> blobs_of(const RunRecord& record, const StoreLayout& layout) {
  std::vector<Digest> blobs{record.result.host_inputs, record.result.workspace_inputs, record.result.log,
                            record.history, record.result.file_order};
  const auto add = [&](const Content& content) {
    blobs.push_back(content.digest);
    if (!content.is_folder()) {
      return;
    }
    const std::string listing = read_checked(layout.blob(content.digest), content.digest).value_or("");
    for (const TreeEntry& entry : decode_tree(listing).value_or(Tree())) {
      blobs.push_back(entry.content.digest);
    }
  };
  for (const MadeOutput& output : record.result.outputs) {
    add(output.content);
    add(output.times.blob);
  }
  add(record.checkpoint);
  if (const Digest& set = record.result.workspace_inputs) {
    const std::string bytes = read_checked(layout.blob(set), set).value_or("");
    for (const Digest& text : code_texts(decode<ObservedInputs>(bytes).value_or(ObservedInputs()))) {
      // A run that was resumed elsewhere may name an earlier text that never came here.
      blobs.push_back(status_of(layout.blob(text)).exists() ? text : Digest());
    }
  }
  std::erase(blobs, Digest());
  return blobs;
}

}  // namespace mlbuild
