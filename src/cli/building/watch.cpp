#include "cli/building/watch.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/path.h"
#include "cli/building/build_session.h"
#include "cli/building/request.h"
#include "os/fs/draft.h"
#include "os/fs/folder_watcher.h"
#include "os/process/interrupt.h"

namespace mlbuild::cli {
namespace {

constexpr const char* kReadsVariable = "MLBUILD_READS_FILE";

/// Watches the places of the reads that lie outside the workspace's tree, or in its hidden folders.
void watch_places(const RecordedReads& reads, const Workspace& workspace, FolderWatcher& watcher) {
  for (const RecordedRead& read : reads) {
    for (const std::string& pattern : paths_of(read, workspace).value_or(Strings())) {
      const size_t star = pattern.find('*');
      const std::string path(star == std::string::npos ? pattern : parent_path(pattern.substr(0, star + 1)));
      for (const std::string& place : {path, real_path(path)}) {
        if (normal_path(place) != workspace.top) {
          watcher.add_folder(std::string(parent_path(place)));
          watcher.add_tree(place);
        }
      }
    }
  }
}

bool still_hold(const RecordedReads& reads, const Arguments& arguments, Spawner& spawner) {
  try {
    const Workspace workspace = Workspace::find();
    workspace.pins->mode = pin_mode_of(arguments);
    const PackageSet packages(workspace, overrides_of(arguments, workspace));
    return BuildSession(workspace, spawner, {.mode = BuildMode::DryRun}, arguments)
        .engine()
        .hold(reads, packages);
  } catch (const Error&) {
    return false;
  }
}

/// Each build is a process of its own, so nothing of one can reach the next.
void build_once(const Arguments& arguments, const std::string& reads_file) {
  Strings words = arguments.words;
  const auto end_of_options = std::ranges::find(words, "--");
  words.erase(std::remove(words.begin(), end_of_options, "--watch"), end_of_options);
  words.insert(words.begin(), "mlbuild");
  const std::vector<char*> pointers = pointers_to(words);
  const pid_t child = fork();
  if (child < 0) {
    throw system_failure("start", "a build");
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv(kReadsVariable, reads_file.c_str(), 1);
    execv("/proc/self/exe", pointers.data());
    _exit(127);
  }
  // From a terminal the child gets Ctrl-C by itself, and a second signal would cut its steps' grace short.
  bool passed_on = tcgetpgrp(STDERR_FILENO) == getpgrp();
  while (waitpid(child, nullptr, WNOHANG) == 0) {
    poll(nullptr, 0, 10);
    if (interrupt_count() > 0 && !std::exchange(passed_on, true)) {
      kill(child, was_ctrl_c() ? SIGINT : SIGTERM);
    }
  }
}

}  // namespace

std::optional<std::string> take_reads_file() {
  const std::optional<std::string> file = Variables::of_process().find(kReadsVariable);
  unsetenv(kReadsVariable);
  return file;
}

void write_reads(const std::string& file, const PackageSet& packages,
                 const std::vector<const TargetReport*>& reports) {
  RecordedReads reads = packages.reads();
  for (const TargetReport* report : reports) {
    std::ranges::copy(report->target->reads, std::back_inserter(reads));
    std::ranges::copy(report->reads, std::back_inserter(reads));
  }
  sort_unique(reads);
  write_file(file, seal(reads));
}

int watch(const Arguments& arguments, const Workspace& workspace) {
  patterns_of(arguments, workspace);
  Spawner spawner;
  catch_interrupts();
  // A build's own reports must not start the next.
  Strings written{workspace.store_folder()};
  for (const char* option : {"--junit", "--summary", "--profile"}) {
    if (const std::optional<std::string> path = arguments.value(option)) {
      written.push_back(absolute_path(*path));
    }
  }
  FolderWatcher watcher([&](const std::string& path) {
    return is_never_a_source(file_name(path)) || is_draft(file_name(path)) || contains(written, path);
  });
  // Watching starts first, so an edit during the build leads to another.
  watcher.add_tree(workspace.top);
  while (interrupt_count() == 0) {
    const RemovalGuard file(join_path(workspace.state_folder(), "reads-" + random_name()));
    build_once(arguments, file.path());
    // Without reads the declarations are faulty, and any file may mend them.
    std::optional<RecordedReads> reads = unseal<RecordedReads>(try_read_file(file.path()).value_or(""));
    if (reads) {
      std::erase_if(*reads, [&](const RecordedRead& read) { return !paths_of(read, workspace); });
    }
    const size_t watched_before = watcher.size();
    watch_places(reads.value_or(RecordedReads()), workspace, watcher);
    // An edit during the build may have been in a place that was not yet watched.
    if (reads && watcher.size() > watched_before && !still_hold(*reads, arguments, spawner)) {
      continue;
    }
    if (interrupt_count() == 0 && !arguments.has("--quiet")) {
      fputs("watching for changes; Ctrl-C ends it\n", stderr);
    }
    do {
      watcher.wait();
    } while (interrupt_count() == 0 && reads && still_hold(*reads, arguments, spawner));
  }
  return 130;
}

}  // namespace mlbuild::cli
