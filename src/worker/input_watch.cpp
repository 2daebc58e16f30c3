#include "worker/input_watch.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/units.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

constexpr double kSecondsBetweenComparisons = 10;

}  // namespace

InputWatch::InputWatch(const Staged& staged, FileDigests& digests) : staged_(staged), digests_(digests) {
  if (staged.mounted.empty()) {
    return;
  }
  events_ = Descriptor(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  for (const Material* material : staged.mounted) {
    watch(material->origin, *material);
    for (size_t i = 0; material->scan.tree && i < material->scan.tree->size(); ++i) {
      // A large file may be a link's target, which the watch on its folder does not cover.
      if (const TreeEntry& entry = (*material->scan.tree)[i];
          entry.content.is_folder() || (material->scan.followed_links && entry.content.size > kMiB)) {
        watch(join_path(material->origin, entry.path), *material);
      }
    }
    // The kernel does not hear of what other machines write.
    if (is_on_network_filesystem(material->origin)) {
      next_comparison_ = steady_seconds() + kSecondsBetweenComparisons;
    }
  }
}

void InputWatch::watch(const std::string& path, const Material& material) {
  const int id = inotify_add_watch(events_.get(), path.c_str(), IN_MODIFY | IN_CREATE | IN_DELETE | IN_MOVE);
  watches_all_ = watches_all_ && id >= 0;
  watched_[id] = &material;
}

const std::string& InputWatch::look() {
  alignas(inotify_event) std::array<char, 4096> buffer{};
  if (changed_.empty() && events_ && read(events_.get(), buffer.data(), buffer.size()) > 0) {
    const auto found = watched_.find(reinterpret_cast<const inotify_event*>(buffer.data())->wd);
    changed_ = (found != watched_.end() ? found->second : staged_.mounted[0])->origin;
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
  return changed_;
}

void InputWatch::compare() {
  for (const Material* material : staged_.mounted) {
    if (!changed_.empty()) {
      return;
    }
    const Scan& before = material->scan;
    try {
      const Scan now = scan_source(material->origin, digests_);
      // Past the kernel's limit on watches, only a ctime can tell of a write that hid its mtime.
      if (now.content != before.content || now.write_stamp != before.write_stamp ||
          (!watches_all_ && now.stamp != before.stamp)) {
        changed_ = material->origin;
      }
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Interrupted) {
        throw;
      }
      changed_ = material->origin;
    }
  }
}

}  // namespace mlbuild
