#include "cache/file_order.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/units.h"
#include "cache/file_searches.h"
#include "cache/lazy_files.h"
#include "cache/time_queries.h"
#include "cache/workspace_inputs.h"
#include "graph/command.h"

namespace mlbuild {
namespace {

using Role = FileTime::Role;

/// The fact by which the lineage knows a run's stored FileOrder.
constexpr std::string_view kOrderFact = "file_order";

/// A file or folder of the user's that a step is shown.
struct OwnEntry {
  Role role;
  std::string path;
  std::string on_disk;
  Digest digest;
};

/// Is given a path that ends in the entry's name.
using EntryFilter = std::function<bool(std::string_view path, const Content& content)>;

/// How `each` divides its input has nothing to do with times, so those of that input never count.
bool is_divided(const Job& job, size_t file) {
  const UsedInput& input = job.action.files[file];
  return job.local[file].is_share ||
         (job.action.each && !input.is_source() && input.name == job.action.each->input);
}

std::span<const TreeEntry> entries_of(const std::shared_ptr<const Tree>& tree) {
  return tree ? std::span(*tree) : std::span<const TreeEntry>();
}

std::vector<OwnEntry> own_entries(const Job& job, std::span<const TreeEntry> readable,
                                  const EntryFilter& filter = {}) {
  std::vector<OwnEntry> entries;
  const auto add = [&](Role role, std::string_view name, std::string_view on_disk, const TreeEntry& below) {
    if (!filter || filter(below.path.empty() ? on_disk : below.path, below.content)) {
      entries.push_back(
          {role, join_path(name, below.path), join_path(on_disk, below.path), below.content.digest});
    }
  };
  for (const TreeEntry& entry : readable) {
    add(Role::Readable, "", job.readable_folder, entry);
  }
  for (size_t i = 0; i < job.local.size(); ++i) {
    const UsedInput& file = job.action.files[i];
    const LocalFile& local = job.local[i];
    if (local.is_stored || is_divided(job, i)) {
      continue;
    }
    const Role role = file.is_source() ? Role::Source : Role::Input;
    add(role, file.name, local.path, {.content = file.content});
    for (const TreeEntry& entry : entries_of(local.scan.tree)) {
      add(role, file.name, local.path, entry);
    }
    // A glob names files, and the code may compare the folders that they are in.
    for (std::string_view above = parent_path(file.name), on_disk = parent_path(local.path);
         file.is_source() && !above.empty() && !leaves_folder(above);
         above = parent_path(above), on_disk = parent_path(on_disk)) {
      add(role, above, on_disk, {});
    }
  }
  return entries;
}

/// A name in a listing comes without its time.
Tree looked_at(const Job& job, const ObservedInputs* used) {
  if (used == nullptr || !job.action.readable) {
    return {};
  }
  ObservedInputs inputs = *used;
  std::erase_if(inputs, [](const ObservedInput& input) {
    return input.kind == ObservedInput::Kind::Listing || input.kind == ObservedInput::Kind::Module;
  });
  return used_part(inputs, *tree_shown(job, inputs));
}

/// Those of other steps' outputs, by their paths as inputs.
std::map<std::string, int64_t> output_times(const Job& job, Store& store) {
  std::map<std::string, int64_t> times;
  for (size_t i = 0; i < job.local.size(); ++i) {
    const UsedInput& file = job.action.files[i];
    const OutputTimes& made = job.local[i].times;
    if (made.own == 0 || is_divided(job, i)) {
      continue;
    }
    // A folder of several outputs is as new as the latest of them.
    for (std::string_view path = file.name; !path.empty(); path = parent_path(path)) {
      int64_t& time = times[std::string(path)];
      time = std::max(time, made.own);
    }
    if (!file.content.is_folder()) {
      continue;
    }
    const std::shared_ptr<const Tree> tree = store.get_tree(file.content, job.local[i].path);
    const std::optional<std::vector<int64_t>> entries =
        made.blob.is_file() ? decode<std::vector<int64_t>>(store.get_bytes(made.blob.digest).value_or(""))
                            : made.entries;
    if (!tree || !entries || entries->size() != tree->size()) {
      const std::string producer = printable(file.origin_for_display());
      throw failure(
          fmt::format("code that it is shown asks for files' times, and the store has lost those of {}",
                      producer),
          fmt::format("run `mlbuild --force {}`", producer));
    }
    for (size_t entry = 0; entry < tree->size(); ++entry) {
      times[join_path(file.name, (*tree)[entry].path)] = (*entries)[entry];
    }
  }
  return times;
}

std::vector<FileTime> real_times(const Job& job, const std::vector<OwnEntry>& own, Store& store) {
  std::vector<FileTime> files(own.size());
  parallel_for(own.size(), 256, [&](size_t i) {
    files[i] = {own[i].role, own[i].path, status_of(own[i].on_disk).modified_ns};
  });
  for (const auto& [path, time] : output_times(job, store)) {
    files.push_back({Role::Input, path, time});
  }
  sort_unique(files);
  return files;
}

/// Leaves out the code and the folders above it, so that to save or check out a script reruns nothing. A
/// folder that holds all the rest goes too, as there is nothing beside it to prefer.
FileOrder order_of(std::vector<FileTime> files) {
  std::set<std::string, std::less<>> code;
  for (const FileTime& file : files) {
    if (file.role != Role::Input && is_named_as_code(file.path)) {
      for (std::string_view path = file.path; !path.empty(); path = parent_path(path)) {
        code.emplace(path);
      }
    }
  }
  std::erase_if(files,
                [&](const FileTime& file) { return file.role != Role::Input && code.contains(file.path); });
  const auto is_in_first = [&](const FileTime& file) {
    return file.role == files[0].role && is_within(file.path, files[0].path);
  };
  while (!files.empty() && std::ranges::all_of(files, is_in_first)) {
    files.erase(files.begin());
  }
  std::vector<int64_t> times = transformed(files, &FileTime::time);
  sort_unique(times);
  for (FileTime& file : files) {
    file.time = std::ranges::lower_bound(times, file.time) - times.begin();
  }
  return files;
}

/// A script may have no ending, but so may each file of a dataset.
bool may_be_code(const std::string& command, std::string_view path, const Content& content) {
  const std::string_view name = file_name(path);
  const bool is_run =
      content.kind == Content::Kind::Executable || name == "Makefile" || contains(command, name);
  return content.is_file() && content.size <= kMiB && (contains(name, ".") ? is_named_as_code(name) : is_run);
}

TimeQuery query_in_declaration(const Action& action, Store& store) {
  Strings texts{join(action.command.words, " ")};
  for (const Named<Value>& param : action.params) {
    texts.push_back(param.value.json());
  }
  for (const UsedInput& file : action.files) {
    if (file.is_excerpt && is_named_as_code(file.name)) {
      texts.push_back(store.get_bytes(file.content.digest).value_or(""));
    }
  }
  return time_query_in(join(texts, "\n"));
}

}  // namespace

std::shared_ptr<const ShownTimes> times_to_show(const Job& job, Store& store) {
  const std::vector<OwnEntry> code =
      own_entries(job, entries_of(job.action.readable),
                  std::bind_front(may_be_code, text_with_params(job.action.command, job.action.params)));
  const Strings answers = search_files(
      transformed(code, [](const OwnEntry& file) { return SearchedFile{file.on_disk, file.digest}; }),
      "times", [](std::string_view text) { return encode(time_query_in(text)); }, store);
  const std::vector<TimeQuery> queries =
      transformed(answers, [](const std::string& answer) { return decode<TimeQuery>(answer).value(); });
  TimeQuery most = query_in_declaration(job.action, store);
  ShownTimes shown{.is_asked = most != TimeQuery::None};
  for (size_t i = 0; i < code.size(); ++i) {
    most = std::max(most, queries[i]);
    if (queries[i] != TimeQuery::None && code[i].role == Role::Readable) {
      shown.askers.push_back(code[i].path);
    } else if (queries[i] != TimeQuery::None) {
      shown.is_asked = true;
    }
  }
  if (most == TimeQuery::None) {
    return nullptr;
  }
  shown.by_ctime = most == TimeQuery::Ctime;
  shown.files = real_times(job, own_entries(job, entries_of(job.action.readable)), store);
  return std::make_shared<const ShownTimes>(std::move(shown));
}

std::optional<FileOrder> order_seen(const Job& job, const ObservedInputs* used) {
  if (!job.times) {
    return std::nullopt;
  }
  const Tree seen = looked_at(job, used);
  const auto was_read = [&](const std::string& path) {
    const TreeEntry* entry = find_entry(seen, path);
    return entry != nullptr && entry->content.size > 0;
  };
  if (!job.times->is_asked && std::ranges::none_of(job.times->askers, was_read)) {
    return std::nullopt;
  }
  std::vector<FileTime> files = job.times->files;
  std::erase_if(files, [&](const FileTime& file) {
    return file.role == Role::Readable && find_entry(seen, file.path) == nullptr;
  });
  // The step saw the lazy files' own times.
  for (const TreeEntry& entry : seen) {
    if (find_entry(*job.action.readable, entry.path) == nullptr) {
      files.push_back(
          {Role::Readable, entry.path, status_of(join_path(job.readable_folder, entry.path)).modified_ns});
    }
  }
  sort_unique(files);
  return order_of(std::move(files));
}

FileOrder order_now(const Job& job, const ObservedInputs* used, Store& store) {
  return order_of(real_times(job, own_entries(job, looked_at(job, used)), store));
}

void record_order(const FileOrder& order, Store& store, RunRecord& record) {
  record.result.file_order = store.put_bytes(encode(order));
  record.facts.push_back({std::string(kOrderFact), record.result.file_order.hex()});
}

std::shared_ptr<const ShownTimes> times_to_repeat(const RunRecord& record, Store& store) {
  constexpr int64_t kSecond = 1'000'000'000;
  constexpr int64_t kYear2000 = 946'684'800;
  const Fact* fact = find_named(record.facts, kOrderFact);
  const std::optional<Digest> digest = fact != nullptr ? Digest::parse(fact->value) : std::nullopt;
  std::optional<FileOrder> order =
      digest ? decode<FileOrder>(store.get_bytes(*digest).value_or("")) : std::nullopt;
  if (!order) {
    return nullptr;
  }
  for (FileTime& file : *order) {
    file.time = (kYear2000 + file.time) * kSecond;
  }
  return std::make_shared<const ShownTimes>(ShownTimes{.by_ctime = true, .files = std::move(*order)});
}

RecordedRead read_own_times(const Job& job, const ObservedInputs* used) {
  return read_own_times(encode(transformed(own_entries(job, looked_at(job, used)), &OwnEntry::on_disk)));
}

RecordedRead read_own_times(const std::string& subject) {
  const std::vector<int64_t> times = transformed(
      decode<Strings>(subject).value(), [](const std::string& path) { return status_of(path).modified_ns; });
  return {RecordedRead::Kind::Times, subject, Digest::of(encode(times))};
}

}  // namespace mlbuild
