#include "worker/staging/real_times.h"

#include <thread>

#include "base/path.h"
#include "cache/time_queries.h"
#include "worker/staging/file_times.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

/// Sets the mtime, again and again until the kernel's clock gives a ctime after `ctime`. Returns that one.
int64_t restamp(const std::string& path, int64_t time, int64_t ctime, StagedFiles& staged) {
  constexpr int kMostMillisecondsInTick = 20;
  const bool is_staged = staged.contains(path);
  set_time(path, time);
  FileStatus status = link_status_of(path);
  for (int waited = 0; status.exists() && status.changed_ns <= ctime && waited < kMostMillisecondsInTick;
       ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    set_time(path, time);
    status = link_status_of(path);
  }
  if (is_staged) {
    staged.add(path, status);
  }
  return status.changed_ns;
}

}  // namespace

RealTimes::RealTimes(const Job& job) {
  if (!job.times) {
    return;
  }
  by_ctime_ = job.times->by_ctime;
  for (const FileTime& file : job.times->files) {
    sorted_.push_back(file.time);
    const std::string_view name = std::string_view(file.path).substr(0, file.path.find('/'));
    if (file.role != FileTime::Role::Input) {
      times_[normal_path(join_path(kWorkTree, file.path))] = file.time;
    } else if (const ActionInput* input = find_named(job.action.inputs, name)) {
      const std::string_view below = path_below(file.path, name);
      times_[normal_path(join_path(input_place(*input), below))] = file.time;
      if (!input->at.empty()) {
        times_[normal_path(join_path(join_path(kWorkTree, input->at), below))] = file.time;
      }
    }
  }
  std::ranges::sort(sorted_);
}

bool RealTimes::allows_mount(const std::string& source, const std::string& place) const {
  const auto wanted = times_.find(normal_path(place));
  if (wanted == times_.end()) {
    return true;
  }
  if (by_ctime_) {
    return false;
  }
  // A blob is newer than its file was if it was downloaded. That does no harm unless it passes another file.
  const int64_t actual = status_of(source).modified_ns;
  return actual == wanted->second ||
         std::ranges::upper_bound(sorted_, actual) - std::ranges::lower_bound(sorted_, wanted->second) == 1;
}

bool RealTimes::allows_mount(const std::string& source, const std::string& place, const Tree& tree) const {
  return times_.empty() || std::ranges::all_of(tree, [&](const TreeEntry& entry) {
           return allows_mount(join_path(source, entry.path), join_path(place, entry.path));
         });
}

void RealTimes::apply(const std::string& folder, StagedFiles& staged) const {
  std::map<int64_t, Strings> for_ctime;
  for (const auto& [place, time] : times_) {
    const std::string path = join_path(folder, place);
    if (by_ctime_ && !is_named_as_code(path)) {
      for_ctime[time].push_back(path);
    } else if (link_status_of(path).modified_ns != time) {
      restamp(path, time, 0, staged);
    }
  }
  // A ctime is the moment when the mtime was set. So the oldest come first, and the latest wait their turn.
  constexpr size_t kMostWaits = 500;
  size_t left = for_ctime.size();
  int64_t latest = 0;
  for (const auto& [time, paths] : for_ctime) {
    const int64_t before = left-- <= kMostWaits ? latest : 0;
    for (const std::string& path : paths) {
      latest = std::max(latest, restamp(path, time, before, staged));
    }
  }
}

}  // namespace mlbuild
