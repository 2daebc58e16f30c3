#include "worker/staging/input_watch.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "os/machine.h"
#include "store/scan.h"

namespace mlbuild {
namespace {

constexpr double kSecondsBetweenComparisons = 10;

}  // namespace

InputWatch::InputWatch(const Staged& staged, FileDigests& digests) : staged_(staged), digests_(digests) {
  if (staged.mounted.empty()) {
    return;
  }
  events_ = Descriptor(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  for (const LocalFile* input : staged.mounted) {
    watch(input->path);
    for (size_t i = 0; input->scan.tree && i < input->scan.tree->size(); ++i) {
      // A large file may be a link's target, which the watch on its folder does not cover.
      if (const TreeEntry& entry = (*input->scan.tree)[i];
          entry.content.is_folder() || (input->scan.links && entry.content.size > kMiB)) {
        watch(join_path(input->path, entry.path));
      }
    }
    // The kernel does not hear of what other machines write.
    if (is_on_network_filesystem(input->path)) {
      next_comparison_ = steady_seconds() + kSecondsBetweenComparisons;
      has_other_writers_ = true;
    }
  }
}

void InputWatch::watch(const std::string& path) {
  const int id = inotify_add_watch(events_.get(), path.c_str(), IN_MODIFY | IN_CREATE | IN_DELETE | IN_MOVE);
  watches_all_ = watches_all_ && id >= 0;
  watched_[id] = path;
}

const std::string& InputWatch::look() {
  alignas(inotify_event) std::array<char, 4096> buffer{};
  for (ssize_t size = 0;
       changed_.empty() && (size = read(events_.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; changed_.empty() && at < size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(buffer.data() + at);
      at += static_cast<ssize_t>(sizeof(event) + event.len);
      const std::string_view name = event.len > 0 ? event.name : "";
      if (!is_never_a_source(name)) {
        changed_ =
            watched_.contains(event.wd) ? join_path(watched_.at(event.wd), name) : staged_.mounted[0]->path;
      }
    }
  }
  if (const double began = steady_seconds(); next_comparison_ > 0 && began > next_comparison_) {
    compare();
    next_comparison_ = began + std::max(kSecondsBetweenComparisons, 50 * (steady_seconds() - began));
  }
  return changed_;
}

const std::string& InputWatch::finish() {
  next_comparison_ = 0;
  look();
  compare();
  for (const MountedContent& mounted : staged_.exposed) {
    const std::string path = "/proc/self/fd/" + std::to_string(mounted.file.get());
    FileStatus status = status_of(path);
    if (changed_.empty() && mounted.content != (status.is_file() ? digests_.of(path, status)
                                                                 : output_content(path + "/.", digests_))) {
      changed_ = mounted.origin.empty() ? "a stored input" : mounted.origin;
    }
  }
  return changed_;
}

void InputWatch::compare() {
  for (const LocalFile* input : staged_.mounted) {
    if (!changed_.empty()) {
      return;
    }
    const Scan& before = input->scan;
    const std::optional<Scan> now = unless_failed([&] { return scan_source(input->path, digests_); });
    // Past the kernel's limit on watches, only a ctime can tell of a write that hid its mtime.
    if (!now || now->content != before.content || now->write_stamp != before.write_stamp ||
        (has_other_writers_ && now->folder_stamp != before.folder_stamp) ||
        (!watches_all_ && now->stamp != before.stamp)) {
      changed_ = input->path;
    }
  }
}

}  // namespace mlbuild
