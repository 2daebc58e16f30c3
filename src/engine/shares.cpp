#include "engine/shares.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "base/parallel.h"

namespace mlbuild {

size_t Shares::divided_file(const Job& whole) {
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

Shares::Shares(Job whole, std::shared_ptr<const Tree> listing)
    : whole_(std::move(whole)),
      label_(parse_label(whole_.action.label, "").value().label),
      divided_(divided_file(whole_)),
      listing_(std::move(listing)) {
  for (const TreeEntry& entry : *listing_) {
    if (!entry.content.is_folder()) {
      files_.push_back({Digest::of(entry.path).high, &entry});
    }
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

Tree Shares::tree_of(size_t share) const {
  Tree entries;
  for (size_t i = starts_[share]; i < starts_[share + 1]; ++i) {
    entries.push_back(*files_[i].entry);
  }
  return assemble_tree(std::move(entries)).tree;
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
  job.derive_key();
  return job;
}

void Shares::prepare(size_t share, Store& store) const {
  store.put_bytes(encode(tree_of(share)));
}

std::string Shares::files_text(size_t share) const {
  constexpr size_t kMostNamed = 10;
  Strings paths;
  for (size_t i = starts_[share]; i < starts_[share + 1]; ++i) {
    paths.push_back(printable(files_[i].entry->path));
  }
  sort_unique(paths);
  const size_t others = paths.size() - std::min(paths.size(), kMostNamed);
  paths.resize(paths.size() - others);
  return join(paths, ", ") + (others > 0 ? fmt::format(" and {} more", others) : "");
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
  return outputs;
}

}  // namespace mlbuild
