#include "store/store.h"

#include <unistd.h>

#include <algorithm>

#include "base/encoding.h"
#include "base/error.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "os/fs/optional_file.h"
#include "os/fs/sync.h"
#include "store/tree_files.h"

namespace mlbuild {
namespace {

/// Steps are told paths in the store, and the tracer must recognise them, so they hold no links.
std::string opened(const std::string& folder) {
  StoreLayout(folder).open();
  return real_path(folder);
}

/// Whether `is_sound` says yes. If it cannot read the file, it is safe to write the right bytes in its place.
bool is_known_sound(const std::function<bool()>& is_sound) {
  return unless_failed(is_sound).value_or(false);
}

}  // namespace

Store::Store(const std::string& folder, FileDigests& digests)
    : layout_(opened(folder)), digests_(digests), scratch_(layout_.area("in-progress")) {
  const std::string runs = read_if_present(layout_.area("replaced")).value_or("");
  for (const std::string_view run : split(runs, '\n')) {
    replaced_.emplace(run);
  }
}

std::string Store::shelf_path(const Digest& digest, Shelf shelf) const {
  return shelf == Shelf::Blobs ? layout_.blob(digest) : layout_.source(digest);
}

bool Store::has_sound(const std::string& path, const Digest& digest) {
  FileStatus status = link_status_if_present(path);
  if (!status.exists()) {
    return false;
  }
  if (status.is_file()) {
    if (is_known_sound([&] { return digests_.of(path, status).digest == digest; })) {
      return true;
    }
    // That also fails for a file that cannot be read, or that other builds keep touching. Neither is damage.
    const Descriptor file = open_if_present(path);
    if (!file) {
      return false;
    }
    if (hash_file(file, path) == digest) {
      return true;
    }
  }
  remove_tree(path);
  return false;
}

void Store::install(const std::string& draft, const std::string& path, bool sync) {
  if (sync) {
    sync_files(draft);
  }
  if (rename(draft.c_str(), path.c_str()) != 0) {
    make_folders(std::string(parent_path(path)));
    if (link_status_of(path).is_folder()) {
      remove_tree(path);
    }
    rename_file(draft, path);
  }
}

mode_t Store::mode_for_copy(const std::string& original) const {
  // Whoever reaches the store has passed the folders that are above both.
  const auto readers = [](const std::string& path, mode_t group, mode_t others) -> mode_t {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
      return kReadOnly;
    }
    return (status.st_mode & others) != 0  ? kReadOnly
           : (status.st_mode & group) != 0 ? S_IRUSR | S_IRGRP
                                           : S_IRUSR;
  };
  mode_t mode = readers(original, S_IRGRP, S_IROTH);
  for (std::string_view above = parent_path(original);
       above.size() > 1 && !is_within(layout_.folder(), above); above = parent_path(above)) {
    mode &= readers(std::string(above), S_IXGRP, S_IXOTH);
  }
  return mode;
}

Digest Store::put_bytes(std::string_view bytes, Shelf shelf, mode_t mode) {
  const Digest digest = Digest::of(bytes);
  const std::string path = shelf_path(digest, shelf);
  if (const std::lock_guard lock(mutex_); written_.contains(path)) {
    return digest;
  }
  if (!is_known_sound([&] { return has_sound(path, digest); }) || !touch_file(path)) {
    const std::string draft = scratch_path();
    write_file(draft, bytes, mode);
    install(draft, path, false);
  }
  const std::lock_guard lock(mutex_);
  written_.insert(path);
  return digest;
}

Digest Store::put_stream(const std::function<void(const ByteSink&)>& write) {
  const std::string draft = scratch_path();
  const Descriptor file = open_file(draft, O_WRONLY | O_CREAT | O_EXCL, kReadOnly);
  Hasher hasher;
  write([&](std::string_view chunk) {
    hasher.update(chunk);
    write_all(file, chunk, draft);
  });
  const Digest digest = hasher.finish();
  install(draft, layout_.blob(digest), false);
  return digest;
}

bool Store::put_copy(const std::string& path, const Digest& digest, Shelf shelf) {
  const std::string stored = shelf_path(digest, shelf);
  if (is_known_sound([&] { return has_sound(stored, digest); })) {
    return true;
  }
  const std::string draft = scratch_path();
  if (!copy_checked(path, draft, digest, mode_for_copy(path))) {
    return has_sound(stored, digest);  // Throws if the only copy cannot be read.
  }
  install(draft, stored, false);
  return true;
}

bool Store::put_read(const std::string& path, const Digest& digest, const ByteSink& also) {
  if (is_known_sound([&] { return has_blob(digest); })) {
    return hash_file(open_file(path, O_RDONLY), path, also) == digest;
  }
  const std::string draft = scratch_path();
  const bool is_same = copy_checked(path, draft, digest, mode_for_copy(path), also);
  if (is_same) {
    install(draft, layout_.blob(digest), false);
  }
  return is_same;
}

bool Store::put_draft(const std::string& draft, const Digest& digest, bool sync) {
  if (hash_file(open_file(draft, O_RDONLY), draft) != digest) {
    remove_tree(draft);
    return false;
  }
  chmod(draft.c_str(), kReadOnly);
  install(draft, layout_.blob(digest), sync);
  return true;
}

void Store::put_moved(const std::string& path, const Scan& scan, int64_t fresh_since_ns) {
  const auto move_file = [&](const std::string& file, const Digest& digest) {
    // A file with other names could be changed through them, from a named cache for example.
    struct stat status{};
    const bool alone = lstat(file.c_str(), &status) == 0 && status.st_nlink == 1;
    const int64_t written_ns = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
    const bool is_fresh = written_ns > fresh_since_ns && status.st_mtim.tv_sec <= status.st_ctim.tv_sec;
    if (alone && chmod(file.c_str(), kReadOnly) == 0 && (is_fresh || touch_file(file))) {
      install(file, layout_.blob(digest), false);
    } else if (!put_copy(file, digest) || (!touch_file(layout_.blob(digest)) && errno == ENOENT)) {
      throw failure(printable(file) + " changed after its step ended");
    } else {
      chmod(layout_.blob(digest).c_str(), kReadOnly);  // Only the step's folder was private.
    }
  };
  if (scan.content.is_file()) {
    move_file(path, scan.content.digest);
    return;
  }
  for_each_file(*scan.tree, [&](const TreeEntry& entry) {
    move_file(join_path(path, entry.path), entry.content.digest);
  });
  put_bytes(encode(*scan.tree));
}

std::optional<std::string> Store::get_bytes(const Digest& digest) {
  const std::string path = layout_.blob(digest);
  std::optional<std::string> bytes = read_checked(path, digest);
  if (!bytes && !has_sound(path, digest)) {
    const std::lock_guard lock(mutex_);
    written_.erase(path);
  }
  return bytes;
}

MetricHistory Store::get_history(const RunRecord& record) {
  const std::optional<std::string> bytes = record.history ? get_bytes(record.history) : std::nullopt;
  return bytes ? decode<MetricHistory>(*bytes).value_or(MetricHistory()) : MetricHistory();
}

std::optional<std::string> Store::get_log(const Result& result, const std::string& log_folder) {
  if (!result.log) {
    return "";
  }
  std::optional<std::string> log = get_bytes(result.log);
  return log ? log : read_checked(log_folder + "/" + result.run, result.log);
}

std::shared_ptr<const Tree> Store::get_tree(const Digest& digest) {
  constexpr size_t kLargestQuickTree = 1000;
  std::optional<std::string> bytes = get_bytes(digest);
  if (!bytes) {
    bytes = read_checked(layout_.source(digest), digest);
  }
  if (const std::lock_guard lock(mutex_); bytes && last_tree_.first == digest) {
    return last_tree_.second;
  }
  std::optional<Tree> decoded = decode_tree(bytes.value_or(""));
  std::shared_ptr<const Tree> tree = decoded ? std::make_shared<const Tree>(std::move(*decoded)) : nullptr;
  const std::lock_guard lock(mutex_);
  if (tree && tree->size() > kLargestQuickTree) {
    last_tree_ = {digest, tree};
  }
  return tree;
}

std::shared_ptr<const Tree> Store::get_tree(const Content& folder, const std::string& spare) {
  if (std::shared_ptr<const Tree> tree = get_tree(folder.digest); tree || spare.empty()) {
    return tree;
  }
  const Scan scan = scan_output(spare, digests_);
  if (scan.content != folder) {
    return nullptr;
  }
  put_bytes(encode(*scan.tree));
  return scan.tree;
}

bool Store::get_file(const Content& content, const std::string& to, const std::string& spare,
                     uint64_t link_above) {
  const std::string blob = layout_.blob(content.digest);
  // Blobs have no executable bit.
  if (content.size > link_above && content.kind == Content::Kind::File) {
    if (!status_of(layout_.area("linked")).exists()) {
      write_file(layout_.area("linked"), "");
    }
    if (put_copy(spare, content.digest) && chmod(blob.c_str(), kReadOnly) == 0 &&
        link(blob.c_str(), to.c_str()) == 0) {
      return true;
    }
  }
  const auto copy = [&] {
    const mode_t mode = content.kind == Content::Kind::Executable ? 0777 : 0666;
    return copy_checked(blob, to, content.digest, mode);
  };
  return copy() || (put_copy(spare, content.digest) && copy());
}

std::optional<std::string> Store::get_link(const Content& link, const std::string& spare) {
  if (const std::string text = read_link(spare); Digest::of(text) == link.digest) {
    put_bytes(text);
  }
  return get_bytes(link.digest);
}

bool Store::get_copy(const Content& content, const std::string& to, const std::string& spare,
                     uint64_t link_above) {
  if (content.kind == Content::Kind::Link) {
    const std::optional<std::string> text = get_link(content, spare);
    if (text) {
      make_link(*text, to);
    }
    return text.has_value();
  }
  if (!content.is_folder()) {
    return get_file(content, to, spare, link_above);
  }
  const std::shared_ptr<const Tree> tree = get_tree(content, spare);
  return tree && write_folder(*tree, to, [&](const TreeEntry& entry, const std::string& path) {
           return get_file(entry.content, path, spare.empty() ? "" : join_path(spare, entry.path),
                           link_above);
         });
}

std::vector<RunRecord> Store::results(const ActionKey& key) {
  const std::string path = layout_.results(key);
  std::vector<RunRecord> records = read_results(path).value_or(std::vector<RunRecord>());
  std::erase_if(records, [&](const RunRecord& record) {
    return record.result.storage_key() != key ||
           std::ranges::any_of(record.result.outputs, [](const MadeOutput& output) {
             return output.path.empty() || leaves_folder(normal_path(output.path));
           });
  });
  return records;
}

std::optional<RunRecord> Store::record_of(const Result& result) {
  for (RunRecord& record : results(result.storage_key())) {
    if (record.result.run == result.run) {
      return std::move(record);
    }
  }
  return std::nullopt;
}

void Store::put_whole(const std::string& path, std::string_view bytes, bool sync) {
  const std::string draft = scratch_path();
  write_file(draft, bytes);
  install(draft, path, sync);
}

/// Builds of different snapshots may store results under one key at once.
FileLock Store::lock_results(const ActionKey& key) const {
  return FileLock::acquire(layout_.area("results.lock"), key.digest.low, FileLock::Mode::Exclusive);
}

void Store::write_results(const ActionKey& key, const std::vector<RunRecord>& records, bool sync) {
  if (records.empty()) {
    remove_tree(layout_.results(key));
  } else {
    put_whole(layout_.results(key), seal(records), sync);
  }
}

void Store::put_result(const RunRecord& record, bool sync) {
  const Result& result = record.result;
  const auto is_replaced = [&](const RunRecord& other) {
    const bool is_same = other.result.has_same_inputs(result);
    if (is_same) {
      const std::string list = layout_.area("replaced");
      write_all(open_file(list, O_WRONLY | O_CREAT | O_APPEND), "\n" + other.result.run, list);
    }
    return is_same;
  };
  const FileLock lock = lock_results(result.key);
  std::vector<RunRecord> records = results(result.storage_key());
  std::erase_if(records, is_replaced);
  records.insert(records.begin(), record);
  write_results(result.storage_key(), records, sync);
  // Earlier releases kept the results of all versions of the code under the key itself.
  records = result.strong_key.digest ? results(result.key) : std::vector<RunRecord>();
  if (std::erase_if(records, is_replaced) > 0) {
    write_results(result.key, records, false);
  }
}

Strings Store::path_sets(const ActionKey& key) const {
  return transformed(list_folder(layout_.path_sets(key)), [&](const FolderEntry& entry) {
    return read_if_present(join_path(layout_.path_sets(key), entry.name)).value_or("");
  });
}

void Store::put_path_set(const ActionKey& key, const std::string& bytes, bool sync) {
  if (const std::string path = join_path(layout_.path_sets(key), Digest::of(bytes).hex());
      try_read_file(path) != bytes) {
    put_whole(path, bytes, sync);
  }
}

std::vector<ActionKey> Store::aliases(const ActionKey& key) const {
  return read_aliases(layout_.aliases(key));
}

void Store::put_aliases(const ActionKey& key, const std::vector<ActionKey>& targets) {
  put_whole(layout_.aliases(key), seal(targets), false);
}

void Store::add_alias(const ActionKey& key, const ActionKey& target) {
  const FileLock lock = lock_results(key);
  if (std::vector<ActionKey> targets = aliases(key);
      key != target && std::ranges::count(targets, target) == 0) {
    targets.push_back(target);
    put_aliases(key, targets);
  }
}

void Store::remove_folder(const std::string& path) {
  const RemovalGuard doomed(scratch_);
  if (rename(path.c_str(), doomed.path().c_str()) != 0) {
    remove_tree(path);
  }
}

void Store::discard(const RunRecord& record) {
  const FileLock lock = lock_results(record.result.key);
  std::vector<RunRecord> records = results(record.result.storage_key());
  std::erase_if(records, [&](const RunRecord& other) { return other.result.run == record.result.run; });
  write_results(record.result.storage_key(), records, false);
  for (const Digest& digest : blobs_of(record, layout_)) {
    has_sound(layout_.blob(digest), digest);
  }
}

void Store::note_uses(const std::vector<ActionKey>& keys) noexcept {
  if (keys.empty()) {
    return;
  }
  try {
    // One small file for each distinct list costs far less than touching every result.
    std::string list;
    for (const ActionKey& key : keys) {
      list.append(reinterpret_cast<const char*>(&key.digest.low), sizeof(key.digest.low));
    }
    const std::string path = join_path(layout_.area("uses"), Digest::of(list).hex());
    if (!touch_file(path)) {
      put_whole(path, list, false);
    }
  } catch (const std::exception&) {
    return;  // The results only look older to gc.
  }
}

bool Store::has_content(const Content& content, const std::string& spare) {
  if (content.kind == Content::Kind::Link) {
    return get_link(content, spare).has_value();
  }
  if (!content.is_folder()) {
    return put_copy(spare, content.digest);
  }
  const std::shared_ptr<const Tree> tree = get_tree(content, spare);
  return tree && std::ranges::all_of(*tree, [&](const TreeEntry& entry) {
           return !entry.content.is_file() ||
                  put_copy(spare.empty() ? "" : join_path(spare, entry.path), entry.content.digest);
         });
}

void Store::put_linked(const std::string& path, const Scan& scan, bool sync) {
  if (sync) {
    sync_files(path);
  }
  for (const TreeEntry& entry : *scan.tree) {
    const std::string blob = layout_.blob(entry.content.digest);
    if (!entry.content.is_file() || (has_blob(entry.content.digest) && touch_file(blob))) {
      continue;
    }
    const std::string file = join_path(path, entry.path);
    const std::string draft = scratch_path();
    struct stat status{};
    const bool alone = lstat(file.c_str(), &status) == 0 && status.st_nlink == 1;
    if (alone && link(file.c_str(), draft.c_str()) == 0 && touch_file(draft)) {
      install(draft, blob, false);
    } else if (!put_copy(file, entry.content.digest)) {
      throw failure(printable(file) + " changed after its step ended");
    }
  }
  put_bytes(encode(*scan.tree));
}

}  // namespace mlbuild
