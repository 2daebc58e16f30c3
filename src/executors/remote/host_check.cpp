#include "executors/remote/host_check.h"

#include <fmt/format.h>

#include "action/unknown_in_dry_run.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "os/process/interrupt.h"

namespace mlbuild {

KnownHostInputs::KnownHostInputs(const std::string& executor_folder, const Digest& settings)
    : folder_(executor_folder + "/host-inputs"), held_("/held-" + settings.hex()) {}

Strings KnownHostInputs::all() const {
  constexpr int64_t kMonth = int64_t{30} * 24 * 3600 * 1'000'000'000;
  constexpr size_t kMost = 100;
  std::multimap<int64_t, std::string, std::greater<>> folders;
  for (const FolderEntry& entry : list_folder(folder_)) {
    const std::string folder = join_path(folder_, entry.name);
    if (const FileStatus set = status_of(folder + "/set"); set.modified_ns > unix_nanoseconds() - kMonth) {
      folders.emplace(set.modified_ns, folder);
    } else if (set.exists()) {
      remove_tree(folder);
    }
  }
  Strings sets;
  for (auto folder = folders.begin(); folder != folders.end() && sets.size() < kMost; ++folder) {
    std::string set = try_read_file(folder->second + "/set").value_or("");
    if (Digest::of(set).hex() == file_name(folder->second)) {
      sets.push_back(std::move(set));
    }
  }
  return sets;
}

bool KnownHostInputs::held(const std::string& set) const {
  return status_of(join_path(folder_, Digest::of(set).hex()) + held_).exists();
}

void KnownHostInputs::note(const std::string& set, bool holds) const {
  const std::string folder = join_path(folder_, Digest::of(set).hex());
  if (!touch_file(folder + "/set")) {
    make_folders(folder);
    replace_file(folder + "/set", set);
  }
  if (holds) {
    write_file(folder + held_, "");
  } else {
    remove_tree(folder + held_);
  }
}

Strings HostCheck::differences(const std::string& set) {
  if (site_.dry_run && known_.held(set)) {
    return {};
  }
  Strings differences = answer(set);
  known_.note(set, differences.empty());
  return differences;
}

Strings HostCheck::answer(const std::string& set) {
  if (site_.dry_run) {
    throw UnknownInDryRun("only a machine of " + site_.settings.name + " can tell, and -n submits no job");
  }
  const std::lock_guard lock(mutex_);
  if (!answers_.contains(Digest::of(set))) {
    ask_job(set);
  }
  return decode<Strings>(answers_.at(Digest::of(set)).value(site_.settings.name)).value();
}

/// The job is asked about the known sets too, as it may be gone by the time that the build comes to them.
void HostCheck::ask_job(const std::string& set) {
  if (trouble_) {
    throw Error(*trouble_);
  }
  Strings sets{set};
  for (const std::string& other : known_.all()) {
    if (other != set && !answers_.contains(Digest::of(other)) && can_ask_together(set, other)) {
      sets.push_back(other);
    }
  }
  try {
    ask(sets);
    const Strings answers = await_answers();
    for (size_t i = 0; i < sets.size(); ++i) {
      answers_[Digest::of(sets[i])] =
          decode<RemoteAnswer>(answers.at(i)).value_or(RemoteAnswer{"", "its answer is damaged"});
    }
  } catch (const ConnectionLost&) {
    throw;
  } catch (const Error& error) {
    trouble_ = error;
    throw;
  }
}

Strings HostCheck::await_answers() {
  const ExecutorSettings& settings = site_.settings;
  const std::string what = "the job that checks what is installed on " + settings.name;
  std::string told;
  for (const double began = steady_seconds();; interruptible_sleep(0.05)) {
    const auto [queue_state, answers, hint] = poll();
    if (answers) {
      return *answers;
    }
    if (queue_state.state == QueueState::State::Gone) {
      throw failure(fmt::format("{} gave no answer: {}", what, queue_state.reason), hint);
    }
    if (queue_state.lacks_gpus) {
      throw failure(fmt::format("{} would never start: {}", what, queue_state.reason),
                    "set the executor's `min_gpus` to what its partition demands");
    }
    if (steady_seconds() > began + settings.check_timeout) {
      const bool is_running = queue_state.state == QueueState::State::Running;
      throw failure(fmt::format("{} has not {} in {}. {}", what, is_running ? "answered" : "started",
                                duration_text(settings.check_timeout), queue_state.reason),
                    "raise the executor's `check_timeout`; steps in an image of their own need no such job");
    }
    if (!queue_state.reason.empty() && std::exchange(told, queue_state.reason) != queue_state.reason) {
      site_.notice(fmt::format("to see what is installed on {}, {}", settings.name, queue_state.reason));
    }
  }
}

}  // namespace mlbuild
