#include "lineage/run_groups.h"

namespace mlbuild {
namespace {

struct GroupKey {
  Digest version;
  std::set<RunParam> params;

  auto operator<=>(const GroupKey&) const = default;
};

/// The names that have different values in two of the targets behind one run.
std::set<std::string> ambiguous_names(const std::vector<GroupKey>& keys) {
  std::set<std::string> names;
  for (const GroupKey& key : keys) {
    std::map<std::string, const RunParam*> first;
    for (const RunParam& param : key.params) {
      const RunParam* other = first.try_emplace(param.name, &param).first->second;
      if (other->target != param.target && other->json != param.json) {
        names.insert(param.name);
      }
    }
  }
  return names;
}

std::map<std::string, Estimate> estimates_of(Lineage& lineage, const RunNumbers& runs) {
  std::map<std::string, std::vector<double>> values;
  for (const RunNumber number : runs) {
    const StoredRun run = lineage.summary(number);
    for (const Metric& metric : run.record.result.metrics) {
      values[metric.name].push_back(metric.value);
    }
  }
  std::map<std::string, Estimate> estimates;
  for (const auto& [name, list] : values) {
    estimates[name] = Estimate::of(list);
  }
  return estimates;
}

std::vector<RunGroup> groups_of_target(Lineage& lineage, RunVersions& versions, const std::string& target,
                                       const RunNumbers& runs) {
  std::vector<GroupKey> keys;
  std::map<GroupKey, std::map<std::set<RunParam>, RunNumber>> latest;
  for (const RunNumber run : runs) {
    const RunVersions::Origin& origin = versions.of(run);
    if (origin.repeat.empty()) {
      continue;
    }
    const auto [group, is_new] = latest.try_emplace({origin.version, origin.params});
    group->second[origin.repeat] = run;
    if (is_new) {
      keys.push_back(group->first);
    }
  }
  const std::set<std::string> ambiguous = ambiguous_names(keys);
  const auto is_ambiguous = [&](const RunParam& param) { return ambiguous.contains(param.name); };
  std::map<Digest, int> numbers;
  return transformed(keys, [&](const GroupKey& key) {
    const int version = numbers.try_emplace(key.version, static_cast<int>(numbers.size()) + 1).first->second;
    RunNumbers counted = transformed(latest.at(key), [](const auto& entry) { return entry.second; });
    std::ranges::sort(counted);
    return RunGroup{target, version, params_by_name(key.params, is_ambiguous), counted,
                    estimates_of(lineage, counted)};
  });
}

}  // namespace

std::vector<RunGroup> group_runs(Lineage& lineage, RunVersions& versions, RunNumbers runs) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  std::vector<RunGroup> groups;
  for (const auto& [target, listed] : finished_by_target(lineage, std::move(runs))) {
    std::ranges::move(groups_of_target(lineage, versions, target, listed), std::back_inserter(groups));
  }
  return groups;
}

}  // namespace mlbuild
