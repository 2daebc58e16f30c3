#include "workspace/declarations/loader.h"

#include <fmt/format.h>

#include <ranges>

#include "base/parallel.h"
#include "graph/metric_names.h"
#include "workspace/declarations/environment_declaration.h"
#include "workspace/declarations/sources.h"
#include "workspace/declarations/sweep_declaration.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

using Visit = DeclaredTarget::Visit;

class Loader {
 public:
  Loader(const Workspace& workspace, PackageSet& packages, LoadPurpose purpose)
      : workspace_(workspace), packages_(packages), purpose_(purpose) {}

  Graph run(const std::vector<Pattern>& patterns) {
    std::vector<DeclaredTarget*> named;
    std::vector<DeclaredTarget*> matched;
    for (const Pattern& pattern : patterns) {
      const bool takes_all = pattern.scope == Pattern::Scope::Target || purpose_ == LoadPurpose::Draw;
      std::ranges::copy(packages_.match(pattern), std::back_inserter(takes_all ? named : matched));
    }
    for (DeclaredTarget* root : named) {
      visit(*root, true);
    }
    visit_gated_matrices(true);
    for (DeclaredTarget* root : matched) {
      visit(*root, false);
    }
    visit_gated_matrices(false);
    for (DeclaredTarget* root : matched) {
      if (!root->needs_manual && !root->is_template) {
        named.push_back(root);
      }
    }
    return collect(named);
  }

 private:
  /// A target on the path of the search, and the next of its producers to go to.
  struct Frame {
    DeclaredTarget* entry;
    size_t input = 0;
  };

  /// Depth first, with a stack of its own because chains may be long.
  void visit(DeclaredTarget& root, bool through_manual) {
    const auto enter = [&](DeclaredTarget& entry) {
      entry.visit = Visit::Open;
      const bool stops = entry.target.manual && !through_manual;
      if (entry.target.kind == Target::Kind::Sweep && !stops) {
        interpret_sweep(entry, packages_);
      }
      if (!stops) {
        expand_environment(entry.target, packages_);
      }
      // An environment is made when a step needs it, so a pattern does not ask for it.
      entry.is_template = entry.is_template || entry.target.kind == Target::Kind::Environment;
      path_.push_back({&entry, stops ? entry.target.inputs.size() : 0});
      entry.needs_manual = entry.target.manual;
    };
    if (root.visit == Visit::New) {
      enter(root);
    }
    while (!path_.empty()) {
      DeclaredTarget& entry = *path_.back().entry;
      if (path_.back().input == entry.target.inputs.size()) {
        entry.visit = Visit::Done;
        entry.place = static_cast<TargetId>(visited_.size());
        visited_.push_back(&entry);
        path_.pop_back();
      } else if (DeclaredTarget* producer = connect(entry, entry.target.inputs[path_.back().input])) {
        enter(*producer);
      } else {
        ++path_.back().input;
      }
    }
  }

  /// A gate on a mean needs the whole matrix. Empty for any other target.
  std::span<DeclaredTarget> gated_matrix_of(const Target& target) {
    if (!has_gate_on_mean(target)) {
      return {};
    }
    return packages_.find({target.label.package, std::string(target.label.declared_name())}, {});
  }

  /// The other members have the same inputs, so those have been visited.
  void visit_gated_matrices(bool through_manual) {
    for (const DeclaredTarget* entry : std::vector(visited_)) {
      for (DeclaredTarget& member : gated_matrix_of(entry->target)) {
        visit(member, through_manual);
      }
    }
  }

  /// Adds the input's finished producers, and returns the first that has yet to be visited.
  DeclaredTarget* connect(DeclaredTarget& entry, Input& input) {
    if (!input.label) {
      return nullptr;
    }
    for (DeclaredTarget& producer :
         packages_.find(input.label->label, input.location).subspan(input.producers.size())) {
      if (producer.visit == Visit::New) {
        return &producer;
      }
      if (producer.visit == Visit::Open) {
        throw cycle_error(producer, input);
      }
      entry.needs_manual = entry.needs_manual || producer.needs_manual;
      input.producers.push_back(producer.place);
    }
    return nullptr;
  }

  Error cycle_error(const DeclaredTarget& start, const Input& closing) const {
    constexpr size_t kMostShown = 12;
    Strings labels;
    for (auto frame = std::ranges::find(path_, &start, &Frame::entry); frame != path_.end(); ++frame) {
      labels.push_back(frame->entry->target.label.text());
    }
    if (labels.size() > kMostShown) {
      labels[kMostShown / 2] = fmt::format("({} more)", labels.size() - kMostShown + 1);
      labels.erase(labels.begin() + kMostShown / 2 + 1, labels.end() - (kMostShown / 2 - 1));
    }
    return declaration_error(closing.location,
                             fmt::format("dependency cycle: {} -> {}", join(labels, " -> "), labels[0]));
  }

  void check_picked_outputs(const Target& target) const {
    for (const Input& input : target.inputs) {
      if (input.producers.empty()) {
        continue;
      }
      const Target& producer = visited_[input.producers[0]]->target;
      const std::string& picked = input.label->output;
      if (!picked.empty() && find_named(producer.outputs, picked) == nullptr) {
        throw declaration_error(input.location,
                                fmt::format("{} has no output {}", input.label->label.text(), quote(picked)),
                                choice_hint(picked, names_of(producer.outputs)));
      }
    }
  }

  void check(DeclaredTarget& entry) const {
    check_picked_outputs(entry.target);
    if (purpose_ == LoadPurpose::Draw || purpose_ == LoadPurpose::Overview) {
      return;
    }
    if (entry.rule != nullptr) {
      entry.rule->require_complete(entry.target);
    }
    try {
      check_files(entry.target);
    } catch (const Error& error) {
      if (purpose_ != LoadPurpose::KeepGoing) {
        throw;
      }
      entry.target.fault = std::make_shared<const Error>(error);
    }
    packages_.require_own_output_folder(entry.target);
  }

  void check_files(Target& target) const {
    for (const EnvironmentPart& part : target.environment_parts) {
      const bool is_path =
          part.kind != EnvironmentPart::Kind::Image && part.kind != EnvironmentPart::Kind::Curated;
      if (is_path && !frozen_status(workspace_, workspace_.on_disk(part.text)).exists()) {
        throw target.error(part.location, quote(part.text) + " does not exist");
      }
    }
    resolve_sources(target, packages_.at(target.label.package), workspace_);
  }

  Graph collect(const std::vector<DeclaredTarget*>& roots) {
    for (DeclaredTarget* root : roots) {
      root->needed = true;
    }
    for (const DeclaredTarget* entry : std::views::reverse(visited_)) {
      for (const Input& input : entry->target.inputs) {
        for (const TargetId producer : input.producers) {
          visited_[producer]->needed = visited_[producer]->needed || entry->needed;
        }
      }
    }
    for (const DeclaredTarget* entry : visited_) {
      for (DeclaredTarget& member : gated_matrix_of(entry->target)) {
        member.needed = member.needed || entry->needed;
      }
    }
    constexpr size_t kBatch = 64;
    parallel_for(visited_.size(), kBatch, [&](size_t i) {
      if (visited_[i]->needed) {
        check(*visited_[i]);
      }
    });

    Graph graph;
    graph.targets.reserve(visited_.size());
    std::vector<TargetId> ids(visited_.size());
    for (DeclaredTarget* entry : visited_) {
      if (!entry->needed) {
        continue;
      }
      ids[entry->place] = static_cast<TargetId>(graph.targets.size());
      for (Input& input : entry->target.inputs) {
        std::ranges::transform(input.producers, input.producers.begin(),
                               [&](TargetId place) { return ids[place]; });
      }
      graph.targets.push_back(&entry->target);
    }
    for (const DeclaredTarget* entry : visited_) {
      const Label& label = entry->target.label;
      if (!entry->needed || label.member().empty()) {
        continue;
      }
      const auto members = packages_.find({label.package, std::string(label.declared_name())}, {});
      if (entry == members.data() && std::ranges::all_of(members, &DeclaredTarget::needed)) {
        std::ranges::transform(members, std::back_inserter(graph.matrices.emplace_back()),
                               [&](const DeclaredTarget& member) { return ids[member.place]; });
      }
    }
    graph.requested = transformed(roots, [&](const DeclaredTarget* root) { return ids[root->place]; });
    return graph;
  }

  const Workspace& workspace_;
  PackageSet& packages_;
  LoadPurpose purpose_;
  std::vector<Frame> path_;
  std::vector<DeclaredTarget*> visited_;  ///< Each after its producers.
};

}  // namespace

Graph load_graph(const Workspace& workspace, PackageSet& packages, const std::vector<Pattern>& patterns,
                 LoadPurpose purpose) {
  return Loader(workspace, packages, purpose).run(patterns);
}

}  // namespace mlbuild
