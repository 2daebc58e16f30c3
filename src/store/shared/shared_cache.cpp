#include "store/shared/shared_cache.h"

#include <fmt/format.h>

#include <algorithm>

#include "action/code_use.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/path.h"
#include "base/units.h"
#include "graph/label.h"
#include "os/libraries/sha256.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

constexpr size_t kUploaders = 4;

std::string action_name(const std::string& manifest) {
  return "ac/" + sha256_of("mlbuild shared result 1\n" + manifest);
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
  return whole ||
         (attempt(false, [&] { whole = download_blobs(*remote_, store_, absent, notice_); }) && whole);
}

bool SharedCache::upload(const std::vector<SharedBlob>& blobs, bool even_if_there) {
  return attempt(true, [&] {
    upload_blobs(*remote_, store_, even_if_there ? blobs : missing_from(*remote_, blobs), notice_);
  });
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

std::vector<SharedResult> SharedCache::read_results(const std::vector<SharedBlob>& records,
                                                    const ActionKey& key) {
  std::vector<SharedResult> results;
  for (const SharedBlob& blob : records) {
    const RemovalGuard file(store_.scratch_path());
    const bool sound =
        get_checked(*remote_, blob.sha256, file.path(), {}) && status_of(file.path()).size <= kLargestRecord;
    std::optional<SharedResult> result = sound ? decode<SharedResult>(read_file(file.path())) : std::nullopt;
    if (result && result->record.result.key == key && is_name(result->record.result.run) &&
        result->record.status == RunStatus::Done) {
      results.push_back(std::move(*result));
    }
  }
  return results;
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
  const std::lock_guard lock(mutex_);
  distrusted_.insert(result.record.result.key);
  return false;
}

bool SharedCache::find(const Manifest& manifest, const std::function<bool(const RunRecord&)>& take) {
  const ActionKey key = manifest.key();
  const auto is_distrusted = [&] {
    const std::lock_guard lock(mutex_);
    return distrusted_.contains(key);
  };
  const auto offer = [&](const SharedResult& result) {
    const RunRecord& record = result.record;
    std::vector<Digest> details{record.result.host_inputs, record.result.workspace_inputs, record.result.log,
                                record.history};
    for (const MadeOutput& output : record.result.outputs) {
      details.push_back(output.content.is_folder() ? output.content.digest : Digest());
    }
    if (is_distrusted() || !download_of(result, details)) {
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
  };
  if (!remote_) {
    return false;
  }
  std::vector<SharedResult> results = read_memo(key);
  if (std::ranges::any_of(results, offer)) {
    return true;
  }
  const auto ask = [&] {
    results = read_results(listed_records(*remote_, store_, action_name(manifest.text())), key);
    if (!results.empty()) {
      write_memo(key, results);
    }
  };
  return !is_distrusted() && attempt(false, ask) && std::ranges::any_of(results, offer);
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

void SharedCache::publish(Upload next) {
  RunRecord& record = next.record;
  // A checkpoint is large, and of use only to the next run here.
  record.checkpoint = {};
  const ActionKey key = record.result.key;
  const std::string name = action_name(next.manifest.text());
  std::vector<Digest> digests = blobs_of(record, store_.layout());
  std::erase_if(digests, [&](const Digest& digest) { return next.withheld.contains(digest); });
  // A step may have copied such a text to its outputs, and those go whole.
  if (!next.withheld.empty()) {
    std::ranges::copy(
        blobs_of({.result = {.outputs = record.result.outputs, .log = record.result.log}}, store_.layout()),
        std::back_inserter(digests));
  }
  std::ranges::sort(digests);
  digests.erase(std::unique(digests.begin(), digests.end()), digests.end());
  SharedResult result{std::move(record), {}, std::move(next.outlines)};
  for (const Digest& digest : digests) {
    if (!store_.has_blob(digest)) {
      return;
    }
    result.blobs.push_back(describe_blob(digest, store_.layout()));
  }

  std::vector<SharedBlob> records{describe_blob(store_.put_bytes(encode(result)), store_.layout())};
  std::unique_lock lock(mutex_);
  const bool repairs = distrusted_.contains(key);
  lock.unlock();
  if (!upload(result.blobs, repairs) || !upload(records, true)) {
    return;
  }
  for (const SharedBlob& other : listed_records(*remote_, store_, name)) {
    const std::vector<SharedResult> read = read_results({other}, key);
    if (!repairs && !read.empty() && !read[0].record.result.has_same_inputs(result.record.result)) {
      records.push_back(other);
    }
  }
  put_listing(*remote_, store_, name, records, result.blobs);
  write_memo(key, {result});
}

bool SharedCache::is_shared_already(const Upload& upload) {
  const RunRecord& record = upload.record;
  const std::vector<SharedResult> results =
      read_results(listed_records(*remote_, store_, action_name(upload.manifest.text())), record.result.key);
  if (!supersedes(results, record)) {
    return false;
  }
  write_memo(record.result.key, results);
  return true;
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
        if (!next.only_if_new || !is_shared_already(next)) {
          publish(std::move(next));
        }
      });
      waiting.lock();
    }
  });
}

std::optional<RunRecord> SharedCache::record_to_offer(const Result& result) {
  if (!is_writable() || believed_until(result) > unix_nanoseconds()) {
    return std::nullopt;
  }
  for (RunRecord& record : store_.results(result.key)) {
    if (record.result.run == result.run) {
      return std::move(record);
    }
  }
  return std::nullopt;
}

int64_t SharedCache::believed_until(const Result& result) {
  constexpr int64_t kDay = int64_t{24} * 3600 * 1'000'000'000;
  for (const RunRecord& record :
       result.accepted_from.empty() ? store_.results(result.key) : std::vector<RunRecord>()) {
    if (record.result.run == result.run) {
      return supersedes(read_memo(result.key), record) ? status_of(memo_path(result.key)).modified_ns + kDay
                                                       : 0;
    }
  }
  return unix_nanoseconds() + kDay;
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
