#pragma once

#include <map>
#include <mutex>
#include <span>

#include "engine/context.h"

namespace mlbuild {

/// Turns a target into an action: reads its sources, and writes down all that its step can see. Thread-safe.
class Describer {
 public:
  /// `built` has a report for each of the graph's targets.
  Describer(BuildContext& context, std::span<const TargetReport> built) : context_(context), built_(built) {}

  /// The target's dependencies must have usable results. A folder that many targets read is scanned once,
  /// unless `afresh`.
  Action describe(const Target& target, bool afresh);

  /// The GPUs that a target gets here. Throws a declaration error if it cannot have what it asks for.
  int gpus_for(const Target& target) const;

  /// Null for a target that needs none. Throws if the machine that would run it has none.
  const Trainer* trainer_for(const Target& target) const;

 private:
  void add_registered(Action& action, const Input& input, std::string& name);
  void add_source(Action& action, const Input* input, const std::string& path, bool afresh);
  void add_input(Action& action, const Input& input, bool afresh);
  Scan scan(const std::string& path, bool afresh);

  BuildContext& context_;
  std::span<const TargetReport> built_;
  std::atomic<bool> has_folders_ = false;
  std::mutex mutex_;
  std::map<std::string, std::pair<Scan, double>> folders_;  ///< With when each was scanned.
};

Manifest manifest_of(const Action& action);

/// The key that an action shares with those that differ only in the param that its checkpoint grows by.
ActionKey family_key(const Action& action);

/// What the lineage records of an action's materials.
std::vector<UsedInput> used_inputs(const Action& action);

}  // namespace mlbuild
