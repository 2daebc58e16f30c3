#include "cli/lineage_history.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"

namespace mlbuild::cli {

LineageHistory::LineageHistory(const Workspace& workspace)
    : workspace_(workspace), baselines_(workspace.lineage_file()) {}

void LineageHistory::begin(BuildStart start) {
  recorder_.emplace(workspace_.lineage_file(), std::move(start));
}

std::optional<BuildHistory::Previous> LineageHistory::previous(const std::string& label) {
  std::optional<Baseline> baseline = baselines_.of(label);
  if (!baseline) {
    return std::nullopt;
  }
  return Previous{Manifest(std::move(baseline->manifest)), baseline->last_run_failed};
}

GitState LineageHistory::git_state(const Action& action) {
  // Data that git does not track is usual, and has its digest in the lineage. Untracked code is uncommitted.
  // A module's code is committed in its own repository, and the lock file says where.
  const std::string& package = action.package;
  Strings code{module_of(package).empty() ? workspace_.on_disk(join_path(package, "BUILD.toml"))
                                          : workspace_.lock_file()};
  for (const UsedInput& file : action.files) {
    if (file.is_source() && module_of(file.name).empty()) {
      code.push_back(workspace_.on_disk(file.origin));
    }
  }
  const std::lock_guard lock(git_mutex_);
  if (const double began = steady_seconds(); began > git_expires_) {
    git_.emplace(workspace_.top);
    // People commit during long builds, so it is read again, though never for more than a twentieth of the
    // time.
    git_expires_ = began + std::max(1.0, 20 * (steady_seconds() - began));
  }
  return git_->state_for(code);
}

bool LineageHistory::git_tracks(const std::vector<UsedInput>& sources) {
  const std::lock_guard lock(git_mutex_);
  return !git_ || std::ranges::all_of(sources, [&](const UsedInput& file) {
    return git_->tracks(workspace_.on_disk(file.origin));
  });
}

void LineageHistory::run_started(const RunRecord& record) {
  recorder_.value().run_started(record);
}

void LineageHistory::run_ended(const RunDetails& details) {
  recorder_.value().run_ended(details);
}

void LineageHistory::run_found(const RunDetails& details) {
  recorder_.value().run_found(details);
}

void LineageHistory::outputs_placed(const std::string& label, const std::string& run) {
  recorder_.value().outputs_placed(label, run);
}

void LineageHistory::members_placed(const std::string& label, const Strings& members) {
  recorder_.value().members_placed(label, members);
}

std::optional<int64_t> LineageHistory::finish(const BuildEnd& end) {
  return recorder_ ? std::optional(recorder_->finish(end)) : std::nullopt;
}

}  // namespace mlbuild::cli
