#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lineage/lineage.h"

namespace mlbuild {

/// One param of a run, or of a run upstream of it.
struct RunParam {
  std::string target;  ///< The label, without a member's or a trial's brackets.
  std::string name;
  std::string json;

  auto operator<=>(const RunParam&) const = default;
};

/// Name to JSON text, where a param that `needs_label` is LABEL.NAME. A run that read several members of a
/// matrix has a list of their values.
std::map<std::string, std::string> params_by_name(const std::set<RunParam>& params,
                                                  const std::function<bool(const RunParam&)>& needs_label);

/// The label without a member's or a trial's brackets.
std::string target_of(const std::string& label);

/// Separates what went into finished runs, and into those upstream, in two: the params, and the version of
/// the code and data, which is all else. Not thread-safe.
class RunVersions {
 public:
  /// Gives a digest of all that the stored part of a params file holds besides the params with these names.
  using ParamsRemover = std::function<Digest(const UsedInput& file, const Strings& names)>;

  struct Origin {
    Digest version;             ///< Comparable only among the answers of one RunVersions.
    std::set<RunParam> params;  ///< The declared ones, other than `repeat`.
    std::set<RunParam> repeat;  ///< The params named in `over`, whether declared or logged.
  };

  /// An input that depends on a param named in `over` is expected to have other bytes in each run.
  RunVersions(Lineage& lineage, ParamsRemover remove_params, Strings over = {})
      : lineage_(lineage), remove_params_(std::move(remove_params)), over_(std::move(over)) {}

  const Origin& of(RunNumber number);

 private:
  Origin read(RunNumber number);
  Digest version_of_input(const UsedInput& input, RunNumber producer, Origin& reader);
  size_t host_number(const Digest& rest, const Digest& host_inputs);

  /// Host inputs that do not contradict each other.
  struct Host {
    std::set<Digest> sets;
    std::map<ObservedInput, Digest> states;  ///< By the input without its state. Filled at first need.
  };

  Lineage& lineage_;
  ParamsRemover remove_params_;
  Strings over_;
  std::map<RunNumber, Origin> origins_;
  std::map<Digest, std::vector<Host>> hosts_;  ///< By all else of a version.
  std::map<Digest, Digest> input_versions_;    ///< By their bytes.
  std::map<Digest, size_t> inputs_made_;  ///< How many contents an output had, by its version and params.
};

/// For each of these runs, the params of all the runs that it came from.
std::map<RunNumber, std::set<RunParam>> upstream_params_of(Lineage& lineage, const RunNumbers& runs);

/// Each list is oldest first. Shares are left out.
std::map<std::string, RunNumbers> finished_by_target(Lineage& lineage, RunNumbers runs);

/// What tells listed runs of one target apart, besides their own params. Unfinished runs are left out.
struct RunContrasts {
  /// Of the code and data, from 1 for each target, oldest first. A target with one version is left out.
  std::map<RunNumber, int> versions;

  /// The params of upstream runs that differ: LABEL.NAME to JSON text.
  std::map<RunNumber, std::map<std::string, std::string>> upstream_params;
};

RunContrasts contrast_runs(Lineage& lineage, RunVersions::ParamsRemover remove_params, RunNumbers runs);

}  // namespace mlbuild
