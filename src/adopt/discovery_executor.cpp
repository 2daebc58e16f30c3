#include "adopt/discovery_executor.h"

#include <fmt/format.h>

#include "adopt/shown_files.h"
#include "base/path.h"
#include "cache/workspace_inputs.h"
#include "workspace/glob.h"

namespace mlbuild::adopt {
namespace {

using Origin = ShownFiles::Origin;

class Comparison {
 public:
  Comparison(const DiscoveryRun& discovery, const Job& job, Store& store)
      : discovery_(discovery), job_(job), saw_(discovery.job, store), would_see_(job, store) {
    for (const Output& output : job.action.outputs) {
      outputs_.push_back(
          normal_path(join_path(job.action.package, output.from.empty() ? output.path : output.from)));
    }
  }

  std::string run() const {
    if (!discovery_.outcome.observed) {
      return "not all that it did could be watched";
    }
    for (const Access* access : workspace_accesses(discovery_.step->trace)) {
      if (access->kind == Access::Kind::Module) {
        continue;  // Python also asks about each entry that such a search finds.
      }
      const bool lists = access->kind == Access::Kind::Listing || access->kind == Access::Kind::Tree;
      const std::string found = lists ? listing_mismatch(access->path) : lookup_mismatch(access->path);
      if (!found.empty()) {
        return found;
      }
    }
    for (const UsedInput& file : discovery_.job.action.files) {
      const auto has_changed = [&](const UsedInput& now) {
        return now.origin == file.origin && now.content != file.content;
      };
      if (file.producer.empty() && std::ranges::any_of(job_.action.files, has_changed)) {
        return printable(file.origin) + " changed meanwhile";
      }
    }
    return {};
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

  std::string unseen(const std::string& path) const {
    return fmt::format("it found {}, which {}", printable(path),
                       is_in_output(path) ? "an earlier run left" : "the target is not shown");
  }

  std::string lookup_mismatch(const std::string& path) const {
    const ShownFiles::Entry saw = saw_.find(path);
    const ShownFiles::Entry now = would_see_.find(path);
    if (saw.content.is_folder() && (now.content.is_folder() || is_in_output(path) || is_above_output(path))) {
      return {};
    }
    if (saw.exists() && !now.exists()) {
      return unseen(path);
    }
    constexpr int64_t kNanosecondsInMillisecond = 1'000'000;
    const bool is_same =
        saw.origin == Origin::Ignored
            ? now.origin == Origin::Workspace && status_of(join_path(job_.readable_folder, path)).changed_ns <
                                                     discovery_.started_ms * kNanosecondsInMillisecond
            : saw.content == now.content;
    return is_same ? ""
                   : printable(path) +
                         (now.origin == Origin::Target ? " is now another target's" : " changed meanwhile");
  }

  std::string listing_mismatch(const std::string& folder) const {
    const Strings saw = saw_.names_in(folder);
    const Strings now = would_see_.names_in(folder);
    Strings differing;
    std::ranges::set_symmetric_difference(saw, now, std::back_inserter(differing));
    for (const std::string& name : differing) {
      const std::string path = join_path(folder, name);
      if (!is_above_output(path)) {
        return contains(saw, name) ? unseen(path) : printable(path) + " appeared meanwhile";
      }
    }
    return {};
  }

  const DiscoveryRun& discovery_;
  const Job& job_;
  ShownFiles saw_;
  ShownFiles would_see_;
  Strings outputs_;
};

}  // namespace

std::string discovery_mismatch(const DiscoveryRun& discovery, const Job& job, Store& store) {
  return Comparison(discovery, job, store).run();
}

Outcome DiscoveryExecutor::run(const Job& job, JobListener& listener) {
  if (job.action.label != discovery_.job.action.label || was_taken_) {
    return local_.run(job, listener);
  }
  if (const std::string mismatch = discovery_mismatch(discovery_, job, store_); !mismatch.empty()) {
    listener.notice(fmt::format("{} runs once more, as it is declared: {}", job.action.label, mismatch));
    return local_.run(job, listener);
  }
  listener.started({}, "");
  was_taken_ = true;
  return worker_.conclude(discovery_, job);
}

}  // namespace mlbuild::adopt
