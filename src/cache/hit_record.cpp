#include "cache/hit_record.h"

#include <algorithm>
#include <future>
#include <span>
#include <utility>

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

using Kind = RecordedRead::Kind;

/// Keeps the items at `kept`, in that order. Returns the new index of each of those by its old one.
template <class T>
std::vector<uint32_t> keep_only(std::vector<T>& items, const std::vector<uint32_t>& kept) {
  std::vector<uint32_t> places(items.size());
  std::vector<T> remaining;
  remaining.reserve(kept.size());
  for (const uint32_t index : kept) {
    places[index] = static_cast<uint32_t>(remaining.size());
    remaining.push_back(std::move(items[index]));
  }
  items = std::move(remaining);
  return places;
}

template <class Items, class Test = std::identity>
std::vector<uint32_t> indexes_where(const Items& items, const Test& passes = {}) {
  std::vector<uint32_t> indexes;
  for (uint32_t i = 0; i < items.size(); ++i) {
    if (passes(items[i])) {
      indexes.push_back(i);
    }
  }
  return indexes;
}

/// Marks these indexes, and all that `next_of` leads to from one that was not yet marked.
template <class Next>
void mark_reachable(std::vector<uint32_t> pending, const Next& next_of, std::vector<bool>& marked) {
  for (size_t i = 0; i < pending.size(); ++i) {
    if (const uint32_t index = pending[i]; !marked[index]) {
      marked[index] = true;
      std::ranges::copy(next_of(index), std::back_inserter(pending));
    }
  }
}

void set_all(std::vector<bool>& flags, const std::vector<uint32_t>& indexes) {
  for (const uint32_t index : indexes) {
    flags[index] = true;
  }
}

}  // namespace

HitRecord HitRecord::read(const std::string& file, const Digest& circumstances) {
  HitRecord record = unseal<HitRecord>(try_read_file(file).value_or("")).value_or(HitRecord());
  if (record.circumstances_ != circumstances) {
    record = {};
    record.circumstances_ = circumstances;
  }
  record.dropped_.resize(record.hits_.size());
  return record;
}

void HitRecord::write(const std::string& file) && {
  std::vector<uint32_t> roots;
  std::vector<bool> used(reads_.size());
  for (const RememberedPattern& pattern : patterns_) {
    roots.insert(roots.end(), pattern.needs.begin(), pattern.needs.end());
    set_all(used, pattern.reads);
  }
  const std::vector<uint32_t> hit_places = keep_only(hits_, closure(roots));
  for (const RememberedHit& hit : hits_) {
    set_all(used, hit.reads);
  }
  const std::vector<uint32_t> read_places = keep_only(reads_, indexes_where(used));
  const auto renumber = [&](auto& item) {
    item.reads = transformed(item.reads, [&](uint32_t read) { return read_places[read]; });
    item.needs = transformed(item.needs, [&](uint32_t hit) { return hit_places[hit]; });
  };
  std::ranges::for_each(hits_, renumber);
  std::ranges::for_each(patterns_, renumber);
  make_folders(std::string(parent_path(file)));
  replace_file(file, seal(*this));
}

void HitRecord::verify(const Check& holds, const std::function<bool(const RememberedHit&)>& is_current) {
  if (patterns_.empty()) {
    return;
  }
  std::future<std::vector<uint32_t>> outdated =
      std::async(std::launch::async, [&] { return indexes_where(hits_, std::not_fn(is_current)); });
  verify_kinds(Kind::Settings, Kind::Listing, holds);
  verify_kinds(Kind::Source, Kind::Members, holds);
  drop(outdated.get());
  verify_kinds(Kind::Variables, Kind{UINT8_MAX}, holds);
}

void HitRecord::verify_kinds(Kind first, Kind last, const Check& holds) {
  std::vector<bool> wanted(reads_.size());
  for (size_t i = 0; i < hits_.size(); ++i) {
    if (!dropped_[i]) {
      set_all(wanted, hits_[i].reads);
    }
  }
  for (const RememberedPattern& pattern : patterns_) {
    set_all(wanted, pattern.reads);
  }
  std::vector<uint32_t> asked = indexes_where(wanted);
  std::erase_if(asked, [&](uint32_t i) { return reads_[i].kind < first || reads_[i].kind > last; });

  constexpr size_t kBatch = 64;
  std::vector<char> failed(reads_.size());
  parallel_for(asked.size(), kBatch,
               [&](size_t i) { failed[asked[i]] = static_cast<char>(!holds(reads_[asked[i]])); });

  const auto rests_on_failed = [&](const auto& item) {
    return std::ranges::any_of(item.reads, [&](uint32_t read) { return failed[read] != 0; });
  };
  std::erase_if(patterns_, rests_on_failed);
  drop(indexes_where(hits_, rests_on_failed));
}

void HitRecord::drop(const std::vector<uint32_t>& hits) {
  if (hits.empty()) {
    return;
  }
  std::vector<std::vector<uint32_t>> dependents(hits_.size());
  for (uint32_t i = 0; i < hits_.size(); ++i) {
    for (const uint32_t needed : hits_[i].needs) {
      dependents[needed].push_back(i);
    }
  }
  mark_reachable(hits, [&](uint32_t hit) { return std::span(dependents[hit]); }, dropped_);
  std::erase_if(patterns_, [&](const RememberedPattern& pattern) {
    return std::ranges::any_of(pattern.needs, [&](uint32_t needed) -> bool { return dropped_[needed]; });
  });
}

const RememberedPattern* HitRecord::find(const Pattern& pattern) const {
  const auto found = std::ranges::lower_bound(patterns_, pattern, {}, &RememberedPattern::pattern);
  return found != patterns_.end() && found->pattern == pattern ? &*found : nullptr;
}

std::vector<uint32_t> HitRecord::closure(const std::vector<uint32_t>& hits) const {
  std::vector<bool> reached(hits_.size());
  mark_reachable(hits, [&](uint32_t hit) { return std::span(hits_[hit].needs); }, reached);
  return indexes_where(reached);
}

std::vector<uint32_t> HitRecord::add(const RecordedReads& reads) {
  if (read_index_.empty()) {
    for (uint32_t i = 0; i < reads_.size(); ++i) {
      read_index_.emplace(Digest::of(encode(reads_[i])), i);
    }
  }
  std::vector<uint32_t> indexes;
  for (const RecordedRead& read : reads) {
    const auto [known, is_new] = read_index_.emplace(Digest::of(encode(read)), reads_.size());
    if (is_new) {
      reads_.push_back(read);
    }
    indexes.push_back(known->second);
  }
  return indexes;
}

uint32_t HitRecord::add(RememberedHit hit) {
  hits_.push_back(std::move(hit));
  dropped_.push_back(false);
  return static_cast<uint32_t>(hits_.size() - 1);
}

void HitRecord::add(RememberedPattern pattern) {
  const auto place = std::ranges::lower_bound(patterns_, pattern.pattern, {}, &RememberedPattern::pattern);
  patterns_.insert(place, std::move(pattern));
}

std::unordered_map<std::string, uint32_t> HitRecord::index() const {
  std::unordered_map<std::string, uint32_t> by_label;
  for (uint32_t i = 0; i < hits_.size(); ++i) {
    if (!dropped_[i]) {
      by_label.emplace(hits_[i].label.text(), i);
    }
  }
  return by_label;
}

}  // namespace mlbuild
