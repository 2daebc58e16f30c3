#include "adopt/discovery_executor.h"

#include <fmt/format.h>

#include "adopt/network.h"
#include "adopt/shown_files.h"
#include "base/path.h"
#include "cache/workspace_inputs.h"
#include "workspace/glob.h"

namespace mlbuild::adopt {
namespace {

using Origin = ShownFiles::Origin;

/// What the discovery run saw and what the job would show, at the paths that the run used.
class Views {
 public:
  Views(const DiscoveryRun& discovery, const Job& job, Store& store)
      : discovery_(discovery), job_(job), saw_(discovery.job, store), would_see_(job, store) {
    // Python also asks about each entry that a search for a module finds, so those searches can be left out.
    for (const Access* access : workspace_accesses(discovery.step->trace)) {
      if (access->kind == Access::Kind::Listing || access->kind == Access::Kind::Tree) {
        add_listing(access->path);
      } else if (access->kind != Access::Kind::Module) {
        inputs.push_back({ObservedInput::Kind::File, access->path});
        add_entry(access->path);
      }
    }
  }

  ObservedInputs inputs{{ObservedInput::Kind::Variable}};  ///< The variables are the same in both.
  Tree before;
  Tree now;

  /// The words for a change between the two.
  std::string explain(const Change& change) const {
    const std::string path = printable(change.name);
    if (change.kind == Change::Kind::Removed) {
      return fmt::format("it found {}, which {}", path,
                         is_in_output(change.name) ? "an earlier run left" : "the target is not shown");
    }
    if (would_see_.find(change.name).origin == Origin::Target) {
      return path + " is now another target's";
    }
    return path + (change.kind == Change::Kind::Added ? " appeared meanwhile" : " changed meanwhile");
  }

 private:
  bool is_in_output(const std::string& path) const {
    return std::ranges::any_of(
        outputs_, [&](const std::string& place) { return glob_reach(place, path) == GlobReach::Whole; });
  }

  bool is_above_output(const std::string& path) const {
    return std::ranges::any_of(
        outputs_, [&](const std::string& place) { return place != path && is_within(place, path); });
  }

  void add_entry(const std::string& path) {
    constexpr int64_t kNanosecondsInMillisecond = 1'000'000;
    ShownFiles::Entry saw = saw_.find(path);
    const ShownFiles::Entry shown = would_see_.find(path);
    // The step itself makes the folders of its outputs.
    if (path.empty() || is_above_output(path) || (saw.content.is_folder() && is_in_output(path))) {
      return;
    }
    // A lazy file was shown without a digest, so its time tells whether it is the same.
    if (saw.origin == Origin::Lazy && shown.origin == Origin::Workspace &&
        status_of(join_path(job_.readable_folder, path)).changed_ns <
            discovery_.started_ms * kNanosecondsInMillisecond) {
      saw.content = shown.content;
    }
    if (saw.exists()) {
      before.push_back({path, saw.content});
    }
    if (shown.exists()) {
      now.push_back({path, shown.content});
    }
  }

  void add_listing(const std::string& folder) {
    inputs.push_back({ObservedInput::Kind::Listing, folder});
    for (const ShownFiles* view : {&saw_, &would_see_}) {
      for (const std::string& name : view->names_in(folder)) {
        add_entry(join_path(folder, name));
      }
    }
  }

  const DiscoveryRun& discovery_;
  const Job& job_;
  ShownFiles saw_;
  ShownFiles would_see_;
  const Strings& outputs_ = job_.view.outputs;
};

Tree tree_of(Tree entries) {
  std::ranges::sort(entries, {}, &TreeEntry::path);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  return assemble_tree(std::move(entries)).tree;
}

}  // namespace

std::string DiscoveryExecutor::mismatch(const Job& job) const {
  if (!discovery_.outcome.observed) {
    return "not all that it did could be watched";
  }
  if (const std::string repository = moved_repository(discovery_, job); !repository.empty()) {
    return repository + " is pinned at another commit";
  }
  // An input's files may be opened without the tracer seeing it.
  for (const UsedInput& file : discovery_.job.action.files) {
    const auto now = std::ranges::find(job.action.files, file.origin, &UsedInput::origin);
    if (file.producer.empty() && now != job.action.files.end() && now->content != file.content) {
      return printable(file.origin) + " changed meanwhile";
    }
  }
  const Views views(discovery_, job, worker_.store());
  const Job shown{.action = {.readable = std::make_shared<const Tree>(tree_of(views.now))}};
  const auto used = std::make_shared<const ObservedInputs>(with_states(views.inputs, tree_of(views.before)));
  const Validity validity = worker_.validator().validate({.workspace = InputSet::of(used)}, {&shown});
  return validity.holds() ? "" : views.explain(validity.changes[0]);
}

Outcome DiscoveryExecutor::run(const Job& job, JobListener& listener) {
  if (job.action.label != discovery_.job.action.label || !discovery_.step) {
    return local_.run(job, listener);
  }
  if (const std::string cause = mismatch(job); !cause.empty()) {
    listener.notice(fmt::format("{} runs once more, as it is declared: {}", job.action.label, cause));
    return local_.run(job, listener);
  }
  listener.started({}, "");
  return worker_.conclude(discovery_, job);
}

}  // namespace mlbuild::adopt
