#include "os/fs/folder_watcher.h"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "os/process/interrupt.h"

namespace mlbuild {

FolderWatcher::FolderWatcher(std::function<bool(const std::string&)> is_ignored)
    : is_ignored_(std::move(is_ignored)), events_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  if (!events_) {
    throw system_failure("watch", "the workspace");
  }
}

/// Null if the path is no folder.
FolderWatcher::Watched* FolderWatcher::watch(const std::string& folder) {
  constexpr uint32_t kEvents = IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR;
  const int id = inotify_add_watch(events_.get(), folder.c_str(), kEvents);
  if (id < 0 && errno == ENOSPC) {
    throw failure("the workspace has more folders than can be watched",
                  "raise the sysctl fs.inotify.max_user_watches");
  }
  if (id < 0) {
    return nullptr;
  }
  folders_[id].path = folder;
  return &folders_[id];
}

void FolderWatcher::add_tree(const std::string& folder) {
  Watched* watched = watch(folder);
  if (watched == nullptr || std::exchange(watched->is_tree, true)) {
    return;
  }
  const Descriptor opened = try_open(folder, O_RDONLY | O_DIRECTORY);
  for (const FolderEntry& entry : opened ? list_folder(opened, folder) : std::vector<FolderEntry>()) {
    if (const std::string path = join_path(folder, entry.name);
        entry.type == FolderEntry::Type::Folder && !entry.name.starts_with('.') && !is_ignored_(path)) {
      add_tree(path);
    }
  }
}

void FolderWatcher::wait() {
  // An editor's save, or a checkout, is a burst of events.
  constexpr int kQuietMs = 150;
  std::array<pollfd, 2> watched{{{events_.get(), POLLIN, 0}, {interrupt_descriptor(), POLLIN, 0}}};
  bool changed = false;
  while (interrupt_count() == 0 && poll(watched.data(), watched.size(), changed ? kQuietMs : -1) != 0) {
    changed = take_changes() || changed;
  }
}

bool FolderWatcher::take_changes() {
  alignas(inotify_event) std::array<char, 16384> buffer{};
  bool changed = false;
  for (ssize_t size = 0; (size = read(events_.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(buffer.data() + at);
      at += static_cast<ssize_t>(sizeof(event) + event.len);
      const std::string path = event.len > 0 ? join_path(folders_[event.wd].path, event.name) : "";
      const bool matters = event.len > 0 && !is_ignored_(path);
      if (matters && (event.mask & IN_ISDIR) != 0 && event.name[0] != '.' && folders_[event.wd].is_tree) {
        add_tree(path);
      }
      changed = changed || matters || (event.mask & IN_Q_OVERFLOW) != 0;
    }
  }
  return changed;
}

}  // namespace mlbuild
