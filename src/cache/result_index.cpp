#include "cache/result_index.h"

#include "base/encoding.h"
#include "cache/workspace_use.h"

namespace mlbuild {
namespace {

using Kind = ObservedInput::Kind;

bool has_code(const ObservedInputs& inputs) {
  return std::ranges::count(inputs, Kind::Code, &ObservedInput::kind) > 0;
}

/// The inputs without what was found at their paths.
ObservedInputs path_set_of(ObservedInputs inputs, Granularity granularity) {
  for (ObservedInput& input : inputs) {
    input.state = {};
    if (input.kind == Kind::Code && granularity == Granularity::Bytes) {
      input = {Kind::File, input.name};
    } else if (input.kind == Kind::Listing) {
      input.detail.clear();
    }
  }
  sort_unique(inputs);
  return inputs;
}

ActionKey key_with(const Job& job, const ObservedInputs& inputs) {
  return {Digest::of(encode(job.key) + encode(inputs))};
}

ObservedInputs workspace_inputs_in(Store& store, const Result& result) {
  return decode<ObservedInputs>(store.get_bytes(result.workspace_inputs).value_or(""))
      .value_or(ObservedInputs());
}

IndexEntry entry_by_bytes(const Job& job, const ObservedInputs& inputs) {
  const ObservedInputs paths = path_set_of(inputs, Granularity::Bytes);
  return {encode(paths), key_with(job, with_present_states(paths, job))};
}

void add_entry(const IndexEntry& entry, const Result& result, Store& store, bool sync) {
  store.put_path_set(result.key, entry.path_set, sync);
  store.add_alias(entry.strong_key, result.storage_key());
}

}  // namespace

ActionKey strong_key_of(const Job& job, const ObservedInputs& workspace_inputs) {
  return entry_by_bytes(job, workspace_inputs).strong_key;
}

void put_indexed_result(const Job& job, const RunRecord& record, Store& store, bool sync) {
  const Result& result = record.result;
  if (result.workspace_inputs) {
    add_entry(entry_by_bytes(job, workspace_inputs_in(store, result)), result, store, sync);
    store.put_aliases(result.key, {result.storage_key()});
  }
  store.put_result(record, sync);
}

std::optional<IndexEntry> ResultIndex::entry_for(const Job& job, const Result& result,
                                                 Granularity granularity) {
  if (!result.workspace_inputs) {
    return {};
  }
  ObservedInputs inputs = workspace_inputs_in(store_, result);
  if (granularity == Granularity::Bytes) {
    return entry_by_bytes(job, inputs);
  }
  if (!has_code(inputs) || !analyzer_.select_functions(inputs, job)) {
    return {};
  }
  const std::string path_set = encode(path_set_of(std::move(inputs), granularity));
  const std::vector<ActionKey> keys = strong_keys(job, {path_set}, granularity);
  return keys.empty() ? std::nullopt : std::optional(IndexEntry{path_set, keys[0]});
}

void ResultIndex::add_by_function(const Job& job, const Result& result) {
  if (const std::optional<IndexEntry> entry = entry_for(job, result, Granularity::Functions)) {
    const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
    // After a harmless edit and --force, the new result takes precedence for the earlier text too.
    for (const ActionKey& earlier : store_.aliases(entry->strong_key)) {
      store_.add_alias(earlier, result.storage_key());
    }
    add_entry(*entry, result, store_, false);
  }
}

std::vector<ActionKey> ResultIndex::strong_keys(const Job& job, const Strings& path_sets,
                                                Granularity granularity) {
  std::vector<ActionKey> keys;
  for (const std::string& bytes : path_sets) {
    const std::optional<ObservedInputs> paths = decode<ObservedInputs>(bytes);
    if (!paths || has_code(*paths) != (granularity == Granularity::Functions)) {
      continue;
    }
    ObservedInputs inputs = with_present_states(*paths, job);
    if (granularity == Granularity::Bytes || analyzer_.digest_functions(inputs, job)) {
      keys.push_back(key_with(job, inputs));
    }
  }
  return keys;
}

std::vector<RunRecord> ResultIndex::candidates(const Job& job, Granularity granularity, const Result* known) {
  if (!job.action.readable) {
    return granularity == Granularity::Bytes ? store_.results(job.key) : std::vector<RunRecord>();
  }
  std::vector<ActionKey> keys = strong_keys(job, store_.path_sets(job.key), granularity);
  // The key itself has the results of earlier releases, and its alias is the latest result. That one is
  // always tried: a strong key by function needs the version of Python that made it, and Validator can use an
  // older one.
  if (granularity == Granularity::Functions) {
    keys.push_back(job.key);
  } else if (known != nullptr) {
    keys.push_back(known->storage_key());
  }
  for (size_t i = 0, count = keys.size(); i < count; ++i) {
    std::ranges::copy(store_.aliases(keys[i]), std::back_inserter(keys));
  }
  sort_unique(keys);
  std::vector<RunRecord> records;
  for (const ActionKey& key : keys) {
    std::ranges::move(store_.results(key), std::back_inserter(records));
  }
  std::erase_if(records, [&](const RunRecord& record) { return record.result.key != job.key; });
  std::ranges::stable_sort(records, std::greater(), &RunRecord::started_ms);
  return records;
}

std::optional<RunRecord> latest_record(const ActionKey& key, Store& store) {
  const std::vector<ActionKey> aliases = store.aliases(key);
  const std::vector<RunRecord> records = store.results(aliases.empty() ? key : aliases[0]);
  return records.empty() ? std::nullopt : std::optional(records[0]);
}

}  // namespace mlbuild
