#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "base/value.h"
#include "evidence/recorded_read.h"
#include "graph/gate.h"
#include "graph/label.h"

namespace mlbuild {

/// A target's index in its Graph.
using TargetId = uint32_t;

/// One entry of `srcs` or `may_read`.
struct SourcePattern {
  std::string path;  ///< From the root; may hold wildcards.
  bool excludes = false;
  Location location;

  static auto fields(auto& self) { return std::tie(self.path, self.excludes); }
};

/// Whether an input's `at` is in a dot-folder of the step's home, where libraries keep their downloads.
inline bool is_in_home(std::string_view at) {
  return at.starts_with("~/.");
}

struct Input {
  std::string name;
  std::string path;                  ///< From the root, or absolute. Unused if there is a label.
  std::optional<OutputLabel> label;  ///< As declared.
  std::string registered;            ///< NAME@VERSION for a version in the registry, or `run:RUN#OUTPUT`.
  std::string address;               ///< An hf:// repository, or a bucket's folder.
  std::vector<TargetId> producers;   ///< What the label names: one target, or the members of a matrix.
  std::string at;       ///< Where else it appears, from the root; may start with one `..`, or `~/.`.
  bool absent = false;  ///< An optional input of a rule, not given.
  Location location;
  std::string signed_by;  ///< The public key that must have signed the version; a path like `path`.

  /// What the registry is asked for: `registered`, and the key's path on a line of its own.
  std::string registry_request() const {
    return signed_by.empty() ? registered : registered + "\n" + signed_by;
  }

  bool is_path() const { return !absent && !label && registered.empty() && address.empty(); }
};

struct Output {
  enum class Shape { File, Folder, Either };
  std::string name;
  std::string path;
  Shape shape = Shape::File;
  Location location;
  std::string from;  ///< A glob from the working folder, whose one match it is; empty for its own path.

  /// Where a step of that package may write it, from the root. It may hold wildcards.
  std::string place_from(const std::string& package) const {
    return path_from(package, from.empty() ? path : from);
  }

  static auto fields(auto& self) { return std::tie(self.name, self.path, self.shape, self.from); }
};

template <class T>
struct Named {
  std::string name;
  T value;
  Location location;

  static auto fields(auto& self) { return std::tie(self.name, self.value); }
};

/// A command runs once for each share of one input's files.
struct Each {
  std::string input;
  uint64_t batch = 1;  ///< About how many files a share has.
  Location location;

  static auto fields(auto& self) { return std::tie(self.input, self.batch); }
};

struct Resources {
  static constexpr int kAllCpus = -1;
  static constexpr int kAutoCpus = -2;
  static constexpr int kGpuIfAny = -1;
  int cpus = 1;
  int gpus = 0;
  uint64_t memory = 0;
  int nodes = 1;  ///< The others are for each node.

  static auto fields(auto& self) { return std::tie(self.cpus, self.gpus, self.memory, self.nodes); }
};

struct Command {
  Strings words;  ///< One script for bash, or a program and its arguments.
  bool is_script = true;
  Location location;

  static auto fields(auto& self) { return std::tie(self.words, self.is_script); }
};

/// The file or folder in which a script keeps its own checkpoint.
struct ScriptCheckpoint {
  std::string path;  ///< From the root; empty if there is none.
  Strings args;      ///< Added to the command when it resumes.
  Location location;

  explicit operator bool() const { return !path.empty(); }
  static auto fields(auto& self) { return std::tie(self.path, self.args); }
};

/// One thing that a declared environment is made from.
struct EnvironmentPart {
  enum class Kind : uint8_t {
    Image,
    ImageFile,
    Dockerfile,
    Conda,
    Requirements,
    Curated,
    Base,
    Pyproject,
    Pixi
  };

  Kind kind = Kind::Image;
  std::string text;  ///< A path from the root, an image's reference, a curated name, or a label.
  Location location;

  bool is_image() const { return kind <= Kind::Dockerfile; }

  static auto fields(auto& self) { return std::tie(self.kind, self.text); }
};

struct ParamsFile;
struct SweepPlan;

/// A declaration with its rule, matrix and overrides applied. Lists of named things are sorted by name.
struct Target {
  enum class Kind { Command, Fetch, Sweep, Environment };
  enum class Environment { Host, Trainer, Declared };

  Label label;
  Location location;
  Kind kind = Kind::Command;
  std::string description;
  std::string rule;                         ///< As declared; empty without one.
  std::optional<std::string> rule_package;  ///< For a rule that is not built in.

  /// For a trial, its template's package, which need not be that of its label.
  std::optional<std::string> template_package;

  Command command;
  std::vector<SourcePattern> source_patterns;
  Strings sources;  ///< The files and whole folders that the patterns match, from the root.
  std::vector<SourcePattern> read_patterns;
  std::string notebook;  ///< The source of which the step gets only the code cells.
  std::vector<std::shared_ptr<const ParamsFile>> params_files;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Named<Value>> params;
  std::optional<Each> each;
  Strings unset_params;  ///< "params.NAME" for each optional param of the rule that was not given.
  std::vector<Named<std::string>> env;
  Strings pass_env;
  Strings secrets;
  Strings tools;
  Strings caches;
  Environment environment = Environment::Host;
  std::vector<EnvironmentPart> environment_parts;  ///< What is extended comes first.
  std::string executor;                            ///< Empty for the build's.
  Resources resources;
  std::optional<bool> network;

  bool checkpoint = false;
  std::string grows;  ///< The param by which a finished checkpoint may be continued.
  Location grows_location;
  ScriptCheckpoint script_checkpoint;
  std::vector<Named<Gate>> expect;
  std::vector<Named<std::string>> scrape;
  double timeout = 0;  ///< Seconds; 0 for none.
  int retries = 0;
  bool cache = true;
  bool manual = false;
  bool copy_back = false;
  bool verbatim = false;  ///< Its numbers reach the step as they are spelled.

  /// In a grid, the values that it or a target before it has, such as `lr=0.1,seed=2`.
  std::string combination;

  std::shared_ptr<const SweepPlan> sweep;

  /// Why it cannot be built: a file that it names is missing or unusable. Only `-k` loads such a target.
  std::shared_ptr<const Error> fault;

  /// All that was read to make this target.
  RecordedReads reads;

  void add_reads(const RecordedReads& more) { reads.insert(reads.end(), more.begin(), more.end()); }

  /// What a build calls it: the label, and the combination in braces.
  std::string title() const {
    return combination.empty() ? label.text() : label.text() + "{" + combination + "}";
  }

  /// The package that its working folder stands for.
  const std::string& package() const { return template_package ? *template_package : label.package; }

  /// The targets whose outputs it reads, each once.
  std::vector<TargetId> dependencies() const {
    std::vector<TargetId> all;
    for (const Input& input : inputs) {
      all.insert(all.end(), input.producers.begin(), input.producers.end());
    }
    sort_unique(all);
    return all;
  }

  /// The declaration error "LABEL: PROBLEM".
  Error error(const Location& place, const std::string& problem, std::string hint = {}) const {
    return declaration_error(place, label.text() + ": " + problem, std::move(hint));
  }
};

/// The targets that a request needs. Each comes after those it depends on.
/// The targets belong to whoever loaded them.
struct Graph {
  std::vector<const Target*> targets;
  std::vector<TargetId> requested;

  /// The members of each matrix that is here whole.
  std::vector<std::vector<TargetId>> matrices;
};

/// The item of a list with that name, or null.
template <class List>
auto* find_named(List& list, std::string_view name) {
  const auto found = std::ranges::find_if(list, [name](const auto& item) { return item.name == name; });
  return found == list.end() ? nullptr : &*found;
}

/// Adds an item to a list that is sorted by name, in place of any with the same name.
template <class T>
void put_named(std::vector<T>& list, T item) {
  const auto place = std::ranges::lower_bound(list, item.name, {}, &T::name);
  if (place != list.end() && place->name == item.name) {
    *place = std::move(item);
  } else {
    list.insert(place, std::move(item));
  }
}

template <class List>
Strings names_of(const List& list) {
  return transformed(list, [](const auto& item) { return std::string(item.name); });
}

}  // namespace mlbuild
