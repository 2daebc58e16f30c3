#include "cache/unchanged_packages.h"

#include <fcntl.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/units.h"

namespace mlbuild {
namespace {

constexpr size_t kBatch = 16;
constexpr const char* kFolder = "/settled";

/// Whether its key follows from its package's BUILD.toml, from files that it names, and from other targets.
bool is_plain(const Target& target) {
  const auto has_wildcard = [](const SourcePattern& pattern) {
    return pattern.excludes || contains(pattern.path, "*") || !module_of(pattern.path).empty();
  };
  const auto is_from_elsewhere = [](const Input& input) {
    return !input.registered.empty() || !input.address.empty() || !module_of(input.path).empty();
  };
  return target.kind == Target::Kind::Command && target.executor.empty() &&
         std::ranges::none_of(target.inputs, is_from_elsewhere) &&
         target.environment == Target::Environment::Host &&
         target.rule_package.value_or(target.label.package) == target.label.package &&
         target.read_patterns.empty() && target.notebook.empty() && target.params_files.empty() &&
         target.pass_env.empty() && target.scrape.empty() && target.resources.gpus == 0 &&
         target.resources.cpus != Resources::kAllCpus &&
         std::ranges::none_of(target.source_patterns, has_wildcard);
}

Digest stamp_of_folders(const Package& package) {
  Digest stamp;
  for (const FolderEntry& entry : package.listing) {
    if (entry.type != FolderEntry::Type::File) {
      stamp += Digest::of(entry.name);
    }
  }
  return stamp;
}

/// A plain sum would not notice two files that trade places.
Digest stamp_at(const std::string& path, const FileStatus& status) {
  const std::array<Digest, 2> parts{Digest::of(path), stamp_of(status)};
  return Digest::of({reinterpret_cast<const char*>(parts.data()), sizeof(parts)});
}

}  // namespace

Digest UnchangedPackages::circumstances() const {
  const std::string store = workspace_.store_folder();
  Strings parts{workspace_.root, store, encode(status_of("/proc/self/exe")),
                encode(status_of(workspace_.top + "/workspace.toml")),
                encode(status_of(StoreLayout(store).area("replaced")))};
  std::ranges::transform(workspace_.tracked(), std::back_inserter(parts), &TrackedPath::path);
  return Digest::of(encode(parts));
}

bool UnchangedPackages::is_unchanged(const std::string& package) const {
  return std::ranges::binary_search(record_.entries, package, {}, &Entry::package);
}

bool UnchangedPackages::still_holds(const Entry& entry) const {
  const auto seen = seen_.find(entry.package);
  if (seen == seen_.end()) {
    return false;
  }
  Digest stamp = seen->second.stamp;
  const Descriptor sources = try_open(join_path(workspace_.root, entry.package), O_PATH);
  for (const std::string& path : entry.sources) {
    stamp += stamp_at(path, status_of(path, sources.get()));
  }
  const Descriptor outputs = try_open(join_path(workspace_.output_folder(), entry.package), O_PATH);
  for (const std::string& path : entry.outputs) {
    stamp += stamp_at(path, link_status_of(path, outputs.get()));
  }
  for (const std::string& name : entry.names) {
    stamp += Digest::of(name + cache_.past_.placed_run(Label{entry.package, name}.text()));
  }
  return stamp == entry.stamp && std::ranges::all_of(entry.host_inputs, [&](const Digest& set) {
           return cache_.host_differences(set, local_) == Strings();
         });
}

void UnchangedPackages::drop_dependents_of_changed() {
  std::unordered_multimap<std::string, std::string> dependents;
  Strings pending;
  for (const Entry& entry : record_.entries) {
    for (const std::string& needed : entry.needs) {
      dependents.emplace(needed, entry.package);
      if (!is_unchanged(needed)) {
        pending.push_back(entry.package);
      }
    }
  }
  std::unordered_set<std::string> dropped;
  for (size_t i = 0; i < pending.size(); ++i) {
    if (dropped.insert(pending[i]).second) {
      for (auto [next, end] = dependents.equal_range(pending[i]); next != end; ++next) {
        pending.push_back(next->second);
      }
    }
  }
  std::erase_if(record_.entries, [&](const Entry& entry) { return dropped.contains(entry.package); });
}

std::vector<Pattern> UnchangedPackages::narrow(const std::vector<Pattern>& patterns) {
  if (patterns.size() != 1 || patterns[0].scope != Pattern::Scope::Tree ||
      !module_of(patterns[0].label.package).empty()) {
    return patterns;
  }
  began_ns_ = unix_nanoseconds();
  std::vector<std::unique_ptr<Package>> found = packages_.search(patterns[0].label.package);
  if (found.empty()) {
    return patterns;
  }
  file_ = join_path(workspace_.state_folder() + kFolder, Digest::of(patterns[0].label.package).hex());
  for (const std::unique_ptr<Package>& package : found) {
    seen_.try_emplace(seen_.end(), package->path);
  }
  parallel_for(found.size(), kBatch, [&](size_t i) {
    Seen& seen = seen_.at(found[i]->path);
    seen.build_file = status_of(join_path(workspace_.root, join_path(found[i]->path, "BUILD.toml")));
    seen.stamp = stamp_of(seen.build_file);
    seen.stamp += stamp_of_folders(*found[i]);
  });

  record_ = unseal<Record>(try_read_file(file_).value_or("")).value_or(Record());
  if (const Digest now = circumstances();
      now != record_.circumstances || !status_of(workspace_.lineage_file()).exists()) {
    record_ = {now, {}};
  }
  parallel_for(record_.entries.size(), kBatch, [&](size_t i) {
    if (!still_holds(record_.entries[i])) {
      record_.entries[i].stamp = {};
    }
  });
  std::erase_if(record_.entries, [](const Entry& entry) { return !entry.stamp; });
  drop_dependents_of_changed();

  std::erase_if(found, [&](const std::unique_ptr<Package>& package) { return is_unchanged(package->path); });
  std::vector<Pattern> rest;
  for (const Package* package : packages_.read(std::move(found))) {
    rest.push_back({Pattern::Scope::Package, {package->path, "all"}});
  }
  return rest;
}

UnchangedTargets UnchangedPackages::left_out(const Graph& graph) const {
  std::unordered_map<std::string_view, size_t> in_graph;
  for (const Target* target : record_.entries.empty() ? std::vector<const Target*>() : graph.targets) {
    ++in_graph[target->label.package];
  }
  UnchangedTargets unchanged;
  for (const Entry& entry : record_.entries) {
    const auto needed = in_graph.find(entry.package);
    unchanged.keys.insert(unchanged.keys.end(), entry.keys.begin(), entry.keys.end());
    unchanged.also_in_graph += needed == in_graph.end() ? 0 : needed->second;
    unchanged.seconds += needed == in_graph.end() ? entry.seconds : 0;
  }
  return unchanged;
}

/// Says whether its files are still those that the build saw, and too old to change unnoticed.
bool UnchangedPackages::add_target(const CheckedTarget& checked, Entry& entry) const {
  const Target& target = *checked.target;
  if (checked.hit == nullptr || !is_plain(target) || !checked.hit->observed || checked.hit->cost > 0) {
    return false;
  }
  Strings sources = target.sources;
  for (const Input& input : target.inputs) {
    if (input.label) {
      entry.needs.push_back(input.label->label.package);
    } else if (!input.absent) {
      sources.push_back(input.path);
    }
  }
  Digest sources_stamp;
  for (const std::string& source : sources) {
    const std::string path =
        normal_path(source.starts_with('/') ? source : join_path(workspace_.root, source));
    const FileStatus status = status_of(path);
    if (!status.is_file() || !has_stable_status(status, began_ns_) ||
        !workspace_.tracked_at(source).empty()) {
      return false;
    }
    const bool is_own = !leaves_folder(source) && is_within(source, entry.package);
    entry.sources.emplace_back(is_own ? path_below(source, entry.package) : path);
    entry.stamp += stamp_at(entry.sources.back(), status);
    sources_stamp += stamp_of(status);
  }
  for (const MadeOutput& output : checked.hit->outputs) {
    const std::string path = cache_.outputs_.path_of(target.label, output.path);
    FileStatus status = link_status_of(path);
    if (!status.is_file() || !has_stable_status(status, began_ns_) ||
        cache_.store_.digests().of(path, status) != output.content) {
      return false;
    }
    entry.outputs.push_back(join_path(path_below(target.label.output_folder(), entry.package), output.path));
    entry.stamp += stamp_at(entry.outputs.back(), status);
  }
  if (std::ranges::find(entry.host_inputs, checked.hit->host_inputs) == entry.host_inputs.end()) {
    entry.host_inputs.push_back(checked.hit->host_inputs);
  }
  entry.names.push_back(target.label.name);
  entry.stamp += Digest::of(target.label.name + checked.hit->run);
  entry.keys.push_back(checked.hit->key);
  entry.seconds += checked.hit->seconds;
  // A folder of the target's name could come to hold a package, whose outputs would collide with its own.
  return sources_stamp == checked.sources_stamp &&
         find_named(packages_.at(entry.package).listing, target.label.declared_name()) == nullptr;
}

void UnchangedPackages::remember(const std::vector<CheckedTarget>& checked) {
  if (file_.empty() || (record_.entries.empty() && checked.size() <= kFewestTargets)) {
    return;
  }
  std::map<std::string, std::vector<const CheckedTarget*>> by_package;
  for (const CheckedTarget& one : checked) {
    by_package[one.target->label.package].push_back(&one);
  }
  try {
    std::vector<Entry> added;
    for (const auto& [package, members] : by_package) {
      const auto seen = seen_.find(package);
      // An entry that still held is never renewed here, as its dependents' entries rest on it.
      if (seen == seen_.end() || is_unchanged(package) ||
          !has_stable_status(seen->second.build_file, began_ns_) ||
          members.size() != packages_.at(package).targets.size()) {
        continue;
      }
      Entry entry{.package = package, .stamp = seen->second.stamp};
      if (std::ranges::all_of(members,
                              [&](const CheckedTarget* member) { return add_target(*member, entry); })) {
        std::erase(entry.needs, package);
        sort_unique(entry.needs);
        added.push_back(std::move(entry));
      }
    }
    const size_t before = record_.entries.size();
    std::ranges::move(added, std::back_inserter(record_.entries));
    std::ranges::sort(record_.entries, {}, &Entry::package);
    drop_dependents_of_changed();
    if (record_.entries.size() > before) {
      make_folders(workspace_.state_folder() + kFolder);
      replace_file(file_, seal(record_));
    }
  } catch (const Error&) {
    return;  // The next build is only slower.
  }
}

}  // namespace mlbuild
