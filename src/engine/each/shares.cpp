#include "engine/each/shares.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <unordered_map>

#include "base/encoding.h"
#include "base/first_few.h"
#include "base/parallel.h"
#include "base/path.h"
#include "store/unnamed_outputs.h"
#include "worker/outputs/share_lookups.h"

namespace mlbuild {
namespace {

/// A file's name without its last ending. A number, as in part.001, is no ending.
std::string_view stem_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  const bool has_ending =
      dot != std::string_view::npos && dot > 0 && name.find_first_not_of("0123456789", dot + 1) < name.size();
  return has_ending ? name.substr(0, dot) : name;
}

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

/// A sample has at most this many kinds of file, such as image, mask and depth. More names are samples or
/// classes.
constexpr size_t kMostKinds = 16;

/// For each stem, the start of it that names its sample: 1 for 1_mask, and scan for scan.nii beside scan.
std::unordered_map<std::string_view, std::string_view> sample_names(
    const std::vector<const TreeEntry*>& files) {
  std::unordered_map<std::string_view, std::string_view> names;
  for (const TreeEntry* file : files) {
    names.emplace(stem_of(file_name(file->path)), stem_of(file_name(file->path)));
  }
  std::map<std::string_view, std::vector<std::string_view>, std::greater<>> stems_by_start;
  for (const auto& [stem, name] : names) {
    for (size_t end = 1; (end = stem.find_first_of("._- ", end)) < stem.size() - 1; ++end) {
      const bool has_word_after_number = is_digit(stem[end - 1]) && !is_digit(stem[end + 1]);
      if (has_word_after_number || names.contains(stem.substr(0, end))) {
        stems_by_start[stem.substr(0, end)].push_back(stem);
      }
    }
  }
  // The shortest start of a stem comes last, and so wins.
  for (const auto& [start, stems] : stems_by_start) {
    for (const std::string_view stem :
         std::span(stems).first(stems.size() <= kMostKinds ? stems.size() : 0)) {
      names[stem] = start;
    }
  }
  return names;
}

/// For each file, a hash that is the same for those that belong together.
std::vector<uint64_t> group_hashes(const std::vector<const TreeEntry*>& files) {
  struct Member {
    size_t index;
    std::vector<std::string_view>
        qualifiers;  ///< The word before the number, as in mask_1, and then the folders.
  };
  const auto names = sample_names(files);
  std::unordered_map<std::string_view, std::vector<Member>> samples;
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string_view name = names.at(stem_of(file_name(files[i]->path)));
    const size_t digit = name.find_first_of("0123456789");
    const size_t start = digit == std::string_view::npos ? 0 : digit;
    Member& member =
        samples[name.substr(start)].emplace_back(Member{i, split(parent_path(files[i]->path), '/')});
    member.qualifiers.insert(member.qualifiers.begin(), name.substr(0, start));
  }
  // img/1.png joins mask/1.png, while the model.pt of a hundred runs stay apart.
  std::vector<uint64_t> hashes(files.size());
  for (const auto& [sample, members] : samples) {
    std::map<size_t, std::set<std::string_view>> values;
    for (const Member& member : members) {
      for (size_t place = 0; place < member.qualifiers.size(); ++place) {
        values[place].insert(member.qualifiers[place]);
      }
    }
    for (const Member& member : members) {
      std::string group(sample);
      for (size_t place = 0; place < member.qualifiers.size(); ++place) {
        group += values[place].size() > kMostKinds ? fmt::format("/{}", member.qualifiers[place]) : "";
      }
      hashes[member.index] = Digest::of(group).high;
    }
  }
  return hashes;
}

/// Which of the job's files `each` divides.
size_t divided_file(const Job& whole) {
  const std::string& name = whole.action.each.value().input;
  const std::vector<UsedInput>& files = whole.action.files;
  const auto found = std::ranges::find_if(
      files, [&](const UsedInput& file) { return !file.is_source() && file.name == name; });
  if (found == files.end()) {
    throw failure(fmt::format("`each` needs one folder, and the input {} has several parts", name),
                  "pick one output, as in :target#output");
  }
  if (!found->content.is_folder()) {
    throw failure(fmt::format("`each` needs a folder, and the input {} is a file", name));
  }
  return found - files.begin();
}

}  // namespace

Shares::Shares(Job whole, DataSources& data)
    : whole_(std::move(whole)),
      label_(parse_label(whole_.action.label, "").value().label),
      divided_(divided_file(whole_)) {
  const LocalFile& local = whole_.local[divided_];
  listing_ = local.is_stored ? data.listing(whole_.action, whole_.action.files[divided_], local.path)
                             : local.scan.tree;
  if (!listing_) {
    throw failure("the store lost the listing of its input during this build", "build again");
  }
  std::vector<const TreeEntry*> entries;
  for (const TreeEntry& entry : *listing_) {
    if (!entry.content.is_folder()) {
      entries.push_back(&entry);
    }
  }
  for (const uint64_t hash : group_hashes(entries)) {
    files_.push_back({hash, entries[files_.size()]});
  }
  std::ranges::stable_sort(files_, {}, &File::hash);
  divide(0, files_.size(), uint64_t{1} << 63);
  starts_.push_back(files_.size());
}

void Shares::divide(size_t first, size_t end, uint64_t bit) {
  if (end - first <= whole_.action.each->batch * 3 / 2 || bit == 0) {
    starts_.insert(starts_.end(), end > first ? 1 : 0, first);
    return;
  }
  const std::span<const File> part = std::span(files_).subspan(first, end - first);
  const size_t middle =
      first + (std::ranges::partition_point(part, [&](const File& file) { return (file.hash & bit) == 0; }) -
               part.begin());
  divide(first, middle, bit >> 1);
  divide(middle, end, bit >> 1);
}

Label Shares::label(size_t share) const {
  return label_.share(fmt::format("{:016x}", files_[starts_[share]].hash).substr(0, 12));
}

std::span<const Shares::File> Shares::files_of(size_t share) const {
  return std::span(files_).subspan(starts_[share], starts_[share + 1] - starts_[share]);
}

Tree Shares::tree_of(size_t share) const {
  return assemble_tree(transformed(files_of(share), [](const File& file) { return *file.entry; })).tree;
}

Job Shares::job(size_t share) const {
  Job job = whole_;
  job.action.each.reset();
  job.action.label = label(share).text();
  const auto tree = std::make_shared<const Tree>(tree_of(share));
  job.action.files[divided_].content = content_of(*tree);
  if (LocalFile& local = job.local[divided_]; !local.is_stored) {
    local = {local.path, {job.action.files[divided_].content, tree}, false, true};
  }
  job.local[divided_].times = {};
  job.derive_key();
  return job;
}

void Shares::prepare(size_t share, Store& store) const {
  store.put_bytes(encode(tree_of(share)));
}

void Shares::require_own_files(size_t share, const std::vector<Fact>& facts) const {
  const UsedInput& input = whole_.action.files[divided_];
  const std::span<const File> own = files_of(share);
  for (const std::string& path : missed_lookups({.facts = facts}, input.name)) {
    const TreeEntry* entry = find_entry(*listing_, path);
    if (entry == nullptr || entry->content.is_folder() || std::ranges::count(own, entry, &File::entry) > 0) {
      continue;
    }
    const bool is_path =
        input.producer.empty() && !contains(input.origin, ":") && !input.origin.starts_with('/');
    const std::string origin =
        is_path ? relative_path(input.origin, whole_.action.package) + "/" : input.origin;
    throw failure(
        fmt::format("the share of {} looked for {}, which another share has", files_text(share),
                    printable(path)),
        fmt::format("give files that belong together one stem; or add inputs.all = {}, and have the "
                    "command look in ${{{{inputs.all}}}}",
                    quote(origin)));
  }
}

std::string Shares::files_text(size_t share) const {
  constexpr size_t kMostNamed = 10;
  Strings paths = transformed(files_of(share), [](const File& file) { return printable(file.entry->path); });
  sort_unique(paths);
  return first_few(paths, kMostNamed);
}

std::vector<MadeOutput> Shares::unite(std::span<const Result> results, Store& store) const {
  std::vector<MadeOutput> outputs;
  for (const Output& output : whole_.action.outputs) {
    std::vector<std::shared_ptr<const Tree>> parts(results.size());
    parallel_for(results.size(), 16, [&](size_t share) {
      parts[share] = store.get_tree(results[share].outputs.at(outputs.size()).content.digest);
      if (!parts[share]) {
        throw failure("the store lost an output of a share during this build", "build again");
      }
    });
    Tree entries;
    for (const std::shared_ptr<const Tree>& part : parts) {
      entries.insert(entries.end(), part->begin(), part->end());
    }
    const AssembledTree whole = assemble_tree(std::move(entries));
    Strings writers;
    for (size_t share = 0; !whole.clash.empty() && share < parts.size() && writers.size() < 2; ++share) {
      if (find_entry(*parts[share], whole.clash) != nullptr) {
        writers.push_back("that of " + files_text(share));
      }
    }
    if (!whole.clash.empty()) {
      throw failure(fmt::format("two shares wrote {} in the output {}: {}", quote(whole.clash), output.name,
                                join(writers, "; and ")),
                    "name what a share writes after the files that it reads");
    }
    store.put_bytes(encode(whole.tree));
    outputs.push_back({output.name, output.path, content_of(whole.tree)});
  }
  unite_unnamed_outputs(results, outputs, store);
  return outputs;
}

}  // namespace mlbuild
