#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "action/manifest.h"
#include "action/recipe.h"
#include "base/path.h"
#include "graph/target.h"

namespace mlbuild {

/// A file or folder that a step is given.
struct UsedInput {
  std::string role;  ///< "source" or "input".
  std::string
      name;  ///< A source's path; or an input's name, and the path inside an input with several parts.
  std::string
      origin;  ///< A path from the root, an absolute path, `label#output`, or `registry:NAME@VERSION`.
  Content content;
  std::string producer;     ///< The run that made it, if one did.
  bool is_excerpt = false;  ///< The step gets only a part of the file: some params, or a notebook's code.

  bool is_source() const { return role == "source"; }
  bool is_from_hub() const { return origin.starts_with("hf://"); }
  bool is_from_bucket() const { return is_bucket_url(origin); }
  std::string_view input_name() const { return std::string_view(name).substr(0, name.find('/')); }

  /// The origin, without the name of an output.
  std::string origin_for_display() const {
    return producer.empty() ? origin : origin.substr(0, origin.rfind('#'));
  }

  static auto fields(auto& self) {
    return std::tie(self.role, self.name, self.origin, self.content, self.producer, self.is_excerpt);
  }
};

struct ActionInput {
  std::string name;
  std::string file_name;  ///< What the step finds it under; empty for an optional input that was not given.
  std::string at;         ///< Where else it appears, from the root.

  static auto fields(auto& self) { return std::tie(self.name, self.file_name, self.at); }
};

/// What makes one build of mlbuild-torch differ from another. It is the same in every checkout.
struct TrainerIdentity {
  std::string sources;
  std::string libtorch;
  std::string toolchain;

  bool operator==(const TrainerIdentity&) const = default;
  static auto fields(auto& self) { return std::tie(self.sources, self.libtorch, self.toolchain); }
};

/// All that a step needs, as a value with no pointer into the graph and no variable's value. The same value
/// is hashed for the key, run here, sent to a cluster, reproduced, and stored with its credentials masked.
struct Action {
  enum class Kind : uint8_t { Command, Fetch };
  static constexpr std::string_view kUnset = "unset";

  Kind kind = Kind::Command;
  std::string package;
  std::optional<std::string> rule_package;
  Command command;
  std::vector<Named<Value>> params;
  std::vector<ActionInput> inputs;
  std::vector<UsedInput> files;  ///< The sources, and then the parts of each input.
  std::vector<Output> outputs;
  std::vector<Named<std::string>> env;
  std::vector<Named<std::string>> pass_env;  ///< With the digest of each value, or kUnset.
  Strings secrets;
  Strings tools;
  int cpus = 1;  ///< A count, or Resources::kAutoCpus.
  int gpus = 0;
  bool network = false;
  std::optional<PinnedEnvironment> environment;
  std::optional<TrainerIdentity> trainer;

  // The rest is not in the key.
  std::string label;
  std::string rule;
  Strings urls;  ///< To fetch, without passwords and queries.
  uint64_t memory = 0;
  Strings caches;
  bool checkpoint = false;
  std::string grows;
  double timeout = 0;
  bool cache = true;

  /// With `may_read`, the workspace's files that the step is shown. The key says only that there are some:
  /// those that it uses become observed inputs, and a record keeps just those.
  std::shared_ptr<const Tree> readable;

  /// In the key. An action with it never runs: its shares do, which are ordinary actions.
  std::optional<Each> each;

  /// By tracked path, the versions that its files are from. Not in the key.
  std::vector<Named<std::string>> data_versions;

  /// In the key. `cpus`, `gpus` and `memory` are for each.
  int nodes = 1;

  /// By param, the file that `params_from` took it from. Not in the key.
  std::vector<Named<std::string>> param_files;

  /// The keys of params files that are overridden, each as FILE#key. Not in the key.
  Strings overridden_keys;

  /// An observed step declares `network = false`, so it may try to connect and go on. In the key.
  bool is_offline = false;

  /// Not in the key.
  ScriptCheckpoint script_checkpoint;

  bool has_auto_cpus() const { return cpus == Resources::kAutoCpus; }
  int reserved_cpus() const { return has_auto_cpus() ? 1 : cpus; }

  /// In an image, the key covers all of the machine that the step can see, so the step need not be watched.
  bool is_in_image() const { return environment && !environment->pins.image.empty(); }

  static auto fields(auto& self) {
    return std::tie(self.kind, self.package, self.rule_package, self.command, self.params, self.inputs,
                    self.files, self.outputs, self.env, self.pass_env, self.secrets, self.tools, self.cpus,
                    self.gpus, self.network, self.environment, self.trainer, self.label, self.rule, self.urls,
                    self.memory, self.caches, self.checkpoint, self.grows, self.timeout, self.cache,
                    self.readable, self.each, self.data_versions, self.nodes, self.param_files,
                    self.overridden_keys, self.is_offline, self.script_checkpoint);
  }
};

/// The lines whose digest is the action's key.
Manifest manifest_of(const Action& action);

/// The key that an action shares with those that differ only in the param that its checkpoint grows by.
ActionKey family_key(const Action& action);

}  // namespace mlbuild
