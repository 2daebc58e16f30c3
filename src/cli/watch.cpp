#include "cli/watch.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <set>

#include "action/content.h"
#include "base/path.h"
#include "cli/request.h"
#include "os/process/interrupt.h"
#include "workspace/glob.h"
#include "workspace/params/params_file.h"

namespace mlbuild::cli {
namespace {

/// An editor's save, or a checkout, is a burst of events. A build starts after this much quiet.
constexpr int kQuietMs = 150;

/// Absolute patterns for all that the build reads. While the declarations are faulty, any file may mend them.
std::optional<Strings> patterns_read(const Arguments& arguments, const Workspace& workspace) {
  try {
    PackageSet packages(workspace, overrides_of(arguments, workspace));
    Strings patterns;
    for (const Target* target :
         load_graph(workspace, packages, patterns_of(arguments, workspace), LoadPurpose::Draw).targets) {
      for (const SourcePattern& pattern : target->source_patterns) {
        patterns.push_back(workspace.on_disk(pattern.path));
      }
      for (const SourcePattern& pattern : target->read_patterns) {
        patterns.push_back(workspace.on_disk(pattern.path));
      }
      for (const std::shared_ptr<const ParamsFile>& file : target->params_files) {
        patterns.push_back(workspace.on_disk(file->path));
      }
      for (const EnvironmentPart& part : target->environment_parts) {
        patterns.push_back(workspace.on_disk(part.text));
      }
      for (const Input& input : target->inputs) {
        if (input.is_path() || !input.registered.empty()) {
          patterns.push_back(input.registered.empty() ? workspace.on_disk(input.path)
                                                      : workspace.registry_file());
        }
      }
    }
    for (const TrackedPath& tracked : workspace.tracked()) {
      patterns.push_back(join_path(workspace.top, tracking_file(tracked.path)));
    }
    for (size_t i = 0, declared = patterns.size(); i < declared; ++i) {
      patterns.push_back(real_path(patterns[i]));
    }
    std::erase(patterns, "");
    sort_unique(patterns);
    return patterns;
  } catch (const Error&) {
    return std::nullopt;
  }
}

class Watcher {
 public:
  Watcher(const Workspace& workspace, std::optional<Strings> patterns)
      : events_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)),
        store_(workspace.store_folder()),
        patterns_(std::move(patterns)) {
    if (!events_) {
      throw system_failure("watch", workspace.top);
    }
    add_tree(workspace.top);
    for (const std::string& pattern : patterns_.value_or(Strings())) {
      const std::string fixed = pattern.substr(0, pattern.find('*'));
      add_folder(std::string(parent_path(fixed)));
      add_tree(normal_path(fixed.size() < pattern.size() ? parent_path(fixed) : fixed));
    }
  }

  /// Returns after a change that matters and the quiet that follows it, or at an interrupt.
  void wait() {
    std::array<pollfd, 2> watched{{{events_.get(), POLLIN, 0}, {interrupt_descriptor(), POLLIN, 0}}};
    bool changed = false;
    while (interrupt_count() == 0 && poll(watched.data(), watched.size(), changed ? kQuietMs : -1) != 0) {
      changed = read_events() || changed;
    }
  }

 private:
  void add_folder(const std::string& folder) {
    constexpr uint32_t kEvents = IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR;
    const int id = inotify_add_watch(events_.get(), folder.c_str(), kEvents);
    if (id < 0 && errno == ENOSPC) {
      throw failure("the workspace has more folders than can be watched",
                    "raise the sysctl fs.inotify.max_user_watches");
    }
    if (id >= 0 && !contains(folders_[id], folder)) {
      folders_[id].push_back(folder);
    }
  }

  void add_tree(const std::string& folder) {
    if (folder == store_ || !trees_.insert(folder).second) {
      return;
    }
    add_folder(folder);
    const Descriptor opened = try_open(folder, O_RDONLY | O_DIRECTORY);
    for (const FolderEntry& entry : opened ? list_folder(opened, folder) : std::vector<FolderEntry>()) {
      if (entry.type == FolderEntry::Type::Folder && !entry.name.starts_with('.') &&
          !is_never_a_source(entry.name)) {
        add_tree(join_path(folder, entry.name));
      }
    }
  }

  bool matters(const std::string& path) const {
    const std::string_view name = file_name(path);
    if (is_never_a_source(name) || path == store_) {
      return false;
    }
    if (!patterns_ || name == "BUILD.toml" || name == "workspace.toml") {
      return true;
    }
    const bool is_folder = !status_of(path).is_file();
    return status_of(join_path(path, "BUILD.toml")).exists() ||
           std::ranges::any_of(*patterns_, [&](const std::string& pattern) {
             return glob_reach(pattern, path) >= (is_folder ? GlobReach::Below : GlobReach::Whole);
           });
  }

  bool read_events() {
    alignas(inotify_event) std::array<char, 16384> buffer{};
    const ssize_t size = read(events_.get(), buffer.data(), buffer.size());
    bool changed = false;
    for (ssize_t at = 0; at < size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(buffer.data() + at);
      at += static_cast<ssize_t>(sizeof(event) + event.len);
      changed = changed || (event.mask & IN_Q_OVERFLOW) != 0;
      for (const std::string& folder : event.len > 0 ? Strings(folders_[event.wd]) : Strings()) {
        const std::string path = join_path(folder, event.name);
        if ((event.mask & IN_ISDIR) != 0 && event.name[0] != '.' && !is_never_a_source(event.name)) {
          add_tree(path);
        }
        changed = changed || matters(path);
      }
    }
    return changed;
  }

  Descriptor events_;
  std::string store_;
  std::optional<Strings> patterns_;
  std::map<int, Strings> folders_;  ///< A folder has several names if links lead to it.
  std::set<std::string> trees_;
};

/// Each build is a process of its own, so nothing of one can reach the next.
void build_once(const Arguments& arguments) {
  Strings words = arguments.words;
  std::erase(words, "--watch");
  words.insert(words.begin(), "mlbuild");
  const std::vector<char*> pointers = pointers_to(words);
  const pid_t child = fork();
  if (child < 0) {
    throw system_failure("start", "a build");
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execv("/proc/self/exe", pointers.data());
    _exit(127);
  }
  // From a terminal the child gets Ctrl-C by itself, and a second signal would cut its steps' grace short.
  bool passed_on = tcgetpgrp(STDERR_FILENO) == getpgrp();
  while (waitpid(child, nullptr, WNOHANG) == 0) {
    poll(nullptr, 0, 10);
    if (interrupt_count() > 0 && !std::exchange(passed_on, true)) {
      kill(child, SIGINT);
    }
  }
}

}  // namespace

int watch(const Arguments& arguments, const Workspace& workspace) {
  patterns_of(arguments, workspace);
  catch_interrupts();
  while (interrupt_count() == 0) {
    // Watching starts first, so an edit during the build leads to another.
    Watcher watcher(workspace, patterns_read(arguments, workspace));
    build_once(arguments);
    if (interrupt_count() == 0 && !arguments.has("--quiet")) {
      fputs("watching for changes; Ctrl-C ends it\n", stderr);
    }
    watcher.wait();
  }
  return 130;
}

}  // namespace mlbuild::cli
