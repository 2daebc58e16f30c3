#include "report/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "action/credentials.h"
#include "lineage/schema.h"
#include "lineage/trace.h"
#include "report/text_diff.h"

namespace mlbuild {
namespace {

/// All that can be compared of a run: values by kind and name.
using Traits = std::map<std::pair<std::string, std::string>, std::string>;

using RunPair = std::pair<RunNumber, RunNumber>;

Traits traits_of(Lineage& lineage, const RunRecord& record) {
  Traits traits;
  for (const Manifest::Field& field : Manifest(record.manifest).parse()) {
    // A script and a list of words are named differently, but compare as one.
    traits[{field.kind, field.kind == "command" ? "" : field.name}] = field.value;
  }
  for (const UsedInput& input : record.inputs) {
    // Those under may_read are not in the manifest.
    if (input.is_source()) {
      Manifest one;
      one.add(input.role, input.name, input.content);
      traits.try_emplace({input.role, input.name}, one.parse().at(0).value);
    }
  }
  for (const ObservedInput& input : lineage.host_inputs(record.result.host_inputs)) {
    const std::string name = fmt::format("{} {} {}", kind_name(input.kind), input.name, input.detail);
    if (input.state) {
      traits[{"host", std::string(trim(name))}] = input.state.hex();
    }
  }
  for (const auto& [name, value] :
       {std::pair("commit", record.git.commit), {"branch", record.git.branch}, {"state", record.git.state}}) {
    if (!value.empty()) {
      traits[{"git", name}] = value;
    }
  }
  for (const Fact& fact : record.facts) {
    // No two runs peak alike, and the manifest has the resources.
    if (fact.name != "peak_memory" && fact.name != "cpus" && fact.name != "gpus") {
      traits[{"fact", fact.name}] = fact.value;
    }
  }
  for (const MadeOutput& output : record.result.outputs) {
    traits[{"made", output.name}] =
        fmt::format("{} {}", kind_name(output.content.kind), output.content.digest.hex());
  }
  for (const Metric& metric : record.result.metrics) {
    traits[{"metric", metric.name}] = fmt::format("{}", metric.value);
  }
  return traits;
}

/// From what went in to what came out. Kinds that are not listed come before the host's.
size_t place_of(const Difference& difference) {
  static const Strings order{"git", "command", "source", "param", "input",
                             "",    "host",    "fact",   "made",  "metric"};
  return std::ranges::find(order, contains(order, difference.kind) ? difference.kind : "") - order.begin();
}

std::vector<Difference> differences_between(const Traits& before, Traits after) {
  std::vector<Difference> differences;
  for (const auto& [key, value] : before) {
    const auto other = after.extract(key);
    if (other.empty()) {
      differences.push_back({key.first, key.second, value, std::nullopt});
    } else if (other.mapped() != value) {
      differences.push_back({key.first, key.second, value, other.mapped()});
    }
  }
  for (const auto& [key, value] : after) {
    differences.push_back({key.first, key.second, std::nullopt, value});
  }
  std::ranges::stable_sort(differences, {}, place_of);
  return differences;
}

std::string diff_of_files(const std::string& path, const Content& before, const Content& after,
                          const BlobReader& read_blob) {
  if (!before.is_file() || !after.is_file() || before.digest == after.digest) {
    return {};
  }
  const std::optional<std::string> old_text = read_blob(before.digest);
  const std::optional<std::string> new_text = old_text ? read_blob(after.digest) : std::nullopt;
  return new_text ? text_diff(masked_file(path, *old_text), masked_file(path, *new_text)) : "";
}

std::string diff_of_folders(const Tree& before, const Tree& after, const BlobReader& read_blob) {
  std::string diff;
  for (const TreeEntry& entry : after) {
    const TreeEntry* old = find_entry(before, entry.path);
    const std::string part = old ? diff_of_files(entry.path, old->content, entry.content, read_blob) : "";
    if (!part.empty()) {
      diff += fmt::format("--- {0}\n+++ {0}\n{1}", printable(entry.path), part);
    }
  }
  return diff;
}

void look_inside(Lineage& lineage, Difference& difference, const BlobReader& read_blob) {
  if (!difference.before || !difference.after) {
    return;
  }
  if (difference.kind == "command") {
    difference.diff = text_diff(*difference.before + "\n", *difference.after + "\n");
    return;
  }
  const Content before = Manifest::content_in(*difference.before);
  const Content after = Manifest::content_in(*difference.after);
  if (difference.kind == "source" || difference.kind == "input") {
    difference.diff = diff_of_files(difference.name, before, after, read_blob);
  }
  const std::optional<Tree> old_tree = before.is_folder() ? lineage.tree(before.digest) : std::nullopt;
  const std::optional<Tree> new_tree = after.is_folder() ? lineage.tree(after.digest) : std::nullopt;
  if (old_tree && new_tree) {
    difference.files = tree_differences(*old_tree, *new_tree);
    difference.diff = difference.kind == "source" ? diff_of_folders(*old_tree, *new_tree, read_blob) : "";
  }
}

/// The two runs behind each input that differs. Inputs that share a name are paired in their order.
std::vector<RunPair> differing_producers(const TracedRun& before, const TracedRun& after) {
  const std::vector<UsedInput>& old_inputs = before.run.record.inputs;
  const std::vector<UsedInput>& new_inputs = after.run.record.inputs;
  std::multimap<std::string_view, size_t> unpaired;
  for (size_t i = 0; i < old_inputs.size(); ++i) {
    if (before.producers[i] != 0) {
      unpaired.emplace(old_inputs[i].name, i);
    }
  }
  std::vector<RunPair> pairs;
  for (size_t i = 0; i < new_inputs.size(); ++i) {
    const auto old = unpaired.lower_bound(new_inputs[i].name);
    if (after.producers[i] == 0 || old == unpaired.end() || old->first != new_inputs[i].name) {
      continue;
    }
    const RunPair pair{before.producers[old->second], after.producers[i]};
    if (pair.first != pair.second && old_inputs[old->second].content != new_inputs[i].content) {
      pairs.push_back(pair);
    }
    unpaired.erase(old);
  }
  return pairs;
}

}  // namespace

std::vector<Comparison> compare_runs(Lineage& lineage, RunNumber before, RunNumber after,
                                     const BlobReader& read_blob) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  std::vector<RunPair> pairs{{before, after}};
  std::set<RunPair> seen{pairs[0]};
  std::vector<Comparison> comparisons;
  while (comparisons.size() < pairs.size()) {
    const TracedRun old_run = trace_run(lineage, pairs[comparisons.size()].first);
    const TracedRun new_run = trace_run(lineage, pairs[comparisons.size()].second);
    std::vector<Difference> differences =
        differences_between(traits_of(lineage, old_run.run.record), traits_of(lineage, new_run.run.record));
    for (Difference& difference : differences) {
      look_inside(lineage, difference, read_blob);
    }
    comparisons.push_back({old_run.run, new_run.run, std::move(differences)});
    for (const RunPair& pair : differing_producers(old_run, new_run)) {
      if (seen.insert(pair).second) {
        pairs.push_back(pair);
      }
    }
  }
  return comparisons;
}

}  // namespace mlbuild
