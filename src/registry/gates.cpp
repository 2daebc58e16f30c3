#include "registry/gates.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/first_few.h"
#include "graph/sweep_plan.h"
#include "lineage/trace.h"
#include "workspace/declarations/package_set.h"
#include "workspace/declarations/sweep_declaration.h"
#include "workspace/git/git.h"

namespace mlbuild {
namespace {

constexpr size_t kMostNamed = 3;

using Targets = std::set<const Target*>;

/// A target, and the input through which it reads another.
struct Reader {
  const Target* target;
  const Input* input;
};

const Input* given_input(const Target& target, std::string_view name) {
  const Input* input = find_named(target.inputs, name);
  return input != nullptr && !input->absent ? input : nullptr;
}

bool is_model_input(const Reader& reader) {
  const std::string& name = reader.input->name;
  return name == "model" || name == "weights" || name == "checkpoint";
}

bool is_data_input(const Reader& reader) {
  return reader.input->name == "data";
}

/// The declared targets, and who reads whom. Their sources need not be there.
class Declarations {
 public:
  explicit Declarations(const Workspace& workspace) : packages_(workspace, {}) {
    for (DeclaredTarget* entry : packages_.match({Pattern::Scope::Tree, {}})) {
      if (entry->target.kind == Target::Kind::Sweep) {
        interpret_sweep(*entry, packages_);
      }
      targets_[entry->target.label] = &entry->target;
      for (const Input& input : entry->target.inputs) {
        if (input.label) {
          readers_[input.label->label].push_back({&entry->target, &input});
        }
      }
    }
  }

  const std::map<Label, const Target*>& all() const { return targets_; }

  /// A trial stands for its sweep, and a member that has left its matrix for any that is still in it.
  const Target* find(const Label& label) const {
    if (const auto exact = targets_.find(label); exact != targets_.end()) {
      return exact->second;
    }
    const auto kin = std::ranges::find_if(targets_, [&](const auto& entry) {
      return entry.first.package == label.package && entry.first.declared_name() == label.declared_name();
    });
    return kin != targets_.end() ? kin->second : nullptr;
  }

  /// Those of a matrix's member include the readers of the whole matrix.
  std::vector<Reader> readers_of(const Label& label) const {
    std::vector<Reader> readers;
    for (const Label& name : std::set{label, Label{label.package, std::string(label.declared_name())}}) {
      if (const auto found = readers_.find(name); found != readers_.end()) {
        readers.insert(readers.end(), found->second.begin(), found->second.end());
      }
    }
    return readers;
  }

  /// All that reads `start`, directly or through others, along the inputs that `follows` accepts.
  Targets below(const Label& start, const std::function<bool(const Reader&)>& follows = {}) const {
    Targets found;
    for (std::vector waiting{start}; !waiting.empty();) {
      const std::vector<Reader> readers = readers_of(waiting.back());
      waiting.pop_back();
      for (const Reader& reader : readers) {
        if ((!follows || follows(reader)) && found.insert(reader.target).second) {
          waiting.push_back(reader.target->label);
        }
      }
    }
    return found;
  }

  bool is_read_as_model(const Label& label) const {
    return std::ranges::any_of(readers_of(label), is_model_input);
  }

  /// Whether it makes a new model, rather than converting or running the one that it is given.
  bool trains(const Target& target) const {
    const bool has_checkpoint = step_behind(&target).checkpoint;
    return (has_checkpoint && given_input(target, "model") == nullptr) ||
           (given_input(target, "data") != nullptr && is_read_as_model(target.label));
  }

 private:
  PackageSet packages_;
  std::map<Label, const Target*> targets_;
  std::map<Label, std::vector<Reader>> readers_;
};

bool is_model(const Declarations& declared, const Label& label) {
  const Target* target = declared.find(label);
  return declared.is_read_as_model(label) ||
         (target != nullptr && declared.trains(*target) &&
          std::ranges::none_of(declared.readers_of(label), is_data_input));
}

/// The targets below `subject` whose gates are about it, and not about another model.
Targets tests_of(const Declarations& declared, const Label& subject) {
  if (is_model(declared, subject)) {
    return declared.below(subject, [&](const Reader& reader) { return !declared.trains(*reader.target); });
  }
  // It may be data, so any sign of a model ends the way. That holds for a test that reads the data again,
  // too.
  const Targets below = declared.below(subject);
  Targets others;
  const auto look_at_readers = [&](const Label& label) {
    for (const Reader& reader : declared.readers_of(label)) {
      const Target& target = *reader.target;
      const bool meets_model = is_data_input(reader) || declared.trains(target) ||
                               declared.is_read_as_model(target.label) ||
                               given_input(target, "model") != nullptr;
      if (meets_model && others.insert(&target).second) {
        others.merge(declared.below(target.label));
      }
    }
  };
  look_at_readers(subject);
  for (const Target* target : below) {
    look_at_readers(target->label);
  }
  Targets tests;
  std::ranges::set_difference(below, others, std::inserter(tests, tests.end()));
  return tests;
}

/// Whether `reader` read outputs of the target that `maker` is a run of, and all of them are what that run
/// made.
bool was_given_outputs(const RunRecord& reader, const RunRecord& maker) {
  bool any = false;
  for (const UsedInput& input : reader.inputs) {
    if (input.producer == maker.result.run || input.origin.starts_with(maker.label + "#")) {
      if (std::ranges::count(maker.result.outputs, input.content, &MadeOutput::content) == 0) {
        return false;
      }
      any = true;
    }
  }
  return any;
}

/// The finished runs that a run's outputs went into, however many steps below it.
class RecordedRuns {
 public:
  RecordedRuns(Lineage& lineage, const StoredRun& start) : lineage_(lineage) {
    // The trace also has runs that went on from its checkpoint, or that share only one output with it.
    const std::vector<TracedRun> traced = trace(lineage, {start.number}, Direction::Downstream);
    std::multimap<Digest, const StoredRun*> readers;
    for (const TracedRun& each : traced) {
      for (const UsedInput& input : each.run.record.inputs) {
        readers.emplace(input.content.digest, &each.run);
      }
    }
    for (std::vector waiting{&start.record}; !waiting.empty();) {
      const RunRecord& maker = *waiting.back();
      waiting.pop_back();
      for (const MadeOutput& output : maker.result.outputs) {
        const auto [first, last] = readers.equal_range(output.content.digest);
        for (const auto& [digest, reader] : std::ranges::subrange(first, last)) {
          const RunRecord& record = reader->record;
          if (record.status == RunStatus::Done && !lineage.is_teammates_uncommitted_run(reader->number) &&
              was_given_outputs(record, maker) && results_.emplace(reader->number, record.result).second) {
            latest_[record.label] = std::max(latest_[record.label], reader->number);
            waiting.push_back(&record);
          }
        }
      }
    }
  }

  /// The target's present run if that is one of them, whatever label it was made under; else its latest.
  std::optional<Result> result_of(const Label& label) const {
    if (const auto present = results_.find(lineage_.present_run(label.text()).value_or(0));
        present != results_.end()) {
      return present->second;
    }
    const auto latest = latest_.find(label.text());
    return latest == latest_.end() ? std::nullopt : std::optional(results_.at(latest->second));
  }

 private:
  Lineage& lineage_;
  std::map<RunNumber, Result> results_;
  std::map<std::string, RunNumber> latest_;
};

Label label_of(const std::string& text) {
  return parse_label(text, "").value_or(OutputLabel()).label;
}

/// The targets with gates downstream of some labels, each list sorted by label.
struct GatedTargets {
  std::vector<const Target*> tests;
  std::vector<const Target*> of_other_models;
};

GatedTargets gated_below(const Declarations& declared, const Strings& labels) {
  Targets below;
  Targets tests;
  for (const std::string& text : labels) {
    below.merge(declared.below(label_of(text)));
    tests.merge(tests_of(declared, label_of(text)));
  }
  GatedTargets gated;
  for (const auto& [label, target] : declared.all()) {
    if (!target->expect.empty() && below.contains(target)) {
      (tests.contains(target) ? gated.tests : gated.of_other_models).push_back(target);
    }
  }
  return gated;
}

}  // namespace

std::vector<Label> gated_tests_of(const Workspace& workspace, const Strings& labels) {
  const Strings absent = GitSnapshot(workspace.top).absent_files(workspace.root, "BUILD.toml");
  if (!absent.empty()) {
    throw failure(
        fmt::format("nothing is registered, as this checkout lacks {}, where a gate may be declared",
                    printable(first_few(absent, kMostNamed))),
        "in a sparse checkout, run `git sparse-checkout add FOLDER`; for a deleted file, `git restore "
        "FILE` or `git rm FILE`");
  }
  const Declarations declared(workspace);
  return transformed(gated_below(declared, labels).tests, &Target::label);
}

void require_gates(const Workspace& workspace, Lineage& lineage, const StoredRun& run, const Strings& labels,
                   const MissedGates& missed_gates) {
  const Declarations declared(workspace);
  const std::string subject = printable(labels.at(0));
  const auto refusal = [&](const std::string& cause, std::string hint) {
    return failure(fmt::format("run {} of {} is not registered, as {}", run.number, subject, cause),
                   std::move(hint));
  };
  const auto require = [&](const Target& target, const Result& result) {
    if (const Strings misses = missed_gates(target, result); !misses.empty()) {
      throw refusal(fmt::format("it misses a gate of {}: {}", target.label.text(), join(misses, "; ")), "");
    }
  };

  bool is_declared = false;
  for (const std::string& text : labels) {
    if (const Target* own = declared.find(label_of(text))) {
      is_declared = true;
      require(*own, run.record.result);
      if (own->sweep) {
        require(own->sweep->trial, run.record.result);
      }
    }
  }
  const auto has_gates = [](const auto& entry) { return !entry.second->expect.empty(); };
  if (const auto gated = std::ranges::find_if(declared.all(), has_gates);
      !is_declared && gated != declared.all().end()) {
    throw refusal(
        fmt::format("its target is no longer declared, and gates such as those of {} may apply to it",
                    gated->first.text()),
        "if the target was renamed, build it under its new name; otherwise declare it again");
  }

  const RecordedRuns recorded(lineage, run);
  for (const Target* test : gated_below(declared, labels).tests) {
    const std::optional<Result> result = recorded.result_of(test->label);
    if (!result) {
      throw refusal(
          fmt::format("{} has a gate and has not been run on its outputs", test->label.text()),
          fmt::format("`mlbuild model register {} NAME` builds both; give it the sources and params "
                      "that `mlbuild lineage {}` shows",
                      subject, run.number));
    }
    require(*test, *result);
  }
}

void visit_gated_results(const Workspace& workspace, Lineage& lineage, const StoredRun& run,
                         const std::string& label,
                         const std::function<void(const Target&, const Result*)>& visit) {
  const Declarations declared(workspace);
  if (const Target* own = declared.find(label_of(label))) {
    visit(*own, &run.record.result);
  }
  const RecordedRuns recorded(lineage, run);
  for (const Target* test : gated_below(declared, {label}).tests) {
    const std::optional<Result> result = recorded.result_of(test->label);
    visit(*test, result ? &*result : nullptr);
  }
}

std::string note_of_other_gates(const Workspace& workspace, Lineage& lineage, const StoredRun& run,
                                const Strings& labels, const MissedGates& missed_gates) {
  const Declarations declared(workspace);
  const RecordedRuns recorded(lineage, run);
  Strings missed;
  for (const Target* target : gated_below(declared, labels).of_other_models) {
    const std::optional<Result> result = recorded.result_of(target->label);
    if (result && !missed_gates(*target, *result).empty()) {
      missed.push_back(target->label.text());
    }
  }
  return missed.empty()
             ? ""
             : fmt::format("the missed gates of {} do not count, as they are taken to judge another model",
                           printable(first_few(missed, kMostNamed)));
}

Error accepted_result_error(const std::string& label) {
  return failure(
      printable(label) + " has a result that was accepted for edited sources, so it cannot be registered",
      "register the target with --exact, which runs it again, or register the run that really made it");
}

void require_nothing_accepted(Lineage& lineage, RunNumber run) {
  for (const TracedRun& traced : trace(lineage, {run}, Direction::Upstream)) {
    if (find_named(traced.run.record.facts, kAcceptedFact) != nullptr) {
      throw accepted_result_error(traced.run.record.label);
    }
  }
}

}  // namespace mlbuild
