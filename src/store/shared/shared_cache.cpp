#include "store/shared/shared_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "action/code_use.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/path.h"
#include "graph/label.h"
#include "os/libraries/sha256.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

constexpr size_t kUploaders = 4;

std::string listing_name(const Manifest& manifest, const std::string& part) {
  return "ac/" + sha256_of("mlbuild shared result 1\n" + manifest.text() + part);
}

std::string results_name(const Manifest& manifest, const ActionKey& storage_key) {
  return listing_name(manifest, storage_key == manifest.key() ? "" : storage_key.digest.hex());
}

std::string path_sets_name(const Manifest& manifest) {
  return listing_name(manifest, "path sets");
}

std::string run_name(const std::string& run) {
  return "ac/" + sha256_of("mlbuild shared run 1\n" + run);
}

bool supersedes(const std::vector<SharedResult>& results, const RunRecord& record) {
  return std::ranges::any_of(results, [&](const SharedResult& other) {
    return other.record.result.has_same_inputs(record.result) && other.record.started_ms >= record.started_ms;
  });
}

}  // namespace

SharedCache::SharedCache(const CacheSettings& settings, const std::string& top, Store& store,
                         std::function<void(const std::string&)> notice)
    : url_(url_for_display(settings.remote)),
      remote_(settings.remote.empty() ? nullptr : CacheBackend::open(settings.remote, top, store.scratch())),
      store_(store),
      notice_(std::move(notice)),
      writes_(!settings.read_only) {}

SharedCache::~SharedCache() {
  writes_ = false;
  finish();
}

bool SharedCache::attempt(bool writes, const std::function<void()>& work) {
  if (writes ? !is_writable() : !is_readable()) {
    return false;
  }
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    writes_ = false;
    down_ = down_ || !writes;
    if (interrupt_count() == 0 && !warned_.exchange(true)) {
      notice_(fmt::format("the shared cache {} cannot be {}, so mlbuild goes on without it: {}",
                          printable(url_), writes ? "written" : "read", error.what()));
    }
    return false;
  }
}

bool SharedCache::download(const std::vector<SharedBlob>& blobs) {
  const std::vector<SharedBlob> absent = missing_from(store_, blobs);
  bool whole = absent.empty();
  return whole || (attempt(false, [&] { whole = download_blobs(*remote_, store_, absent); }) && whole);
}

bool SharedCache::upload(const std::vector<SharedBlob>& blobs, bool even_if_there) {
  return attempt(
      true, [&] { upload_blobs(*remote_, store_, even_if_there ? blobs : missing_from(*remote_, blobs)); });
}

std::string SharedCache::memo_path(const ActionKey& key) const {
  return fmt::format("{}/{}/{}", store_.layout().area("shared"), Digest::of(url_).hex(), key.digest.hex());
}

std::vector<SharedResult> SharedCache::read_memo(const ActionKey& key) const {
  return unseal<std::vector<SharedResult>>(try_read_file(memo_path(key)).value_or(""))
      .value_or(std::vector<SharedResult>());
}

void SharedCache::write_memo(const ActionKey& key, const std::vector<SharedResult>& results) {
  make_folders(std::string(parent_path(memo_path(key))));
  replace_file(memo_path(key), seal(results));
}

std::optional<SharedResult> SharedCache::read_result(const SharedBlob& blob, const ActionKey& key) {
  std::optional<SharedResult> result =
      decode<SharedResult>(download_record(*remote_, store_, blob.sha256).value_or(""));
  const bool is_usable = result && result->record.result.key == key && is_name(result->record.result.run) &&
                         result->record.status == RunStatus::Done;
  return is_usable ? result : std::nullopt;
}

std::vector<SharedResult> SharedCache::ask_results(const Manifest& manifest, const ActionKey& storage_key) {
  std::vector<SharedResult> results;
  for (const SharedBlob& blob : listed_records(*remote_, store_, results_name(manifest, storage_key))) {
    if (std::optional<SharedResult> result = read_result(blob, manifest.key())) {
      results.push_back(std::move(*result));
    }
  }
  if (!results.empty()) {
    write_memo(storage_key, results);
  }
  return results;
}

/// The store keeps them, so each is downloaded once.
Strings SharedCache::ask_path_sets(const Manifest& manifest) {
  const Strings known = transformed(store_.path_sets(manifest.key()), sha256_of);
  const std::vector<SharedBlob> listed = listed_records(*remote_, store_, path_sets_name(manifest));
  transfer_each(listed.size(), [&](size_t i) {
    if (const auto bytes = contains(known, listed[i].sha256)
                               ? std::nullopt
                               : download_record(*remote_, store_, listed[i].sha256)) {
      store_.put_path_set(manifest.key(), *bytes, false);
    }
  });
  return store_.path_sets(manifest.key());
}

bool SharedCache::is_distrusted(const ActionKey& key) {
  const std::lock_guard lock(mutex_);
  return distrusted_.contains(key);
}

bool SharedCache::download_of(const SharedResult& result, const std::vector<Digest>& digests) {
  std::set<Digest> wanted(digests.begin(), digests.end());
  wanted.erase(Digest());
  std::vector<SharedBlob> blobs;
  std::ranges::copy_if(result.blobs, std::back_inserter(blobs),
                       [&](const SharedBlob& blob) { return wanted.erase(blob.digest) > 0; });
  if (wanted.empty() && download(blobs)) {
    return true;
  }
  remove_tree(memo_path(result.record.result.key));
  remove_tree(memo_path(result.record.result.storage_key()));
  const std::lock_guard lock(mutex_);
  distrusted_.insert(result.record.result.storage_key());
  to_repair_.insert(result.record.result.key);
  return false;
}

bool SharedCache::offer(const SharedResult& result, const Take& take) {
  const RunRecord& record = result.record;
  std::vector<Digest> details{record.result.host_inputs, record.result.workspace_inputs, record.result.log,
                              record.history, record.result.file_order};
  for (const MadeOutput& output : record.result.outputs) {
    details.push_back(output.content.is_folder() ? output.content.digest : Digest());
    details.push_back(output.times.blob.digest);
  }
  if (is_distrusted(record.result.storage_key()) || !download_of(result, details)) {
    return false;
  }
  if (record.result.workspace_inputs) {
    const std::string bytes = store_.get_bytes(record.result.workspace_inputs).value_or("");
    std::vector<Digest> texts = code_texts(decode<ObservedInputs>(bytes).value_or(ObservedInputs()));
    std::erase_if(texts, [&](const Digest& text) {
      return std::ranges::count(result.blobs, text, &SharedBlob::digest) == 0;
    });
    if (!download_of(result, texts)) {
      return false;
    }
  }
  for (const SharedOutline& outline : result.outlines) {
    const std::string folder = join_path(store_.layout().area("outlines"), outline.folder);
    if (is_name(replace_all(outline.folder, "3.", "")) &&
        !status_of(join_path(folder, outline.text.hex())).exists()) {
      make_folders(folder);
      replace_file(join_path(folder, outline.text.hex()), outline.bytes);
    }
  }
  {
    const std::lock_guard lock(mutex_);
    offered_[record.result.run] = std::make_shared<const SharedResult>(result);
  }
  return take(record);
}

bool SharedCache::find(const Manifest& manifest, const Take& take, const StrongKeys& strong_keys) {
  const ActionKey key = manifest.key();
  const auto search = [&](const Strings& path_sets, bool asks) {
    for (const Granularity granularity : {Granularity::Bytes, Granularity::Functions}) {
      std::vector<ActionKey> keys =
          strong_keys ? strong_keys(path_sets, granularity) : std::vector<ActionKey>();
      if (granularity == Granularity::Functions) {
        keys.push_back(key);
      }
      std::vector<std::vector<SharedResult>> lists(keys.size());
      const auto ask = [&](size_t i) {
        lists[i] = is_distrusted(keys[i]) ? std::vector<SharedResult>() : ask_results(manifest, keys[i]);
      };
      if (!asks) {
        std::ranges::transform(keys, lists.begin(), std::bind_front(&SharedCache::read_memo, this));
      } else if (!attempt(false, [&] { transfer_each(keys.size(), ask); })) {
        return false;
      }
      for (const SharedResult& result : std::views::join(lists)) {
        if (offer(result, take)) {
          return true;
        }
      }
    }
    return false;
  };
  if (!remote_) {
    return false;
  }
  Strings path_sets = strong_keys ? store_.path_sets(key) : Strings();
  if (search(path_sets, false)) {
    return true;
  }
  return (!strong_keys || attempt(false, [&] { path_sets = ask_path_sets(manifest); })) &&
         search(path_sets, true);
}

std::shared_ptr<const SharedResult> SharedCache::offered(const std::string& run) {
  const std::lock_guard lock(mutex_);
  const auto found = offered_.find(run);
  return found == offered_.end() ? nullptr : found->second;
}

bool SharedCache::has_files(const std::string& run) {
  const std::shared_ptr<const SharedResult> result = offered(run);
  bool whole = result && std::ranges::all_of(result->blobs, is_sha256, &SharedBlob::sha256);
  return whole && attempt(false, [&] { whole = missing_from(*remote_, result->blobs).empty(); }) && whole;
}

bool SharedCache::supply(const std::string& run, const Content& content) {
  const std::shared_ptr<const SharedResult> result = offered(run);
  if (!result) {
    return true;
  }
  std::vector<Digest> digests{content.digest};
  if (content.is_folder()) {
    const std::shared_ptr<const Tree> tree = store_.get_tree(content.digest);
    // A listing that would lead out of its folder reads as none. No blob has this digest.
    digests = {tree ? Digest() : Digest{1, 1}};
    for (const TreeEntry& entry : tree ? *tree : Tree()) {
      digests.push_back(entry.content.digest);
    }
  }
  return download_of(*result, digests);
}

bool SharedCache::has_result_of(const std::string& run) {
  return remote_->has({run_name(run), std::nullopt});
}

bool SharedCache::supply_output(const RunRecord& record, const Content& content) {
  const auto take = [&](const RunRecord& other) {
    const std::shared_ptr<const SharedResult> result = offered(other.result.run);
    return result && std::ranges::count(result->blobs, content.digest, &SharedBlob::digest) > 0 &&
           supply(other.result.run, content);
  };
  std::optional<SharedResult> own;
  if (!offered(record.result.run)) {
    attempt(false, [&] {
      for (const SharedBlob& blob : listed_records(*remote_, store_, run_name(record.result.run))) {
        own = read_result(blob, record.result.key);
      }
    });
  }
  return (own ? offer(*own, take) : take(record)) || find(Manifest(record.manifest), take);
}

void SharedCache::publish(Upload next) {
  RunRecord& record = next.record;
  // A checkpoint is large, and of use only to the next run here.
  record.checkpoint = {};
  const ActionKey key = record.result.key;
  std::vector<Digest> digests = blobs_of(record, store_.layout());
  std::erase_if(digests, [&](const Digest& digest) { return next.withheld.contains(digest); });
  // A step may have copied a withheld Python file to its outputs, and those go whole.
  if (!next.withheld.empty()) {
    std::ranges::copy(
        blobs_of({.result = {.outputs = record.result.outputs, .log = record.result.log}}, store_.layout()),
        std::back_inserter(digests));
  }
  sort_unique(digests);
  SharedResult result{std::move(record), {}, std::move(next.outlines)};
  for (const Digest& digest : digests) {
    if (!store_.has_blob(digest)) {
      return;
    }
    result.blobs.push_back(describe_blob(digest, store_.layout()));
  }

  const SharedBlob own = describe_blob(store_.put_bytes(encode(result)), store_.layout());
  std::unique_lock lock(mutex_);
  const bool repairs = to_repair_.contains(key);
  lock.unlock();
  if (!upload(result.blobs, repairs) || !upload({own}, true)) {
    return;
  }
  put_listing(*remote_, store_, run_name(result.record.result.run), {own}, {});
  std::vector<ActionKey> storage_keys{key, result.record.result.storage_key()};
  std::ranges::transform(next.index, std::back_inserter(storage_keys), &IndexEntry::strong_key);
  for (std::set<ActionKey> listed; !storage_keys.empty();) {
    const ActionKey storage_key = storage_keys.back();
    storage_keys.pop_back();
    if (listed.insert(storage_key).second) {
      std::ranges::copy(list_result(next.manifest, storage_key, own, result),
                        std::back_inserter(storage_keys));
    }
  }
  write_memo(result.record.result.storage_key(), {result});
}

/// Puts a result first in one listing. Returns the storage keys of the older results there, which are of
/// texts that differ only harmlessly: after --force, the new result takes precedence for those too.
std::vector<ActionKey> SharedCache::list_result(const Manifest& manifest, const ActionKey& storage_key,
                                                const SharedBlob& own, const SharedResult& result) {
  const ActionKey key = manifest.key();
  const std::string name = results_name(manifest, storage_key);
  std::vector<SharedBlob> records{own};
  std::vector<ActionKey> older;
  for (const SharedBlob& blob : listed_records(*remote_, store_, name)) {
    const std::optional<SharedResult> other = read_result(blob, key);
    const ActionKey others_key = other ? other->record.result.storage_key() : ActionKey();
    // Of the results that have a strong key, the key itself lists only the latest, to explain a miss by.
    if (!other || is_distrusted(others_key) || other->record.result.has_same_inputs(result.record.result) ||
        (storage_key == key && others_key != key)) {
      continue;
    }
    records.push_back(blob);
    if (other->record.started_ms < result.record.started_ms) {
      older.push_back(others_key);
    }
  }
  put_listing(*remote_, store_, name, records, result.blobs);
  return older;
}

/// No back end can change a listing atomically, so another build may write over these. They are read back
/// here, and checked again after the upload, and on the first hit of each later day.
void SharedCache::list_path_sets(const Upload& next) {
  constexpr int kMostTries = 5;
  const std::vector<SharedBlob> own = transformed(next.index, [&](const IndexEntry& entry) {
    return describe_blob(store_.put_bytes(entry.path_set), store_.layout());
  });
  for (int tries = 0; !own.empty() && tries < kMostTries && (tries > 0 || upload(own)); ++tries) {
    std::vector<SharedBlob> listed = listed_records(*remote_, store_, path_sets_name(next.manifest));
    const size_t before = listed.size();
    for (const SharedBlob& blob : own) {
      if (std::ranges::count(listed, blob.sha256, &SharedBlob::sha256) == 0) {
        listed.push_back(blob);
      }
    }
    if (listed.size() == before) {
      return;
    }
    put_listing(*remote_, store_, path_sets_name(next.manifest), listed, {});
  }
}

void SharedCache::upload_result(Upload upload) {
  if (!is_writable()) {
    return;
  }
  const std::lock_guard lock(mutex_);
  to_upload_.push_back(std::move(upload));
  queued_.notify_one();
  if (uploaders_.size() == kUploaders) {
    return;
  }
  uploaders_.emplace_back([this] {
    std::unique_lock waiting(mutex_);
    while (true) {
      queued_.wait(waiting, [this] { return closing_ || !to_upload_.empty(); });
      if (to_upload_.empty()) {
        return;
      }
      Upload next = std::move(to_upload_.front());
      to_upload_.pop_front();
      waiting.unlock();
      attempt(true, [&] {
        list_path_sets(next);
        if (!next.only_if_new ||
            !supersedes(ask_results(next.manifest, next.record.result.storage_key()), next.record)) {
          publish(next);
          list_path_sets(next);
        }
      });
      waiting.lock();
    }
  });
}

std::optional<RunRecord> SharedCache::record_to_offer(const Result& result) {
  return is_writable() && believed_until(result) <= unix_nanoseconds() ? store_.record_of(result)
                                                                       : std::nullopt;
}

int64_t SharedCache::believed_until(const Result& result) {
  constexpr int64_t kDay = int64_t{24} * 3600 * 1'000'000'000;
  const std::optional<RunRecord> record =
      result.accepted_from.empty() ? store_.record_of(result) : std::nullopt;
  if (!record) {
    return unix_nanoseconds() + kDay;
  }
  const ActionKey key = result.storage_key();
  return supersedes(read_memo(key), *record) ? status_of(memo_path(key)).modified_ns + kDay : 0;
}

void SharedCache::finish() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  std::vector<std::thread> threads = std::exchange(uploaders_, {});
  lock.unlock();
  queued_.notify_all();
  std::ranges::for_each(threads, &std::thread::join);
}

}  // namespace mlbuild
